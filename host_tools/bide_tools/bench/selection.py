"""How fast sources are assigned to queries, and how near the plans come to the optimum."""

import math
import random
import time
from importlib import import_module

from bide.control.assignment.exact import solve
from bide.control.assignment.greedy import assign
from bide.control.assignment.problem import Need, Offer, Problem, cost, unfilled
from bide_tools.report.tables import Row, Table

# Queries, sources, and the sources in range of a query away from the field's edge.
_SIZES = ((100, 500, 20), (100, 500, 60), (1000, 2000, 20))
_SECONDS = 10
_REPEATS = 5


def measure() -> Table:
    title = (
        f"CPU time of the first plan and of HiGHS, which may take {_SECONDS} s. Costs are given "
        "above HiGHS's lower bound, which is the optimum where `improved_above_%` is 0."
    )
    return Table("selection", title, [row(scattered(*size), _SECONDS) for size in _SIZES])


def scattered(queries: int, sources: int, in_range: int, seed: int = 1) -> Problem:
    """Queries and sources at random in a square. Half of the sources have a capacity."""
    draw = random.Random(seed)
    reach = math.sqrt(in_range / sources / math.pi)
    places = {f"s{number}": (draw.random(), draw.random()) for number in range(sources)}
    offers = {
        name: Offer(draw.uniform(1, 10), draw.choice((None, draw.randint(1, 8)))) for name in places
    }
    needs = {}
    for number in range(queries):
        here = draw.random(), draw.random()
        distances = ((name, math.dist(here, place) / reach) for name, place in places.items())
        costs = {name: distance for name, distance in distances if distance <= 1}
        needs[f"q{number}"] = Need(draw.randint(1, 3), draw.randint(0, 2), costs)
    return Problem(offers, needs)


def row(problem: Problem, seconds: float) -> Row:
    # Import HiGHS now, so that the import is not timed.
    import_module("highspy")
    began = time.process_time()
    for _ in range(_REPEATS):
        first = assign(problem)
    between = time.process_time()
    improved, least_cost = solve(problem, first, seconds)
    ended = time.process_time()
    needs = problem.needs.values()
    return {
        "queries": len(needs),
        "sources": len(problem.offers),
        "eligible_each": sum(len(need.costs) for need in needs) / len(needs),
        "unfilled": sum(unfilled(problem, first).values()),
        "first_ms": 1000 * (between - began) / _REPEATS,
        "highs_ms": 1000 * (ended - between),
        "first_above_%": _above(cost(problem, first), least_cost),
        "improved_above_%": _above(cost(problem, improved), least_cost),
    }


def _above(found: float, least: float) -> float:
    return round(100 * (found / least - 1), 3) if least else math.nan

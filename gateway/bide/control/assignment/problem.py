"""What is to be assigned, and what makes one assignment better than another."""

import math
from collections import Counter

from msgspec import Struct


class Offer(Struct, frozen=True):
    """A source. `cost` is paid once if any need uses it; `capacity` is how many it can serve."""

    cost: float
    capacity: int | None = None


class Need(Struct, frozen=True):
    """A group that needs `count` different sources. `costs` has what each eligible one adds."""

    count: int
    priority: int
    costs: dict[str, float]


class Problem(Struct, frozen=True):
    """Sources and needs, by name.

    Every cost is finite and at least 0, and every eligible source is on offer.
    """

    offers: dict[str, Offer]
    needs: dict[str, Need]


# For every need, up to `count` distinct sources, sorted.
Assignment = dict[str, tuple[str, ...]]


def score(problem: Problem, assignment: Assignment) -> tuple[float, ...]:
    """Lower is better: the unfilled slots of each priority, the highest first, then the cost."""
    return *unfilled(problem, assignment).values(), cost(problem, assignment)


def unfilled(problem: Problem, assignment: Assignment) -> dict[int, int]:
    """Slots without a source, for each priority, the highest first."""
    places: Counter[int] = Counter()
    for name, need in problem.needs.items():
        places[need.priority] += need.count - len(assignment[name])
    return dict(sorted(places.items(), reverse=True))


def cost(problem: Problem, assignment: Assignment) -> float:
    # An exact sum does not depend on the order, so that equal plans tie.
    awake = [problem.offers[source].cost for source in set().union(*assignment.values())]
    uses = [need.costs[each] for name, need in problem.needs.items() for each in assignment[name]]
    return math.fsum(awake + uses)


def is_valid(problem: Problem, assignment: Assignment) -> bool:
    if assignment.keys() != problem.needs.keys():
        return False
    loads: Counter[str] = Counter()
    for name, need in problem.needs.items():
        sources = assignment[name]
        if len(sources) > need.count or list(sources) != sorted(need.costs.keys() & sources):
            return False
        loads.update(sources)
    offers = problem.offers.items()
    return all(offer.capacity is None or loads[name] <= offer.capacity for name, offer in offers)

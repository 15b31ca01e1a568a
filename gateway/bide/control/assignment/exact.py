"""The cheapest plan, as an integer program for HiGHS."""

from collections import defaultdict
from itertools import accumulate
from typing import TYPE_CHECKING, NamedTuple

from bide.control.assignment.greedy import assign
from bide.control.assignment.problem import Assignment, Problem, cost, is_valid, score

if TYPE_CHECKING:
    from highspy import Highs

# HiGHS's tolerances are absolute, so costs are scaled until the plan to beat costs this much.
_SCALED_COST = 1e4


class Solution(NamedTuple):
    """The best plan found. No plan that fills as many slots costs less than `least_cost`."""

    assignment: Assignment
    least_cost: float


def improve(problem: Problem, start: Assignment, seconds: float) -> Assignment:
    """The best plan found in about this time: `start` itself, unless another is better."""
    return solve(problem, start, seconds).assignment


def solve(problem: Problem, start: Assignment, seconds: float) -> Solution:
    # The greedy plan's unfilled slots are the fewest possible, which leaves only cost to solve.
    best = min(start, assign(problem), key=lambda each: score(problem, each))
    to_beat = cost(problem, best)
    if not to_beat or seconds <= 0:
        return Solution(best, 0.0)
    program = _Program(problem, best, to_beat)
    highs = program.load()
    highs.setOptionValue("time_limit", float(seconds))
    highs.run()
    solution = highs.getSolution()
    if solution.value_valid:
        found = program.read(solution.col_value)
        if is_valid(problem, found) and score(problem, found) < score(problem, best):
            best = found
    bound = highs.getInfo().mip_dual_bound / _SCALED_COST * to_beat
    return Solution(best, min(max(0.0, bound), cost(problem, best)))


class _Program:
    """A 0-or-1 column for each use of a source by a need, then one for each source's waking."""

    def __init__(self, problem: Problem, start: Assignment, to_beat: float) -> None:
        self._problem = problem
        self._uses = [
            (name, source)
            for name, need in sorted(problem.needs.items())
            for source in sorted(need.costs)
            if need.costs[source] + problem.offers[source].cost <= to_beat
        ]
        self._costs = [problem.needs[name].costs[source] for name, source in self._uses]
        self._start = [source in start[name] for name, source in self._uses]
        self._rows: list[tuple[float, float, dict[int, int]]] = []
        self._add_needs(start)
        self._add_sources()
        self._costs = [each / to_beat * _SCALED_COST for each in self._costs]

    def _add_needs(self, start: Assignment) -> None:
        by_need: dict[str, dict[int, int]] = defaultdict(dict)
        for column, (name, _) in enumerate(self._uses):
            by_need[name][column] = 1
        by_priority: dict[int, list[str]] = defaultdict(list)
        for name in by_need:
            by_priority[self._problem.needs[name].priority].append(name)
        for names in by_priority.values():
            most = {n: min(self._problem.needs[n].count, len(by_need[n])) for n in names}
            filled = sum(len(start[name]) for name in names)
            short = sum(most.values()) - filled
            self._rows += [(most[name] - short, most[name], by_need[name]) for name in names]
            if short:
                self._rows.append((filled, filled, {c: 1 for n in names for c in by_need[n]}))

    def _add_sources(self) -> None:
        by_source: dict[str, list[int]] = defaultdict(list)
        for column, (_, source) in enumerate(self._uses):
            by_source[source].append(column)
        for source, columns in by_source.items():
            offer, awake = self._problem.offers[source], len(self._costs)
            self._costs.append(offer.cost)
            self._start.append(any(self._start[column] for column in columns))
            # A row for each use bounds the cost far more tightly than one row for the source.
            self._rows += [(-1, 0, {column: 1, awake: -1}) for column in columns]
            if offer.capacity is not None and offer.capacity < len(columns):
                terms = dict.fromkeys(columns, 1) | {awake: -offer.capacity}
                self._rows.append((-offer.capacity, 0, terms))

    def load(self) -> "Highs":
        # Imported here, so that a gateway with nothing to solve never loads it.
        import highspy

        model = highspy.HighsLp()
        model.num_col_, model.num_row_ = len(self._costs), len(self._rows)
        model.col_cost_ = self._costs
        model.col_lower_, model.col_upper_ = [0] * model.num_col_, [1] * model.num_col_
        model.integrality_ = [highspy.HighsVarType.kInteger] * model.num_col_
        lower, upper, terms = zip(*self._rows, strict=True)
        model.row_lower_, model.row_upper_ = list(lower), list(upper)
        matrix = model.a_matrix_
        matrix.format_ = highspy.MatrixFormat.kRowwise
        matrix.start_ = list(accumulate(map(len, terms), initial=0))
        matrix.index_ = [column for row in terms for column in row]
        matrix.value_ = [factor for row in terms for factor in row.values()]
        highs = highspy.Highs()  # type: ignore[no-untyped-call]
        for option, value in (("output_flag", False), ("threads", 1), ("mip_rel_gap", 0.0)):
            highs.setOptionValue(option, value)
        highs.passModel(model)
        start = highspy.HighsSolution()
        start.col_value = list(map(float, self._start))
        highs.setSolution(start)
        return highs

    def read(self, columns: list[float]) -> Assignment:
        found: Assignment = dict.fromkeys(self._problem.needs, ())
        for (name, source), value in zip(self._uses, columns, strict=False):
            if value > 0.5:
                found[name] += (source,)
        return found

"""How near the product's one-step rules come to the best stopping rule, by dynamic programming.

There is no sampling here. Y is binomial, as it truly is, whichever table the rule was built from.
"""

import math
from collections.abc import Callable, Iterator

import numpy as np

from bide.query.plan import Enough
from bide_node.distribution import ONE
from bide_node.stopping import BINOMIAL, POISSON
from bide_tools.report.tables import Row
from bide_tools.reproduce.stopping.windows import Values

_READINGS = 10
# In mean times to reach the target. Too few windows last longer to show in the figures.
_HORIZON = 4


class Problem:
    """A window of at least one tick, which must stop once its count has passed the target."""

    def __init__(self, streams: int, beta: float, window: Enough) -> None:
        self._streams, self._beta, self._window = streams, beta, window
        self._target = streams * window.readings
        self._counts = np.arange(self._target + streams + 1.0)
        self._chances = np.array(
            [
                math.comb(streams, usable) * beta**usable * (1 - beta) ** (streams - usable)
                for usable in range(streams + 1)
            ]
        )

    def best(self) -> float:
        return self._expected(lambda ticks, now, later: np.maximum(now, later))

    def by_rule(self, model: int) -> float:
        policy = self._window.policy()
        policy.model = model
        rule = policy.rule(self._streams, round(self._beta * ONE))

        def choose(ticks: int, now: Values, later: Values) -> Values:
            aged = round((self._window.aging or 1) ** ticks * ONE)
            stops = [rule.stops(usable, ticks, aged) for usable in range(self._target + 1)]
            return np.where(stops, now, later)

        return self._expected(choose)

    def _payoff(self, ticks: int) -> Values:
        """DAQM's equation 5, or DQM's loss as a negative payoff."""
        window, counts = self._window, self._counts
        if not window.is_daqm:
            return -np.abs(self._target - counts)
        cost = (window.cost or 0) * self._streams * self._beta * ticks
        return np.where(counts <= self._target, (window.aging or 1) ** ticks * counts - cost, 0)

    def _expected(self, choose: Callable[[int, Values, Values], Values]) -> float:
        horizon, open_counts = (
            math.ceil(_HORIZON * self._window.readings / self._beta),
            self._target + 1,
        )
        value = self._payoff(horizon)
        for ticks in range(horizon - 1, 0, -1):
            later = np.correlate(value, self._chances)
            value = self._payoff(ticks)
            value[:open_counts] = choose(ticks, value[:open_counts], later)
        return float(value[: self._streams + 1] @ self._chances)


def daqm_payoffs(setting: tuple[float, float], streams: int, beta: float) -> Iterator[Row]:
    aging, cost = setting
    problem = Problem(streams, beta, Enough(_READINGS, aging=aging, cost=cost))
    best, binomial, poisson = problem.best(), problem.by_rule(BINOMIAL), problem.by_rule(POISSON)
    yield {
        "a": aging,
        "c": cost,
        "n": streams,
        "beta": beta,
        "optimum": best,
        "binomial": binomial,
        "Poisson": poisson,
        "binomial_gap_%": round(100 * (best - binomial) / best, 3),
        "Poisson_gap_%": round(100 * (best - poisson) / best, 3),
    }


def dqm_distances(streams: int, beta: float) -> Iterator[Row]:
    problem = Problem(streams, beta, Enough(_READINGS))
    payoffs = problem.best(), problem.by_rule(BINOMIAL), problem.by_rule(POISSON)
    best, binomial, poisson = (round(abs(each), 4) for each in payoffs)
    yield {"n": streams, "beta": beta, "optimum": best, "binomial": binomial, "Poisson": poisson}

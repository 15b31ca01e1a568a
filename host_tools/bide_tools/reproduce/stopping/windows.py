"""Windows over arrays of ticks by streams, and what the paper's operators give in them.

Bounds are the ticks at which consecutive windows start, and then the end of the last. The stopping
decisions are the product's own; the rest is a twin of the engine, which the tests hold equal to it.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bide.query.plan import Enough
from bide_node.stopping import NEVER_FORGET, POISSON, Stopper

Values = NDArray[np.float64]
Mask = NDArray[np.bool_]
Bounds = NDArray[np.int64]

BETAS = (0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9)
_SEED = 2016


class Score(NamedTuple):
    """The mean absolute error per stream, by both ways to deal with an empty window."""

    error: float
    error_empty_as_0: float
    empty: float


def random_loss(shape: tuple[int, ...], beta: float, draw: int = 0) -> Mask:
    """Draw which readings are usable. The same arguments always give the same loss."""
    generator = np.random.default_rng([_SEED, draw, round(1000 * beta)])
    return generator.random(shape, dtype=np.float32) < beta


def papers_rule(readings: int, aging: float | None = None, cost: float | None = None) -> Enough:
    """DQM, or DAQM, with the paper's Poisson table and its estimate that never forgets."""
    return Enough(readings, aging=aging, cost=cost, model=POISSON, memory_ticks=NEVER_FORGET)


def stopped_bounds(usable: Mask, rule: Enough) -> Bounds:
    streams = usable.shape[1]
    stopper = Stopper(rule.policy(), streams)
    bounds = [0]
    for tick, count in enumerate(usable.sum(axis=1).tolist(), 1):
        if len(bounds) == 1:
            # As in the engine: there is no estimate of beta until the first window has made one.
            stopper.tune(streams)
        if stopper.tick(count):
            bounds.append(tick)
            stopper.reopen(streams)
    return np.array(bounds)


def fixed_bounds(ticks: int, length: int) -> Bounds:
    """These also sample a sliding window of that length, without overlap."""
    return np.arange(0, ticks + 1, length)


def mean_length(bounds: Bounds) -> float:
    return float(np.diff(bounds).mean())


def counts(usable: Mask, bounds: Bounds) -> NDArray[np.int64]:
    return np.add.reduceat(usable[: bounds[-1]], bounds[:-1], dtype=np.int64)


def aggregate(operator: str, values: Values, bounds: Bounds) -> Values:
    """AVG, MIN or MAX in each window. NaN stands for a missing reading and an empty window."""
    values = values[: bounds[-1]]
    if operator != "AVG":
        return (np.fmax if operator == "MAX" else np.fmin).reduceat(values, bounds[:-1])
    usable = ~np.isnan(values)
    with np.errstate(invalid="ignore"):
        return np.add.reduceat(np.where(usable, values, 0), bounds[:-1]) / counts(usable, bounds)


def complete_time_average(values: Values, bounds: Bounds) -> Values:
    """Give TIME_AVG with nothing missing. The last reading is held for its tick."""
    rise = values[bounds[1:] - 1] - values[bounds[:-1]]
    return aggregate("AVG", values, bounds) + (rise.T / np.diff(bounds) / 2).T


class Scorer:
    """Compares an operator over the readings that were seen with the same over all of them."""

    def __init__(self, complete: Values) -> None:
        self._complete = complete
        self._levels = np.quantile(complete, (0.25, 0.5, 0.9), axis=0)

    def score(self, operator: str, seen: Values, bounds: Bounds) -> Score:
        truth = self._answer(operator, self._complete, bounds)
        answer = self._answer(operator, seen, bounds)
        empty = np.isnan(answer)
        errors = np.abs(np.where(empty, 0, answer) - truth)
        return Score(float(errors[~empty].mean()), float(errors.mean()), float(empty.mean()))

    def _answer(self, operator: str, values: Values, bounds: Bounds) -> Values:
        if operator != "EVENT":
            return aggregate(operator, values, bounds)
        # The paper does not give its rule, only that it joins MIN, AVG and MAX.
        low, mean, high = (aggregate(each, values, bounds) for each in ("MIN", "AVG", "MAX"))
        quartile, median, top = self._levels
        return np.where(
            np.isnan(mean), np.nan, (low >= quartile) & (mean >= median) & (high <= top)
        )

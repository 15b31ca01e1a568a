"""The paper's section 6: DQM and DAQM against a plain sliding window, SWM."""

import math
from collections.abc import Iterator

import numpy as np

from bide.query.plan import Enough
from bide_tools.report.tables import Row
from bide_tools.reproduce.stopping.windows import (
    Scorer,
    Values,
    fixed_bounds,
    mean_length,
    papers_rule,
    random_loss,
    stopped_bounds,
)

READINGS = 10
_SCALING_TICKS = 400
_SCALING_BETA = 0.3
_SCALING_SEED = 6


class Contest:
    """One draw of loss, which every model faces."""

    def __init__(self, complete: Values, beta: float) -> None:
        self._usable = random_loss(complete.shape, beta)
        self._seen = np.where(self._usable, complete, np.nan)
        self._scorer = Scorer(complete)
        self._labels: Row = {"n": complete.shape[1], "beta": beta}

    @classmethod
    def on_field(cls, field: Values, streams: int, beta: float) -> "Contest":
        """Past the field's own number of streams, they repeat, each with loss of its own."""
        return cls(field[:, np.arange(streams) % field.shape[1]], beta)

    def against_sliding(self, operator: str, rule: Enough) -> Row:
        bounds, ticks = stopped_bounds(self._usable, rule), len(self._seen)
        delay = mean_length(bounds)
        stopped, sliding, equal_delay = (
            self._scorer.score(operator, self._seen, each)
            for each in (bounds, fixed_bounds(ticks, READINGS), fixed_bounds(ticks, round(delay)))
        )
        return self._labels | {
            "operator": operator,
            "delay": delay,
            "error": stopped.error,
            "error_as_0": stopped.error_empty_as_0,
            "empty_%": 100 * stopped.empty,
            "SWM": sliding.error,
            "SWM_as_0": sliding.error_empty_as_0,
            "SWM_empty_%": 100 * sliding.empty,
            "fixed": equal_delay.error,
            "nu_%": _decrease(sliding.error, stopped.error),
            "nu_as_0_%": _decrease(sliding.error_empty_as_0, stopped.error_empty_as_0),
        }


def dqm(field: Values, streams: int, beta: float) -> Iterator[Row]:
    contest = Contest.on_field(field, streams, beta)
    for operator in ("AVG", "MAX", "EVENT"):
        yield contest.against_sliding(operator, papers_rule(READINGS))


def daqm(field: Values, streams: int, beta: float, aging: float, cost: float) -> Iterator[Row]:
    contest = Contest.on_field(field, streams, beta)
    for operator in ("AVG", "MAX", "EVENT"):
        row = contest.against_sliding(operator, papers_rule(READINGS, aging, cost))
        yield {"a": aging, "c": cost, **row}


def scaling(field: Values, streams: int) -> Iterator[Row]:
    contest = Contest(_synthetic(field, streams), _SCALING_BETA)
    for name, rule in (("DQM", papers_rule(READINGS)), ("DAQM", papers_rule(READINGS, 0.95, 0.5))):
        yield {"model": name, **contest.against_sliding("EVENT", rule)}


def _synthetic(field: Values, streams: int) -> Values:
    """As in the paper: independent draws with a real stream's moments, Gaussian or uniform."""
    generator, shape = np.random.default_rng(_SCALING_SEED), (_SCALING_TICKS, streams)
    draws = generator.standard_normal(shape)
    draws[:, 1::2] = generator.uniform(-math.sqrt(3), math.sqrt(3), draws[:, 1::2].shape)
    originals = np.arange(streams) % field.shape[1]
    draws *= field.std(axis=0)[originals]
    draws += field.mean(axis=0)[originals]
    return draws


def _decrease(sliding: float, stopped: float) -> float:
    return 100 * (sliding - stopped) / sliding if sliding else math.nan

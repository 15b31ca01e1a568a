"""Chooses readings to hide. Unlike those of a real gap, their true values are known."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from bide_node.plan import DEADLINE_TICKS_PER_READING
from bide_tools.compare.series import Series

_DEFAULT_LOSS = 0.3
# A recording with less loss than this would hardly tell the methods apart.
_LEAST_OWN_LOSS = 0.05
LEAST_WINDOWS = 3
_SEED = 1


@dataclass(frozen=True)
class Trial:
    """A series, and which of its readings the methods may see."""

    series: Series
    shown: NDArray[np.bool_]


def hide(series: Sequence[Series], readings: int, loss: float | None) -> tuple[list[Trial], bool]:
    """Hide a share of the readings at random, or copy the recording's own gaps; say which."""
    if loss is None and not any(each.on_change for each in series):
        trials = [Trial(each, _own_pattern(each, readings)) for each in series]
        leaves_enough = any(each.shown.sum() >= LEAST_WINDOWS * readings for each in trials)
        if leaves_enough and hidden_share(trials) >= _LEAST_OWN_LOSS:
            return trials, True
    generator, trials = np.random.default_rng(_SEED), []
    for each in series:
        shown = generator.random(len(each.values)) >= (_DEFAULT_LOSS if loss is None else loss)
        # The engine opens its first window at the first reading.
        shown[0] = True
        trials.append(Trial(each, shown))
    return trials, False


def hidden_share(trials: Sequence[Trial]) -> float:
    return 1 - float(np.concatenate([each.shown for each in trials]).mean())


def _own_pattern(series: Series, readings: int) -> NDArray[np.bool_]:
    """Copy the recording's gaps. Each is cut to one deadline, or an outage would hide all."""
    gaps = np.rint(np.diff(series.times_ms) / series.every_ms).astype(int)
    gaps = gaps.clip(1, DEADLINE_TICKS_PER_READING * readings)
    # The series is shorter than the recording, so only some gaps fit: take them from all over it.
    fitting = np.linspace(0, len(gaps) - 1, math.ceil(len(gaps) / gaps.mean())).astype(int)
    ticks = np.cumsum(np.resize(gaps[fitting], len(gaps)))
    return np.isin(np.arange(len(series.values)), [0, *ticks])

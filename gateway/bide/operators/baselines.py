"""Other ways to deal with missing readings, to compare against. Each fills in one stream.

The first five are those of Anagnostopoulos and Kolomvatsos (2016), section 7.1.
"""

import math
from collections import deque
from statistics import fmean, median

from msgspec import Struct

# SSM's filled values often equal a later window's mean. Rounding must not choose their side.
TIE = 1e-12


class FillerState(Struct, array_like=True):
    window_ticks: int
    recent: list[float]
    count: int
    mean: float


class Filler:
    """Fills the gaps in one stream. This base class is SWM, which leaves them empty."""

    def __init__(self, window_ticks: int, parameter: float) -> None:
        # The values, real and filled, that share a window with the next tick.
        self._recent: deque[float] = deque(maxlen=max(1, window_ticks - 1))
        self._window_ticks = window_ticks
        self._parameter = parameter
        self._count = 0
        self._mean = 0.0

    def save(self) -> FillerState:
        return FillerState(self._window_ticks, list(self._recent), self._count, self._mean)

    def load(self, state: FillerState) -> None:
        self._recent.extend(state.recent)
        self._count, self._mean = state.count, state.mean

    def accept(self, value: float) -> bool:
        """Take a real reading, and return whether it is passed on."""
        self._recent.append(value)
        self._count += 1
        self._mean += (value - self._mean) / self._count
        return True

    def fill(self) -> float | None:
        value = self._guess() if self._recent else None
        if value is not None:
            self._recent.append(value)
        return value

    def _guess(self) -> float | None:
        return None


class IncrementalMean(Filler):
    """IMM: the mean of all real readings so far."""

    def _guess(self) -> float:
        return self._mean


class SkewnessSensitive(Filler):
    """SSM: the mean of the recent values on the side of their mean where most of them lie."""

    def _guess(self) -> float:
        middle = fmean(self._recent)
        right_skewed = self._mean > median(self._recent)
        below = middle - TIE * abs(middle)
        bulk = [value for value in self._recent if (value < below) == right_skewed]
        return fmean(bulk) if bulk else middle


class SmoothedTrend(Filler):
    """ANESM: a centred moving average, cut off at the window's edges, then Holt's smoothing."""

    _LEVEL_WEIGHT = 0.7
    _TREND_WEIGHT = 0.9

    def _guess(self) -> float:
        values = list(self._recent)
        reach = len(values) // 2
        level, trend = fmean(values[: reach + 1]), 0.0
        for at in range(1, len(values)):
            smoothed = fmean(values[max(0, at - reach) : at + reach + 1])
            next_level = self._LEVEL_WEIGHT * smoothed + (1 - self._LEVEL_WEIGHT) * (level + trend)
            trend += self._TREND_WEIGHT * (next_level - level - trend)
            level = next_level
        return level + trend


class ExponentialMean(Filler):
    """EMAM: a mean of the recent values, in which older ones count exponentially less."""

    _DECAY = 0.5

    def _guess(self) -> float:
        weights = [math.exp(-self._DECAY * age) for age in range(len(self._recent))]
        return fmean(reversed(self._recent), weights)


class SendOnChange(Filler):
    """Pass a reading on only when it is further than the parameter from the last one passed."""

    def accept(self, value: float) -> bool:
        if self._recent and abs(value - self._recent[-1]) <= self._parameter:
            return False
        return super().accept(value)

    def _guess(self) -> float:
        return self._recent[-1]


FILLERS: dict[str, type[Filler]] = {
    "SWM": Filler,
    "IMM": IncrementalMean,
    "SSM": SkewnessSensitive,
    "ANESM": SmoothedTrend,
    "EMAM": ExponentialMean,
    "CHANGE": SendOnChange,
}

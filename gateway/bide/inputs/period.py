"""How often a source reports, and whether it does so only on change, from when it was heard."""

from array import array
from collections import Counter
from collections.abc import Iterable
from math import cos, sqrt, tau
from statistics import median_low
from typing import NamedTuple

from bide.core.limits import STOPPED_CLOCK_MS
from bide.core.times import DAY_MS, HOUR_MS, MAX_DURATION_MS, MINUTE_MS, SECOND_MS
from bide.events import Reading

_MAX_SERIES = 8
# A gap of more periods than this is an outage, and says nothing about the period.
_MAX_MULTIPLE = 12
_BURST_MS = 2 * SECOND_MS
# Under a stopped clock, the same message again within this time is a copy.
_ECHO_MS = 500
_QUANTILES = (0, 0.02, 0.05, 0.1, 0.2, 0.35, 0.5, 0.75)
_MIN_FIT = 0.35
# Of the best fit: a longer period that fits this well is preferred.
_NEAR_FIT = 0.8
_PERFECT_FIT = 0.97
_FEW_GAPS = 16
_ROUND_STEPS_MS = (DAY_MS, HOUR_MS, 5 * MINUTE_MS, MINUTE_MS, 5 * SECOND_MS, SECOND_MS, 100, 10, 1)


class Period(NamedTuple):
    every_ms: int
    # Whether the gaps are multiples of it. If not, it is just the median gap.
    regular: bool


def infer_period(gaps_ms: Iterable[int]) -> Period:
    """The longest period of which the gaps are, near enough, whole multiples.

    Lost readings lengthen gaps by whole periods, so neither the mean nor the median will do.
    """
    gaps = _without_bursts(sorted(gaps_ms))
    counts = Counter(gaps)
    seeds = {gaps[int(quantile * len(gaps))] for quantile in _QUANTILES}
    fits = {period: _fit(counts, period) for period in _refine(counts, seeds)}
    if len(gaps) < _FEW_GAPS:
        # No two readings in a row may have come yet. Only a near-perfect fit proves that.
        for period in _refine(counts, (gaps[0] / 2, gaps[0] / 3)):
            if (fit := _fit(counts, period)) > _PERFECT_FIT:
                fits[period] = fit
    best = max(fits.values())
    if best < _MIN_FIT:
        return Period(median_low(gaps), regular=False)
    period = max(period for period, fit in fits.items() if fit >= _NEAR_FIT * best)
    return Period(_round(counts, period), regular=True)


def _without_bursts(gaps: list[int]) -> list[int]:
    """A device that sends each report as a few messages has the period of its reports."""
    within = [gap for gap in gaps if gap < _BURST_MS]
    between = gaps[len(within) :]
    if within and len(between) >= max(2, len(gaps) / 7):
        distinct = median_low(between) > 4 * _MAX_MULTIPLE * median_low(within)
        return between if distinct else gaps
    return gaps


def _multiples(counts: Counter[int], period: float) -> list[tuple[int, int, int]]:
    """Each gap that says something about this period, with its multiple and its count."""
    return [
        (gap, multiple, count)
        for gap, count in counts.items()
        if 1 <= (multiple := round(gap / period)) <= _MAX_MULTIPLE
    ]


def _fit(counts: Counter[int], period: float) -> float:
    """1 if every gap is an exact multiple, and about 0 if the gaps fall anywhere."""
    in_phase = sum(count * cos(tau * gap / period) for gap, _, count in _multiples(counts, period))
    return in_phase / counts.total()


def _refine(counts: Counter[int], periods: Iterable[float]) -> Iterable[float]:
    """Make rough periods exact. Most of them soon become the same one."""
    # Short gaps first: a rough period would assign the wrong multiple to long ones.
    for reach in (1, 1, 3, _MAX_MULTIPLE):
        periods = {_mean_period(counts, period, reach) for period in periods}
    return periods


def _mean_period(counts: Counter[int], period: float, reach: int) -> float:
    """The mean over the gaps that are near a multiple of this period. `counts` must be sorted."""
    span_ms = periods = 0
    for gap, count in counts.items():
        multiple = round(gap / period)
        if multiple > reach:
            break
        if multiple and abs(gap / period - multiple) < 0.4:
            span_ms += gap * count
            periods += multiple * count
    return span_ms / periods if periods else period


def _round(counts: Counter[int], period: float) -> int:
    """People set round periods: take the roundest that the jitter leaves possible."""
    near = _multiples(counts, period)
    scatter = sqrt(sum(count * (gap - multiple * period) ** 2 for gap, multiple, count in near))
    standard_error = scatter / sum(multiple * count for _, multiple, count in near)
    slack = min(max(0.01 * period, 2 * standard_error), 0.05 * period)
    rounded = (round(period / step) * step for step in _ROUND_STEPS_MS)
    return next((value for value in rounded if abs(value - period) <= slack), max(1, round(period)))


class _Series:
    __slots__ = (
        "_memory",
        "arrival_ms",
        "gaps_ms",
        "last",
        "same_time_since_ms",
        "seen",
        "unchanged",
        "was_delayed",
    )

    def __init__(self, first: Reading, arrival_ms: int, delayed: bool, memory: int) -> None:
        self.last, self.was_delayed = first, delayed
        # When the last reading arrived, and the first one that stated the same time.
        self.arrival_ms = self.same_time_since_ms = arrival_ms
        self.seen = 0
        # The latest gaps, and whether the values were the same after each. Deques take 4 KB.
        self.gaps_ms, self.unchanged = array("q"), bytearray()
        self._memory = memory

    def add(self, reading: Reading, arrival_ms: int, delayed: bool) -> None:
        last = self.last
        gap_ms = reading.time_ms - last.time_ms
        same = reading.identity is not None and reading.identity == last.identity
        since_last_ms = arrival_ms - self.arrival_ms
        if reading.device_time_ms != last.device_time_ms:
            self.same_time_since_ms = arrival_ms
        is_stopped = self.arrival_ms - self.same_time_since_ms >= STOPPED_CLOCK_MS
        self.arrival_ms = arrival_ms
        if is_stopped and not (same and since_last_ms < _ECHO_MS):
            # The device's clock has stopped, so only arrivals show its period.
            gap_ms = since_last_ms
        elif same and (reading.repeat_ms is None or gap_ms <= reading.repeat_ms):
            return
        # A gap between two arrivals is false if either message had to wait.
        is_false = (delayed or self.was_delayed) and gap_ms == since_last_ms
        if gap_ms > 0 and not is_false:
            self.seen += 1
            self.gaps_ms.append(gap_ms)
            self.unchanged.append(reading.values == last.values)
            if self.seen > self._memory:
                del self.gaps_ms[0], self.unchanged[0]
        self.last, self.was_delayed = reading, delayed


class PeriodEstimator:
    """The latest gaps of one source.

    Some sources send each field in a message of its own, so messages are timed against others
    with the same first field, and the busiest such series speaks for the source.
    """

    def __init__(self, memory: int) -> None:
        # How many gaps the busiest series has had.
        self.gaps_seen = 0
        self._memory = memory
        self._series: dict[str, _Series] = {}
        self._busiest: _Series | None = None

    def add(self, reading: Reading, arrival_ms: int = 0, delayed: bool = False) -> None:
        key = min(reading.values) if reading.values else ""
        if series := self._series.get(key):
            series.add(reading, arrival_ms, delayed)
            if series.seen > self.gaps_seen:
                self._busiest, self.gaps_seen = series, series.seen
            return
        if len(self._series) == _MAX_SERIES:
            del self._series[min(self._series, key=lambda known: self._series[known].seen)]
        self._series[key] = _Series(reading, arrival_ms, delayed, self._memory)

    def keeps_to(self, period_ms: int) -> bool:
        """A quick proof that `infer` would find about this period, and a regular source."""
        gaps = Counter(self._busiest.gaps_ms if self._busiest else ())
        single = sum(count for gap, count in gaps.items() if round(gap / period_ms) == 1)
        least_fit = _PERFECT_FIT if gaps.total() < _FEW_GAPS else _NEAR_FIT
        return 2 * single > gaps.total() and _fit(gaps, period_ms) > least_fit

    def infer(self) -> tuple[int, bool] | None:
        """The period, and whether the source seems to report only on change."""
        if self._busiest is None:
            return None
        every_ms, regular = infer_period(self._busiest.gaps_ms)
        unchanged = self._busiest.unchanged
        always_new = len(unchanged) >= _FEW_GAPS and sum(unchanged) <= len(unchanged) / 50
        return min(every_ms, MAX_DURATION_MS), always_new and not regular

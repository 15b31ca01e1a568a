"""Draws one field of a report as SVG, which prints sharply and needs no script."""

import math
from collections.abc import Iterator
from datetime import timedelta, tzinfo
from html import escape
from itertools import accumulate, groupby

from bide.core.times import DAY_MS, HOUR_MS, MINUTE_MS, to_datetime, to_ms
from bide.service.history.report import FieldReport
from bide.service.history.shapes import Series

_WIDTH, _HEIGHT = 720, 140
_LEFT, _RIGHT, _TOP, _BOTTOM = 52, 700, 8, 120
_MOST_TIME_LABELS = 9
_TIME_STEPS_MS = [
    *(minutes * MINUTE_MS for minutes in (1, 5, 15)),
    *(hours * HOUR_MS for hours in (1, 3, 6, 12)),
    *(days * DAY_MS for days in (1, 2, 4, 7, 14)),
]


class _Axes:
    def __init__(self, from_ms: int, to_ms: int, values: list[float]) -> None:
        low, high = min(values), max(values)
        if high - low <= abs(high) * 1e-9:
            low, high = low - max(1, abs(low) / 10), high + max(1, abs(high) / 10)
        magnitude = 10 ** math.floor(math.log10((high - low) / 4))
        step = next(
            each * magnitude for each in (1, 2, 5, 10) if each * magnitude * 4 >= high - low
        )
        steps = range(math.floor(low / step), math.ceil(high / step) + 1)
        self.levels: list[float] = [each * step for each in steps]
        self._from_ms, self._to_ms = from_ms, to_ms

    def x(self, time_ms: float) -> float:
        share = min(1, max(0, (time_ms - self._from_ms) / (self._to_ms - self._from_ms)))
        return round(_LEFT + share * (_RIGHT - _LEFT), 1)

    def y(self, value: float) -> float:
        share = (value - self.levels[0]) / (self.levels[-1] - self.levels[0])
        return round(_BOTTOM - share * (_BOTTOM - _TOP), 1)


def draw(field: FieldReport, from_ms: int, to_ms: int, zone: tzinfo) -> str:
    series = field.chart
    bounds = (field.range.low, field.range.high) if field.range else ()
    limits = [each for each in bounds if each is not None]
    axes = _Axes(from_ms, to_ms, [*series.low, *series.high, *limits])
    parts = []
    for start_ms, end_ms in series.gaps:
        width = max(1, round(axes.x(end_ms) - axes.x(start_ms), 1))
        place = f'x="{axes.x(start_ms)}" y="{_TOP}" width="{width}" height="{_BOTTOM - _TOP}"'
        parts.append(f'<rect class="gap" {place}/>')
    for level in axes.levels:
        place = f'x="{_LEFT - 6}" y="{axes.y(level) + 4:.1f}" text-anchor="end"'
        parts += [_rule("grid", axes.y(level)), f"<text {place}>{level:.10g}</text>"]
    for time_ms, label in _time_labels(from_ms, to_ms, zone):
        x = axes.x(time_ms)
        parts.append(f'<path class="grid" d="M{x} {_BOTTOM}v4"/>')
        parts.append(f'<text x="{x}" y="{_HEIGHT - 4}" text-anchor="middle">{label}</text>')
    for run in _runs(series):
        parts += _lines(series, run, axes, to_ms if field.is_held else None)
    parts += [_rule("limit", axes.y(each)) for each in limits]
    label = escape(f"Chart of {series.name} at {series.group}")
    head = f'<svg viewBox="0 0 {_WIDTH} {_HEIGHT}" role="img" aria-label="{label}">'
    return "".join([head, *parts, "</svg>"])


def _rule(kind: str, y: float) -> str:
    return f'<path class="{kind}" d="M{_LEFT} {y}H{_RIGHT}"/>'


def _runs(series: Series) -> Iterator[list[int]]:
    """The places of the points, split wherever a gap lies between two."""
    resumed_ms = {end_ms for _, end_ms in series.gaps}
    breaks = accumulate(start_ms in resumed_ms for start_ms in series.start_ms)
    for _, run in groupby(enumerate(breaks), key=lambda each: each[1]):
        yield [place for place, _ in run]


def _lines(series: Series, run: list[int], axes: _Axes, held_until_ms: int | None) -> list[str]:
    """The band and the line. A value that is held is drawn in steps, with a stroke for a peak."""
    xs = [axes.x((series.start_ms[place] + series.end_ms[place]) / 2) for place in run]

    def points(values: list[float]) -> list[str]:
        return [f"{x} {axes.y(values[place])}" for x, place in zip(xs, run, strict=True)]

    lows, highs = points(series.low), points(series.high)
    if held_until_ms is None:
        band = f"M{' '.join([*highs, *reversed(lows)])}Z"
        # The last move makes a dot of a point that stands alone.
        line = f"M{' '.join(points(series.mean))}h0"
    else:
        band = "".join(f"M{low} {high}" for low, high in zip(lows, highs, strict=True))
        first, *rest = points(series.last)
        steps = "".join(f"H{point.replace(' ', 'V')}" for point in rest)
        line = f"M{first}{steps}H{axes.x(held_until_ms)}"
    return [f'<path class="band" d="{band}"/>', f'<path class="line" d="{line}"/>']


def _time_labels(from_ms: int, until_ms: int, zone: tzinfo) -> Iterator[tuple[int, str]]:
    """At round local times: months, or steps from the first midnight."""
    least_ms = (until_ms - from_ms) / _MOST_TIME_LABELS
    step_ms = next((each for each in _TIME_STEPS_MS if each >= least_ms), None)
    moment = to_datetime(from_ms, zone).replace(hour=0, minute=0, second=0, microsecond=0)
    months = math.ceil(least_ms / (30 * DAY_MS))
    moment = moment if step_ms else moment.replace(day=1)
    while (time_ms := to_ms(moment)) <= until_ms:
        if time_ms >= from_ms:
            day = f"{moment.day} {moment:%b}" if step_ms else f"{moment:%b %Y}"
            yield time_ms, f"{moment:%H:%M}" if moment.hour or moment.minute else day
        if step_ms:
            moment += timedelta(milliseconds=step_ms)
        else:
            years, month = divmod(moment.month - 1 + months, 12)
            moment = moment.replace(year=moment.year + years, month=month + 1)

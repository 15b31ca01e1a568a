"""The operators of the query language, such as AVG. Each reduces a window to one value.

To add one, write a function here that answers from the window's panes, and give it a row in
OPERATORS. `of_values` makes a row from a plain function of the window's values. The rest of Bide
reads an operator's traits from its row, and never tests its name.
"""

import math
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from statistics import fmean
from typing import Any, NamedTuple

from bide.core.times import HOUR_MS, SECOND_MS
from bide.operators.held import Held, held_area, held_into
from bide.operators.margin import Guess, guess, line_area, margin_around
from bide.operators.meter import Meter, increase
from bide.operators.pane import Pane, Span
from bide.operators.tallies import Bearings, Moments, TallyKind, Values
from bide.operators.trace import Trace

# The value of the parameter HOLD, which is a word with no number.
HOLD = 1.0
# Unit vectors whose mean is shorter than this point in no direction.
_CANCELLED_BEARINGS = 1e-9


class Answer(NamedTuple):
    """An operator's value over one window, with its 95% margin if it has one."""

    value: float | None
    margin: float | None = None
    flags: tuple[str, ...] = ()


_UNKNOWN = Answer(None)
# A window's panes: one for each source in the group, merged over the whole window.
Panes = Sequence[Pane]
# Gives an operator's answer from the panes, the window and the parameter.
_Answerer = Callable[[Panes, Span, float | None], Answer]


@dataclass(frozen=True)
class Parameter:
    """What may follow an operator's argument: a word, a number, or a word and a number."""

    # How a message shows it.
    usage: str
    word: str = ""
    # Tests the number. Without a test, the parameter is the word alone.
    allows: Callable[[float], bool] | None = None
    required: bool = False


_HOLD = Parameter("HOLD", "HOLD")
_FRACTION = Parameter("a number from 0 to 1", allows=lambda share: 0 <= share <= 1, required=True)
_WRAP = Parameter("WRAP 1000", "WRAP", allows=lambda limit: limit > 0)


class Running(NamedTuple):
    """How to follow an operator that moves only one way as a window takes more readings."""

    # 1 if it can only rise, and -1 if it can only fall.
    trend: int
    # Its value for one reading, and for two stretches of readings together.
    of_reading: Callable[[float], float]
    merge: Callable[[float, float], float]


@dataclass(frozen=True)
class Operator:
    """One row of the table: how to compute an operator, and its traits."""

    answer: _Answerer
    # The running figures that each pane must keep for it.
    tallies: tuple[TallyKind, ...]
    parameter: Parameter | None = None
    # The row that takes its place when the parameter is HOLD.
    with_hold: "Operator | None" = None
    # The result's unit. "{}" stands for the argument's unit.
    unit: str = "{}"
    # The result lies on the readings' own scale, as a mean does and a sum or a spread does not.
    is_level: bool = False
    # Its answers come with a margin.
    has_margin: bool = False
    # It can take * for its argument, which stands for any reading.
    takes_star: bool = False
    # Its argument is a condition, which its tallies see as 1 or 0.
    takes_a_condition: bool = False
    # It depends on the last reading before the window.
    looks_back: bool = False
    # It weighs readings by time, so unevenly spaced readings do not bias it.
    weighs_by_time: bool = False
    # It follows a meter's count, so another source cannot take over in the middle of a window.
    follows_a_meter: bool = False
    # Set if a reading can settle a rule on it before the window ends.
    running: Running | None = None
    # What a rule takes it to be for a window without readings.
    of_nothing: float | None = None
    is_never_negative: bool = False

    @property
    def holds(self) -> bool:
        """Whether each reading stands until the next, even into later windows."""
        return Held in self.tallies

    @property
    def lies_among_readings(self) -> bool:
        """Whether it is always from the lowest to the highest of the window's own readings."""
        return self.is_level and not self.looks_back and Bearings not in self.tallies

    @property
    def served_by_summary(self) -> bool:
        """Whether a node's summary of a whole window is enough to compute it."""
        return set(self.tallies) <= {Moments, Trace, Held}

    @property
    def served_by_site_summary(self) -> bool:
        """Whether a site's summaries are enough. These may overlap, so order must not matter."""
        return Moments in self.tallies and self.served_by_summary and not self.holds


def of_values(compute: Callable[[list[float]], float | None], **traits: Any) -> Operator:
    """An operator that keeps every value. `compute` is never given an empty list."""

    def answer(panes: Panes, span: Span, parameter: float | None) -> Answer:
        return _from_values(panes, compute)

    return Operator(answer, (Values,), **traits)


def _from_values(panes: Panes, compute: Callable[[list[float]], float | None]) -> Answer:
    if not all(pane[Values].is_whole for pane in panes):
        return Answer(None, flags=("over_limit",))
    values = [value for pane in panes for value in pane[Values].values]
    return Answer(compute(values)) if values else _UNKNOWN


def _pooled(panes: Panes) -> Moments:
    if len(panes) == 1:
        return panes[0][Moments]
    pooled = Moments()
    for pane in panes:
        pooled.merge(pane[Moments])
    return pooled


def _of_moments(read: Callable[[Moments], float], least: int = 1, **traits: Any) -> Operator:
    """An operator that is read from the pooled moments, and is null below `least` readings."""

    def answer(panes: Panes, span: Span, parameter: float | None) -> Answer:
        moments = _pooled(panes)
        return Answer(read(moments)) if moments.count >= least else _UNKNOWN

    return Operator(answer, (Moments,), **traits)


def _average(panes: Panes, span: Span, parameter: float | None) -> Answer:
    moments = _pooled(panes)
    if not moments.count:
        return _UNKNOWN
    value = moments.total / moments.count
    return Answer(value, margin_around(value, [g for pane in panes if (g := guess(pane, span))]))


def _holdable(plain: Operator, held: _Answerer, *tallies: TallyKind) -> Operator:
    """An operator that may be given HOLD, and is then answered by `held`, from these tallies."""
    with_hold = replace(plain, answer=held, tallies=(*tallies, Held), looks_back=True)
    return replace(plain, parameter=_HOLD, with_hold=with_hold)


def _held_flags(panes: Panes) -> tuple[str, ...]:
    is_held = any(pane.first is None and pane.carry.held is not None for pane in panes)
    return ("held",) if is_held else ()


def _held_extreme(
    pick: Callable[[list[float]], float], panes: Panes, span: Span, parameter: float | None
) -> Answer:
    values = [value for pane in panes if (value := held_into(pane, span)) is not None]
    if (moments := _pooled(panes)).count:
        values += moments.low, moments.high
    return Answer(pick(values), flags=_held_flags(panes)) if values else _UNKNOWN


def _time_average(panes: Panes, span: Span, hold: float | None) -> Answer:
    values, guesses = [], []
    for pane in panes:
        line = line_area(pane, span)
        area = held_area(pane, span) if hold else line
        if area and area.length_ms:
            values.append(area.mean)
        if likely := guess(pane, span):
            centre = line.mean if line else likely.centre
            guesses.append(Guess(centre, likely.margin, 1, likely.complete, likely.extrapolation))
    if not values:
        return _UNKNOWN
    value = sum(values) / len(values)
    return Answer(value, margin_around(value, guesses), _held_flags(panes) if hold else ())


def _integral(panes: Panes, span: Span, hold: float | None, unit_ms: int = HOUR_MS) -> Answer:
    area_of = held_area if hold else line_area
    areas = [area.value_ms for pane in panes if (area := area_of(pane, span))]
    if not areas:
        return _UNKNOWN
    return Answer(sum(areas) / unit_ms, flags=_held_flags(panes) if hold else ())


def _duration(panes: Panes, span: Span, parameter: float | None) -> Answer:
    return _integral(panes, span, HOLD, SECOND_MS)


def _rate(panes: Panes, span: Span, parameter: float | None) -> Answer:
    rates = [
        (last[1] - first[1]) * HOUR_MS / (last[0] - first[0])
        for pane in panes
        if (first := pane.first) and (last := pane.last) and last[0] > first[0]
    ]
    return Answer(fmean(rates)) if rates else _UNKNOWN


def _quantile(panes: Panes, span: Span, fraction: float | None) -> Answer:
    def interpolate(values: list[float]) -> float:
        values.sort()
        rank = (0.5 if fraction is None else fraction) * (len(values) - 1)
        below, above = values[math.floor(rank)], values[math.ceil(rank)]
        return below + (above - below) * (rank % 1)

    return _from_values(panes, interpolate)


def _first(panes: Panes, span: Span, parameter: float | None) -> Answer:
    points = [pane.first for pane in panes if pane.first]
    return Answer(min(points, key=lambda point: point[0])[1]) if points else _UNKNOWN


def _last(panes: Panes, span: Span, parameter: float | None) -> Answer:
    points = [pane.last for pane in reversed(panes) if pane.last]
    return Answer(max(points, key=lambda point: point[0])[1]) if points else _UNKNOWN


def _circular_average(panes: Panes, span: Span, parameter: float | None) -> Answer:
    count = sum(pane[Bearings].count for pane in panes)
    east = sum(pane[Bearings].east for pane in panes)
    north = sum(pane[Bearings].north for pane in panes)
    if math.hypot(east, north) <= _CANCELLED_BEARINGS * count:
        return Answer(None, flags=("no_direction",) if count else ())
    # Without rounding, a direction very slightly west of north would come out as 360.
    return Answer(round(math.degrees(math.atan2(east, north)), 9) % 360)


def _increase(panes: Panes, span: Span, wrap: float | None) -> Answer:
    increases = [each for pane in panes if (each := increase(pane, wrap)) is not None]
    return Answer(sum(increases)) if increases else _UNKNOWN


OPERATORS = {
    "COUNT": _of_moments(
        lambda moments: moments.count,
        unit="",
        takes_star=True,
        running=Running(1, lambda _: 1, operator.add),
        of_nothing=0,
        is_never_negative=True,
    ),
    "SUM": _of_moments(lambda moments: moments.total),
    "MIN": _holdable(
        _of_moments(lambda moments: moments.low, is_level=True, running=Running(-1, float, min)),
        partial(_held_extreme, min),
        Moments,
    ),
    "MAX": _holdable(
        _of_moments(lambda moments: moments.high, is_level=True, running=Running(1, float, max)),
        partial(_held_extreme, max),
        Moments,
    ),
    "STDDEV": _of_moments(
        lambda moments: math.sqrt(moments.spread / (moments.count - 1)),
        least=2,
        is_never_negative=True,
    ),
    "AVG": Operator(_average, (Moments, Trace), is_level=True, has_margin=True),
    "TIME_AVG": _holdable(
        Operator(
            _time_average,
            (Trace,),
            is_level=True,
            has_margin=True,
            looks_back=True,
            weighs_by_time=True,
        ),
        _time_average,
        Trace,
    ),
    "INTEGRAL": _holdable(Operator(_integral, (Trace,), unit="{}·h", looks_back=True), _integral),
    "DURATION": Operator(
        _duration,
        (Held,),
        unit="s",
        takes_a_condition=True,
        looks_back=True,
        is_never_negative=True,
    ),
    "RATE": Operator(_rate, (), unit="{}/h"),
    "MEDIAN": Operator(_quantile, (Values,), is_level=True),
    "QUANTILE": Operator(_quantile, (Values,), _FRACTION, is_level=True),
    "FIRST": Operator(_first, (), is_level=True),
    "LAST": Operator(_last, (), is_level=True),
    "CIRCULAR_AVG": Operator(_circular_average, (Bearings,), is_level=True),
    "INCREASE": Operator(_increase, (Meter,), _WRAP, looks_back=True, follows_a_meter=True),
}

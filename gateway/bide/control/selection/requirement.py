"""What a query asks of its sources just now, as thresholds follow the clock and the readings."""

from collections import deque
from collections.abc import Container, Iterable, Mapping, Sequence
from datetime import tzinfo
from typing import NamedTuple

from bide.control.health.monitors import DEFAULT_LOSS_LIMIT
from bide.core.globs import matches
from bide.core.times import DAY_MS, HOUR_MS, MINUTE_MS, NEVER, SECOND_MS, to_datetime
from bide.query.expressions import Field, Leaf, evaluate
from bide.query.quality import AT_LEAST, Policy, Selection, Threshold
from bide.records import Source

Point = tuple[float, float]

_STALE_TICKS = 3
_COURSE_READINGS = 5
# Daylight saving moves the time of day, always at a whole half hour.
_LOOK_AGAIN_MS = 30 * MINUTE_MS


class Requirement(NamedTuple):
    """The thresholds in force at one moment, by metric, and the place to be covered."""

    limits: dict[str, float]
    # What must be covered. None if the query names no place, or that is not known yet.
    point: Point | None
    loss_limit: float


class SituationState(NamedTuple):
    # Each field's place among the selection's context fields, and its latest values.
    recent: list[tuple[int, list[tuple[int, float]]]]
    tick_ms: int


class Situation:
    """The latest values of the fields that a query's place and thresholds depend on."""

    def __init__(self, selection: Selection, zone: tzinfo) -> None:
        self._selection = selection
        self._zone = zone
        self._recent: dict[Field, deque[tuple[int, float]]] = {}
        self._tick_ms = 0

    def save(self) -> SituationState:
        place = self._selection.context_fields.index
        recent = [(place(field), list(values)) for field, values in self._recent.items()]
        return SituationState(recent, self._tick_ms)

    def load(self, state: SituationState) -> None:
        for place, values in state.recent:
            self._start(self._selection.context_fields[place]).extend(values)
        self._tick_ms = state.tick_ms

    def note(
        self, source: Source, time_ms: int, values: Mapping[str, float], serves: bool | None
    ) -> None:
        """Take a source's values. `serves` is None if the source is not a candidate.

        A field that names no source comes from the sources that serve. Other candidates supply it
        only once it has gone stale.
        """
        for field in self._selection.context_fields:
            is_named = field.sources != "*"
            if field.name not in values or not matches(source.name, field.sources):
                continue
            if not is_named and serves is None:
                continue
            wait_ms = 0 if is_named or serves else _STALE_TICKS * source.tick_ms
            recent = self._recent.get(field)
            if recent is None:
                recent = self._start(field)
            elif time_ms < recent[-1][0] + wait_ms:
                continue
            recent.append((time_ms, values[field.name]))
            self._tick_ms = self._tick_ms if is_named else source.tick_ms

    def reported_ms(self, names: Container[str]) -> int:
        """When the sources that serve last gave any of these fields."""
        return max(
            (self._recent[field][-1][0] for field in self._bare_fields(names)), default=-NEVER
        )

    def forget(self, names: Container[str]) -> None:
        for field in self._bare_fields(names):
            del self._recent[field]

    def step_clock(self, by_ms: int) -> None:
        for recent in self._recent.values():
            for at, (time_ms, value) in enumerate(list(recent)):
                recent[at] = time_ms + by_ms, value

    def requirement(self, now_ms: int, ticks_ahead: int = 0) -> Requirement:
        selection, ahead_ms = self._selection, ticks_ahead * self._tick_ms
        values: dict[Leaf, float] = {
            field: _extrapolated(recent, ahead_ms) for field, recent in self._recent.items()
        }
        limits = {each.metric: self._limit(each, now_ms, values) for each in selection.policies}
        # Where all serve, no other could take a lossy source's place.
        loss_limit = limits.get("loss", DEFAULT_LOSS_LIMIT if selection.count else 1)
        if not selection.covering:
            return Requirement(limits, None, loss_limit)
        x, y = (evaluate(each, values.get) for each in selection.covering)
        return Requirement(limits, None if x is None or y is None else (x, y), loss_limit)

    def next_change_ms(self, now_ms: int) -> int:
        """When the clock may next bring another threshold into force."""
        if not self._selection.follows_the_clock:
            return NEVER
        thresholds = (each for policy in self._selection.policies for each in policy.thresholds)
        edges_ms = (edge for each in thresholds for edge in each.during or ())
        today_ms = self._time_of_day_ms(now_ms)
        wait_ms = min((edge - today_ms - 1) % DAY_MS + 1 for edge in edges_ms)
        return now_ms + min(wait_ms, _LOOK_AGAIN_MS - now_ms % _LOOK_AGAIN_MS)

    def _start(self, field: Field) -> deque[tuple[int, float]]:
        self._recent[field] = deque(maxlen=_COURSE_READINGS if field.sources == "*" else 1)
        return self._recent[field]

    def _bare_fields(self, names: Container[str]) -> list[Field]:
        return [field for field in self._recent if field.sources == "*" and field.name in names]

    def _limit(self, policy: Policy, now_ms: int, values: Mapping[Leaf, float]) -> float:
        """Where a condition is unknown, the strictest threshold that may be in force."""
        possible = []
        for threshold in policy.thresholds:
            holds = self._holds(threshold, now_ms, values)
            if holds is not False:
                possible.append(threshold.value)
            if holds:
                break
        return strictest(policy.metric, possible)

    def _holds(
        self, threshold: Threshold, now_ms: int, values: Mapping[Leaf, float]
    ) -> float | None:
        if threshold.during:
            start_ms, end_ms = threshold.during
            return (self._time_of_day_ms(now_ms) - start_ms) % DAY_MS < (end_ms - start_ms) % DAY_MS
        return evaluate(threshold.when, values.get) if threshold.when else True

    def _time_of_day_ms(self, now_ms: int) -> int:
        time = to_datetime(now_ms, self._zone)
        seconds_ms = time.second * SECOND_MS + now_ms % SECOND_MS
        return time.hour * HOUR_MS + time.minute * MINUTE_MS + seconds_ms


def _extrapolated(recent: Sequence[tuple[int, float]], ahead_ms: int) -> float:
    (since_ms, first), (time_ms, last) = recent[0], recent[-1]
    if not ahead_ms or time_ms == since_ms:
        return last
    return last + (last - first) * ahead_ms / (time_ms - since_ms)


def strictest(metric: str, values: Iterable[float]) -> float:
    return max(values) if metric == AT_LEAST else min(values)


def meets(metric: str, figure: float | None, limit: float) -> bool:
    return figure is not None and (figure >= limit if metric == AT_LEAST else figure <= limit)

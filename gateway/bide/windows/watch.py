"""The truth of conditions over the latest readings, latched so that it does not chatter."""

import math
from collections.abc import Iterator

from msgspec import Struct

from bide.core.globs import matches
from bide.query.expressions import (
    COMPARISONS,
    Binary,
    Evaluator,
    Expression,
    Field,
    compiled,
    fields_in,
    walk,
)
from bide.query.plan import Instant, Plan
from bide.query.trends import DIRECTIONS
from bide.records import Point, Sample
from bide_node.trigger import NO_PATIENCE, Latch

# Without HYSTERESIS, a threshold clears this share of its level away, or after so many misses.
_DEFAULT_BAND = 0.02
_DEFAULT_PATIENCE = 10
_SLACK = 1 + 1e-9
_ACROSS_SOURCES = ""
SWITCH_VALUES = (0, 0.5, 1)


class _ComparisonState(Struct, array_like=True):
    # Whether each subject's latch is on, and its misses in a row.
    latches: dict[str, tuple[bool, int]]
    whole: list[str]
    judged: list[str]
    on: list[str]
    lost: list[str]
    held: bool | None


class WatchState(Struct, array_like=True):
    # In the order of the rule's fields, and of its comparisons.
    latest: list[dict[str, Point]]
    comparisons: list[_ComparisonState]


def band_and_patience(rule: Instant, level: float) -> tuple[float, int]:
    if rule.hysteresis is not None:
        return rule.hysteresis, NO_PATIENCE
    return abs(level) * _DEFAULT_BAND or math.inf, _DEFAULT_PATIENCE


def comparisons_of(plan: Plan, rule: Instant) -> list[Binary]:
    parts = (
        part
        for step in (plan.outputs[0].expression, rule.followed_by)
        if step
        for part in walk(step)
    )
    found = (part for part in parts if isinstance(part, Binary) and part.sign in COMPARISONS)
    return list(dict.fromkeys(found))


class Hysteresis:
    """Says when one comparison of a rule is far enough from true for its latch to clear."""

    def __init__(self, comparison: Binary, rule: Instant) -> None:
        self._rule = rule
        self._direction = DIRECTIONS.get(comparison.sign)
        self._level_is_right = bool(fields_in(comparison.left))

    def is_switch(self, left: float | None, right: float | None) -> bool:
        """A switch has no noise to ride out."""
        return left in SWITCH_VALUES and right in SWITCH_VALUES and self._rule.hysteresis is None

    def is_past_band(self, left: float, right: float) -> bool:
        band, _ = band_and_patience(self._rule, right if self._level_is_right else left)
        # A value at the band's very edge is inside it, however the subtraction rounds.
        return not (self._direction and band) or self._direction * (right - left) > band * _SLACK


class _Comparison:
    """One comparison of a rule, with a latch for each subject.

    A subject is a source that has all of the comparison's fields; such a source is called whole.
    If no source is whole, there is one latch, over the newest value of each field.
    """

    UNSAVED = ("_left", "_right")

    def __init__(self, node: Binary, rule: Instant, latest: dict[Field, dict[str, Point]]) -> None:
        self._node = node
        self._latest = latest
        fields = fields_in(node)
        self.names = {field.name for field in fields}
        self._holders = [latest.setdefault(field, {}) for field in fields]
        self._may_be_whole = len({field.sources for field in fields}) == 1
        self._hysteresis = Hysteresis(node, rule)
        self._patience = band_and_patience(rule, 0)[1]
        self._left, self._right = compiled(node.left, self._read), compiled(node.right, self._read)
        self._whole: set[str] = set()
        self._latches: dict[str, Latch] = {}
        # The whole sources for which it is known, and those for which it holds.
        self._judged: set[str] = set()
        self._on: set[str] = set()
        # The sources for which it held when they were lost. No other source can say that it ended.
        self._lost: set[str] = set()
        # What `holds` gave when the rule was last judged.
        self.held: bool | None = None

    @property
    def holds(self) -> bool | None:
        if self._lost and not self._on:
            return None
        if self._whole:
            return bool(self._on) if self._judged else None
        latch = self._latches.get(_ACROSS_SOURCES)
        return latch.on if latch and all(self._holders) else None

    def readings(self) -> Iterator[tuple[Point, Field, str]]:
        """The readings that it rests on: while it holds for some sources, only theirs."""
        for field in fields_in(self._node):
            for source, point in self._latest[field].items():
                if source in self._on or not self._on:
                    yield point, field, source

    def save(self) -> _ComparisonState:
        latches = {subject: (latch.on, latch._misses) for subject, latch in self._latches.items()}
        whole, judged, on, lost = map(sorted, (self._whole, self._judged, self._on, self._lost))
        return _ComparisonState(latches, whole, judged, on, lost, self.held)

    def load(self, state: _ComparisonState) -> None:
        for subject, saved in state.latches.items():
            latch = self._latches[subject] = Latch(self._patience)
            latch.on, latch._misses = saved
        self._whole, self._judged, self._on = set(state.whole), set(state.judged), set(state.on)
        self._lost, self.held = set(state.lost), state.held

    def note(self, source: str, time_ms: int, is_exact: bool) -> None:
        """Update the latch that this source takes part in, if it has just given a field."""
        is_whole, is_fresh = self._may_be_whole, False
        for holder in self._holders:
            if point := holder.get(source):
                is_fresh |= point[0] == time_ms
            else:
                is_whole = False
        if not is_fresh:
            return
        if is_whole:
            self._whole.add(source)
            self._lost.discard(source)
            latch = self._move_latch(source, is_exact)
            if latch:
                self._judged.add(source)
            else:
                self._judged.discard(source)
            if latch and latch.on:
                self._on.add(source)
            else:
                self._on.discard(source)
        elif not self._whole and all(self._holders):
            self._move_latch(_ACROSS_SOURCES, is_exact)

    def forget(self, source: str) -> None:
        if not all(source in each for each in self._holders):
            for names in (self._whole, self._judged, self._on):
                names.discard(source)

    def lose(self, source: str) -> None:
        if source in self._on:
            self._lost.add(source)

    def drop(self, source: str) -> None:
        self._latches.pop(source, None)
        self._lost.discard(source)

    def _move_latch(self, subject: str, is_exact: bool) -> Latch | None:
        left, right = self._left(subject), self._right(subject)
        if left is None or right is None:
            self._latches.pop(subject, None)
            return None
        latch = self._latches.get(subject)
        if latch is None:
            latch = self._latches[subject] = Latch(self._patience)
        is_met, hysteresis = COMPARISONS[self._node.sign](left, right), self._hysteresis
        if is_met or latch.on:
            is_away = hysteresis.is_switch(left, right) or hysteresis.is_past_band(left, right)
            latch.update(is_met, is_away or is_exact)
        return latch

    def _read(self, part: Expression) -> Evaluator[str] | None:
        """A field's latest value, as a function of the subject."""
        if not isinstance(part, Field):
            return None
        by_source = self._latest[part]
        return lambda subject: (by_source[subject] if subject else max(by_source.values()))[1]


class Watch:
    """A rule's latest readings and comparisons. A comparison holds if it does for any source."""

    def __init__(self, plan: Plan, rule: Instant) -> None:
        self.latest: dict[Field, dict[str, Point]] = {}
        self._comparisons = {
            each: _Comparison(each, rule, self.latest) for each in comparisons_of(plan, rule)
        }
        self._in_order = list(self._comparisons.values())
        self._fields = [(field.name, field.sources, each) for field, each in self.latest.items()]

    def save(self) -> WatchState:
        return WatchState(list(self.latest.values()), [each.save() for each in self._in_order])

    def load(self, state: WatchState) -> None:
        for by_source, saved in zip(self.latest.values(), state.latest, strict=True):
            by_source.update(saved)
        for comparison, each in zip(self._in_order, state.comparisons, strict=True):
            comparison.load(each)

    def note(self, sample: Sample, is_exact: bool = False) -> bool:
        """Keep the sample's values and update the latches. Returns whether any value was new.

        `is_exact` leaves out the hysteresis.
        """
        source, time_ms, values = sample.source, sample.time_ms, sample.values
        if sample.block:
            values = {name: digest.last[1] for name, digest in sample.block.digests.items()}
        fresh = []
        for name, glob, by_source in self._fields:
            if name in values:
                known = by_source.get(source)
                if known[0] <= time_ms if known else matches(source, glob):
                    by_source[source] = time_ms, values[name]
                    fresh.append(name)
        if not fresh:
            return False
        for comparison in self._in_order:
            if not comparison.names.isdisjoint(fresh):
                comparison.note(source, time_ms, is_exact)
        return True

    def has_changed(self) -> bool:
        """Whether any comparison has changed since the last call."""
        has_changed = False
        for comparison in self._in_order:
            if (holds := comparison.holds) is not comparison.held:
                comparison.held, has_changed = holds, True
        return has_changed

    def truth(self, condition: Expression) -> float | None:
        # The type is quoted, since it would otherwise be built at every call.
        def read(part: Expression) -> "Evaluator[None] | None":
            comparison = self._comparisons.get(part) if isinstance(part, Binary) else None
            return (lambda _: comparison.holds) if comparison else None

        return compiled(condition, read)(None)

    def evidence(self, truth: bool) -> tuple[Point, Field, str] | None:
        """The newest reading behind the rule's truth, with its field and its source."""
        # Under NOT, no comparison may agree with the rule.
        agreeing = [each for each in self._in_order if each.holds is truth] or self._in_order
        readings = (reading for each in agreeing for reading in each.readings())
        return max(readings, key=lambda reading: reading[0][0], default=None)

    def forget(self, field: Field, source: str) -> None:
        del self.latest[field][source]
        for comparison in self._in_order:
            comparison.forget(source)

    def lose(self, source: str) -> None:
        """Forget a source's readings. Its latches stay, for when it is heard again."""
        for comparison in self._in_order:
            comparison.lose(source)
        for field, by_source in self.latest.items():
            if source in by_source:
                self.forget(field, source)

    def drop(self, source: str) -> None:
        """Forget all about a source."""
        self.lose(source)
        for comparison in self._in_order:
            comparison.drop(source)

    def readings(self) -> Iterator[tuple[Field, str, int]]:
        for field, by_source in self.latest.items():
            for source, (time_ms, _) in by_source.items():
                yield field, source, time_ms

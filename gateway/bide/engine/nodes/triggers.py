"""Turns a rule's comparisons into triggers, which a node watches by itself.

A trigger only makes the node send its batch, and the gateway then judges the readings. So that no
change is reported late, each level is found by trying raw readings with the gateway's arithmetic.
"""

from bisect import bisect_left
from collections.abc import Callable, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import NamedTuple

from bide.core.calibration import UNCALIBRATED, Calibration
from bide.core.globs import matches
from bide.query.expressions import (
    COMPARISONS,
    Aggregate,
    Binary,
    Call,
    Expression,
    Field,
    Leaf,
    Number,
    evaluate,
    fields_in,
    rewrite,
    walk,
)
from bide.query.plan import Instant, Plan, Range
from bide.query.trends import (
    DIRECTIONS,
    leaves_of,
    operands_joined_by,
    trend_in_window,
    trend_with,
)
from bide.records import Source
from bide.settings import Settings
from bide.windows.watch import SWITCH_VALUES, Hysteresis, band_and_patience, comparisons_of
from bide_node.limits import MAX_VALUE, MAX_WINDOW_TICKS

_READINGS = range(-MAX_VALUE, MAX_VALUE + 1)
_NEVER_RELEASED = -MAX_VALUE - 1


@dataclass(frozen=True)
class NodeTraits:
    """What a node's plan depends on, apart from the queries."""

    # Empty for any node.
    name: str
    # Each channel's name and decimals.
    channels: Sequence[tuple[str, int]]
    every_ms: int
    calibration: Mapping[str, Calibration] = field(default_factory=dict)
    # The fields that have a preset, whose readings the gateway may reject.
    screened: Set[str] = frozenset()
    sleeps: bool = False
    takes_extended_plans: bool = False

    @classmethod
    def of(cls, source: Source, settings: Settings) -> "NodeTraits":
        node, name = source.node, source.name
        assert node
        return cls(
            *(
                name,
                node.channels,
                source.tick_ms,
                settings.calibration_of(name, source.names.former),
            ),
            settings.presets_of(name, source.names.former).keys() & source.units.keys(),
            *(node.holds_frames, node.takes_extended_plans),
        )

    @classmethod
    def imagined(cls, query: Plan, settings: Settings, every_ms: int) -> "NodeTraits":
        """A sleeping node that has all of the query's fields, and a name that its globs match."""
        name = next(
            (each.sources for each in query.fields if each.sources != "*"), query.sources[0]
        )
        names = dict.fromkeys(each.name for each in query.fields) or {"any": None}
        screened = settings.presets_of(name).keys() & names.keys()
        channels = [(each, 2) for each in names]
        return cls(name, channels, every_ms, settings.calibration_of(name), screened, True, True)

    def has(self, wanted: Field) -> bool:
        is_named = any(wanted.name == name for name, _ in self.channels)
        return is_named and (not self.name or matches(self.name, wanted.sources))


class TriggerSpec(NamedTuple):
    """The numbers of a `bide_node.trigger.Trigger`, and how long it must be met before it sets."""

    channel: int
    sign: int
    level: int
    release: int
    patience: int
    hold_ticks: int = 0


class Watching(NamedTuple):
    """How a node serves one rule."""

    triggers: list[TriggerSpec]
    # Whether the triggers report every change of the rule, so that it needs no other frames.
    is_complete: bool


def watching(query: Plan, node: NodeTraits) -> Watching:
    if not query.is_rule or query.where:
        return Watching([], False)
    if isinstance(query.window, Instant):
        return _watch_readings(query, query.window, node)
    return _watch_windows(query, node)


def is_settled_on_nodes(query: Plan) -> bool:
    """Whether nodes send at once the readings that settle a rule over windows."""
    node = NodeTraits("", [(each.name, 0) for each in query.fields], every_ms=1)
    alternatives = operands_joined_by("OR", query.outputs[0].expression)
    parts = (part for each in alternatives for part in operands_joined_by("AND", each))
    return not query.where and all(_thresholds_of_extreme(part, node) for part in parts)


def _watch_readings(query: Plan, rule: Instant, node: NodeTraits) -> Watching:
    hold_ticks, triggers = _hold_ticks(query, rule, node), []
    for comparison in comparisons_of(query, rule):
        if not any(map(node.has, fields_in(comparison))):
            continue
        if not (thresholds := _thresholds(comparison, node)):
            return Watching([], False)
        for each in thresholds:
            own_rule = rule if comparison.sign in DIRECTIONS else Instant(hysteresis=0)
            triggers += [spec._replace(hold_ticks=hold_ticks) for spec in _latches(each, own_rule)]
            if query.sustained and not hold_ticks:
                # Any reading that misses the threshold ends a run, whatever the hysteresis.
                triggers += _latches(each, Instant(hysteresis=0))
    return Watching(triggers, True)


def _hold_ticks(query: Plan, rule: Instant, node: NodeTraits) -> int:
    """A node keeps quiet about short runs only if it can time them just as the gateway would."""
    if not (query.sustained and node.takes_extended_plans) or rule.within:
        return 0
    parts = operands_joined_by("AND", query.outputs[0].expression)
    are_thresholds = all(
        isinstance(each, Binary)
        and each.sign in (*DIRECTIONS, "=")
        and len(_thresholds(each, node)) == (2 if each.sign == "=" else 1)
        for each in parts
    )
    is_alone = "source" in query.group_by or query.sources == (node.name,)
    is_screened = any(each.name in node.screened for each in query.fields)
    ticks = query.sustained.ms(node.every_ms) // node.every_ms
    is_exact = are_thresholds and is_alone and not (is_screened or query.selection)
    return ticks if is_exact and ticks <= MAX_WINDOW_TICKS else 0


def _watch_windows(query: Plan, node: NodeTraits) -> Watching:
    """A reading that settles MIN or MAX sets two latches, which clear only with time.

    The first clears before a window can have ended without such a reading, so the next one is
    reported at once. The second clears when such a window has ended, and brings the all-clear.
    """
    window, condition = query.window, query.outputs[0].expression
    if not query.settles_early:
        return Watching([], False)
    is_complete, patiences = False, [1]
    if isinstance(window, Range):
        length, slide = (
            -(-each.ms(node.every_ms) // node.every_ms) for each in (window.length, window.slide)
        )
        is_complete = slide <= length <= MAX_WINDOW_TICKS - slide and not query.holds
        # Patience counts usable readings, so the first latch allows for half of them to be lost.
        patiences = [max(1, length // 2), length + slide] if is_complete else patiences
    triggers = []
    for alternative in operands_joined_by("OR", condition):
        parts = list(operands_joined_by("AND", alternative))
        for part in parts:
            thresholds = _thresholds_of_extreme(part, node)
            is_complete &= bool(thresholds) and len(parts) == 1
            for each in thresholds:
                triggers += [
                    TriggerSpec(each.channel, each.sign, each.level, _NEVER_RELEASED, patience)
                    for patience in (patiences if len(parts) == 1 else [1])
                ]
    return Watching(triggers, is_complete)


@dataclass(frozen=True)
class _Threshold:
    """A comparison that is true from some value of sign * reading upwards."""

    comparison: Binary
    channel: int
    sign: int
    decimals: int
    calibration: Calibration | None

    def sides(self, signed_reading: int) -> tuple[float | None, float | None]:
        value = self.sign * signed_reading / 10**self.decimals
        value = self.calibration.apply(value) if self.calibration else value
        left, right = self.comparison.left, self.comparison.right
        return evaluate(left, lambda _: value), evaluate(right, lambda _: value)

    @property
    def level(self) -> int:
        return self.least(COMPARISONS[self.comparison.sign])

    def reading_for(self, value: float) -> int:
        """The first signed reading at which the side with the field reaches this value."""
        direction, is_left = DIRECTIONS[self.comparison.sign], bool(leaves_of(self.comparison.left))
        return self.least(
            lambda left, right: direction * (left - value if is_left else value - right) >= 0
        )

    def least(self, test: Callable[[float, float], bool]) -> int:
        """The least signed reading whose two sides pass a test that higher ones pass too."""

        def passes(signed_reading: int) -> bool:
            left, right = self.sides(signed_reading)
            # A side is null only where it overflows, which is at the far ends.
            return signed_reading > 0 if left is None or right is None else test(left, right)

        return _READINGS.start + bisect_left(_READINGS, True, key=passes)


def _thresholds(comparison: Binary, node: NodeTraits) -> list[_Threshold]:
    """Empty unless it reads one of the node's fields, and changes only at these thresholds."""
    leaf = _only_leaf(comparison)
    if not isinstance(leaf, Field) or not node.has(leaf):
        return []
    channel = [name for name, _ in node.channels].index(leaf.name)
    calibration = node.calibration.get(leaf.name)
    flip = 1 if (calibration or UNCALIBRATED).scale > 0 else -1
    thresholds = []
    for each in _one_sided(comparison):
        if not (trend := trend_with(each, leaf)):
            return []
        decimals = node.channels[channel][1]
        thresholds.append(_Threshold(each, channel, trend * flip, decimals, calibration))
    return thresholds


def _only_leaf(expression: Expression) -> Leaf | None:
    leaves = leaves_of(expression)
    return leaves[0] if len(leaves) == 1 else None


def _one_sided(comparison: Binary) -> Iterator[Binary]:
    """An equality has a threshold on either side, and so has ABS(x - 5) > 2."""
    if comparison.sign not in DIRECTIONS:
        yield from (replace(comparison, sign=sign) for sign in (">=", "<="))
        return
    for part in walk(comparison):
        if isinstance(part, Call) and part.definition.is_size and trend_with(comparison, part) == 1:
            (inner,) = part.arguments
            for side in (inner, Binary("-", Number(0), inner)):
                yield _replaced(comparison, part, side)
            return
    yield comparison


def _thresholds_of_extreme(condition: Expression, node: NodeTraits) -> list[_Threshold]:
    """Those of a comparison such as MIN(x) < 1, which any one reading can settle."""
    leaf = _only_leaf(condition)
    if not (isinstance(condition, Binary) and isinstance(leaf, Aggregate)):
        return []
    if not (leaf.definition.is_level and trend_in_window(condition) == 1):
        return []
    return _thresholds(_replaced(condition, leaf, leaf.argument), node)


def _replaced(comparison: Binary, old: Expression, new: Expression) -> Binary:
    left, right = (
        rewrite(side, lambda part: new if part == old else None)
        for side in (comparison.left, comparison.right)
    )
    return replace(comparison, left=left, right=right)


@lru_cache(maxsize=1024)
def _latches(threshold: _Threshold, rule: Instant) -> list[TriggerSpec]:
    """Triggers that set and clear whenever the gateway's latch for this threshold does."""
    level, patience = threshold.level, band_and_patience(rule, 0)[1]
    hysteresis = Hysteresis(threshold.comparison, rule)
    release = threshold.least(lambda left, right: not hysteresis.is_past_band(left, right))
    releases = [level if rule.hysteresis == 0 else min(release, level)]
    # A switch clears at once, even inside the band.
    for reading in sorted(map(threshold.reading_for, SWITCH_VALUES)):
        if release <= reading < level and hysteresis.is_switch(*threshold.sides(reading)):
            is_only_switch = not threshold.decimals and reading + 1 == level
            releases = [level] if is_only_switch else [releases[0], reading + 1]
    return [
        TriggerSpec(threshold.channel, threshold.sign, level, each, patience) for each in releases
    ]

"""How late a rule's alarm can be, and which sleeping nodes have yet to get the rule."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from bide.core.life import Stage
from bide.core.times import DAY_MS, MINUTE_MS, SECOND_MS, describe_duration, parse_zone, to_datetime
from bide.engine.nodes.triggers import is_settled_on_nodes
from bide.query.plan import Enough, Instant, Last, Plan, Range, Since
from bide.query.trends import always_settles_early
from bide.records import Source
from bide.settings import Settings

# The period of a source that has not been heard, or that states none.
ASSUMED_EVERY_MS = 30 * SECOND_MS
_NODES_NAMED = 3


class AwaitedNode(NamedTuple):
    """A node that does not have a rule yet. `by_ms` is None while it is lost."""

    name: str
    by_ms: int | None


class RuleDelay(NamedTuple):
    """The time from the start of a lasting condition to the true result, if nothing is lost."""

    worst_ms: int
    # What that is made of: lengths, each with its reason.
    parts: list[tuple[int, str]]
    awaited: list[AwaitedNode]

    def sentences(self, settings: Settings, now_ms: int) -> list[str]:
        found = [self._in_words()]
        for name, by_ms in self.awaited[:_NODES_NAMED]:
            when = _time_words(by_ms, settings, now_ms) if by_ms else "when it is heard again"
            found.append(f"The sleeping node {name} does not have it yet, and will {when}.")
        if more := len(self.awaited[_NODES_NAMED:]):
            found.append(f"Nor do {more:,} more, which will have it no later.")
        return found

    def _in_words(self) -> str:
        if not self.parts:
            return "It has no delay: its sources report each change."
        lead = f"Its worst delay is {describe_duration(self.worst_ms)}"
        if len(self.parts) == 1:
            return f"{lead}, {self.parts[0][1]}."
        return f"{lead}: {', '.join(f'{describe_duration(ms)} {why}' for ms, why in self.parts)}."


def rule_delay(
    plan: Plan,
    settings: Settings,
    sources: Sequence[Source],
    assumed_every_ms: int = ASSUMED_EVERY_MS,
    is_running: bool = True,
) -> RuleDelay:
    """`sources` are those that the rule reads. Without any, it assumes a node with this period."""
    sources = [each for each in sources if each.life.stage in (Stage.HEARD, Stage.LOST)]
    periods_ms = [0 if each.on_change else each.every_ms or assumed_every_ms for each in sources]
    period_ms = max(periods_ms, default=assumed_every_ms)
    if interval := plan.selection and plan.selection.policy("interval"):
        period_ms = max(period_ms, *(round(each.value) for each in interval.thresholds))
    tick_ms = period_ms or assumed_every_ms
    parts = _until_judged(plan, settings, sources, period_ms, tick_ms)
    if plan.sustained:
        window, sustained_ms = plan.window, plan.sustained.ms(tick_ms)
        step_ms = window.slide.ms(tick_ms) if isinstance(window, Range | Since) else 1
        parts.append((sustained_ms + -sustained_ms % step_ms, "for SUSTAINED"))
    parts = [(length_ms, why) for length_ms, why in parts if length_ms]
    awaited = [node for each in sources if (node := _awaited(plan, each, is_running))]
    awaited.sort(key=lambda node: (node.by_ms is not None, -(node.by_ms or 0), node.name))
    return RuleDelay(sum(length_ms for length_ms, _ in parts), parts, awaited)


def _until_judged(
    plan: Plan, settings: Settings, sources: Sequence[Source], period_ms: int, tick_ms: int
) -> list[tuple[int, str]]:
    window, next_reading = plan.window, (period_ms, "until the next reading")
    if isinstance(window, Instant):
        return [next_reading]
    if isinstance(window, Last):
        readings = window.readings + window.slide - 1
        return [(readings * tick_ms, "until a result rests on new readings alone")]
    if isinstance(window, Enough):
        length_ms = slide_ms = window.deadline_ms(tick_ms)
    else:
        length_ms = window.length.ms(tick_ms) if isinstance(window, Range) else DAY_MS
        slide_ms = window.slide.ms(tick_ms)
    grace = (settings.grace_ms, "for readings on their way")
    if not (plan.settles_early and always_settles_early(plan.outputs[0].expression)):
        return [(slide_ms, "until a new window starts"), (length_ms, "to fill it"), grace]
    has_nodes = not sources or any(each.node for each in sources)
    if any(each.site for each in sources) or (has_nodes and not is_settled_on_nodes(plan)):
        return [next_reading, (slide_ms, "until its batch is sent")]
    return [next_reading, (max(0, slide_ms - length_ms), "between windows")]


def _awaited(plan: Plan, source: Source, is_running: bool) -> AwaitedNode | None:
    node = source.node
    if node is None or node.is_listening:
        return None
    if not (plan.text in node.new_rules if is_running else plan.selection is None):
        return None
    by_ms = node.plan_due_ms if node.new_rules else node.due_ms
    return AwaitedNode(source.name, None if source.is_lost else by_ms)


def _time_words(time_ms: int, settings: Settings, now_ms: int) -> str:
    local = to_datetime(time_ms, parse_zone(settings.zone))
    unit_ms = MINUTE_MS if time_ms - now_ms > MINUTE_MS else SECOND_MS
    left_ms = max(1, math.ceil((time_ms - now_ms) / unit_ms)) * unit_ms
    return f"by {local:%H:%M}, in {describe_duration(left_ms)}"

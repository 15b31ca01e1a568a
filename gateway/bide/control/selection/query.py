"""A query that the controller serves: its teams, and its lifetime."""

from collections.abc import Callable, Mapping
from functools import partial

from bide.control.selection.group import SelectionGroup, group_key
from bide.control.selection.strategies import Strategy
from bide.core.control_records import ControlState, GroupAssignment
from bide.core.globs import matches
from bide.core.limits import LARGE_CLOCK_STEP_MS
from bide.core.times import NEVER
from bide.records import Source
from bide.windows.context import Context


class ControlledQuery:
    def __init__(
        self,
        context: Context,
        earlier: ControlState | None,
        strategy: Strategy,
        record: Callable[..., None],
    ) -> None:
        """`earlier` is from before a restart, or from the text that this one revises."""
        plan = context.plan
        assert plan.selection
        self.context = context
        self.selection = plan.selection
        self.groups: dict[str, SelectionGroup] = {}
        self.state = state = earlier or ControlState(plan.text, None)
        if state.lifetime_ms != self.selection.lifetime_ms or (
            state.ended and state.text != plan.text
        ):
            state.started_ms, state.ended = None, False
        state.text, state.lifetime_ms = plan.text, self.selection.lifetime_ms
        self._named = [f.sources for f in self.selection.context_fields if f.sources != "*"]
        self._strategy = strategy
        self._record = record

    @property
    def ends_ms(self) -> int:
        started_ms, lifetime_ms = self.state.started_ms, self.state.lifetime_ms
        return NEVER if started_ms is None or lifetime_ms is None else started_ms + lifetime_ms

    def wants(self, source: Source) -> bool:
        kind = self.selection.type
        is_of_kind = kind is None or kind.lower() == source.tags.get("type", "").lower()
        return is_of_kind and self.context.plan.reads(source)

    def can_ignore(self, source: Source) -> bool:
        """Quicker than `wants`: whether it is just one more source that is out of range."""
        group = None if self.context.plan.group_by else self.groups.get("")
        return group is not None and group.has_passed_over and not group.could_use(source)

    def listens_to(self, source: Source) -> bool:
        """Whether its place or thresholds name this source."""
        return bool(self._named) and any(matches(source.name, glob) for glob in self._named)

    def group_for(self, source: Source, now_ms: int) -> SelectionGroup:
        known = source.tags
        tags = {key: known[key] for key in self.context.plan.group_by if key in known}
        tags.pop("source", None)
        key = group_key(tags)
        if key not in self.groups:
            assignment = self.state.assignments.setdefault(key, GroupAssignment())
            record = partial(self._record, self.context.name, key)
            self.groups[key] = SelectionGroup(
                self.context, tags, assignment, self._strategy, record, now_ms
            )
        return self.groups[key]

    def keep(self) -> None:
        self.context.history.save_control_state(self.context.name, self.state)

    def follow_clock_set_back(self, sources: Mapping[str, Source], now_ms: int) -> None:
        """No turn starts more than a tick ahead, unless the clock was set back in a restart."""
        slots = (
            held for assignment in self.state.assignments.values() for held in assignment.slots
        )
        starts_ms = (held.start_ms - sources[held.source].tick_ms for held in slots)
        if (ahead_ms := max(starts_ms, default=now_ms) - now_ms) > LARGE_CLOCK_STEP_MS:
            self.step_clock(-ahead_ms)

    def step_clock(self, by_ms: int) -> None:
        if self.state.started_ms is not None:
            self.state.started_ms += by_ms
        for assignment in self.state.assignments.values():
            for held in assignment.slots:
                held.start_ms += by_ms
                held.end_ms = held.end_ms and held.end_ms + by_ms
        for group in self.groups.values():
            group.dwell_until_ms += by_ms
            group.situation.step_clock(by_ms)
            group.visibility.step_clock()
            group.slots.step_clock()
        self.keep()

"""A query that the controller serves: its groups, its lifetime and its stored state."""

from collections.abc import Callable, Mapping
from functools import partial

import msgspec

from bide.control.health.candidate import Candidate
from bide.control.selection.group import GroupState, SelectionGroup, group_key
from bide.control.selection.strategies import Strategy
from bide.core.control_records import ControlState, GroupAssignment
from bide.core.globs import matches
from bide.core.limits import LARGE_CLOCK_STEP_MS
from bide.core.times import NEVER
from bide.records import Source
from bide.windows.context import Context


class ControlledState(msgspec.Struct):
    control: ControlState
    groups: list[GroupState]


class ControlledQuery:
    """A query with a policy. It sorts sources into groups, and saves their assignments."""

    UNSAVED = ("_saved",)

    def __init__(
        self,
        context: Context,
        earlier: ControlState | None,
        strategy: Strategy,
        record: Callable[..., None],
    ) -> None:
        """`earlier` is the state from before a restart, a rebuild or a revision."""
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
        self._saved: object = None

    def save(self) -> ControlledState:
        return ControlledState(self.state, [group.save() for group in self.groups.values()])

    def load(self, state: ControlledState, candidates: Mapping[str, Candidate]) -> None:
        """The query must have been built with `state.control`."""
        for saved in state.groups:
            self._group(saved.tags, 0).load(saved, candidates)

    @property
    def ends_ms(self) -> int:
        started_ms, lifetime_ms = self.state.started_ms, self.state.lifetime_ms
        return NEVER if started_ms is None or lifetime_ms is None else started_ms + lifetime_ms

    def wants(self, source: Source) -> bool:
        kind = self.selection.type
        is_of_kind = kind is None or kind.lower() == source.tags.get("type", "").lower()
        return is_of_kind and self.context.plan.reads(source)

    def can_ignore(self, source: Source) -> bool:
        """A quick test for a source that is out of range, where the group knows of such already."""
        group = None if self.context.plan.group_by else self.groups.get("")
        return group is not None and group.has_passed_over and not group.could_use(source)

    def listens_to(self, source: Source) -> bool:
        """Whether its place or thresholds name this source."""
        return bool(self._named) and any(matches(source.name, glob) for glob in self._named)

    def group_for(self, source: Source, now_ms: int) -> SelectionGroup:
        known = source.tags
        tags = {key: known[key] for key in self.context.plan.group_by if key in known}
        tags.pop("source", None)
        return self._group(tags, now_ms)

    def _group(self, tags: dict[str, str], now_ms: int) -> SelectionGroup:
        key = group_key(tags)
        if key not in self.groups:
            assignment = self.state.assignments.setdefault(key, GroupAssignment())
            record = partial(self._record, self.context.name, key)
            self.groups[key] = SelectionGroup(
                self.context, tags, assignment, self._strategy, record, now_ms
            )
        return self.groups[key]

    def save_if_changed(self) -> None:
        if (snapshot := msgspec.to_builtins(self.state)) != self._saved:
            self._saved = snapshot
            self.context.history.save_control_state(self.context.name, self.state)

    def follow_lifetime(self, now_ms: int) -> list[SelectionGroup]:
        """Start the lifetime at the first call, and end it when due. Give the groups that end."""
        if self.state.started_ms is None:
            self.state.started_ms = now_ms
        if self.ends_ms > now_ms or self.state.ended:
            return []
        self.state.ended = True
        self._record(self.context.name, "", "ended", "its lifetime is over")
        for group in self.groups.values():
            group.end(self.ends_ms)
        return list(self.groups.values())

    def follow_clock_set_back(self, sources: Mapping[str, Source], now_ms: int) -> None:
        """Notice a clock that was set back while the gateway was down.

        No slot assignment starts more than a tick ahead, so one that does shows the step.
        """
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
            group.step_clock(by_ms)

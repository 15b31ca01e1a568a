"""A query that the controller serves: its teams, and its lifetime."""

from collections.abc import Callable, Mapping
from functools import partial

from bide.control.selection.group import SelectionGroup, group_name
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
        self.teams: dict[str, SelectionGroup] = {}
        self.engagement = engagement = earlier or ControlState(plan.text, None)
        if engagement.lifetime_ms != self.selection.lifetime_ms or (
            engagement.ended and engagement.text != plan.text
        ):
            engagement.started_ms, engagement.ended = None, False
        engagement.text, engagement.lifetime_ms = plan.text, self.selection.lifetime_ms
        self._named = [f.sources for f in self.selection.context_fields if f.sources != "*"]
        self._strategy = strategy
        self._record = record

    @property
    def ends_ms(self) -> int:
        started_ms, lifetime_ms = self.engagement.started_ms, self.engagement.lifetime_ms
        return NEVER if started_ms is None or lifetime_ms is None else started_ms + lifetime_ms

    def wants(self, source: Source) -> bool:
        kind = self.selection.type
        is_of_kind = kind is None or kind.lower() == source.tags.get("type", "").lower()
        return is_of_kind and self.context.plan.reads(source)

    def can_ignore(self, source: Source) -> bool:
        """Quicker than `wants`: whether it is just one more source that is out of range."""
        team = None if self.context.plan.group_by else self.teams.get("")
        return team is not None and team.has_passed_over and not team.could_use(source)

    def listens_to(self, source: Source) -> bool:
        """Whether its place or thresholds name this source."""
        return bool(self._named) and any(matches(source.name, glob) for glob in self._named)

    def team_for(self, source: Source, now_ms: int) -> SelectionGroup:
        known = source.tags
        tags = {key: known[key] for key in self.context.plan.group_by if key in known}
        tags.pop("source", None)
        group = group_name(tags)
        if group not in self.teams:
            lineup = self.engagement.lineups.setdefault(group, GroupAssignment())
            record = partial(self._record, self.context.name, group)
            self.teams[group] = SelectionGroup(
                self.context, tags, lineup, self._strategy, record, now_ms
            )
        return self.teams[group]

    def keep(self) -> None:
        self.context.history.save_control_state(self.context.name, self.engagement)

    def follow_clock_set_back(self, sources: Mapping[str, Source], now_ms: int) -> None:
        """No turn starts more than a tick ahead, unless the clock was set back in a restart."""
        turns = (turn for lineup in self.engagement.lineups.values() for turn in lineup.turns)
        starts_ms = (turn.start_ms - sources[turn.source].tick_ms for turn in turns)
        if (ahead_ms := max(starts_ms, default=now_ms) - now_ms) > LARGE_CLOCK_STEP_MS:
            self.step_clock(-ahead_ms)

    def step_clock(self, by_ms: int) -> None:
        if self.engagement.started_ms is not None:
            self.engagement.started_ms += by_ms
        for lineup in self.engagement.lineups.values():
            for turn in lineup.turns:
                turn.start_ms += by_ms
                turn.end_ms = turn.end_ms and turn.end_ms + by_ms
        for team in self.teams.values():
            team.dwell_until_ms += by_ms
            team.situation.step_clock(by_ms)
            team.sight.step_clock()
            team.seats.step_clock()
        self.keep()

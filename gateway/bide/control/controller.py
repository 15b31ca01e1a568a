"""The control loop: judge the candidates, plan when their fitness changes, and hand over.

    a report or a timer -> SelectionGroup.judge -> a Fit has changed -> Planner -> new roles
    a joiner is ready, or a leaver is gone -> HandoverScheduler -> new roles and slots
    settle -> samples for the windows, and the nodes whose orders differ from the last step's

`roles.py` explains the roles, and is the place to start.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from msgspec import Struct

from bide.control.assignment.problem import Assignment
from bide.control.handover.slots import SlotFeed
from bide.control.health.candidate import Candidate
from bide.control.selection.candidate_index import CandidateIndex, GroupId, IndexState, id_of
from bide.control.selection.group import SelectionGroup
from bide.control.selection.planner import Planner, SolvedProblem, adopt
from bide.control.selection.query import ControlledQuery
from bide.control.selection.reasons import record_handover
from bide.control.selection.strategies import STRATEGIES
from bide.core.control_records import ControlState, Decision, DecisionKind
from bide.core.history import History
from bide.core.timers import Timers
from bide.core.times import NEVER
from bide.records import Sample, Source
from bide.settings import Settings
from bide.windows.context import Context


class ControlEffects(NamedTuple):
    """What the engine must do after a step of the controller."""

    feeds: list[SlotFeed]
    # The sources whose commands must be worked out again.
    to_reconfigure: list[str]
    # A new plan that the exact solver may be able to improve.
    to_improve: SolvedProblem | None


class ControllerState(Struct):
    index: IndexState
    planner: Planner
    # A timer belongs to a candidate, by its name, or to a group.
    timers: list[tuple[int, str | GroupId]]
    due_ms: int
    now_ms: int
    has_begun: bool


class Controller:
    """Decides which sources serve each query that has a policy.

    Tell it what has happened, in any order, and then call `settle` for the effects.
    """

    def __init__(
        self,
        settings: Settings,
        history: History,
        sources: Mapping[str, Source],
        is_read_anyway: Callable[[Source], bool],
    ) -> None:
        self.strategy = STRATEGIES[settings.control.strategy]
        self._index = CandidateIndex(settings, sources, self.strategy.monitor)
        self.queries = self._index.queries
        self.due_ms = NEVER
        self._config = settings.control
        self._history = history
        self._sources = sources
        self._is_read_anyway = is_read_anyway
        self._candidates = self._index.candidates
        self._planner = Planner()
        self._timers: Timers[Candidate | SelectionGroup] = Timers()
        self._now_ms = 0
        # In a replay, time begins with the first reading.
        self._has_begun = settings.live
        # The rest lasts only until `settle`. A group is queued with the one source that the step
        # concerned, or with None if it concerned the whole group.
        self._unsettled: dict[SelectionGroup, str | None] = {}
        self._to_reconfigure: list[str] = []
        self._to_improve: SolvedProblem | None = None

    def save(self) -> ControllerState:
        timers = [
            (due_ms, item.source.name if isinstance(item, Candidate) else id_of(item))
            for due_ms, item in self._timers.save()
        ]
        return ControllerState(
            self._index.save(), self._planner, timers, self.due_ms, self._now_ms, self._has_begun
        )

    def load(self, state: ControllerState, context_of: Callable[[str], Context]) -> None:
        def make_query(name: str, control: ControlState) -> ControlledQuery:
            return ControlledQuery(context_of(name), control, self.strategy, self._record)

        self._index.load(state.index, make_query)
        self._timers.load(
            (due_ms, self._candidates[key] if isinstance(key, str) else self._index.group(key))
            for due_ms, key in state.timers
        )
        self._planner, self.due_ms = state.planner, state.due_ms
        self._now_ms, self._has_begun = state.now_ms, state.has_begun

    def sources_read_by(self, query: str) -> Mapping[str, Source]:
        """A controlled query's windows read its virtual sources, and any other's the real ones."""
        if query not in self.queries:
            return self._sources
        slots = (group.slots for group in self.queries[query].groups.values())
        return {name: source for each in slots for name, source in each.virtual_sources.items()}

    def groups_of(self, name: str) -> Sequence[SelectionGroup]:
        """The groups that could choose this source, or else one that it is out of range for."""
        return self._index.groups_of(name) or self._index.passing_over(name)

    def is_listened_to(self, name: str) -> bool:
        """Whether a running query's place or thresholds depend on this source's readings."""
        return any(not query.state.ended for query in self._index.listeners_to(name))

    def set_query(self, context: Context, now_ms: int, earlier: ControlState | None = None) -> None:
        name, self._now_ms = context.name, now_ms
        old = self._drop(name)
        earlier = earlier or (old.state if old else self._history.control_state(name))
        if old and old.state.text != context.plan.text:
            self._record(name, "", "threshold", "the query was revised")
        query = ControlledQuery(context, earlier, self.strategy, self._record)
        query.follow_clock_set_back(self._sources, now_ms)
        self._index.add_query(query, now_ms)
        query.save_if_changed()
        is_restored = earlier is not None and old is None
        for group in query.groups.values():
            for wanted in group.wanted if is_restored else ():
                if candidate := group.candidates.get(wanted):
                    candidate.excuse_silence(now_ms)
                    self._judge(wanted)
            self._refresh(group)
            for source_name, candidate in group.candidates.items():
                self._check(candidate)
                group.judge(source_name)
        self._update_held_awake()
        # A restored query waits until the others are restored, or it would take their sources.
        self._planner.postpone(now_ms + is_restored)

    def remove_query(self, name: str, now_ms: int) -> None:
        self._now_ms = now_ms
        if self._drop(name):
            self._record(name, "", "ended", "the query was removed, or no longer has a policy")
            self._planner.request(now_ms)
        self._history.save_control_state(name, None)
        self._update_held_awake()

    def stop_query(self, name: str, now_ms: int) -> None:
        """Unlike `remove_query`, this keeps the stored assignment."""
        self._now_ms = now_ms
        if self._drop(name):
            self._planner.request(now_ms)
        self._update_held_awake()

    def after_outage(self, now_ms: int) -> None:
        """The gateway was not listening. A source that was there before is not blamed for that."""
        for candidate in self._candidates.values():
            candidate.skip_unseen_ticks()
            if candidate.is_available:
                candidate.excuse_silence(now_ms)

    def admit(self, source: Source, now_ms: int) -> None:
        """Take in a source that is new, or whose description or presence has changed."""
        self._now_ms = now_ms
        if not self.queries:
            return
        for group in self._index.add_source(source, now_ms):
            self._refresh(group)
            if source.name not in group.candidates:
                self._planner.request(now_ms)
        if candidate := self._candidates.get(source.name):
            candidate.is_held_awake = self._is_held_awake(source)
            self._judge(source.name)
        self._to_reconfigure.append(source.name)

    def refers_to(self, name: str) -> bool:
        """Whether a query wants this source, or has lately used it, so that it must stay known."""
        groups = (group for query in self.queries.values() for group in query.groups.values())
        return any(group.involves(name) for group in groups)

    def forget(self, name: str, now_ms: int) -> None:
        """Let go of a source. Any slot that it fills is handed over."""
        self._now_ms = now_ms
        for group in self._index.groups_of(name):
            self._queue(group)
        if candidate := self._candidates.get(name):
            self._timers.cancel(candidate)
            self._planner.request(now_ms)
        self._index.remove_source(name)

    def rename(self, old: str, source: Source, now_ms: int) -> set[str]:
        """Returns the queries in which the source had a part, whose windows must be rebuilt."""
        involved = [
            query
            for query in self.queries.values()
            if any(old in each.roles or each.involves(old) for each in query.groups.values())
        ]
        self.forget(old, now_ms)
        for query in involved:
            self._drop(query.context.name)
            query.state.rename(old, source.name)
        for query in involved:
            self.set_query(query.context, now_ms, query.state)
        self.admit(source, now_ms)
        return {query.context.name for query in involved}

    def pin(self, source: Source, now_ms: int) -> None:
        self.admit(source, now_ms)
        kind: DecisionKind = "pinned" if source.pinned else "unpinned"
        self._record(None, "", kind, "by the user", source.name)

    def observe(self, source: Source, samples: Sequence[Sample], now_ms: int) -> None:
        """Take a reading or a frame, and copy it to the slots that this source fills."""
        name, self._now_ms = source.name, now_ms
        if not self._has_begun:
            self._begin()
        groups = self._index.groups_of(name)
        listening = (g for query in self._index.listeners_to(name) for g in query.groups.values())
        for group in dict.fromkeys((*groups, *listening)):
            if group.selection.context_fields:
                group.note_samples(source, samples, group in groups)
                self._follow_situation(group)
        if not groups:
            return
        if samples:
            is_excused = any(group.is_out_of_sight(name) for group in groups)
            self._candidates[name].observe(samples, now_ms, is_excused)
        self._judge(name)
        for group in groups:
            self._doubt_the_quiet(group, name)
        self._plan_if_due()
        for group in (each for each in groups if each.involves(name)):
            self._hand_over(group)
            group.fill_slots(source, samples, now_ms)
        if source.watermark:
            # A node's command also depends on its health, which each frame may change.
            self._to_reconfigure.append(name)

    def propose(self, assignment: Assignment, now_ms: int) -> None:
        """Take the exact solver's assignment, if it is still valid and better than the plan."""
        self._now_ms = now_ms
        if plan := self._planner.consider(assignment):
            self._adopt(plan)

    def advance(self, now_ms: int) -> None:
        self._now_ms = now_ms
        for item in self._timers.pop_due(now_ms):
            if isinstance(item, Candidate):
                self._judge(item.source.name)
                continue
            self._refresh(item)
            if item.dwell_until_ms <= now_ms or self.queries[item.context.name].ends_ms <= now_ms:
                self._planner.request(now_ms)

    def step_clock(self, by_ms: int, now_ms: int) -> None:
        self._now_ms, self._timers = now_ms, Timers()
        self._planner.step_clock(now_ms)
        for candidate in self._candidates.values():
            candidate.step_clock(by_ms)
            self._judge(candidate.source.name)
        for query in self.queries.values():
            query.step_clock(by_ms)
            for group in query.groups.values():
                self._refresh(group)

    def settle(self) -> ControlEffects:
        self._plan_if_due()
        feeds = []
        for group in list(self._unsettled):
            self._hand_over(group)
            feeds += group.feeds(self._sources, self._unsettled[group])
            self._to_reconfigure += group.renew_orders(self._now_ms)
            group.schedule(self._now_ms, self.queries[group.context.name].ends_ms)
            self._timers.set(group)
        whole = (group.context.name for group, only in self._unsettled.items() if only is None)
        for name in dict.fromkeys(whole):
            self.queries[name].save_if_changed()
        effects = ControlEffects(feeds, list(dict.fromkeys(self._to_reconfigure)), self._to_improve)
        self._unsettled, self._to_reconfigure, self._to_improve = {}, [], None
        self.due_ms = min(self._timers.due_ms, self._planner.due_ms) if self._has_begun else NEVER
        return effects

    def _begin(self) -> None:
        """A recording's sources are known beforehand, so the first plan can choose among all."""
        self._has_begun = True
        for candidate in self._candidates.values():
            candidate.excuse_silence(self._now_ms)
        self.step_clock(0, self._now_ms)

    def _drop(self, name: str) -> ControlledQuery | None:
        query = self._index.drop_query(name, self._now_ms)
        for group in query.groups.values() if query else ():
            self._timers.cancel(group)
            self._unsettled.pop(group, None)
            self._planner.plan = None
        return query

    def _is_held_awake(self, source: Source) -> bool:
        if source.watermark is None:
            return source.pinned
        return source.pinned or self.is_listened_to(source.name) or self._is_read_anyway(source)

    def _update_held_awake(self) -> None:
        for name, candidate in self._candidates.items():
            if candidate.is_held_awake != self._is_held_awake(candidate.source):
                candidate.is_held_awake = not candidate.is_held_awake
                self._judge(name)

    def _check(self, candidate: Candidate) -> None:
        candidate.check(self._now_ms)
        self._timers.set(candidate)

    def _judge(self, name: str) -> None:
        self._check(self._candidates[name])
        for group in self._index.groups_of(name):
            if group.involves(name):
                self._queue(group, name)
            if group.judge(name):
                self._planner.request(self._now_ms)

    def _doubt_the_quiet(self, group: SelectionGroup, heard: str) -> None:
        """A spare that could serve has just reported. It is preferred to one that may be dead."""
        spare = group.fits[heard]
        if group.selection.count is None or heard in group.wanted or not spare.can_serve:
            return
        for name in group.wanted:
            candidate = group.candidates.get(name)
            # A quiet device may still be right, but a quiet node holds up the windows.
            if not (candidate and (spare.is_good or candidate.source.node)):
                continue
            if candidate.is_available and candidate.is_unusually_quiet(self._now_ms):
                candidate.is_presumed_dead = True
                self._judge(name)

    def _refresh(self, group: SelectionGroup) -> None:
        self._follow_situation(group)
        self._queue(group)

    def _follow_situation(self, group: SelectionGroup) -> None:
        limits = group.requirement.limits
        if group.follow_situation(self._now_ms):
            self._planner.request(self._now_ms)
        if limits != group.requirement.limits:
            self._queue(group)

    def _hand_over(self, group: SelectionGroup) -> None:
        for handover in group.hand_over(self._now_ms):
            record_handover(group, handover)
            self._queue(group)

    def _queue(self, group: SelectionGroup, only: str | None = None) -> None:
        self._unsettled[group] = only if self._unsettled.get(group, only) == only else None

    def _plan_if_due(self) -> None:
        if self._planner.due_ms > self._now_ms or not self._has_begun:
            return
        listened_to = list(filter(self.is_listened_to, self._index.listeners))
        for query in self.queries.values():
            for group in query.follow_lifetime(self._now_ms):
                self._queue(group)
        self._to_reconfigure += (name for name in listened_to if not self.is_listened_to(name))
        groups, before = self._index.running_groups(), self._planner.plan
        plan = self._planner.replan(groups, self.strategy, self._config, self._now_ms)
        if plan is not before:
            # A single group simply takes its cheapest sources, which no solver can improve on.
            self._to_improve = plan if len(groups) > 1 else None
        self._adopt(plan)

    def _adopt(self, plan: SolvedProblem) -> None:
        groups = self._index.running_groups()
        for group in adopt(plan, groups, self.strategy, self._now_ms):
            self._queue(group)
        for group in groups:
            self._to_reconfigure += group.renew_orders(self._now_ms)
        for query in self.queries.values():
            query.save_if_changed()

    def _record(
        self,
        query: str | None,
        key: str,
        kind: DecisionKind,
        reason: str,
        source: str | None = None,
        previous: str | None = None,
    ) -> None:
        decision = Decision(self._now_ms, kind, reason, query, key, source, previous)
        self._history.save_decision(decision)

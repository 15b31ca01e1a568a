"""The closed loop: watch the candidates, plan when their standing changes, and hand over.

a report or a timer -> Team.judge -> a Fit has changed -> _review -> Team.choose
a wanted source is ready, or a holder is gone -> Team.hand_over -> Feeds, and new Orders
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

from bide.control.assignment.greedy import assign
from bide.control.assignment.problem import Assignment, Problem, is_valid, score
from bide.control.handover.slots import SlotFeed
from bide.control.health.candidate import Candidate
from bide.control.selection import planner
from bide.control.selection.candidate_index import CandidateIndex
from bide.control.selection.group import SelectionGroup
from bide.control.selection.negotiation import why_unmet
from bide.control.selection.query import ControlledQuery
from bide.control.selection.strategies import STRATEGIES
from bide.core.control_records import ControlState, Decision, DecisionKind
from bide.core.history import History
from bide.core.timers import Timers
from bide.core.times import NEVER
from bide.records import Sample, Source
from bide.settings import Settings
from bide.windows.context import Context

# After a plan, the next waits a millisecond for so many pairs of team and candidate. A burst of
# changes in a large fleet then takes one plan, and leaves time for ingest.
_PAIRS_PER_MS = 50
_PAIRS_WITHOUT_A_WAIT = 1000


class ControlEffects(NamedTuple):
    feeds: list[SlotFeed]
    # The sources whose orders may have changed.
    to_reconfigure: list[str]
    # A plan that a solver may be able to better.
    to_improve: tuple[Problem, Assignment] | None


class Controller:
    """Tell it what has happened, in any order, and then call `settle`."""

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
        self._settings = settings
        self._history = history
        self._sources = sources
        self._is_read_anyway = is_read_anyway
        self._candidates = self._index.candidates
        self._timers: Timers[Candidate | SelectionGroup] = Timers()
        self._now_ms = 0
        # A recording has no time before its first reading.
        self._has_begun = settings.live
        self._review_ms = NEVER
        self._rested_ms = 0
        self._plan: tuple[Problem, Assignment] | None = None
        self._is_plan_new = False
        # What this step has touched: each team, with the one source that did, or None for any.
        self._touched: dict[SelectionGroup, str | None] = {}
        self._redirected: dict[str, None] = {}

    def groups_of(self, name: str) -> Sequence[SelectionGroup]:
        """Those that could choose it; failing any, one that has no use for it where it is."""
        return self._index.groups_of(name) or self._index.passing_over(name)

    def is_listened_to(self, name: str) -> bool:
        return any(not each.state.ended for each in self._listeners_to(name))

    def set_query(self, context: Context, now_ms: int, earlier: ControlState | None = None) -> None:
        name, self._now_ms = context.name, now_ms
        old = self._drop(name)
        earlier = earlier or (old.state if old else self._history.control_state(name))
        if old and old.state.text != context.plan.text:
            self._record(name, "", "threshold", "the query was revised")
        query = ControlledQuery(context, earlier, self.strategy, self._record)
        query.follow_clock_set_back(self._sources, now_ms)
        self.queries[name] = query
        for source in self._sources.values():
            self._index.add(query, source, now_ms)
        assignments = query.state.assignments
        query.state.assignments = {key: assignments[key] for key in query.groups}
        query.keep()
        is_restored = earlier is not None and old is None
        for group in query.groups.values():
            for wanted in group.assignment.wanted if is_restored else ():
                if candidate := group.candidates.get(wanted):
                    candidate.excuse(now_ms)
                    self._judge(wanted)
            self._follow_situation(group)
            self._touch(group)
            for source_name, candidate in group.candidates.items():
                self._check(candidate)
                group.judge(source_name)
        self.reconsider(now_ms)
        # A restored query waits for the others, or it would take what they had.
        self._review_ms = max(now_ms + is_restored, self._rested_ms)

    def remove_query(self, name: str, now_ms: int) -> None:
        self._now_ms = now_ms
        if self._drop(name):
            self._record(name, "", "ended", "the query was removed, or no longer has a policy")
            self._plan_again()
        self._history.save_control_state(name, None)
        self.reconsider(now_ms)

    def reconsider(self, now_ms: int) -> None:
        """The queries that keep sources awake have changed."""
        self._now_ms = now_ms
        for name, candidate in self._candidates.items():
            if candidate.is_held_awake != self._is_held_awake(candidate.source):
                candidate.is_held_awake = not candidate.is_held_awake
                self._judge(name)

    def admit(self, source: Source, now_ms: int) -> None:
        """A source is new, or something about it has changed."""
        self._now_ms = now_ms
        if not self.queries:
            return
        for group in self._index.add_to_all(source, now_ms):
            self._follow_situation(group)
            self._touch(group)
            if source.name not in group.candidates:
                self._plan_again()
        if candidate := self._candidates.get(source.name):
            candidate.is_held_awake = self._is_held_awake(source)
            self._judge(source.name)
        self._redirected[source.name] = None

    def pin(self, source: Source, now_ms: int) -> None:
        self.admit(source, now_ms)
        kind: DecisionKind = "pinned" if source.pinned else "unpinned"
        self._record(None, "", kind, "by the user", source.name)

    def observe(self, source: Source, samples: Sequence[Sample], now_ms: int) -> None:
        """Take a reading or a frame, and let through what a query is to see of it."""
        name, self._now_ms = source.name, now_ms
        if not self._has_begun:
            self._begin()
        listeners = [group for query in self._listeners_to(name) for group in query.groups.values()]
        groups = self._index.groups_of(name)
        for group in dict.fromkeys((*groups, *listeners)):
            if group.selection.context_fields:
                for sample in samples:
                    group.hear(source, sample.time_ms, sample.values, group in groups)
                if samples and group in groups:
                    group.look(source, samples)
                self._follow_situation(group)
        if not groups:
            return
        if samples:
            is_excused = any(group.is_out_of_sight(name) for group in groups)
            self._candidates[name].observe(samples, now_ms, is_excused)
        self._judge(name)
        self._review_if_due()
        for group in (each for each in groups if each.involves(name)):
            self._hand_over(group)
            group.let_through(source, samples, now_ms)
        if source.node:
            # This may have been the last frame that a leaver owed, or have changed its standing.
            self._redirected[name] = None

    def propose(self, assignment: Assignment, now_ms: int) -> None:
        self._now_ms = now_ms
        if self._plan is None or self._review_ms != NEVER:
            return
        problem, present = self._plan
        if is_valid(problem, assignment) and score(problem, assignment) < score(problem, present):
            self._adopt(problem, assignment)

    def advance(self, now_ms: int) -> None:
        self._now_ms = now_ms
        for item in self._timers.pop_due(now_ms):
            if isinstance(item, Candidate):
                self._judge(item.source.name)
                continue
            self._follow_situation(item)
            self._touch(item)
            self._redirect(item)
            if item.dwell_until_ms <= now_ms or self.queries[item.context.name].ends_ms <= now_ms:
                self._plan_again()

    def step_clock(self, by_ms: int, now_ms: int) -> None:
        self._now_ms, self._timers, self._rested_ms = now_ms, Timers(), 0
        for candidate in self._candidates.values():
            candidate.step_clock(by_ms)
            self._judge(candidate.source.name)
        for query in self.queries.values():
            query.step_clock(by_ms)
            for group in query.groups.values():
                self._follow_situation(group)
                self._touch(group)
        self._review_ms = now_ms

    def settle(self) -> ControlEffects:
        self._review_if_due()
        feeds = []
        for group in list(self._touched):
            self._hand_over(group)
            only = self._touched[group]
            feeds += group.slots.feeds(self._sources, group.candidates, group.requirement, only)
            self._schedule(group)
        outcome = ControlEffects(
            feeds, list(self._redirected), self._plan if self._is_plan_new else None
        )
        self._touched, self._redirected, self._is_plan_new = {}, {}, False
        self.due_ms = min(self._timers.due_ms, self._review_ms) if self._has_begun else NEVER
        return outcome

    def _begin(self) -> None:
        """A recording's sources are known beforehand, so the first plan can have them all."""
        self._has_begun = True
        for candidate in self._candidates.values():
            candidate.excuse(self._now_ms)
        self.step_clock(0, self._now_ms)

    def _drop(self, name: str) -> ControlledQuery | None:
        query = self._index.drop(name, self._now_ms)
        for group in query.groups.values() if query else ():
            self._timers.cancel(group)
            self._touched.pop(group, None)
            self._plan = None
        return query

    def _listeners_to(self, name: str) -> Iterable[ControlledQuery]:
        return self._index.listeners.get(name, {}).values()

    def _is_held_awake(self, source: Source) -> bool:
        if source.node is None:
            return source.pinned
        return source.pinned or self.is_listened_to(source.name) or self._is_read_anyway(source)

    def _check(self, candidate: Candidate) -> None:
        candidate.check(self._now_ms)
        self._timers.set(candidate)

    def _judge(self, name: str) -> None:
        self._check(self._candidates[name])
        for group in self._index.groups_of(name):
            if group.involves(name):
                self._touch(group, name)
            if group.judge(name):
                self._plan_again()

    def _follow_situation(self, group: SelectionGroup) -> None:
        limits = group.requirement.limits
        if group.follow_situation(self._now_ms):
            self._plan_again()
        if limits != group.requirement.limits:
            self._touch(group)
            self._redirect(group)

    def _touch(self, group: SelectionGroup, name: str | None = None) -> None:
        self._touched[group] = name if self._touched.get(group, name) == name else None

    def _redirect(self, group: SelectionGroup) -> None:
        self._redirected |= dict.fromkeys((*group.assignment.wanted, *group.scheduler.backups))
        self._redirected |= dict.fromkeys(held.source for held in group.assignment.slots)

    def _plan_again(self) -> None:
        if self._review_ms == NEVER:
            self._review_ms = max(self._now_ms, self._rested_ms)

    def _review_if_due(self) -> None:
        if self._review_ms > self._now_ms or not self._has_begun:
            return
        self._review_ms = NEVER
        for query in self.queries.values():
            self._follow_lifetime(query)
        groups = self._running_groups()
        problem = planner.problem_of(groups, self.strategy, self._settings.control, self._now_ms)
        if self._plan and self._plan[0] == problem:
            self._adopt(*self._plan)
        else:
            present = planner.part_that_holds(problem, groups)
            choices = [present] * is_valid(problem, present) + [assign(problem)]
            self._adopt(problem, min(choices, key=lambda each: score(problem, each)))
            # Alone, a need simply takes its cheapest sources.
            self._is_plan_new = len(groups) > 1
        pairs = sum(len(group.fits) for group in groups)
        self._rested_ms = self._now_ms + max(0, pairs - _PAIRS_WITHOUT_A_WAIT) // _PAIRS_PER_MS

    def _follow_lifetime(self, query: ControlledQuery) -> None:
        state = query.state
        if state.started_ms is None:
            state.started_ms = self._now_ms
            query.keep()
        if query.ends_ms > self._now_ms or state.ended:
            return
        state.ended = True
        query.keep()
        self._record(query.context.name, "", "ended", "its lifetime is over")
        for group in query.groups.values():
            self._redirect(group)
            group.scheduler.end_all(query.ends_ms)
            self._touch(group)
        self._redirected |= dict.fromkeys(self._index.listeners)

    def _running_groups(self) -> list[SelectionGroup]:
        running = (query for query in self.queries.values() if not query.state.ended)
        return [group for query in running for group in query.groups.values()]

    def _adopt(self, problem: Problem, assignment: Assignment) -> None:
        self._plan = problem, assignment
        groups = self._running_groups()
        wanted = planner.made_up(groups, assignment)
        in_use = {name for group in groups for name in group.assignment.wanted}
        for group in groups:
            current, group.is_planned = group.assignment, True
            if wanted[group.name] != current.wanted:
                self._redirect(group)
                group.choose(wanted[group.name], in_use, self._now_ms)
                self._redirect(group)
                self._touch(group)
                self.queries[group.context.name].keep()
            if group.is_met == current.is_unmet and group.has_news:
                current.is_unmet = not group.is_met
                self.queries[group.context.name].keep()
                if current.is_unmet:
                    group.record("unmet", why_unmet(group))
                else:
                    group.record("met", "its sources meet the policy again")
        if self.strategy.looks_ahead:
            self._wake_understudies(problem, groups)

    def _wake_understudies(self, problem: Problem, groups: Sequence[SelectionGroup]) -> None:
        backups = planner.backups(problem, groups)
        for group in groups:
            if (names := backups.get(group.name, ())) != group.scheduler.backups:
                self._redirect(group)
                group.scheduler.backups = names
                self._redirect(group)

    def _hand_over(self, group: SelectionGroup) -> None:
        if group.hand_over(self._now_ms):
            self._touch(group)
            self._redirect(group)
            self.queries[group.context.name].keep()

    def _schedule(self, group: SelectionGroup) -> None:
        now_ms, query = self._now_ms, self.queries[group.context.name]
        times_ms = (
            group.situation.next_change_ms(now_ms),
            group.scheduler.next_release_ms(now_ms),
            group.dwell_until_ms,
            query.ends_ms,
        )
        group.due_ms = min((each for each in times_ms if each > now_ms), default=NEVER)
        self._timers.set(group)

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

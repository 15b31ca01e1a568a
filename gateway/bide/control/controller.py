"""The closed loop: watch the candidates, plan when their standing changes, and hand over.

a report or a timer -> Team.judge -> a Fit has changed -> _review -> Team.choose
a wanted source is ready, or a holder is gone -> Team.hand_over -> Feeds, and new Orders
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

from bide.control.assignment.greedy import assign
from bide.control.assignment.problem import Assignment, Problem, is_valid, score
from bide.control.handover.slots import Feed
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


class Outcome(NamedTuple):
    feeds: list[Feed]
    # The sources whose orders may have changed.
    redirected: list[str]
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
        self._roster = CandidateIndex(settings, sources, self.strategy.monitor)
        self.queries = self._roster.queries
        self.due_ms = NEVER
        self._settings = settings
        self._history = history
        self._sources = sources
        self._is_read_anyway = is_read_anyway
        self._candidates = self._roster.candidates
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

    def teams_of(self, name: str) -> Sequence[SelectionGroup]:
        """Those that could choose it; failing any, one that has no use for it where it is."""
        return self._roster.teams_of(name) or self._roster.passing_over(name)

    def is_listened_to(self, name: str) -> bool:
        return any(not each.engagement.ended for each in self._listeners_to(name))

    def set_query(self, context: Context, now_ms: int, earlier: ControlState | None = None) -> None:
        name, self._now_ms = context.name, now_ms
        old = self._drop(name)
        earlier = earlier or (old.engagement if old else self._history.engagement(name))
        if old and old.engagement.text != context.plan.text:
            self._record(name, "", "threshold", "the query was revised")
        query = ControlledQuery(context, earlier, self.strategy, self._record)
        query.follow_clock_set_back(self._sources, now_ms)
        self.queries[name] = query
        for source in self._sources.values():
            self._roster.enlist(query, source, now_ms)
        lineups = query.engagement.lineups
        query.engagement.lineups = {group: lineups[group] for group in query.teams}
        query.keep()
        is_restored = earlier is not None and old is None
        for team in query.teams.values():
            for wanted in team.lineup.wanted if is_restored else ():
                if candidate := team.candidates.get(wanted):
                    candidate.excuse(now_ms)
                    self._judge(wanted)
            self._follow_situation(team)
            self._touch(team)
            for source_name, candidate in team.candidates.items():
                self._check(candidate)
                team.judge(source_name)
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
        for team in self._roster.enlist_for_all(source, now_ms):
            self._follow_situation(team)
            self._touch(team)
            if source.name not in team.candidates:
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
        listeners = [team for query in self._listeners_to(name) for team in query.teams.values()]
        teams = self._roster.teams_of(name)
        for team in dict.fromkeys((*teams, *listeners)):
            if team.selection.context_fields:
                for sample in samples:
                    team.hear(source, sample.time_ms, sample.values, team in teams)
                if samples and team in teams:
                    team.look(source, samples)
                self._follow_situation(team)
        if not teams:
            return
        if samples:
            is_excused = any(team.is_out_of_sight(name) for team in teams)
            self._candidates[name].observe(samples, now_ms, is_excused)
        self._judge(name)
        self._review_if_due()
        for team in (each for each in teams if each.involves(name)):
            self._hand_over(team)
            team.let_through(source, samples, now_ms)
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
            for team in query.teams.values():
                self._follow_situation(team)
                self._touch(team)
        self._review_ms = now_ms

    def settle(self) -> Outcome:
        self._review_if_due()
        feeds = []
        for team in list(self._touched):
            self._hand_over(team)
            only = self._touched[team]
            feeds += team.seats.feeds(self._sources, team.candidates, team.requirement, only)
            self._schedule(team)
        outcome = Outcome(feeds, list(self._redirected), self._plan if self._is_plan_new else None)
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
        query = self._roster.drop(name, self._now_ms)
        for team in query.teams.values() if query else ():
            self._timers.cancel(team)
            self._touched.pop(team, None)
            self._plan = None
        return query

    def _listeners_to(self, name: str) -> Iterable[ControlledQuery]:
        return self._roster.listeners.get(name, {}).values()

    def _is_held_awake(self, source: Source) -> bool:
        if source.node is None:
            return source.pinned
        return source.pinned or self.is_listened_to(source.name) or self._is_read_anyway(source)

    def _check(self, candidate: Candidate) -> None:
        candidate.check(self._now_ms)
        self._timers.set(candidate)

    def _judge(self, name: str) -> None:
        self._check(self._candidates[name])
        for team in self._roster.teams_of(name):
            if team.involves(name):
                self._touch(team, name)
            if team.judge(name):
                self._plan_again()

    def _follow_situation(self, team: SelectionGroup) -> None:
        limits = team.requirement.limits
        if team.follow_situation(self._now_ms):
            self._plan_again()
        if limits != team.requirement.limits:
            self._touch(team)
            self._redirect(team)

    def _touch(self, team: SelectionGroup, name: str | None = None) -> None:
        self._touched[team] = name if self._touched.get(team, name) == name else None

    def _redirect(self, team: SelectionGroup) -> None:
        self._redirected |= dict.fromkeys((*team.lineup.wanted, *team.rota.understudies))
        self._redirected |= dict.fromkeys(turn.source for turn in team.lineup.turns)

    def _plan_again(self) -> None:
        if self._review_ms == NEVER:
            self._review_ms = max(self._now_ms, self._rested_ms)

    def _review_if_due(self) -> None:
        if self._review_ms > self._now_ms or not self._has_begun:
            return
        self._review_ms = NEVER
        for query in self.queries.values():
            self._follow_lifetime(query)
        teams = self._running_teams()
        problem = planner.problem_of(teams, self.strategy, self._settings.control, self._now_ms)
        if self._plan and self._plan[0] == problem:
            self._adopt(*self._plan)
        else:
            present = planner.part_that_holds(problem, teams)
            choices = [present] * is_valid(problem, present) + [assign(problem)]
            self._adopt(problem, min(choices, key=lambda each: score(problem, each)))
            # Alone, a need simply takes its cheapest sources.
            self._is_plan_new = len(teams) > 1
        pairs = sum(len(team.fits) for team in teams)
        self._rested_ms = self._now_ms + max(0, pairs - _PAIRS_WITHOUT_A_WAIT) // _PAIRS_PER_MS

    def _follow_lifetime(self, query: ControlledQuery) -> None:
        engagement = query.engagement
        if engagement.started_ms is None:
            engagement.started_ms = self._now_ms
            query.keep()
        if query.ends_ms > self._now_ms or engagement.ended:
            return
        engagement.ended = True
        query.keep()
        self._record(query.context.name, "", "ended", "its lifetime is over")
        for team in query.teams.values():
            self._redirect(team)
            team.rota.end_all(query.ends_ms)
            self._touch(team)
        self._redirected |= dict.fromkeys(self._roster.listeners)

    def _running_teams(self) -> list[SelectionGroup]:
        running = (query for query in self.queries.values() if not query.engagement.ended)
        return [team for query in running for team in query.teams.values()]

    def _adopt(self, problem: Problem, assignment: Assignment) -> None:
        self._plan = problem, assignment
        teams = self._running_teams()
        wanted = planner.made_up(teams, assignment)
        in_use = {name for team in teams for name in team.lineup.wanted}
        for team in teams:
            lineup, team.is_planned = team.lineup, True
            if wanted[team.name] != lineup.wanted:
                self._redirect(team)
                team.choose(wanted[team.name], in_use, self._now_ms)
                self._redirect(team)
                self._touch(team)
                self.queries[team.context.name].keep()
            if team.is_met == lineup.is_unmet and team.has_news:
                lineup.is_unmet = not team.is_met
                self.queries[team.context.name].keep()
                if lineup.is_unmet:
                    team.record("unmet", why_unmet(team))
                else:
                    team.record("met", "its sources meet the policy again")
        if self.strategy.looks_ahead:
            self._wake_understudies(problem, teams)

    def _wake_understudies(self, problem: Problem, teams: Sequence[SelectionGroup]) -> None:
        understudies = planner.understudies(problem, teams)
        for team in teams:
            if (names := understudies.get(team.name, ())) != team.rota.understudies:
                self._redirect(team)
                team.rota.understudies = names
                self._redirect(team)

    def _hand_over(self, team: SelectionGroup) -> None:
        if team.hand_over(self._now_ms):
            self._touch(team)
            self._redirect(team)
            self.queries[team.context.name].keep()

    def _schedule(self, team: SelectionGroup) -> None:
        now_ms, query = self._now_ms, self.queries[team.context.name]
        times_ms = (
            team.situation.next_change_ms(now_ms),
            team.rota.next_release_ms(now_ms),
            team.dwell_until_ms,
            query.ends_ms,
        )
        team.due_ms = min((each for each in times_ms if each > now_ms), default=NEVER)
        self._timers.set(team)

    def _record(
        self,
        query: str | None,
        group: str,
        kind: DecisionKind,
        reason: str,
        source: str | None = None,
        previous: str | None = None,
    ) -> None:
        decision = Decision(self._now_ms, kind, reason, query, group, source, previous)
        self._history.save_decision(decision)

"""Decides when to plan, solves the assignment problem, and gives the groups their new roles."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from msgspec import Struct

from bide.control.assignment.greedy import assign
from bide.control.assignment.problem import Assignment, Need, Offer, Problem, is_valid, score
from bide.control.selection.costs import distance_from_policy, problem_of
from bide.control.selection.group import SelectionGroup
from bide.control.selection.reasons import record_whether_met
from bide.control.selection.strategies import Strategy
from bide.core.times import NEVER
from bide.settings import ControlConfig

# After a plan, the next waits a millisecond for this many pairs of group and candidate. A burst of
# changes in a large fleet then takes one plan, and leaves time to take in readings.
_PAIRS_PER_MS = 50
_PAIRS_WITHOUT_A_WAIT = 1000


class SolvedProblem(NamedTuple):
    problem: Problem
    assignment: Assignment


class Planner(Struct):
    """Holds the current plan, which covers all running groups, and the time for the next one."""

    plan: SolvedProblem | None = None
    due_ms: int = NEVER
    earliest_ms: int = 0

    def request(self, now_ms: int) -> None:
        """Ask for a new plan, unless one is due already."""
        if self.due_ms == NEVER:
            self.postpone(now_ms)

    def postpone(self, time_ms: int) -> None:
        """Ask for a new plan, but not before this time."""
        self.due_ms = max(time_ms, self.earliest_ms)

    def step_clock(self, now_ms: int) -> None:
        self.due_ms, self.earliest_ms = now_ms, 0

    def replan(
        self,
        groups: Sequence[SelectionGroup],
        strategy: Strategy,
        config: ControlConfig,
        now_ms: int,
    ) -> SolvedProblem:
        """Give the same plan again if the problem has not changed."""
        problem = problem_of(groups, strategy, config, now_ms)
        if self.plan is None or self.plan.problem != problem:
            # The current choice comes first, so that it wins a tie.
            current = _still_eligible(problem, groups)
            choices = [current] * is_valid(problem, current) + [assign(problem)]
            self.plan = SolvedProblem(problem, min(choices, key=lambda each: score(problem, each)))
        pairs = sum(len(group.fits) for group in groups)
        self.due_ms = NEVER
        self.earliest_ms = now_ms + max(0, pairs - _PAIRS_WITHOUT_A_WAIT) // _PAIRS_PER_MS
        return self.plan

    def consider(self, proposal: Assignment) -> SolvedProblem | None:
        """Make this the plan if it is valid and better, and no new plan is due."""
        if self.plan is None or self.due_ms != NEVER:
            return None
        problem, current = self.plan
        if not is_valid(problem, proposal) or score(problem, proposal) >= score(problem, current):
            return None
        self.plan = SolvedProblem(problem, proposal)
        return self.plan


def adopt(
    plan: SolvedProblem, groups: Sequence[SelectionGroup], strategy: Strategy, now_ms: int
) -> list[SelectionGroup]:
    """Tell each group its sources and backups. Give the groups that now want other sources."""
    wanted = _with_gaps_filled(groups, plan.assignment)
    in_use = {name for group in groups for name in group.wanted}
    changed = []
    for group in groups:
        group.is_planned = True
        if wanted[group.name] != group.wanted:
            group.choose(wanted[group.name], in_use, now_ms)
            changed.append(group)
        record_whether_met(group)
    if strategy.looks_ahead:
        backups = _backups(plan.problem, groups)
        for group in groups:
            group.reserve(backups.get(group.name, ()))
    return changed


def _still_eligible(problem: Problem, groups: Sequence[SelectionGroup]) -> Assignment:
    """The sources that are wanted now, without those that are no longer eligible."""
    return {
        group.name: tuple(sorted(problem.needs[group.name].costs.keys() & group.wanted))
        for group in groups
    }


def _with_gaps_filled(groups: Sequence[SelectionGroup], assignment: Assignment) -> Assignment:
    """Fill open slots with sources that miss the policy: a flagged result is better than none."""
    loads = Counter(name for names in assignment.values() for name in names)
    wanted = {}
    for group in sorted(groups, key=lambda each: -each.selection.priority):
        chosen = list(assignment[group.name])
        if not group.selection.count:
            # Without ANY, a source that is away keeps its slot. No other could take it, and the
            # readings that it sends on its return need one.
            away = [
                name
                for name in group.wanted
                if (fit := group.fits.get(name))
                and not fit.is_available
                and fit.covers
                and name not in chosen
                and (fit.capacity is None or loads[name] < fit.capacity)
            ]
            loads.update(away)
            chosen += away
        if (open_slots := (group.selection.count or 1) - len(chosen)) > 0:
            spares = (
                name
                for name, fit in group.fits.items()
                if name not in chosen
                and (fit.can_serve or group.roles.is_wanted(name))
                and (fit.capacity is None or loads[name] < fit.capacity)
            )
            nearest = sorted(spares, key=lambda name: distance_from_policy(group, name))
            loads.update(nearest[:open_slots])
            chosen += nearest[:open_slots]
        wanted[group.name] = tuple(sorted(chosen))
    return wanted


def _backups(problem: Problem, groups: Sequence[SelectionGroup]) -> Assignment:
    """The sources that each group with a suspect would use, should every suspect fail."""
    needs = {}
    for group in groups:
        fits, need = group.fits, problem.needs[group.name]
        suspects = {name for name in group.wanted if name in fits and fits[name].is_suspect}
        if suspects and group.selection.count and not group.selection.spares:
            costs = {name: cost for name, cost in need.costs.items() if name not in suspects}
            needs[group.name] = Need(need.count, need.priority, costs)
    if not needs:
        return {}
    loads = Counter(name for group in groups if group.name not in needs for name in group.wanted)
    offers = {}
    for name in dict.fromkeys(name for need in needs.values() for name in need.costs):
        offer, load = problem.offers[name], loads[name]
        room = None if offer.capacity is None else max(0, offer.capacity - load)
        offers[name] = Offer(0 if load else offer.cost, room)
    return assign(Problem(offers, needs))

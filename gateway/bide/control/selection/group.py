"""One group of one query: its candidates, how fit each of them is, and their roles."""

from collections.abc import Container, Mapping, Sequence
from typing import Protocol

from msgspec import Struct

from bide.control import wording
from bide.control.handover.scheduler import Handover, HandoverScheduler
from bide.control.handover.slots import SlotFeed, Slots, SlotsState
from bide.control.health.candidate import Candidate, Fields
from bide.control.roles import Orders, Role, Roles, Trigger
from bide.control.selection.requirement import Requirement, Situation, SituationState
from bide.control.selection.strategies import Fit, Strategy
from bide.control.selection.tracking import Forecast, Outlook, TargetVisibility, VisibilityState
from bide.core.control_records import DecisionKind, GroupAssignment
from bide.core.globs import matches
from bide.core.times import NEVER
from bide.query.expressions import fields_in
from bide.records import Sample, Source
from bide.windows.context import Context

_TRIAL_ATTEMPTS = 10


class Recorder(Protocol):
    """Adds a decision about one group to the log."""

    def __call__(
        self,
        kind: DecisionKind,
        reason: str,
        source: str | None = None,
        previous: str | None = None,
    ) -> None: ...


class GroupState(Struct):
    """The assignment is not here, but in the query's `ControlState`."""

    tags: dict[str, str]
    roles: dict[str, Role]
    candidates: list[str]
    fields: dict[str, Fields]
    fits: dict[str, Fit]
    coverage: dict[str, tuple[bool, Outlook]]
    situation: SituationState
    requirement: Requirement
    forecast: Forecast | None
    visibility: VisibilityState
    slots: SlotsState
    orders: Orders
    dwell_until_ms: int
    due_ms: int
    has_passed_over: bool
    is_planned: bool


class SelectionGroup:
    """The unit for which sources are chosen: a query, or one value of its GROUP BY."""

    def __init__(
        self,
        context: Context,
        tags: dict[str, str],
        assignment: GroupAssignment,
        strategy: Strategy,
        record: Recorder,
        now_ms: int,
    ) -> None:
        assert context.plan.selection
        self.context = context
        self.selection = context.plan.selection
        self.tags = tags
        self.key = group_key(tags)
        self.name = f"{context.name} {self.key}"
        self.assignment = assignment
        self.roles = Roles.restored(assignment)
        self.record = record
        self.candidates: dict[str, Candidate] = {}
        self.fields: dict[str, Fields] = {}
        self.fits: dict[str, Fit] = {}
        self.situation = Situation(self.selection, context.zone)
        self.requirement = self.situation.requirement(now_ms)
        self.visibility = TargetVisibility(self.selection)
        self._scheduler = HandoverScheduler(
            context.plan, self.key, assignment, self.roles, self.candidates, self.visibility.lost
        )
        self.slots = Slots(context, tags, self.key, assignment)
        self._orders = Orders((), {})
        # Until this time, the group does not switch sources just to save cost.
        self.dwell_until_ms = -NEVER
        self.due_ms = NEVER
        # Whether any source matches the query but is out of range of its fixed place.
        self.has_passed_over = False
        self.is_planned = False
        self.looks_ahead = strategy.looks_ahead
        self.strategy = strategy
        self._is_place_fixed = not any(map(fields_in, self.selection.covering or ()))
        self._forecasts = strategy.looks_ahead and any(
            field.sources == "*" for field in self.selection.context_fields
        )
        self._forecast: Forecast | None = None
        self._coverage: dict[str, tuple[bool, Outlook]] = {}

    def save(self) -> GroupState:
        return GroupState(
            tags=self.tags,
            roles=dict(self.roles),
            candidates=list(self.candidates),
            fields=self.fields,
            fits=self.fits,
            coverage=self._coverage,
            situation=self.situation.save(),
            requirement=self.requirement,
            forecast=self._forecast,
            visibility=self.visibility.save(),
            slots=self.slots.save(),
            orders=self._orders,
            dwell_until_ms=self.dwell_until_ms,
            due_ms=self.due_ms,
            has_passed_over=self.has_passed_over,
            is_planned=self.is_planned,
        )

    def load(self, state: GroupState, candidates: Mapping[str, Candidate]) -> None:
        # The scheduler shares these two dictionaries.
        self.roles.clear()
        self.roles.update(state.roles)
        self.candidates.update((name, candidates[name]) for name in state.candidates)
        self.fields, self.fits, self._coverage = state.fields, state.fits, state.coverage
        self.situation.load(state.situation)
        self.visibility.load(state.visibility)
        self.slots.load(state.slots)
        self.requirement, self._forecast = state.requirement, state.forecast
        self._orders = state.orders
        self.dwell_until_ms, self.due_ms = state.dwell_until_ms, state.due_ms
        self.has_passed_over, self.is_planned = state.has_passed_over, state.is_planned

    @property
    def wanted(self) -> tuple[str, ...]:
        """The sources that are joining or serving, sorted."""
        return self.assignment.wanted

    @property
    def is_met(self) -> bool:
        good = sum(self.fits[name].is_good for name in self.wanted if name in self.fits)
        return good >= (self.selection.count or 1)

    @property
    def can_be_judged(self) -> bool:
        """False until it has a plan and one of its sources has been heard or is expected."""
        if not (self.is_planned or self.wanted):
            return False
        return self.has_passed_over or any(
            each.is_available or each.source.messages for each in self.candidates.values()
        )

    @property
    def is_searching(self) -> bool:
        """Whether it follows a target whose position is unknown."""
        return bool(self.visibility.fields) and self.requirement.point is None

    def involves(self, name: str) -> bool:
        """Whether this source is wanted, or has lately filled a slot."""
        slots = self.assignment.slots
        return self.roles.is_wanted(name) or any(held.source == name for held in slots)

    def keeps_awake(self, name: str, now_ms: int) -> bool:
        return name in self.candidates and (
            self.roles[name] is not Role.SPARE or name in dict(self._scheduler.finishing(now_ms))
        )

    def could_use(self, source: Source) -> bool:
        """False for a source that is out of range of a place that never moves."""
        point = self.requirement.point
        return not (self._is_place_fixed and point) or source.traits.reach_beyond(*point) >= 0

    def add(self, candidate: Candidate) -> None:
        source, plan = candidate.source, self.context.plan
        named = {field.name for field in plan.fields if matches(source.name, field.sources)}
        self.fields[source.name] = tuple(sorted(named & source.units.keys()))
        if source.name not in self.candidates:
            self.note_values(source, source.last_ms or 0, source.latest, True)
        self.candidates[source.name] = candidate

    def remove(self, name: str) -> None:
        for table in (
            self.candidates,
            self.fields,
            self.fits,
            self.visibility.lost,
            self._coverage,
        ):
            table.pop(name, None)

    def note_values(
        self, source: Source, time_ms: int, values: dict[str, float], is_candidate: bool
    ) -> None:
        """Update the fields that the place and thresholds depend on."""
        serves = self.roles.has_slot(source.name) if is_candidate else None
        self.situation.note(source, time_ms, values, serves)

    def note_samples(self, source: Source, samples: Sequence[Sample], is_candidate: bool) -> None:
        for sample in samples:
            self.note_values(source, sample.time_ms, sample.values, is_candidate)
        if samples and is_candidate and self.visibility.fields:
            self._note_visibility(source, samples)

    def is_out_of_sight(self, name: str) -> bool:
        """Whether the target is beyond this source, whose misses then do not count as loss."""
        return bool(self.visibility.fields) and not self._covers(name)[0]

    def follow_situation(self, now_ms: int) -> bool:
        """Bring the requirement up to date. Say whether a new plan is needed."""
        before, self.requirement = self.requirement, self.situation.requirement(now_ms)
        visibility, lost, forecast = self.visibility, len(self.visibility.lost), self._forecast
        if visibility.fields:
            visibility.follow(self.situation.reported_ms(visibility.fields), self.requirement.point)
            for name in list(visibility.lost):
                visibility.review(self.candidates[name].source, self._accuracy(name))
        if self._forecasts:
            serving = (
                name for name in self.roles if self.roles.has_slot(name) and name in self.candidates
            )
            accuracy = max(map(self._accuracy, serving), default=0)
            self._forecast = Forecast.of(self.situation, now_ms, accuracy)
        if before.limits != self.requirement.limits:
            if self.fits:
                self.record("threshold", f"now {wording.thresholds(self.requirement.limits)}")
            names = list(self.fits)
        elif forecast and self._forecast and forecast.limits != self._forecast.limits:
            names = list(self.fits)
        elif before != self.requirement or lost != len(visibility.lost):
            names = [name for name, was in self._coverage.items() if was != self._covers(name)]
        else:
            return False
        changed = [self.judge(name) for name in names]
        return any(changed) or (before.point is None) != (self.requirement.point is None)

    def judge(self, name: str) -> bool:
        """Work out a candidate's fit again. Say whether it has changed."""
        before, candidate = self.fits.get(name), self.candidates[name]
        coverage = self._coverage[name] = self._covers(name)
        fit = self.strategy.fit(
            candidate, self.fields[name], self.requirement, self._forecast, coverage
        )
        self.fits[name] = fit
        if before and before != fit and self.roles.is_wanted(name):
            self._record_change(name, before, fit)
        return before != fit

    def objection(self, name: str) -> str:
        """Why a source does not meet the policy, in words. Empty if it does."""
        fit, point = self.fits.get(name), self.requirement.point
        if fit is None:
            return "it no longer matches the query"
        if not fit.is_available:
            return "it is overdue" if self.candidates[name].source.online else "it is offline"
        if name in self.visibility.lost:
            return "it has lost sight of the target"
        if not fit.covers and point:
            return f"it does not cover ({point[0]:g}, {point[1]:g})"
        return ", and ".join(
            wording.shortfall(metric, self.figure(name, metric), self.limit(metric))
            for metric in fit.unmet
        )

    def figure(self, name: str, metric: str) -> float | None:
        return self.candidates[name].figure(metric, self.fields[name])

    def limit(self, metric: str) -> float:
        return self.requirement.loss_limit if metric == "loss" else self.requirement.limits[metric]

    def choose(self, wanted: tuple[str, ...], in_use: Container[str], now_ms: int) -> None:
        """Take a plan's sources. `in_use` has those that any group wanted before this plan."""
        for name in wanted:
            if name not in in_use:
                self.candidates[name].on_chosen(self.fields[name], now_ms)
        ticks_ms = (self.candidates[name].source.tick_ms for name in wanted)
        dwell_ticks = 0 if self.is_searching else self.strategy.dwell_ticks
        self.dwell_until_ms = now_ms + dwell_ticks * min(ticks_ms, default=0)
        self._want(wanted)

    def reserve(self, backups: Sequence[str]) -> None:
        """Take a plan's backups. One that is wanted anyway keeps its role."""
        for name in self.roles.having(Role.BACKUP, Role.YIELDING):
            self.roles.apply(name, Trigger.DROPPED)
        for name in backups:
            if not self.roles.is_wanted(name):
                self.roles.apply(name, Trigger.RESERVED)

    def end(self, end_ms: int) -> None:
        self._want(())
        self.reserve(())
        self._scheduler.release_all(end_ms)

    def hand_over(self, now_ms: int) -> list[Handover]:
        return self._scheduler.hand_over(now_ms, self._trial_to_replace)

    def fill_slots(self, source: Source, samples: Sequence[Sample], now_ms: int) -> None:
        is_below_quality = bool(self.fits[source.name].unmet) or not self.is_met
        self.slots.fill(
            source, samples, self.fields[source.name], is_below_quality, self.requirement, now_ms
        )

    def feeds(self, sources: Mapping[str, Source], only: str | None) -> list[SlotFeed]:
        return self.slots.feeds(sources, self.candidates, self.requirement, only)

    def renew_orders(self, now_ms: int) -> list[str]:
        """Give the sources whose orders have changed since the last call."""
        names = (*self.roles, *(name for name, _ in self._scheduler.finishing(now_ms)))
        awake = tuple(name for name in names if name in self.candidates)
        old, self._orders = self._orders, Orders(awake, self.requirement.limits)
        return [] if old == self._orders else old.differences(self._orders)

    def schedule(self, now_ms: int, query_ends_ms: int) -> None:
        """Set `due_ms` to the next time at which the clock alone may change something."""
        times_ms = (
            self.situation.next_change_ms(now_ms),
            *(until_ms for _, until_ms in self._scheduler.finishing(now_ms)),
            self.dwell_until_ms,
            query_ends_ms,
        )
        self.due_ms = min((each for each in times_ms if each > now_ms), default=NEVER)

    def step_clock(self, by_ms: int) -> None:
        self.dwell_until_ms += by_ms
        self.situation.step_clock(by_ms)
        self.visibility.step_clock()
        self.slots.step_clock()

    def _note_visibility(self, source: Source, samples: Sequence[Sample]) -> None:
        visibility = self.visibility
        visibility.note(source, samples, self._accuracy(source.name))
        if source.name in visibility.lost and not any(
            fit.can_serve and name not in visibility.lost for name, fit in self.fits.items()
        ):
            # No source finds the target where it was, so it may be anywhere.
            self.situation.forget(visibility.fields)

    def _want(self, wanted: tuple[str, ...]) -> None:
        for name in set(self.wanted).difference(wanted):
            self.roles.apply(name, Trigger.DROPPED)
        for name in wanted:
            self.roles.apply(name, Trigger.WANTED)
        self.assignment.wanted = wanted

    def _trial_to_replace(self, name: str) -> int:
        """A sound source is replaced only by one that has made enough attempts to show its loss."""
        fit = self.fits.get(name)
        is_sound = fit and fit.is_good and fit.outlook == Outlook.SOUND
        heeds_loss = self.strategy.looks_ahead and self.selection.policy("loss")
        return _TRIAL_ATTEMPTS if is_sound and heeds_loss else 0

    def _covers(self, name: str) -> tuple[bool, Outlook]:
        """Whether a source covers the place, and how likely that is to last."""
        traits, point = self.candidates[name].source.traits, self.requirement.point
        if name in self.visibility.lost or (point and traits.reach_beyond(*point) < 0):
            return False, Outlook.FADING
        if self._forecast and not self._is_place_fixed:
            return True, self._forecast.coverage(traits)
        return True, Outlook.SOUND

    def _accuracy(self, name: str) -> float:
        return self.figure(name, "accuracy") or 0

    def _record_change(self, name: str, before: Fit, fit: Fit) -> None:
        if before.is_available and not fit.is_available:
            self.record("unavailable", self.objection(name), name)
        elif fit.is_available and set(fit.unmet) - set(before.unmet):
            self.record("reduced_quality", self.objection(name), name)
        elif fit.is_suspect and not before.is_suspect:
            self.record("suspect", "it has missed a run of readings, and is being watched", name)
        elif fit.is_good and not fit.is_suspect and (before.is_suspect or not before.is_good):
            self.record("recovered", "it meets the policy again", name)


def group_key(tags: dict[str, str]) -> str:
    return ",".join(f"{key}={value}" for key, value in tags.items())

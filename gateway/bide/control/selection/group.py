"""One group of one query: the sources that could serve it, and how each of them stands."""

from collections.abc import Container, Sequence
from typing import Protocol

from bide.control import wording
from bide.control.handover.scheduler import HandoverScheduler
from bide.control.handover.slots import Slots
from bide.control.health.candidate import Candidate, Fields
from bide.control.selection.forecast import Forecast, Outlook
from bide.control.selection.requirement import Situation
from bide.control.selection.strategies import Fit, Strategy
from bide.control.selection.visibility import TargetVisibility
from bide.core.control_records import DecisionKind, GroupAssignment
from bide.core.globs import matches
from bide.core.times import NEVER
from bide.query.expressions import fields_in
from bide.records import Sample, Source
from bide.windows.context import Context

_TRIAL_ATTEMPTS = 10


class Recorder(Protocol):
    def __call__(
        self,
        kind: DecisionKind,
        reason: str,
        source: str | None = None,
        previous: str | None = None,
    ) -> None: ...


class SelectionGroup:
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
        self.key = group_key(tags)
        self.name = f"{context.name} {self.key}"
        self.assignment = assignment
        self.record = record
        self.candidates: dict[str, Candidate] = {}
        self.fields: dict[str, Fields] = {}
        self.fits: dict[str, Fit] = {}
        self.situation = Situation(self.selection, context.zone)
        self.requirement = self.situation.requirement(now_ms)
        self.visibility = TargetVisibility(self.selection)
        self.scheduler = HandoverScheduler(
            context.plan, self.key, assignment, self.candidates, self.visibility.lost
        )
        self.slots = Slots(context, tags, self.key, assignment)
        # Until then, cost alone changes nothing.
        self.dwell_until_ms = -NEVER
        self.due_ms = NEVER
        # Whether there are sources that would be candidates, but for their place.
        self.has_passed_over = False
        self.is_planned = False
        self.looks_ahead = strategy.looks_ahead
        self._strategy = strategy
        self._is_place_fixed = not any(map(fields_in, self.selection.covering or ()))
        self._forecasts = strategy.looks_ahead and any(
            field.sources == "*" for field in self.selection.context_fields
        )
        self._forecast: Forecast | None = None
        self._coverage: dict[str, tuple[bool, Outlook]] = {}

    @property
    def is_met(self) -> bool:
        good = sum(self.fits[name].is_good for name in self.assignment.wanted if name in self.fits)
        return good >= (self.selection.count or 1)

    @property
    def has_news(self) -> bool:
        """Whether it has a plan, and any of its candidates has been heard or is expected."""
        if not (self.is_planned or self.assignment.wanted):
            return False
        return self.has_passed_over or any(
            each.is_available or each.source.messages for each in self.candidates.values()
        )

    @property
    def is_searching(self) -> bool:
        """Whether it is not known where the target is."""
        return bool(self.visibility.fields) and self.requirement.point is None

    def involves(self, name: str) -> bool:
        """Whether this source has a part in its seats, or is about to."""
        return name in self.assignment.wanted or any(
            held.source == name for held in self.assignment.slots
        )

    def keeps_awake(self, name: str, now_ms: int) -> bool:
        return self.scheduler.keeps_awake(name, now_ms)

    def could_use(self, source: Source) -> bool:
        point = self.requirement.point
        return not (self._is_place_fixed and point) or source.traits.reach_beyond(*point) >= 0

    def add(self, candidate: Candidate) -> None:
        source, plan = candidate.source, self.context.plan
        named = {field.name for field in plan.fields if matches(source.name, field.sources)}
        self.fields[source.name] = tuple(sorted(named & source.units.keys()))
        if source.name not in self.candidates:
            self.hear(source, source.last_ms or 0, source.latest, True)
        self.candidates[source.name] = candidate

    def dismiss(self, name: str) -> None:
        for table in (
            self.candidates,
            self.fields,
            self.fits,
            self.visibility.lost,
            self._coverage,
        ):
            table.pop(name, None)

    def hear(self, source: Source, time_ms: int, values: dict[str, float], is_own: bool) -> None:
        serves = source.name in self.scheduler.holders if is_own else None
        self.situation.note(source, time_ms, values, serves)

    def look(self, source: Source, samples: Sequence[Sample]) -> None:
        """Note whether a candidate that has reported can see the target."""
        visibility = self.visibility
        if not visibility.fields:
            return
        visibility.note(source, samples, self._accuracy(source.name))
        if source.name in visibility.lost and not any(
            fit.can_serve and name not in visibility.lost for name, fit in self.fits.items()
        ):
            # None finds it where it was, so it may be anywhere.
            self.situation.forget(visibility.fields)

    def is_out_of_sight(self, name: str) -> bool:
        """If so, a miss says nothing of the source."""
        return bool(self.visibility.fields) and not self._covers(name)[0]

    def follow_situation(self, now_ms: int) -> bool:
        """Say whether the plan must be looked at again."""
        before, self.requirement = self.requirement, self.situation.requirement(now_ms)
        visibility, lost, forecast = self.visibility, len(self.visibility.lost), self._forecast
        if visibility.fields:
            visibility.follow(self.situation.told_ms(visibility.fields), self.requirement.point)
            for name in list(visibility.lost):
                visibility.review(self.candidates[name].source, self._accuracy(name))
        if self._forecasts:
            serving = (name for name in self.scheduler.holders if name in self.candidates)
            accuracy = max(map(self._accuracy, serving), default=0)
            self._forecast = Forecast(self.situation, now_ms, accuracy)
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
        """Say whether this candidate's standing has changed."""
        before, candidate = self.fits.get(name), self.candidates[name]
        coverage = self._coverage[name] = self._covers(name)
        fit = self._strategy.fit(
            candidate, self.fields[name], self.requirement, self._forecast, coverage
        )
        self.fits[name] = fit
        if before and before != fit and name in self.assignment.wanted:
            self._raise_alarms(name, before, fit)
        return before != fit

    def objection(self, name: str) -> str:
        """What speaks against a source; empty if nothing does."""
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
        for name in wanted:
            if name not in in_use:
                self.candidates[name].monitor(self.fields[name]).on_chosen(now_ms)
        ticks_ms = (self.candidates[name].source.tick_ms for name in wanted)
        dwell_ticks = 0 if self.is_searching else self._strategy.dwell_ticks
        self.dwell_until_ms = now_ms + dwell_ticks * min(ticks_ms, default=0)
        self.assignment.wanted = wanted

    def hand_over(self, now_ms: int) -> bool:
        """Take the turns as far towards what is wanted as is safe; say whether any changed."""
        changes = self.scheduler.reconcile(now_ms, self._trial_to_replace)
        for joiner, leaver, is_seamless in changes:
            if joiner is None:
                assert leaver
                self.record("released", self._why_leaves(leaver), leaver)
            elif leaver is None:
                self.record("chosen", self._why_joins(joiner), joiner)
            else:
                kind = "seamless" if is_seamless else "immediate"
                reason = f"{kind}; {leaver} gives way as {self._why_leaves(leaver)}"
                self.record("handover", reason, joiner, leaver)
        return bool(changes)

    def let_through(self, source: Source, samples: Sequence[Sample], now_ms: int) -> None:
        is_below = bool(self.fits[source.name].unmet) or not self.is_met
        self.slots.fill(
            source, samples, self.fields[source.name], is_below, self.requirement, now_ms
        )

    def _trial_to_replace(self, name: str) -> int:
        """There is no hurry to give up a sound source for one whose loss is not known."""
        fit = self.fits.get(name)
        is_sound = fit and fit.is_good and fit.outlook == Outlook.SOUND
        heeds_loss = self._strategy.looks_ahead and self.selection.policy("loss")
        return _TRIAL_ATTEMPTS if is_sound and heeds_loss else 0

    def _covers(self, name: str) -> tuple[bool, Outlook]:
        traits, point = self.candidates[name].source.traits, self.requirement.point
        if name in self.visibility.lost or (point and traits.reach_beyond(*point) < 0):
            return False, Outlook.FADING
        if self._forecast and not self._is_place_fixed:
            return True, self._forecast.coverage(traits)
        return True, Outlook.SOUND

    def _accuracy(self, name: str) -> float:
        return self.figure(name, "accuracy") or 0

    def _raise_alarms(self, name: str, before: Fit, fit: Fit) -> None:
        if before.is_available and not fit.is_available:
            self.record("unavailable", self.objection(name), name)
        elif fit.is_available and set(fit.unmet) - set(before.unmet):
            self.record("reduced_quality", self.objection(name), name)
        elif fit.is_suspect and not before.is_suspect:
            self.record("suspect", "it has missed a run of readings, and is being watched", name)
        elif fit.is_good and not fit.is_suspect and (before.is_suspect or not before.is_good):
            self.record("recovered", "it meets the policy again", name)

    def _why_joins(self, name: str) -> str:
        if objection := self.objection(name):
            return f"the nearest to the policy, though {objection}"
        if self._strategy.ranks_by:
            return f"the best by {self._strategy.ranks_by}"
        return "the cheapest that fits" if self.selection.count else "it meets the policy"

    def _why_leaves(self, name: str) -> str:
        if objection := self.objection(name):
            return objection
        if self.fits[name].outlook == Outlook.FADING:
            return "it is about to be out of range, or to miss the next threshold"
        if self.fits[name].capacity is not None:
            return "the plan does better without it, or its capacity is needed elsewhere"
        return "the plan does better without it"


def group_key(tags: dict[str, str]) -> str:
    return ",".join(f"{key}={value}" for key, value in tags.items())

"""Rules that act on single readings: thresholds, and one thing followed by another."""

from collections.abc import Mapping, Sequence
from itertools import islice

from msgspec import Struct

from bide.core.life import Stage
from bide.core.limits import LARGE_CLOCK_STEP_MS
from bide.core.notifications import AlarmReading
from bide.core.times import NEVER, format_time
from bide.query.expressions import Field
from bide.query.plan import Instant
from bide.records import ClosedBy, ClosedWindow, Cursor, Result, Sample, Source
from bide.windows.context import Context
from bide.windows.evidence import real_name
from bide.windows.group import ClockChange, Publication, WindowGroup
from bide.windows.stream import value_in
from bide.windows.watch import Watch, WatchState
from bide.windows.work import WorkBudget

_SAMPLES_TO_RESUME = 20


class RuleState(Struct):
    due_ms: int
    sources: list[str]
    watch: WatchState
    state: bool | None
    first_step_ms: int | None
    second_step_holds: bool
    tick_ms: int
    least_good_ms: int
    expires_ms: int
    is_stale: bool
    delays_ms: dict[str, int]


class InstantRule(WindowGroup):
    """A threshold gives a result when its state changes; a pattern, each time that it matches."""

    def __init__(self, context: Context, key: str, rule: Instant) -> None:
        super().__init__(context, key)
        self._rule = rule
        self._watch = Watch(context.plan, rule)
        self._sources: dict[str, Source] = {}
        self._state: bool | None = None
        self._first_step_ms: int | None = None
        self._second_step_holds = False
        self._tick_ms = self._least_good_ms = NEVER
        # No reading expires before this time.
        self._expires_ms = NEVER
        # Set if the rule must be judged again even though no comparison has changed.
        self._is_stale = True
        # By device: how late its newest reading was. It counts for that much longer.
        self._delays_ms: dict[str, int] = {}
        self._grace_ms = context.settings.grace_ms if context.settings.live else 0

    @property
    def members(self) -> Mapping[str, Source]:
        return self._sources

    def save(self) -> RuleState:
        return RuleState(
            *(self.due_ms, list(self._sources), self._watch.save(), self._state),
            *(self._first_step_ms, self._second_step_holds, self._tick_ms),
            *(self._least_good_ms, self._expires_ms, self._is_stale),
            self._delays_ms,
        )

    def load(self, state: RuleState, sources: Mapping[str, Source]) -> None:
        self._sources = {name: sources[name] for name in state.sources}
        self._watch.load(state.watch)
        self.due_ms, self._state, self._is_stale = state.due_ms, state.state, state.is_stale
        self._first_step_ms, self._second_step_holds = state.first_step_ms, state.second_step_holds
        self._tick_ms, self._least_good_ms = state.tick_ms, state.least_good_ms
        self._expires_ms, self._delays_ms = state.expires_ms, state.delays_ms

    def join(self, source: Source) -> None:
        self._sources[source.name] = source
        self._tick_ms = min(self._tick_ms, source.tick_ms)
        if source.tick_ms > self._tick_ms and self._rule.within and self._rule.within.in_ticks:
            self._tick_ms = min(each.tick_ms for each in self._sources.values())
        lives_ms = (self._good_ms(source.name, field) for field in self._watch.latest)
        self._least_good_ms = min([self._least_good_ms, *filter(None, lives_ms)])
        self._expires_ms = -NEVER if self._least_good_ms < NEVER else NEVER

    def on_stage_change(self, source: Source, now_ms: int) -> None:
        if source.life.stage is Stage.DORMANT:
            self._watch.drop(source.name)
            self._delays_ms.pop(source.name, None)
            del self._sources[source.name]

    def resume(self, now_ms: int, cursor: Cursor | None) -> None:
        """Go over the latest readings again without reporting, so that no alarm is raised twice."""
        history = self.context.history
        last = history.last_window(self.context.name, self.key)
        if last is None and not self._rule.followed_by:
            return
        since_ms = now_ms - self._within_ms()
        samples: list[Sample] = []
        for name in self._sources:
            samples += islice(self.context.samples.before(name, since_ms), _SAMPLES_TO_RESUME)
            samples += self.context.samples.between(name, since_ms, now_ms + LARGE_CLOCK_STEP_MS)
        for sample in sorted(samples, key=lambda each: each.time_ms):
            self._take(sample)
        if last and not self._rule.followed_by:
            self._forget_until(min(last.start_ms, now_ms))
            value = next((result.value for result in history.results(last)), None)
            self._state = None if value is None else bool(value)
            self._is_stale = True

    def offer(self, samples: Sequence[Sample], now_ms: int) -> bool:
        is_live = self.context.settings.live
        for sample in samples:
            if not is_live and self._expires_ms <= sample.time_ms <= now_ms:
                # In a recording, each sample arrives at its own time.
                self._expire(sample.time_ms)
            if (start_ms := self._take(sample, now_ms if is_live else None)) is not None:
                self._emit(start_ms, sample.time_ms, sample)
        return bool(self._ready) or self._expires_ms + self._grace_ms < self.due_ms

    def advance(self, now_ms: int, budget: WorkBudget) -> list[Publication]:
        self._expire(now_ms - self._grace_ms)
        self.due_ms = min(self._expires_ms + self._grace_ms, NEVER)
        return self._hand_over()

    def step_clock(self, change: ClockChange) -> list[Publication]:
        for by_source in self._watch.latest.values():
            for name, (time_ms, value) in by_source.items():
                by_source[name] = min(time_ms + change.by_ms, change.now_ms), value
        if self._first_step_ms is not None:
            self._first_step_ms += change.by_ms
        self._expires_ms = -NEVER
        return []

    def _expire(self, until_ms: int) -> None:
        while self._expires_ms <= until_ms:
            first_ms = min((expiry_ms for expiry_ms, _, _ in self._expiries()), default=NEVER)
            self._expires_ms = first_ms
            if first_ms <= until_ms:
                self._forget_until(first_ms)
                if self._judge(first_ms) is not None:
                    self._emit(first_ms, first_ms, None)

    def _take(self, sample: Sample, arrival_ms: int | None = None) -> int | None:
        where = self.context.plan.where
        if (where is None or value_in(sample, where) is True) and self._watch.note(sample):
            self._expires_ms = min(self._expires_ms, sample.time_ms + self._least_good_ms + 1)
            if arrival_ms is not None and self._least_good_ms < NEVER:
                self._note_delay(sample, arrival_ms - sample.time_ms)
            return self._judge(sample.time_ms)
        return None

    def _note_delay(self, sample: Sample, delay_ms: int) -> None:
        """A slow clock's readings would expire as they arrive, and the rule would flap."""
        name, time_ms = sample.source, sample.time_ms
        if self._delays_ms.pop(name, None):
            # Its other fields still expire by its own clock.
            self._expires_ms = -NEVER
            for expiry_ms, field, source in self._expiries():
                if source == name and expiry_ms <= time_ms:
                    self._watch.forget(field, name)
        tolerance_ms = self.context.settings.clock_tolerance_ms
        if delay_ms > min(tolerance_ms, self._least_good_ms) and not self._sources[name].watermark:
            self._delays_ms[name] = delay_ms

    def _within_ms(self) -> int:
        return self._rule.within.ms(self._tick_ms) if self._rule.within else 0

    def _good_ms(self, name: str, field: Field) -> int | None:
        """How long a reading counts."""
        within_ms = 0 if self._rule.followed_by else self._within_ms()
        return within_ms or self.context.expiry_ms(self._sources[name], field.name)

    def _expiries(self) -> list[tuple[int, Field, str]]:
        return [
            (time_ms + self._delays_ms.get(name, 0) + good_ms + 1, field, name)
            for field, name, time_ms in self._watch.readings()
            if (good_ms := self._good_ms(name, field))
        ]

    def _forget_until(self, time_ms: int) -> None:
        for expiry_ms, field, name in self._expiries():
            if expiry_ms <= time_ms:
                self._watch.forget(field, name)

    def _judge(self, time_ms: int) -> int | None:
        """If the rule has something to report, return the time at which that began."""
        if not (self._watch.has_changed() or self._is_stale):
            return None
        self._is_stale = False
        truth = self._watch.truth(self.context.plan.outputs[0].expression)
        was, self._state = self._state, None if truth is None else bool(truth)
        if not self._rule.followed_by:
            return time_ms if self._state is not was else None
        held = self._second_step_holds
        self._second_step_holds = self._watch.truth(self._rule.followed_by) is True
        first_ms, match_ms = self._first_step_ms, None
        begins = self._second_step_holds and not held
        if begins and first_ms is not None and 0 < time_ms - first_ms <= self._within_ms():
            match_ms, self._first_step_ms = first_ms, None
        if self._state and not was:
            self._first_step_ms = time_ms
        return match_ms

    def _emit(self, start_ms: int, time_ms: int, cause: Sample | None) -> None:
        """Without a cause, a reading has expired."""
        context, latest = self.context, self._watch.latest
        closed_by: ClosedBy = "enough" if cause else "deadline"
        flags = {flag for field in latest if cause for flag in cause.flags.get(field.name, ())}
        source, tags = context.labels(context.group_of(next(iter(self._sources.values()))))
        result = Result(
            context.name,
            source,
            context.plan.outputs[0].name,
            format_time(start_ms, context.zone),
            format_time(time_ms + 1, context.zone),
            value=True if self._rule.followed_by else self._state,
            margin=None,
            used=sum(map(bool, latest.values())),
            expected=len(latest),
            rejected=0,
            closed_by=closed_by,
            revision=0,
            flags=tuple(sorted(flags)),
            tags=tags,
        )
        self._save_evidence(result)
        window = ClosedWindow(context.name, self.key, start_ms, time_ms + 1, closed_by)
        self._publish(window, [result], time_ms, cause)

    def _save_evidence(self, result: Result) -> None:
        history = self.context.history
        if result.value is None or not history.remembers:
            return
        if found := self._watch.evidence(bool(result.value)):
            value, field, name = found
            source = self._sources[name]
            unit = source.units.get(field.name, "")
            history.save_evidence(result, AlarmReading(field.name, value, unit, real_name(source)))

"""Rules that act on single readings: thresholds, and one thing followed by another."""

from collections.abc import Mapping, Sequence
from itertools import islice

from msgspec import Struct

from bide.core.life import Stage
from bide.core.limits import LARGE_CLOCK_STEP_MS, NODE_GRACE_MS, NODE_RETURN_MS, SAMPLES_TO_RESUME
from bide.core.notifications import AlarmReading
from bide.core.times import NEVER, format_time
from bide.query.plan import Instant
from bide.records import ClosedBy, ClosedWindow, Cursor, Result, Sample, Source
from bide.windows.context import Context
from bide.windows.evidence import real_name
from bide.windows.expiry import Expiry, ExpiryState
from bide.windows.group import ClockChange, Publication, WindowGroup
from bide.windows.sustain import Run, length_ms, sustained_groups
from bide.windows.watch import Watch, WatchState
from bide.windows.work import WorkBudget


class RuleState(Struct):
    due_ms: int
    sources: list[str]
    watch: WatchState
    state: bool | None
    first_step_ms: int | None
    second_step_holds: bool
    expiry: ExpiryState
    is_stale: bool
    run: Run
    run_due_ms: int
    reported_ms: int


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
        self._expiry = Expiry(context, rule, self._watch, self._sources)
        # Set if the rule must be judged again even though no comparison has changed.
        self._is_stale = True
        self._sustained = context.plan.sustained
        self._run = Run()
        # When a waiting run counts as sustained if nothing more arrives.
        self._run_due_ms = NEVER
        # The time of the last result.
        self._reported_ms = -NEVER
        self._grace_ms = context.settings.grace_ms if context.settings.live else 0

    @property
    def members(self) -> Mapping[str, Source]:
        return self._sources

    def save(self) -> RuleState:
        return RuleState(
            due_ms=self.due_ms,
            sources=list(self._sources),
            watch=self._watch.save(),
            state=self._state,
            first_step_ms=self._first_step_ms,
            second_step_holds=self._second_step_holds,
            expiry=self._expiry.state,
            is_stale=self._is_stale,
            run=self._run,
            run_due_ms=self._run_due_ms,
            reported_ms=self._reported_ms,
        )

    def load(self, state: RuleState, sources: Mapping[str, Source]) -> None:
        self._sources |= {name: sources[name] for name in state.sources}
        self._watch.load(state.watch)
        self.due_ms, self._state, self._is_stale = state.due_ms, state.state, state.is_stale
        self._first_step_ms, self._second_step_holds = state.first_step_ms, state.second_step_holds
        self._expiry.state = state.expiry
        self._run, self._run_due_ms = state.run, state.run_due_ms
        self._reported_ms = state.reported_ms

    def join(self, source: Source) -> None:
        self._sources[source.name] = source
        self._expiry.join(source)

    def on_stage_change(self, source: Source, now_ms: int) -> None:
        if source.life.stage is Stage.LOST:
            self._lose(source.name, min(source.life.lost_ms or now_ms, now_ms))
        elif source.life.stage is Stage.DORMANT:
            self._drop(source.name, now_ms)
            self._expiry.state.delays_ms.pop(source.name, None)
            del self._sources[source.name]

    def resume(self, now_ms: int, cursor: Cursor | None) -> None:
        """Go over the latest readings again without reporting, so that no alarm is raised twice."""
        history, is_pattern = self.context.history, self._rule.followed_by
        last = history.last_window(self.context.name, self.key)
        if last is None and not is_pattern:
            return
        value = next((result.value for result in history.results(last)), None) if last else None
        is_sustained = bool(value or sustained_groups(self.context, self.key))
        since_ms = now_ms - self._expiry.within_ms - self._sustained_ms()
        samples: list[Sample] = []
        for name in self._sources:
            samples += islice(self.context.samples.before(name, since_ms), SAMPLES_TO_RESUME)
            samples += self.context.samples.between(name, since_ms, now_ms + LARGE_CLOCK_STEP_MS)
        for sample in sorted(samples, key=lambda each: each.time_ms):
            self._run.is_sustained = is_sustained
            # A threshold dropped a source's readings when it went dormant.
            if is_pattern or sample.time_ms >= (self._sources[sample.source].life.dormant_ms or 0):
                self._take(sample)
        if last and not is_pattern:
            self._expiry.forget_until(min(last.start_ms, now_ms))
            for name in (name for name, source in self._sources.items() if source.is_lost):
                self._watch.lose(name)
            self._state = None if value is None else bool(value)
            self._is_stale, self._reported_ms = True, min(last.end_ms - 1, now_ms)
            self._run = Run(None if value is None else self._run.since_ms, is_sustained)
            self._time_run(0)

    def offer(self, samples: Sequence[Sample], now_ms: int) -> bool:
        is_live, sustained, expiry = self.context.settings.live, self._sustained, self._expiry.state
        for sample in samples:
            if not is_live and expiry.due_ms <= sample.time_ms <= now_ms:
                # In a recording, each sample arrives at its own time.
                self._expire(sample.time_ms)
            if sustained:
                self._reach(sample.time_ms - 1)
            if (start_ms := self._take(sample, now_ms if is_live else None)) is not None:
                self._emit(start_ms, sample.time_ms, sample)
            if sustained:
                self._reach(sample.time_ms, sample)
        if is_live and samples:
            self._follow_arrival(samples[-1], now_ms)
        elif sustained:
            self._time_run(0)
        return bool(self._ready) or self._next_due_ms() < self.due_ms

    def advance(self, now_ms: int, budget: WorkBudget) -> list[Publication]:
        slots_due_ms = self._lose_overdue_slots(now_ms)
        self._expire(now_ms - self._grace_ms)
        if self._run_due_ms <= now_ms:
            self._run_due_ms = NEVER
            self._reach(NEVER)
        self.due_ms = min(self._next_due_ms(), slots_due_ms)
        return self._hand_over()

    def after_outage(self, now_ms: int) -> None:
        """The reading that ended a run may be in the backlog."""
        has_nodes = any(source.watermark for source in self._sources.values())
        wait_ms = NODE_RETURN_MS if has_nodes else NODE_GRACE_MS
        self._run_due_ms = max(self._run_due_ms, now_ms + wait_ms)

    def step_clock(self, change: ClockChange) -> list[Publication]:
        for by_source in self._watch.latest.values():
            for name, (time_ms, value) in by_source.items():
                by_source[name] = min(time_ms + change.by_ms, change.now_ms), value
        if self._first_step_ms is not None:
            self._first_step_ms += change.by_ms
        if self._run.since_ms is not None:
            self._run.since_ms += change.by_ms
        if self._run_due_ms < NEVER:
            self._run_due_ms += change.by_ms
        self._reported_ms = min(self._reported_ms, change.now_ms)
        self._expiry.look_again()
        return []

    def _next_due_ms(self) -> int:
        return min(self._expiry.state.due_ms + self._grace_ms, self._run_due_ms)

    def _expire(self, until_ms: int) -> None:
        while (expiry_ms := self._expiry.next_by(until_ms)) is not None:
            self._reach(expiry_ms - 1)
            self._expiry.forget_until(expiry_ms)
            self._report_change(expiry_ms)

    def _lose(self, name: str, time_ms: int) -> None:
        """A pattern has no state that could be unknown."""
        if not self._rule.followed_by:
            self._watch.lose(name)
            self._report_change(time_ms)

    def _drop(self, name: str, now_ms: int) -> None:
        """The other sources, if there are any, now decide the rule alone."""
        self._watch.drop(name)
        if len(self._sources) > 1 and not self._rule.followed_by:
            self._report_change(now_ms)

    def _lose_overdue_slots(self, now_ms: int) -> int:
        """A slot is lost, and goes dormant, with its source. Returns when the next may be lost."""
        settings, next_ms = self.context.settings, NEVER
        has_slots = self.context.plan.selection and settings.times_out
        for name, slot in self._sources.items() if has_slots else ():
            if (lost_ms := slot.lost_from_ms(settings.lost_after_ms)) > now_ms:
                next_ms = min(next_ms, lost_ms)
            elif slot.life.was_dormant(now_ms):
                self._drop(name, now_ms)
            else:
                self._lose(name, now_ms)
        return next_ms

    def _report_change(self, time_ms: int) -> None:
        if self._judge(time_ms) is not None:
            self._emit(time_ms, time_ms, None)

    def _sustained_ms(self) -> int:
        return length_ms(self._sustained, self._sources.values()) if self._sustained else 0

    def _reach(self, time_ms: int, cause: Sample | None = None) -> None:
        """The condition has stayed as it is up to this time."""
        if self._run.is_waiting:
            turned_ms = self._run.reach(time_ms, self._sustained_ms())
            if turned_ms is not None:
                self._state = True
                self._emit(turned_ms, turned_ms, cause)

    def _time_run(self, lag_ms: int) -> None:
        """`lag_ms` is how long after their time the readings arrive."""
        since_ms = self._run.since_ms
        if since_ms is None or self._run.is_sustained:
            self._run_due_ms = NEVER
        else:
            self._run_due_ms = since_ms + self._sustained_ms() + lag_ms + self._grace_ms + 1

    def _follow_arrival(self, last: Sample, now_ms: int) -> None:
        watermark = self._sources[last.source].watermark
        if watermark:
            self._expiry.look_again()
        if self._sustained:
            # In a backlog, the reading that ends the run may come next.
            lag_ms = max(0, now_ms - (watermark.complete_ms if watermark else last.time_ms))
            self._time_run(lag_ms + (NODE_GRACE_MS if watermark else 0))

    def _take(self, sample: Sample, arrival_ms: int | None = None) -> int | None:
        where = self.context.plan.passes_where
        if where and where(sample.values) is not True:
            return None
        # Hysteresis keeps a rule true. It does not help a run to last.
        if not self._watch.note(sample, self._sustained is not None and not self._run.is_sustained):
            return None
        self._expiry.note(sample, arrival_ms)
        return self._judge(sample.time_ms)

    def _judge(self, time_ms: int) -> int | None:
        """If the rule has something to report, return the time at which that began."""
        if not (self._watch.has_changed() or self._is_stale):
            return None
        self._is_stale = False
        truth = self._watch.truth(self.context.plan.outputs[0].expression)
        was, self._state = self._state, None if truth is None else bool(truth)
        if self._sustained:
            self._state = self._run.follow(self._state, time_ms)
        if not self._rule.followed_by:
            return time_ms if self._state is not was else None
        held = self._second_step_holds
        self._second_step_holds = self._watch.truth(self._rule.followed_by) is True
        first_ms, match_ms = self._first_step_ms, None
        begins = self._second_step_holds and not held
        if begins and first_ms is not None and 0 < time_ms - first_ms <= self._expiry.within_ms:
            match_ms, self._first_step_ms = first_ms, None
        if self._state and not was:
            self._first_step_ms = time_ms
        return match_ms

    def _emit(self, start_ms: int, time_ms: int, cause: Sample | None) -> None:
        """Without a cause, time has changed the rule: a reading has expired, for example."""
        if time_ms < self._reported_ms and not self._rule.followed_by:
            # The result that ends last is the rule's present state, even if its reading is old.
            time_ms = self._reported_ms + 1
        self._reported_ms = time_ms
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
            (time_ms, value), field, name = found
            source = self._sources[name]
            unit = source.units.get(field.name, "")
            shown = real_name(source, time_ms, time_ms + 1)
            history.save_evidence(result, AlarmReading(field.name, value, unit, shown))

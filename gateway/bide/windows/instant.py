"""Rules that act on single readings: thresholds, and one thing followed by another."""

from collections.abc import Collection, Iterable
from itertools import islice

from bide.core.limits import LARGE_CLOCK_STEP_MS
from bide.core.times import NEVER, format_time
from bide.query.expressions import Field
from bide.query.plan import Instant
from bide.records import ClosedBy, ClosedWindow, Cursor, Result, Sample, Source
from bide.windows.context import Context
from bide.windows.group import ClockChange, WindowGroup
from bide.windows.stream import Stream, value_in
from bide.windows.watch import Watch

_SAMPLES_TO_RESUME = 20


class InstantRule(WindowGroup):
    """A threshold gives a result when its state changes; a pattern, each time that it matches."""

    def __init__(self, context: Context, key: str, now_ms: int, rule: Instant) -> None:
        super().__init__(context, key, now_ms)
        self._rule = rule
        self._watch = Watch(context.plan, rule)
        self._sources: dict[str, Source] = {}
        self._state: float | None = None
        self._first_step_ms: int | None = None
        self._second_step_holds = False
        self._tick_ms = self._least_good_ms = NEVER
        # No reading expires sooner.
        self._expires_ms = NEVER
        self._is_stale = True
        self._grace_ms = context.settings.grace_ms if context.settings.live else 0

    @property
    def members(self) -> Collection[str]:
        return self._sources

    def join(self, source: Source) -> list[Stream]:
        self._sources[source.name] = source
        self._tick_ms = min(self._tick_ms, source.tick_ms)
        if source.tick_ms > self._tick_ms and self._rule.within and self._rule.within.in_ticks:
            self._tick_ms = min(each.tick_ms for each in self._sources.values())
        lives_ms = (self._good_ms(source.name, field) for field in self._watch.latest)
        self._least_good_ms = min([self._least_good_ms, *filter(None, lives_ms)])
        self._expires_ms = -NEVER if self._least_good_ms < NEVER else NEVER
        return []

    def resume(self, now_ms: int, cursor: Cursor | None) -> None:
        """Go over the latest readings again in silence, so that no alarm is raised twice."""
        history = self._context.history
        last = history.last_window(self._context.name, self.key)
        if last is None and not self._rule.followed_by:
            return
        since_ms = now_ms - self._within_ms()
        samples: list[Sample] = []
        for name in self._sources:
            samples += islice(self._context.samples.before(name, since_ms), _SAMPLES_TO_RESUME)
            samples += self._context.samples.between(name, since_ms, now_ms + LARGE_CLOCK_STEP_MS)
        for sample in sorted(samples, key=lambda each: each.time_ms):
            self._take(sample)
        if last and not self._rule.followed_by:
            self._forget_until(min(last.start_ms, now_ms))
            self._state = next((result.value for result in history.results(last)), None)
            self._is_stale = True

    def offer(self, sample: Sample, now_ms: int) -> bool:
        if (start_ms := self._take(sample)) is not None:
            fields = self._watch.latest
            flags = {flag for field in fields for flag in sample.flags.get(field.name, ())}
            self._emit(start_ms, sample.time_ms, "enough", flags)
        return start_ms is not None or self._expires_ms + self._grace_ms < self.due_ms

    def advance(self, now_ms: int) -> list[Result]:
        while self._expires_ms + self._grace_ms <= now_ms:
            first_ms = min((expiry_ms for expiry_ms, _, _ in self._expiries()), default=NEVER)
            self._expires_ms = first_ms
            if first_ms + self._grace_ms <= now_ms:
                self._forget_until(first_ms)
                if self._judge(first_ms) is not None:
                    self._emit(first_ms, first_ms, "deadline", ())
        self.due_ms = min(self._expires_ms + self._grace_ms, NEVER)
        return self._hand_over()

    def step_clock(self, change: ClockChange) -> list[Result]:
        for by_source in self._watch.latest.values():
            for name, (time_ms, value) in by_source.items():
                by_source[name] = min(time_ms + change.by_ms, change.now_ms), value
        if self._first_step_ms is not None:
            self._first_step_ms += change.by_ms
        self._expires_ms = -NEVER
        return []

    def _take(self, sample: Sample) -> int | None:
        where = self._context.plan.where
        if (where is None or value_in(sample, where) is True) and self._watch.note(sample):
            self._expires_ms = min(self._expires_ms, sample.time_ms + self._least_good_ms + 1)
            return self._judge(sample.time_ms)
        return None

    def _within_ms(self) -> int:
        return self._rule.within.ms(self._tick_ms) if self._rule.within else 0

    def _good_ms(self, name: str, field: Field) -> int | None:
        """How long a reading counts."""
        within_ms = 0 if self._rule.followed_by else self._within_ms()
        return within_ms or self._context.expiry_ms(self._sources[name], field.name)

    def _expiries(self) -> list[tuple[int, Field, str]]:
        return [
            (time_ms + good_ms + 1, field, name)
            for field, name, time_ms in self._watch.readings()
            if (good_ms := self._good_ms(name, field))
        ]

    def _forget_until(self, time_ms: int) -> None:
        for expiry_ms, field, name in self._expiries():
            if expiry_ms <= time_ms:
                self._watch.forget(field, name)

    def _judge(self, time_ms: int) -> int | None:
        """If there is news, give the time at which it began."""
        if not (self._watch.has_changed() or self._is_stale):
            return None
        self._is_stale = False
        was, self._state = self._state, self._watch.truth(self._context.plan.outputs[0].expression)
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

    def _emit(self, start_ms: int, time_ms: int, closed_by: ClosedBy, flags: Iterable[str]) -> None:
        context, latest = self._context, self._watch.latest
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
        self._publish(
            ClosedWindow(context.name, self.key, start_ms, time_ms + 1, closed_by), [result]
        )

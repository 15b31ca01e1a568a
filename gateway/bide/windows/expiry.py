"""When the readings of a rule on single readings stop counting: by WITHIN, or by a preset."""

from collections.abc import Mapping

from msgspec import Struct

from bide.core.limits import NODE_GRACE_MS
from bide.core.times import NEVER
from bide.query.expressions import Field
from bide.query.plan import Instant
from bide.records import Sample, Source
from bide.windows.context import Context
from bide.windows.watch import Watch


class ExpiryState(Struct, array_like=True):
    # No reading expires before this time.
    due_ms: int = NEVER
    # The shortest period among the sources, and the shortest time for which a reading counts.
    tick_ms: int = NEVER
    least_good_ms: int = NEVER
    # By device: how late its newest reading was. It counts for that much longer.
    delays_ms: dict[str, int] = {}


class Expiry:
    """Takes expired readings out of a rule's `Watch`."""

    def __init__(
        self, context: Context, rule: Instant, watch: Watch, sources: Mapping[str, Source]
    ) -> None:
        self.state = ExpiryState()
        self._context = context
        self._rule = rule
        self._watch = watch
        self._sources = sources

    @property
    def within_ms(self) -> int:
        return self._rule.within.ms(self.state.tick_ms) if self._rule.within else 0

    def join(self, source: Source) -> None:
        state, within = self.state, self._rule.within
        state.tick_ms = min(state.tick_ms, source.tick_ms)
        if source.tick_ms > state.tick_ms and within and within.in_ticks:
            state.tick_ms = min(each.tick_ms for each in self._sources.values())
        lives_ms = (self._good_ms(source.name, field) for field in self._watch.latest)
        state.least_good_ms = min([state.least_good_ms, *filter(None, lives_ms)])
        self.look_again()

    def look_again(self) -> None:
        """Something has happened that may bring an expiry forward."""
        self.state.due_ms = -NEVER if self.state.least_good_ms < NEVER else NEVER

    def note(self, sample: Sample, arrival_ms: int | None) -> None:
        """The watch has taken this sample. Only a live one has a time of arrival."""
        state = self.state
        if state.least_good_ms < NEVER:
            state.due_ms = min(state.due_ms, sample.time_ms + state.least_good_ms + 1)
            if arrival_ms is not None:
                self._note_delay(sample, arrival_ms - sample.time_ms)

    def next_by(self, until_ms: int) -> int | None:
        """The time of the first expiry, unless that is later than this."""
        if self.state.due_ms <= until_ms:
            self.state.due_ms = min((each for each, _, _ in self._expiries()), default=NEVER)
        return self.state.due_ms if self.state.due_ms <= until_ms else None

    def forget_until(self, time_ms: int, only: str | None = None) -> None:
        for expiry_ms, field, name in self._expiries():
            if expiry_ms <= time_ms and only in (None, name):
                self._watch.forget(field, name)

    def _note_delay(self, sample: Sample, delay_ms: int) -> None:
        """A slow clock's readings would expire as they arrive, and the rule would flap."""
        name, state = sample.source, self.state
        if state.delays_ms.pop(name, None):
            # Its other fields still expire by its own clock.
            self.look_again()
            self.forget_until(sample.time_ms, only=name)
        tolerance_ms = min(self._context.settings.clock_tolerance_ms, state.least_good_ms)
        if delay_ms > tolerance_ms and not self._sources[name].watermark:
            state.delays_ms[name] = delay_ms

    def _good_ms(self, name: str, field: Field) -> int | None:
        """How long a reading counts."""
        within_ms = 0 if self._rule.followed_by else self.within_ms
        return within_ms or self._context.expiry_ms(self._sources[name], field.name)

    def _expiries(self) -> list[tuple[int, Field, str]]:
        return [
            (self._put_off(name, time_ms + good_ms + 1), field, name)
            for field, name, time_ms in self._watch.readings()
            if (good_ms := self._good_ms(name, field))
        ]

    def _put_off(self, name: str, expiry_ms: int) -> int:
        """A node that is quiet has not crossed a threshold, and may have newer readings."""
        mark, is_asked_to_refresh = self._sources[name].watermark, self._rule.within
        if mark and not is_asked_to_refresh and mark.complete_ms < expiry_ms:
            return max(expiry_ms, mark.due_ms + NODE_GRACE_MS)
        return expiry_ms + self.state.delays_ms.get(name, 0)

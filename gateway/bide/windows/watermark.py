"""A window group's watermark: the time before which it expects no more readings."""

from collections.abc import Mapping, Sequence

from msgspec import Struct

from bide.core import limits
from bide.core.times import NEVER
from bide.records import Sample, Source
from bide.settings import Settings


class WatermarkState(Struct, array_like=True):
    awaited: list[str]
    laggard: str | None
    held_until_ms: int
    hold_limit_ms: int
    patient_until_ms: int


class Watermark:
    """Devices get a grace period. Sources that send in batches say how far they are complete."""

    def __init__(self, settings: Settings, now_ms: int) -> None:
        self._live = settings.live
        self._grace_ms = settings.grace_ms if settings.live else 0
        self._awaited: dict[str, Source] = {}
        self._devices: set[str] = set()
        # The awaited source that is likely to come last. While it is behind, the others can wait.
        self._laggard: Source | None = None
        self._patient_until_ms = 0
        self._hold(now_ms)

    def save(self) -> WatermarkState:
        return WatermarkState(
            *(list(self._awaited), self._laggard.name if self._laggard else None),
            *(self.held_until_ms, self._hold_limit_ms, self._patient_until_ms),
        )

    def load(self, state: WatermarkState, members: Mapping[str, Source]) -> None:
        self._awaited = {name: members[name] for name in state.awaited}
        self._devices = members.keys() - self._awaited.keys()
        self._laggard = members[state.laggard] if state.laggard else None
        self.held_until_ms, self._hold_limit_ms = state.held_until_ms, state.hold_limit_ms
        self._patient_until_ms = state.patient_until_ms

    def add(self, source: Source) -> None:
        if source.watermark:
            self._awaited[source.name] = source
            self._devices.discard(source.name)
        else:
            self.remove(source.name)
            self._devices.add(source.name)

    def remove(self, name: str) -> None:
        self._devices.discard(name)
        self._awaited.pop(name, None)
        if self._laggard and self._laggard.name == name:
            self._laggard = None

    def after_outage(self, now_ms: int) -> None:
        """Wait for the devices' backlog, and give the nodes time to send their outboxes."""
        self._hold(now_ms)
        self._patient_until_ms = now_ms + limits.NODE_RETURN_MS

    def note_arrivals(self, samples: Sequence[Sample], now_ms: int) -> None:
        """While old samples keep arriving, the hold goes on, so a backlog is taken in order."""
        if any(sample.time_ms < now_ms - self._grace_ms for sample in samples):
            self.held_until_ms = min(now_ms + self._grace_ms, self._hold_limit_ms)

    def reached_ms(self, now_ms: int, wanted_ms: int, deadline_ms: int) -> int:
        """The watermark. If that is before `wanted_ms`, any earlier time may be returned.

        A window waits for its nodes' frames, but not past their due time or its own deadline.
        """
        if not self._live:
            return now_ms
        if self._devices and now_ms < self.held_until_ms:
            return -NEVER
        reached_ms = now_ms - self._grace_ms if self._devices else NEVER
        if not self._awaited or reached_ms < wanted_ms:
            return reached_ms
        overdue_ms = now_ms - limits.NODE_GRACE_MS
        least_ms = deadline_ms if now_ms >= self._forced_at_ms(deadline_ms) else -NEVER

        def reach_of(source: Source) -> int:
            mark = source.watermark
            if mark is None:
                return NEVER
            return max(
                mark.complete_ms, least_ms, overdue_ms if mark.due_ms <= overdue_ms else -NEVER
            )

        if self._laggard and reach_of(self._laggard) < wanted_ms:
            return -NEVER
        behind = [source for source in self._awaited.values() if reach_of(source) < wanted_ms]
        self._laggard = max(behind, key=_due_ms, default=None)
        return -NEVER if behind else min(reached_ms, *map(reach_of, self._awaited.values()))

    def when_reached_ms(self, time_ms: int, deadline_ms: int) -> int:
        """When to ask `reached_ms` again about this time, if nothing arrives."""
        if not self._live:
            return time_ms
        when_ms = max(time_ms + self._grace_ms, self.held_until_ms) if self._devices else -NEVER
        if self._laggard and (mark := self._laggard.watermark) and mark.complete_ms < time_ms:
            forced_ms = self._forced_at_ms(deadline_ms) if time_ms <= deadline_ms else NEVER
            when_ms = max(when_ms, min(max(mark.due_ms, time_ms) + limits.NODE_GRACE_MS, forced_ms))
        return when_ms

    def _hold(self, now_ms: int) -> None:
        self.held_until_ms = now_ms + self._grace_ms
        self._hold_limit_ms = now_ms + limits.CATCH_UP_MS

    def _forced_at_ms(self, deadline_ms: int) -> int:
        return max(deadline_ms + limits.NODE_GRACE_MS, self._patient_until_ms)


def _due_ms(source: Source) -> int:
    return source.watermark.due_ms if source.watermark else 0

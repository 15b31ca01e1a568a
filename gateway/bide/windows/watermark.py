"""How far a scope may take its windows: the time before which nothing more is expected."""

from bide.core import limits
from bide.core.times import NEVER
from bide.records import Source
from bide.settings import Settings


class Watermark:
    def __init__(self, settings: Settings, now_ms: int) -> None:
        self._live = settings.live
        self._grace_ms = settings.grace_ms if settings.live else 0
        self._awaited: dict[str, Source] = {}
        self._devices: set[str] = set()
        self.held_until_ms = now_ms + self._grace_ms
        self._hold_limit_ms = now_ms + limits.CATCH_UP_MS
        self._patient_until_ms = 0
        # The node that is likely to be the last awaited. While it is, no other need be looked at.
        self._laggard: Source | None = None

    def add(self, source: Source) -> None:
        if source.watermark:
            self._awaited[source.name] = source
            self._devices.discard(source.name)
        else:
            self._devices.add(source.name)
            self._awaited.pop(source.name, None)

    def resumed(self, now_ms: int) -> None:
        """Deadlines that passed while the gateway was away wait for the nodes' outboxes."""
        self._patient_until_ms = now_ms + limits.NODE_RETURN_MS

    def note_arrival(self, now_ms: int, time_ms: int) -> None:
        """Of a sample that comes while windows are held."""
        if time_ms < now_ms - self._grace_ms:
            self.held_until_ms = min(now_ms + self._grace_ms, self._hold_limit_ms)

    def reached_ms(self, now_ms: int, wanted_ms: int, deadline_ms: int) -> int:
        """A window waits for its nodes' frames, but not past their due time or its deadline.

        Short of `wanted_ms`, it says only that.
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

    def _forced_at_ms(self, deadline_ms: int) -> int:
        return max(deadline_ms + limits.NODE_GRACE_MS, self._patient_until_ms)


def _due_ms(source: Source) -> int:
    return source.watermark.due_ms if source.watermark else 0

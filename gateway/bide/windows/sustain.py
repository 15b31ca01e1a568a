"""SUSTAINED: a rule turns true only once its condition has held for some time.

False ends the wait, and so does unknown. But once the rule is true, only false makes it wait
again: a freezer whose sensor comes back warm gets no all-clear.
"""

from collections.abc import Iterable

from msgspec import Struct

from bide.query.plan import Length
from bide.records import UNKNOWN_PERIOD_MS, Source
from bide.windows.context import Context


def length_ms(sustained: Length, sources: Iterable[Source]) -> int:
    """A tick is the shortest period among the sources."""
    ticks_ms = (source.tick_ms for source in sources) if sustained.in_ticks else ()
    return sustained.ms(min(ticks_ms, default=UNKNOWN_PERIOD_MS))


def sustained_groups(context: Context, series: str) -> list[str]:
    """From the history: the groups for which the rule was true when it was last known."""
    history = context.history
    last = context.plan.sustained and history.last_known_window(context.name, series)
    return [result.group for result in history.results(last) if result.value] if last else []


class Run(Struct, array_like=True):
    """How long one rule's condition has held."""

    since_ms: int | None = None
    is_sustained: bool = False

    @property
    def is_waiting(self) -> bool:
        return self.since_ms is not None and not self.is_sustained

    def follow(self, truth: bool | None, time_ms: int) -> bool | None:
        """Take the condition's truth from this time on, and return the rule's."""
        if not truth:
            self.since_ms = None
            self.is_sustained &= truth is None
        elif self.since_ms is None:
            self.since_ms = time_ms
        return truth and self.is_sustained

    def reach(self, time_ms: int, length_ms: int) -> int | None:
        """The condition holds until this time. If that turns the rule true, return when."""
        if self.since_ms is None or self.is_sustained or time_ms < self.since_ms + length_ms:
            return None
        self.is_sustained = True
        return self.since_ms + length_ms

"""How far a window group has got, and what steps of the gateway's clock have done to that."""

from collections.abc import Iterable

from msgspec.structs import replace

from bide.core.limits import LARGE_CLOCK_STEP_MS
from bide.core.times import NEVER
from bide.operators.pane import Span
from bide.query.plan import Enough
from bide.records import ClosedWindow, Cursor
from bide.windows.context import Context
from bide.windows.group import ClockChange


class Progress:
    """Owns a group's cursor, from which its windows can be rebuilt when there is no saved state.

    After the clock is set back, the same times come again. A clock window then holds the readings
    of both passes. ENOUGH windows need not get the same bounds again, so they start a new series,
    which holds only the later samples.
    """

    def __init__(self, context: Context, key: str) -> None:
        # None until the group has had a sample.
        self.cursor: Cursor | None = None
        self._context = context
        self._key = key

    @property
    def series(self) -> str:
        """The name under which the group's windows are stored."""
        cursor = self.cursor
        if cursor and cursor.is_counted and cursor.times_set_back:
            return f"{self._key}@{cursor.times_set_back}"
        return self._key

    @property
    def after_id(self) -> int:
        """Samples up to this id belong to an earlier series."""
        return self.cursor.after_id if self.cursor and self.cursor.is_counted else 0

    @property
    def floor_ms(self) -> int:
        """Windows that end by this time belong to an earlier text of the query."""
        return self.cursor.floor_ms if self.cursor and self.cursor.floor_ms else -NEVER

    def update(self, **changes: int | None) -> Cursor:
        context = self._context
        cursor = self.cursor or Cursor(0, is_counted=isinstance(context.plan.window, Enough))
        self.cursor = replace(cursor, **changes)
        context.history.save_cursor(context.name, self._key, self.cursor)
        return self.cursor

    def was_under_way(self, window: Span) -> bool:
        """Whether this window had begun when the clock last stepped."""
        stepped_ms = self.cursor.stepped_ms if self.cursor else None
        return stepped_ms is not None and window.start_ms <= stepped_ms

    def was_skipped(self, window: Span) -> bool:
        """Whether the clock's last step took it past this window's end."""
        stepped_ms = self.cursor.stepped_ms if self.cursor else None
        return stepped_ms is not None and window.end_ms <= stepped_ms

    def may_repeat(self, time_ms: int) -> bool:
        """Whether the clock had passed this time before it was set back."""
        until_ms = self.cursor.repeats_until_ms if self.cursor else None
        return until_ms is not None and time_ms < until_ms

    def repeats(self, span: Span, sources: Iterable[str]) -> bool:
        """Whether the store has results or samples for this span from before the clock was set."""
        if not (self.cursor and self.may_repeat(span.start_ms)):
            return False
        context, until_id = self._context, self.cursor.after_id
        window = ClosedWindow(context.name, self._key, *span, "clock")
        older = (context.samples.between(name, *span, until_id=until_id) for name in sources)
        return any(context.history.results(window)) or any(map(any, older))

    def restart_time(self, change: ClockChange, sources: Iterable[str]) -> int | None:
        """Where the windows must start again after a step of the clock; None if they can go on."""
        if not (self.cursor and change.is_large):
            return None
        context, cursor, names = self._context, self.cursor, list(sources)
        moved_ms = (change.moved_ms.get((context.log_name, name), NEVER) for name in names)
        first_ms = min([change.now_ms, *moved_ms])
        ahead_ms = change.now_ms + LARGE_CLOCK_STEP_MS
        stranded = (
            context.samples.between(name, ahead_ms, NEVER, cursor.after_id, change.after_id)
            for name in names
        )
        return first_ms if first_ms < cursor.time_ms or any(map(any, stranded)) else None

    def unreported(self, sources: Iterable[str], until_id: int) -> Span | None:
        """The span of the samples that no window has reported, and that kept their old times.

        That happens if the clock was set during a restart, or if another query had used them.
        """
        if not (cursor := self.cursor):
            return None
        samples = self._context.samples
        times_ms = [
            sample.time_ms
            for name in sources
            for sample in samples.between(name, cursor.time_ms, NEVER, cursor.after_id, until_id)
        ]
        return Span(cursor.time_ms, max(times_ms) + 1) if times_ms else None

    def go_back(self, time_ms: int, now_ms: int, reached_ms: int, after_id: int) -> Cursor:
        """Start again at `time_ms`. The earlier pass had got to `reached_ms`."""
        cursor = self.cursor
        assert cursor
        return self.update(
            time_ms=time_ms,
            is_open=False,
            floor_ms=None,
            stepped_ms=now_ms,
            repeats_until_ms=max(reached_ms, cursor.repeats_until_ms or reached_ms),
            after_id=after_id,
            times_set_back=cursor.times_set_back + 1,
        )

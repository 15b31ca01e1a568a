"""RANGE and SINCE windows."""

from collections.abc import Iterable
from itertools import takewhile

from bide.operators.pane import Span
from bide.query.plan import Range, Since
from bide.records import ClosedBy, ClosedWindow
from bide.windows.context import Context
from bide.windows.schedule import schedule_for
from bide.windows.stream import Stream
from bide.windows.timed import TimedWindows


class ClockWindows(TimedWindows):
    """Panes are cut wherever a window starts or ends, so that each window is a run of panes."""

    def __init__(self, context: Context, key: str, now_ms: int, window: Range | Since) -> None:
        super().__init__(context, key, now_ms)
        self._window = window
        self._quiet_since_ms = 0

    def takes_series(self, source: str, first_ms: int, last_ms: int) -> bool:
        is_in_pane = self._is_open and self._pane_start_ms <= first_ms and last_ms < self._cut_ms
        return is_in_pane and all(each.takes_series for each in self._members[source])

    def _needs_tick(self) -> bool:
        window = self._window
        in_ticks = window.slide.in_ticks or (isinstance(window, Range) and window.length.in_ticks)
        return in_ticks or self._context.plan.baseline is not None

    def _begin(self, time_ms: int) -> None:
        self._lay_out()
        self._next = self._schedule.window_after(time_ms)
        self._pane_start_ms = self._schedule.cut_before(time_ms)
        self._quiet_since_ms = time_ms
        self._set_cut()
        # The history may hold readings for the windows that are already under way.
        has_earlier = any((each.first_ms or time_ms) < time_ms for each in self.sources)
        if has_earlier and not self._context.plan.baseline:
            self._spoil(time_ms - 1, self._streams)

    def _lay_out(self) -> None:
        tick_ms = (self._cursor and self._cursor.tick_ms) or self._tick_ms()
        self._schedule = schedule_for(self._window, self._context.zone, tick_ms)

    def _abandon(self, owed: Span, until_id: int) -> None:
        self._lay_out()
        for span in self._schedule.windows_after(owed.start_ms):
            window = ClosedWindow(self._context.name, self.key, *span, "clock", ("clock_step",))
            self._results += self._revisions.revise(window, self._streams)
            if span.end_ms >= owed.end_ms:
                return

    def _prepare(self, stream: Stream) -> None:
        super()._prepare(stream)
        stream.use_baseline(self._schedule.length_ms)

    def _set_cut(self) -> None:
        self._cut_ms = self._schedule.cut_after(self._pane_start_ms)

    def _reach_cut(self, quiet_until_ms: int) -> None:
        self._cut_pane()
        if self._pane_start_ms == self._next.end_ms:
            self._close("clock")
            self._skip_long_silence(quiet_until_ms)
        self._set_cut()

    def _close_last(self) -> None:
        if self._next.start_ms > self._pane_start_ms:
            return
        while self._pane_start_ms < self._next.end_ms:
            self._cut_pane()
            self._set_cut()
        self._close("end")

    def _cut_pane(self) -> None:
        start_ms = self._pane_start_ms
        for stream, pane in self._cut(self._cut_ms).items():
            stream.sliding.push(start_ms, pane)
            if pane.used or pane.rejected:
                self._quiet_since_ms = self._cut_ms

    def _close(self, closed_by: ClosedBy) -> None:
        span = self._next
        panes = {
            each: pane for each in self._streams if (pane := each.sliding.since(span.start_ms))
        }
        self._emit(span, closed_by, panes)
        self._next = self._schedule.window_after(span.end_ms)

    def _skip_long_silence(self, quiet_until_ms: int) -> None:
        empty = (quiet_until_ms - self._next.end_ms) // self._schedule.slide_ms
        if self._next.start_ms >= self._quiet_since_ms and empty > self._most_empty_windows():
            self._next = self._schedule.window_after(quiet_until_ms)
            self._pane_start_ms = self._schedule.cut_before(quiet_until_ms)
            self._flags.add("after_gap")
            for stream in self._streams:
                stream.skip_gap()

    def _windows_after(self, time_ms: int) -> Iterable[ClosedWindow]:
        name, floor_ms = self._context.name, self._cursor and self._cursor.floor_ms
        for span in self._schedule.windows_after(max(time_ms, floor_ms or time_ms)):
            if span.end_ms >= self._next.end_ms:
                return
            yield self._stored(span) or ClosedWindow(name, self.key, *span, "clock")

    def _never_given_out_since(self, time_ms: int) -> list[int]:
        opened_ms = self._cursor and self._cursor.opened_ms
        if not (opened_ms and time_ms < opened_ms and self._context.history.remembers):
            return []
        if opened_ms - time_ms > self._most_empty_windows() * self._schedule.slide_ms:
            return []
        self._keep_cursor(opened_ms=time_ms)
        spans = self._schedule.windows_after(time_ms)
        return [span.end_ms - 1 for span in takewhile(lambda each: each.end_ms <= opened_ms, spans)]

    def _stored(self, span: Span) -> ClosedWindow | None:
        later = self._context.history.windows_after(self._context.name, self.key, span.end_ms - 1)
        window = next(iter(later), None)
        return window if window and (window.start_ms, window.end_ms) == span else None

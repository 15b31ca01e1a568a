"""The assigner of RANGE and SINCE windows."""

from collections.abc import Iterator

from msgspec import Struct

from bide.core.limits import UNKNOWN_PERIOD_WAIT_MS
from bide.core.times import NEVER
from bide.operators.pane import Span
from bide.query.plan import Range, Since
from bide.records import UNKNOWN_PERIOD_MS, ClosedBy, ClosedWindow
from bide.windows.assigner import Assigner
from bide.windows.context import Context
from bide.windows.members import Members
from bide.windows.progress import Progress
from bide.windows.reorder import ReorderBuffer
from bide.windows.schedule import schedule_for
from bide.windows.stream import Stream


class ClockState(Struct, array_like=True, tag="clock"):
    tick_ms: int
    pane_start_ms: int
    cut_ms: int
    next_window: Span
    quiet_since_ms: int
    is_after_gap: bool


class ClockAssigner(Assigner):
    """Cuts panes wherever a window starts or ends, so that each window is a run of whole panes."""

    has_fixed_bounds = True

    def __init__(
        self, context: Context, members: Members, progress: Progress, window: Range | Since
    ) -> None:
        super().__init__(context, members, progress)
        self._clause = window
        self._lay_out(UNKNOWN_PERIOD_MS)
        self._next = Span(NEVER, NEVER)
        # The end of the last pane that had a reading.
        self._quiet_since_ms = 0
        self._is_after_gap = False

    @property
    def window_start_ms(self) -> int:
        return self._next.start_ms

    @property
    def patience_ms(self) -> int:
        clause = self._clause
        in_ticks = clause.slide.in_ticks or (isinstance(clause, Range) and clause.length.in_ticks)
        return UNKNOWN_PERIOD_WAIT_MS if in_ticks or self._context.plan.baseline else 0

    @property
    def overlap_ms(self) -> int:
        return self._schedule.length_ms if self._schedule.length_ms > self._schedule.slide_ms else 0

    def save(self) -> ClockState:
        return ClockState(
            *(self._layout_tick_ms, self.pane_start_ms, self.cut_ms),
            *(self._next, self._quiet_since_ms, self._is_after_gap),
        )

    def load(self, state: ClockState) -> None:
        self._lay_out(state.tick_ms)
        self.pane_start_ms, self.cut_ms = state.pane_start_ms, state.cut_ms
        self._next, self._quiet_since_ms = state.next_window, state.quiet_since_ms
        self._is_after_gap = state.is_after_gap

    def open(self, time_ms: int) -> None:
        self._lay_out()
        self._go_to(time_ms)
        self._quiet_since_ms = time_ms

    def prepare(self, stream: Stream) -> None:
        stream.use_baseline(self._schedule.length_ms // stream.source.tick_ms)

    def reach_cut(self, quiet_until_ms: int, buffer: ReorderBuffer) -> ClosedWindow | None:
        if any(stream.has_readings or stream.is_invalid for stream in self._members.streams):
            self._quiet_since_ms = self.cut_ms
        self.pane_start_ms = self.cut_ms
        window = self._close("clock") if self.cut_ms == self._next.end_ms else None
        empty_windows = (quiet_until_ms - self._next.end_ms) // self._schedule.slide_ms
        is_silent = self._next.start_ms >= self._quiet_since_ms
        if window and is_silent and empty_windows > self._most_empty_windows:
            self._go_to(quiet_until_ms)
            self._is_after_gap = True
        else:
            self.cut_ms = min(self._next.end_ms, self._schedule.start_after(self.cut_ms))
        return window

    def close_last(self) -> ClosedWindow | None:
        if self._next.start_ms > self.pane_start_ms:
            return None
        window = self._close("end")
        self.pane_start_ms = window.end_ms
        self.cut_ms = self._schedule.cut_after(window.end_ms)
        return window

    def windows_after(self, time_ms: int) -> Iterator[ClosedWindow]:
        for span in self._schedule.windows_after(max(time_ms, self._progress.floor_ms)):
            if span.end_ms >= self._next.end_ms:
                return
            yield self._stored(span) or self._window(span, "clock")

    def open_window_at(self, time_ms: int) -> tuple[Span, int]:
        if self.pane_start_ms <= time_ms < self.cut_ms:
            return self._next, self.cut_ms
        return self._schedule.window_after(time_ms), self._schedule.cut_after(time_ms)

    def pane_at(self, time_ms: int) -> Span:
        return Span(self._schedule.cut_before(time_ms), self._schedule.cut_after(time_ms))

    def windows_over(self, span: Span) -> list[ClosedWindow]:
        self._lay_out()
        windows: list[ClosedWindow] = []
        for each in self._schedule.windows_after(span.start_ms):
            windows.append(self._window(each, "clock", "clock_step"))
            if each.end_ms >= span.end_ms:
                break
        return windows

    def pivot(self, window: Span, stream: Stream) -> int:
        if isinstance(self._clause, Since):
            return window.start_ms
        ahead_ms = (stream.stagger - window.start_ms) % self._schedule.length_ms
        return min(window.start_ms + ahead_ms, window.end_ms)

    def extend_back(self, time_ms: int) -> int:
        """A reading from shortly before the first window leaves no hole in the series."""
        cursor = self._progress.cursor
        opened_ms = cursor.opened_ms if cursor else None
        reach_ms = self._most_empty_windows * self._schedule.slide_ms
        if opened_ms is None or not opened_ms - reach_ms <= time_ms < opened_ms:
            return time_ms + 1
        self._progress.update(opened_ms=time_ms)
        return opened_ms

    def _lay_out(self, tick_ms: int | None = None) -> None:
        """Windows in ticks keep the period with which they were first laid out."""
        cursor = self._progress.cursor
        self._layout_tick_ms = tick_ms or (cursor.tick_ms if cursor else None) or self.tick_ms
        self._schedule = schedule_for(self._clause, self._context.zone, self._layout_tick_ms)

    def _go_to(self, time_ms: int) -> None:
        self._next = self._schedule.window_after(time_ms)
        self.pane_start_ms, self.cut_ms = self.pane_at(time_ms)

    def _close(self, closed_by: ClosedBy) -> ClosedWindow:
        window = self._window(self._next, closed_by, *["after_gap"] * self._is_after_gap)
        self._next, self._is_after_gap = self._schedule.window_after(window.end_ms), False
        return window

    def _stored(self, span: Span) -> ClosedWindow | None:
        context = self._context
        later = context.history.windows_after(context.name, self._progress.series, span.end_ms - 1)
        window = next(iter(later), None)
        return window if window and (window.start_ms, window.end_ms) == span else None

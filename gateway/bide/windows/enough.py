"""ENOUGH windows, closed by the same stopping code that runs on a node."""

from collections import Counter
from collections.abc import Iterable
from itertools import chain

from bide.core.times import NEVER
from bide.operators.pane import Pane, Span
from bide.query.plan import Enough, Input
from bide.records import ClosedBy, ClosedWindow, Cursor, Sample, Source, VirtualSource
from bide.windows.context import Context
from bide.windows.report import report
from bide.windows.stream import Stream
from bide.windows.timed import TimedWindows
from bide_node.stopping import NEVER_FORGET, Stopper

# A lane has one stopping rule: under EACH for one stream, otherwise for an input of all sources.
Lane = Stream | Input

# By now beta has decayed and the payoffs have settled, so more empty ticks change nothing.
_IDLE_TICKS = 1000


class EnoughWindows(TimedWindows):
    """Every tick is a cut, at which the window closes if the rules of all lanes say so."""

    _counts_readings = True

    def __init__(self, context: Context, key: str, now_ms: int, window: Enough) -> None:
        super().__init__(context, key, now_ms)
        self._window = window
        self._policy = window.policy()
        self._streams_in: Counter[Lane] = Counter()
        self._stoppers: dict[Lane, Stopper] = {}
        self._usable: dict[Lane, int] = {}
        self._closed_by_node: ClosedBy | None = None
        self._is_first = True
        self._is_empty = True
        self._idle_ticks = 0
        self._after_id = 0

    def join(self, source: Source) -> list[Stream]:
        added = super().join(source)
        self._streams_in.update(map(self._lane, added))
        for stream in added:
            stream.after_id = self._after_id
        return added

    def _lane(self, stream: Stream) -> Lane:
        return stream if self._window.each else stream.input

    def _needs_tick(self) -> bool:
        return True

    def _patience_ms(self) -> int:
        within = self._window.within
        return within.amount if within and not within.in_ticks else super()._patience_ms()

    def _begin(self, time_ms: int) -> None:
        resumes = self._cursor is not None and self._cursor.is_open
        self._pane_start_ms = time_ms if resumes else time_ms - time_ms % self._tick_ms()
        self._open_window()

    def _open_window(self) -> None:
        self._every_ms = self._tick_ms()
        self._is_empty = True
        self._deadline_ms = NEVER
        if self._context.settings.live or self._window.within:
            self._deadline_ms = self._pane_start_ms + self._window.deadline_ms(self._every_ms)
        for stopper in self._stoppers.values():
            stopper.reopen(stopper.streams)
        self._tune()
        self._cut_after(self._pane_start_ms)

    def _tune(self) -> None:
        if self._context.plan.selection:
            self._leave_out_released()
        for lane, streams in self._streams_in.items():
            if lane in self._stoppers:
                self._stoppers[lane].tune(streams)
            else:
                self._stoppers[lane] = Stopper(self._policy, streams)

    def _leave_out_released(self) -> None:
        """The sources that a window waits for are those that should be awake."""
        awake = [
            stream
            for stream in self._streams
            if not isinstance(stream.source, VirtualSource) or stream.source.released_ms is None
        ]
        self._streams_in = Counter(map(self._lane, awake or self._streams))
        for lane in self._stoppers.keys() - self._streams_in.keys():
            del self._stoppers[lane]

    def _cut_after(self, time_ms: int) -> None:
        self._cut_ms = min(time_ms - time_ms % self._every_ms + self._every_ms, self._deadline_ms)

    def _count(self, stream: Stream, sample: Sample, usable: int) -> None:
        lane = stream if self._window.each else stream.input
        self._usable[lane] = self._usable.get(lane, 0) + usable
        self._is_empty = False
        self._idle_ticks = 0
        if sample.block and sample.block.summary_id == self._context.plan.summary_id:
            self._closed_by_node = sample.block.closed_by

    def _reach_cut(self, quiet_until_ms: int) -> None:
        if self._passes_to_summary():
            return
        is_overdue = self._is_empty and quiet_until_ms > self._deadline_ms
        stretched = is_overdue and self._too_many_deadlines(quiet_until_ms)
        if closed_by := self._decide():
            self._close(closed_by)
            return
        self._idle_ticks += 1
        skip = self._idle_ticks > _IDLE_TICKS and self._policy.memory_ticks != NEVER_FORGET
        skip = skip or stretched
        self._cut_after(max(self._cut_ms, quiet_until_ms - 1) if skip else self._cut_ms)

    def _passes_to_summary(self) -> bool:
        """The node has judged the ticks of its summary, so they need not be gone through."""
        block = self._waiting[0][2].block if self._waiting else None
        if not block or self._usable or len(self._members) > 1 or block.start_ms >= self._cut_ms:
            return False
        if block.end_ms > self._deadline_ms or block.summary_id != self._context.plan.summary_id:
            return False
        self._cut_after(block.end_ms - 1)
        return True

    def _decide(self) -> ClosedBy | None:
        if self._is_first and not (self._window.each and len(self._stoppers) == len(self._streams)):
            # Nobody knew the sources when the first window opened; they count as they turn up.
            self._tune()
        usable, self._usable = self._usable, {}
        is_enough = True
        for lane, stopper in self._stoppers.items():
            is_enough &= stopper.tick(usable.get(lane, 0))
        by_node, self._closed_by_node = self._closed_by_node, None
        if by_node:
            return by_node
        if is_enough:
            return "enough"
        return "deadline" if self._cut_ms == self._deadline_ms else None

    def _too_many_deadlines(self, quiet_until_ms: int) -> bool:
        """Stretch an empty window over a long silence, in whole deadlines, so as not to flood."""
        length_ms = self._window.deadline_ms(self._every_ms)
        skipped = (quiet_until_ms - self._deadline_ms) // length_ms
        if skipped <= self._most_empty_windows():
            return False
        self._deadline_ms += skipped * length_ms
        return True

    def _close(self, closed_by: ClosedBy) -> None:
        span = Span(self._pane_start_ms, self._cut_ms)
        self._emit(span, closed_by, self._cut(span.end_ms))
        self._is_first = False
        self._open_window()

    def _follow_cursor(self, cursor: Cursor) -> None:
        """Once the clock is set back, a new series of windows begins, over later samples only.

        Its bounds need not be those of the last pass, so they could not share their readings.
        """
        self._after_id = cursor.after_id
        if cursor.times_set_back:
            self._series = f"{self.key}@{cursor.times_set_back}"
        for stream in self._streams:
            stream.after_id = cursor.after_id

    def _abandon(self, owed: Span, until_id: int) -> None:
        panes = {each: each.recall(owed, until_id) for each in self._streams}
        window = ClosedWindow(self._context.name, self._series, *owed, "clock", ("clock_step",))
        self._publish(window, report(self._context, window, panes))

    def _close_last(self) -> None:
        """What is left is closed at the end of the last tick, unless there is nothing in it."""
        if (
            any(stream.pane.used or stream.pane.rejected for stream in self._streams)
            or self._is_first
        ):
            self._close(self._decide() or "end")

    def _flags_of(self, closed_by: ClosedBy, panes: dict[Stream, Pane]) -> set[str]:
        if closed_by != "enough" or not self._window.is_daqm:
            return set()
        lacking: Counter[Lane] = Counter()
        for stream, pane in panes.items():
            lacking[self._lane(stream)] += self._window.readings - pane.used
        return {"short"} if max(lacking.values()) > 0 else set()

    def _windows_after(self, time_ms: int) -> Iterable[ClosedWindow]:
        context, cursor = self._context, self._cursor
        if cursor and cursor.floor_ms is not None and time_ms < cursor.floor_ms:
            return
        open_window = ClosedWindow(context.name, self._series, self._pane_start_ms, NEVER, "end")
        stored = context.history.windows_after(context.name, self._series, time_ms)
        for window in chain(stored, [open_window]):
            if time_ms < window.start_ms:
                # Older than any window: those bounds cannot move, so it gets one of its own.
                start_ms = time_ms - time_ms % self._every_ms
                yield ClosedWindow(
                    context.name, self._series, start_ms, window.start_ms, "deadline"
                )
            if window.end_ms > self._pane_start_ms:
                return
            yield window
            time_ms = window.end_ms

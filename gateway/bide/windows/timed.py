"""Windows over time: takes samples in order up to each cut, and sets late ones aside to revise."""

import heapq
from abc import abstractmethod
from collections.abc import Iterable
from itertools import count

from msgspec.structs import replace

from bide.core import limits
from bide.core.times import NEVER
from bide.operators.pane import Pane, Span
from bide.query.plan import Enough
from bide.records import ClosedBy, ClosedWindow, Cursor, Result, Sample, Source
from bide.windows.context import Context
from bide.windows.group import ClockChange, WindowGroup
from bide.windows.report import report
from bide.windows.revisions import Revisions
from bide.windows.stream import Stream
from bide.windows.watermark import Watermark


class TimedWindows(WindowGroup):
    """Samples from `_pane_start_ms` up to `_cut_ms` go straight into the streams' open panes."""

    _counts_readings = False

    def __init__(self, context: Context, key: str, now_ms: int) -> None:
        super().__init__(context, key, now_ms)
        self._pace = Watermark(context.settings, now_ms)
        # What its windows are stored under.
        self._series = key
        self._revisions = Revisions(
            context, lambda: self._series, self._windows_after, self._flags_of
        )
        self._is_open = self._knows_a_period = False
        self._open_by_ms = NEVER
        self._pane_start_ms = self._cut_ms = self._deadline_ms = NEVER
        self._waiting: list[tuple[int, int, Sample]] = []
        self._arrivals = count()
        self._flags: set[str] = set()
        self._cursor: Cursor | None = None

    @property
    def closed_until_ms(self) -> int | None:
        return self._cursor.time_ms if self._cursor else None

    @abstractmethod
    def _needs_tick(self) -> bool: ...

    @abstractmethod
    def _begin(self, time_ms: int) -> None:
        """Open the first window at or around this time, and set the first cut."""

    @abstractmethod
    def _reach_cut(self, quiet_until_ms: int) -> None:
        """Close what ends at `_cut_ms`, and set the next. No sample comes before the given time."""

    @abstractmethod
    def _close_last(self) -> None: ...

    @abstractmethod
    def _windows_after(self, time_ms: int) -> Iterable[ClosedWindow]:
        """The closed windows that end after this time, in order."""

    def _count(self, stream: Stream, sample: Sample, usable: int) -> None:
        """A stream has taken a sample."""

    def _never_given_out_since(self, time_ms: int) -> list[int]:
        """A time in each window between a late reading and the first that was opened."""
        return []

    def _flags_of(self, closed_by: ClosedBy, panes: dict[Stream, Pane]) -> set[str]:
        return set()

    def join(self, source: Source) -> list[Stream]:
        added = super().join(source)
        self._pace.add(source)
        self._knows_a_period |= bool(source.every_ms)
        for stream in self._members[source.name]:
            if stream.pane.tick_ms != source.tick_ms and self._is_open:
                self._spoil(self._pane_start_ms, [stream])
            if stream in added and self._is_open:
                self._prepare(stream)
        return added

    def resume(self, now_ms: int, cursor: Cursor | None) -> None:
        if cursor is None:
            return
        self._cursor = cursor
        if cursor.time_ms > now_ms + limits.LARGE_CLOCK_STEP_MS:
            # The clock was set back while the gateway was away.
            last_id = self._context.history.last_sample_id()
            self._follow_cursor(cursor)
            cursor = self._go_back(now_ms, now_ms, cursor.time_ms, last_id)
        self._follow_cursor(cursor)
        if cursor.is_open:
            self._open(cursor.time_ms)
        self._pace.resumed(now_ms)
        for name in self._members:
            for sample in self._context.samples.between(
                name, cursor.time_ms, NEVER, cursor.after_id
            ):
                self._wait(sample)

    def offer(self, sample: Sample, now_ms: int) -> bool:
        time_ms = sample.time_ms
        if now_ms < self._pace.held_until_ms:
            self._pace.note_arrival(now_ms, time_ms)
        if self._is_open and time_ms < self._cut_ms:
            self._take(sample, now_ms)
            return time_ms < self._pane_start_ms
        if not self._is_open and not (self._waiting and self._waiting[0][0] <= time_ms):
            self._keep_cursor(time_ms=time_ms)
        self._wait(sample)
        # Behind an open window it waits for the cut, which it brings no nearer.
        return not self._is_open or self.due_ms <= now_ms

    def recheck(self, sample: Sample, now_ms: int) -> None:
        if self._is_open and sample.time_ms < self._pane_start_ms:
            self._revisions.note(self._members[sample.source], sample.time_ms, now_ms)

    def advance(self, now_ms: int) -> list[Result]:
        if self._is_open or self._try_to_open(now_ms):
            self._run(now_ms, -NEVER)
            if self._revisions.due_ms <= now_ms:
                self._results += self._revisions.run(self._streams)
            self.due_ms = min(
                self._pace.when_reached_ms(self._cut_ms, self._deadline_ms), self._revisions.due_ms
            )
        return self._hand_over()

    def finish(self, now_ms: int) -> list[Result]:
        if self._waiting and not self._is_open:
            self._open_at_first_sample()
        if self._is_open:
            last_ms = max([now_ms, *(time_ms for time_ms, _, _ in self._waiting)])
            self._run(now_ms, last_ms, is_final=True)
            self._close_last()
            self._results += self._revisions.run(self._streams)
        self.due_ms = NEVER
        return self._hand_over()

    def step_clock(self, change: ClockChange) -> list[Result]:
        if self._cursor is None:
            return []
        self._results += self._revisions.run(self._streams)
        cursor = self._keep_cursor(stepped_ms=change.now_ms)
        log_name = self._context.log_name
        moved = (change.moved_ms.get((log_name, name), NEVER) for name in self._members)
        first_ms = min(change.now_ms, *moved)
        ahead_ms = change.now_ms + limits.LARGE_CLOCK_STEP_MS
        stranded = (
            self._context.samples.between(name, ahead_ms, NEVER, cursor.after_id, change.after_id)
            for name in self._members
        )
        if change.is_large and (first_ms < cursor.time_ms or any(map(any, stranded))):
            self._go_back(first_ms, change.now_ms, change.now_ms - change.by_ms, change.after_id)
        return self._hand_over()

    def _follow_cursor(self, cursor: Cursor) -> None:
        pass

    @abstractmethod
    def _abandon(self, owed: Span, until_id: int) -> None:
        """The clock has gone back to before these readings, which no window has given out."""

    def _go_back(self, time_ms: int, now_ms: int, from_ms: int, after_id: int) -> Cursor:
        cursor, samples = self._cursor, self._context.samples
        assert cursor
        # They did not move with the clock: it was set in a restart, or another query had used them.
        owed_ms = [
            sample.time_ms + 1
            for name in self._members
            for sample in samples.between(name, cursor.time_ms, NEVER, cursor.after_id, after_id)
        ]
        if owed_ms:
            self._abandon(Span(cursor.time_ms, max(owed_ms)), after_id)
        return self._keep_cursor(
            time_ms=time_ms,
            is_open=False,
            floor_ms=None,
            stepped_ms=now_ms,
            repeats_until_ms=max(from_ms, cursor.repeats_until_ms or from_ms, *owed_ms),
            after_id=after_id,
            times_set_back=cursor.times_set_back + 1,
        )

    def _keep_cursor(self, **changes: int | None) -> Cursor:
        context = self._context
        cursor = self._cursor or Cursor(0, is_counted=isinstance(context.plan.window, Enough))
        self._cursor = replace(cursor, **changes)
        context.history.save_cursor(context.name, self.key, self._cursor)
        return self._cursor

    def _tick_ms(self) -> int:
        sources = [stream.source for stream in self._streams]
        return min(filter(None, (each.every_ms for each in sources)), default=sources[0].tick_ms)

    def _wait(self, sample: Sample) -> None:
        heapq.heappush(self._waiting, (sample.time_ms, next(self._arrivals), sample))

    def _try_to_open(self, now_ms: int) -> bool:
        if not self._waiting:
            return False
        first_ms = self._waiting[0][0]
        self._pace.reached_ms(now_ms, first_ms, NEVER)
        self.due_ms = self._pace.when_reached_ms(first_ms, NEVER)
        if self._needs_tick() and not self._knows_a_period:
            self._open_by_ms = min(self._open_by_ms, now_ms + self._patience_ms())
            self.due_ms = max(self.due_ms, self._open_by_ms)
        if self.due_ms <= now_ms:
            self._open_at_first_sample()
        return self._is_open

    def _patience_ms(self) -> int:
        """How long to wait for a source's period to become known."""
        return limits.UNKNOWN_PERIOD_WAIT_MS

    def _open_at_first_sample(self) -> None:
        self._open(min(sample.start_ms for _, _, sample in self._waiting))
        start_ms = self._pane_start_ms
        self._keep_cursor(
            time_ms=start_ms, opened_ms=start_ms, is_open=True, tick_ms=self._tick_ms()
        )

    def _open(self, time_ms: int) -> None:
        self._is_open = True
        self._begin(time_ms)
        for stream in self._streams:
            self._prepare(stream)

    def _prepare(self, stream: Stream) -> None:
        stream.restart()
        stream.look_back(self._pane_start_ms)

    def _run(self, now_ms: int, until_ms: int, is_final: bool = False) -> None:
        waiting = self._waiting
        while True:
            while waiting and waiting[0][0] < self._cut_ms:
                self._take(heapq.heappop(waiting)[2], now_ms)
            if self._cut_ms > until_ms:
                # Asked again only here: each window's deadline can take it further.
                if not is_final:
                    until_ms = self._pace.reached_ms(now_ms, self._cut_ms, self._deadline_ms)
                if self._cut_ms > until_ms:
                    return
            self._reach_cut(min(until_ms, waiting[0][0]) if waiting else until_ms)

    def _take(self, sample: Sample, now_ms: int) -> None:
        time_ms = sample.time_ms
        streams = self._members[sample.source]
        if time_ms < self._pane_start_ms:
            self._spoil(self._pane_start_ms - 1, streams)
            for late_ms in (time_ms, *self._never_given_out_since(time_ms)):
                self._revisions.note(streams, late_ms, now_ms)
            for stream in streams:
                stream.note_earlier(sample)
            return
        for stream in streams:
            if (last := stream.pane.last) and time_ms < last[0]:
                self._spoil(time_ms, [stream])
            if sample.block and sample.block.start_ms < self._pane_start_ms:
                stream.pane.flags.add("straddled")
            usable = stream.add(sample)
            if self._counts_readings:
                self._count(stream, sample, usable)

    def _spoil(self, time_ms: int, streams: list[Stream]) -> None:
        """Their part in the windows that start by this time will be rebuilt from the history."""
        for stream in streams if self._context.history.remembers else ():
            stream.spoiled_ms = max(stream.spoiled_ms, time_ms)

    def _cut(self, end_ms: int) -> dict[Stream, Pane]:
        span = Span(self._pane_start_ms, end_ms)
        self._pane_start_ms = end_ms
        return {stream: stream.cut(span) for stream in self._streams}

    def _emit(self, span: Span, closed_by: ClosedBy, panes: dict[Stream, Pane]) -> None:
        context, flags, self._flags = self._context, self._flags, set()
        cursor = self._cursor
        assert cursor
        if context.history.remembers:
            self._keep_cursor(time_ms=span.end_ms)
        repeats = self._comes_round_again(span, cursor)
        if cursor.stepped_ms is not None and span.start_ms <= cursor.stepped_ms:
            is_empty = not any(pane.used or pane.rejected for pane in panes.values())
            if is_empty and span.end_ms <= cursor.stepped_ms:
                return
            flags = {"clock_step"}
        if repeats:
            flags.add("clock_step")
        window = ClosedWindow(context.name, self._series, *span, closed_by, tuple(sorted(flags)))
        if repeats and not (cursor.is_counted or context.plan.baseline):
            # With the same bounds as before, it holds the readings of both passes.
            self._results += self._revisions.revise(window, self._streams)
            return
        if cursor.is_counted or not repeats:
            spoiled = (each for each in self._streams if span.start_ms <= each.spoiled_ms)
            panes = panes | {stream: stream.recall(span) for stream in spoiled}
        self._publish(window, report(context, window, panes, self._flags_of(closed_by, panes)))

    def _comes_round_again(self, span: Span, cursor: Cursor) -> bool:
        """Whether the history has this stretch of time from before the clock was set back."""
        if cursor.repeats_until_ms is None or span.start_ms >= cursor.repeats_until_ms:
            return False
        history = self._context.history
        window = ClosedWindow(self._context.name, self.key, *span, "clock")
        older = (
            self._context.samples.between(name, *span, until_id=cursor.after_id)
            for name in self._members
        )
        return any(history.results(window)) or any(map(any, older))

    def _most_empty_windows(self) -> int:
        live = self._context.settings.live
        return limits.EMPTY_WINDOWS_LIVE if live else limits.EMPTY_WINDOWS_IN_FILES

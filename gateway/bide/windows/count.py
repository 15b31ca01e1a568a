"""LAST n READINGS: a window over each source's latest usable readings, however old."""

from collections import Counter
from itertools import islice

from bide.operators.pane import Pane, Span
from bide.query.plan import Last
from bide.records import ClosedWindow, Cursor, Result, Sample
from bide.windows.context import Context
from bide.windows.group import ClockChange, WindowGroup
from bide.windows.report import report
from bide.windows.stream import Stream


class CountWindows(WindowGroup):
    """Each usable reading is a pane. One that comes out of order is not among the latest."""

    def __init__(self, context: Context, key: str, now_ms: int, window: Last) -> None:
        super().__init__(context, key, now_ms)
        self._window = window
        self._taken: Counter[Stream] = Counter()
        self._unreported = 0
        self._end_ms = 0

    def offer(self, sample: Sample, now_ms: int) -> bool:
        self._unreported += self._take(sample)
        if self._unreported < self._window.slide:
            return False
        self._unreported = 0
        panes: dict[Stream, Pane] = {}
        for stream in self._streams:
            if pane := stream.sliding.since(self._taken[stream] - self._window.readings):
                panes[stream] = pane
            elif self._context.plan.require_all:
                panes[stream] = stream.pane
        start_ms = min(pane.first[0] for pane in panes.values() if pane.first)
        window = ClosedWindow(self._context.name, self.key, start_ms, self._end_ms, "enough")
        short = any(pane.used < self._window.readings for pane in panes.values())
        self._publish(window, report(self._context, window, panes, ["short"] if short else []))
        return True

    def advance(self, now_ms: int) -> list[Result]:
        return self._hand_over()

    def resume(self, now_ms: int, cursor: Cursor | None) -> None:
        for name in self._members:
            earlier = self._context.samples.before(name, now_ms + 1)
            for sample in reversed(list(islice(earlier, 20 * self._window.readings))):
                self._take(sample)

    def step_clock(self, change: ClockChange) -> list[Result]:
        """Once the clock is set back, the readings so far would stay the latest."""
        if change.is_large and change.by_ms < 0:
            self._end_ms = 0
            for stream in self._streams:
                stream.restart()
        return []

    def _take(self, sample: Sample) -> bool:
        taken = False
        for stream in self._members[sample.source]:
            before = stream.pane.before
            if (before is None or before[0] <= sample.time_ms) and stream.add(sample):
                end_ms = sample.time_ms + stream.source.tick_ms
                stream.sliding.push(self._taken[stream], stream.cut(Span(sample.start_ms, end_ms)))
                self._taken[stream] += 1
                self._end_ms = max(self._end_ms, end_ms)
                taken = True
        return taken

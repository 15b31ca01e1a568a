"""Sends a closed window's results again when late readings change them."""

from collections.abc import Callable, Iterable, Sequence
from itertools import islice, takewhile

from msgspec.structs import replace

from bide.core.limits import HELD_REVISIONS
from bide.core.times import NEVER
from bide.operators.pane import Pane, Span
from bide.records import ClosedBy, ClosedWindow, Result
from bide.windows.context import Context
from bide.windows.report import report
from bide.windows.stream import Stream


class Revisions:
    """Late readings come in bursts, so they gather for a moment and revise each window once."""

    def __init__(
        self,
        context: Context,
        series: Callable[[], str],
        windows_after: Callable[[int], Iterable[ClosedWindow]],
        flags_of: Callable[[ClosedBy, dict[Stream, Pane]], set[str]],
    ) -> None:
        self.due_ms = NEVER
        self._context = context
        self._series = series
        self._windows_after = windows_after
        self._flags_of = flags_of
        self._late: dict[Stream, list[int]] = {}

    def note(self, streams: Iterable[Stream], time_ms: int, now_ms: int) -> None:
        # A baseline's guesses rest on all that came before, which a single window cannot redo.
        if self._context.history.remembers and not self._context.plan.baseline:
            for stream in streams:
                self._late.setdefault(stream, []).append(time_ms)
            self.due_ms = min(self.due_ms, now_ms + self._context.settings.grace_ms)

    def run(self, streams: Sequence[Stream]) -> list[Result]:
        late, self._late, self.due_ms = self._late, {}, NEVER
        windows: set[ClosedWindow] = set()
        times_ms = {time_ms for each in late.values() for time_ms in each}
        if self._context.plan.looks_back:
            for stream, late_ms in late.items():
                for time_ms in late_ms:
                    next_ms = stream.next_reading_ms(time_ms)
                    times_ms.add(next_ms)
                    windows.update(self._holding(time_ms, next_ms))
        covered_ms = -NEVER
        for time_ms in sorted(times_ms - {NEVER}):
            for window in self._windows_after(max(time_ms, covered_ms)):
                if window.start_ms > time_ms:
                    break
                windows.add(window)
                covered_ms = window.end_ms
        ordered = sorted(windows, key=lambda window: window.end_ms)
        return [result for window in ordered for result in self.revise(window, streams)]

    def revise(self, window: ClosedWindow, streams: Sequence[Stream]) -> list[Result]:
        context, span = self._context, Span(window.start_ms, window.end_ms)
        if not context.history.can_revise(window):
            return []
        panes = {stream: stream.recall(span) for stream in streams}
        earlier = {(each.group, each.name): each for each in context.history.results(window)}
        changed = []
        for result in report(context, window, panes, self._flags_of(window.closed_by, panes)):
            before = earlier.pop((result.group, result.name), None)
            if before is None:
                changed.append(result)
            elif not _same(before, result):
                changed.append(replace(result, revision=before.revision + 1))
        # These no longer pass HAVING.
        changed += [
            replace(each, value=None, margin=None, revision=each.revision + 1, flags=("withdrawn",))
            for each in earlier.values()
            if context.plan.having and "withdrawn" not in each.flags
        ]
        context.history.save_window(window, changed)
        return changed

    def _holding(self, time_ms: int, next_ms: int) -> Iterable[ClosedWindow]:
        """Windows that were given out, and now hold the late reading for want of their own."""
        context = self._context
        if not context.plan.holds:
            return ()
        later = context.history.windows_after(context.name, self._series(), time_ms)
        return islice(takewhile(lambda window: window.end_ms <= next_ms, later), HELD_REVISIONS)


def _same(before: Result, now: Result) -> bool:
    """Sums that were added up in another order differ in their last digits."""
    if (before.used, before.rejected) != (now.used, now.rejected):
        return False
    if before.value is None or now.value is None:
        return before.value is now.value
    return abs(before.value - now.value) <= 1e-12 * abs(now.value)

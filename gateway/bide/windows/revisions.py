"""Revisions: a closed window is reported again when late readings change its results."""

from collections.abc import Mapping, Sequence
from itertools import islice, takewhile

from msgspec import Struct
from msgspec.structs import replace

from bide.core.limits import HELD_REVISIONS
from bide.core.times import NEVER
from bide.operators.pane import Pane, Span
from bide.records import ClosedWindow, Result, Sample
from bide.windows import work
from bide.windows.assigner import Assigner
from bide.windows.closed_panes import ClosedPanes
from bide.windows.context import Context
from bide.windows.members import Members
from bide.windows.progress import Progress
from bide.windows.report import report
from bide.windows.sliding import Sliding, SlidingState
from bide.windows.spans import SpanSet
from bide.windows.stream import Stream, input_of
from bide.windows.work import WorkBudget


class _Late(Struct, array_like=True):
    """The instants at which each stream has changed. Every window over one must be revised."""

    changed: dict[str, SpanSet] = {}
    # Late readings, by stream and time, whose effect on later windows is not yet in `changed`.
    unfollowed: list[tuple[str, int]] = []


class _Pass(Struct, array_like=True):
    """One pass over the windows that a burst of late readings has changed, in order of time."""

    late: _Late
    # Windows that end by this time are done.
    done_ms: int = -NEVER
    # The window in hand, and the streams that it has yet to sum.
    window: ClosedWindow | None = None
    unsummed: list[str] = []
    # For each stream whose panes are being merged, the time up to which they have been loaded.
    loaded_ms: dict[str, int] = {}


class RevisionsState(Struct, array_like=True):
    due_ms: int
    gathered: _Late
    current: _Pass | None
    totals: dict[str, bytes]
    queues: dict[str, SlidingState]


class Revisions:
    """Late readings come in bursts, so they gather for a moment, and each window is revised once.

    Only the streams that have changed are merged again from panes. The others' sums are stored.
    """

    # It is saved, but a sum may be the same object as a pane in a queue, and then becomes a copy.
    UNSAVED = ("_totals",)

    def __init__(
        self,
        context: Context,
        members: Members,
        progress: Progress,
        assigner: Assigner,
        panes: ClosedPanes,
    ) -> None:
        # When the gathered readings start a pass.
        self.due_ms = NEVER
        self._context = context
        self._members = members
        self._progress = progress
        self._assigner = assigner
        self._panes = panes
        self._gathered = _Late()
        self._pass: _Pass | None = None
        # By stream: its sum over the window in hand, and the panes that have been loaded for it.
        self._totals: dict[str, Pane] = {}
        self._queues: dict[str, Sliding] = {}

    @property
    def is_running(self) -> bool:
        return self._pass is not None

    def save(self) -> RevisionsState:
        totals = {key: pane.encode() for key, pane in self._totals.items()}
        queues = {key: queue.save() for key, queue in self._queues.items()}
        return RevisionsState(self.due_ms, self._gathered, self._pass, totals, queues)

    def load(self, state: RevisionsState) -> None:
        self.due_ms, self._gathered, self._pass = state.due_ms, state.gathered, state.current
        inputs = self._context.plan.inputs
        for key, encoded in state.totals.items():
            self._totals[key] = Pane.decode(inputs[input_of(key)].tallies, encoded)
        for key, saved in state.queues.items():
            self._queues[key] = Sliding()
            self._queues[key].load(saved, inputs[input_of(key)].tallies)

    def note(self, stream: Stream, samples: Sequence[Sample], now_ms: int) -> None:
        """These samples belong to closed panes."""
        if not self._panes.can_rebuild:
            return
        late = self._gathered
        changed = late.changed.setdefault(stream.key, SpanSet())
        for time_ms in (sample.time_ms for sample in samples):
            self._panes.invalidate(stream, time_ms, time_ms + 1)
            changed.add(time_ms, self._assigner.extend_back(time_ms))
            if self._context.plan.looks_back:
                late.unfollowed.append((stream.key, time_ms))
        self.due_ms = min(self.due_ms, now_ms + self._context.settings.grace_ms)

    def run(self, now_ms: int, budget: WorkBudget) -> list[Result]:
        """Revise as many windows as are due and the budget allows."""
        results: list[Result] = []
        while self._pass or (self.due_ms < NEVER and self.due_ms <= now_ms):
            if self._pass is None:
                self._pass, self._gathered, self.due_ms = _Pass(self._gathered), _Late(), NEVER
            if budget.is_spent:
                break
            results += self._step(self._pass, budget)
        return results

    def revise(self, window: ClosedWindow, panes: Mapping[Stream, Pane]) -> list[Result]:
        """Save and return those of the window's results that differ from the stored ones."""
        context = self._context
        earlier = {(each.group, each.name): each for each in context.history.results(window)}
        flags, changed = self._assigner.flags_of(window.closed_by, panes), []
        for result in report(context, window, panes, flags):
            before = earlier.pop((result.group, result.name), None)
            if context.plan.sustained and result.value:
                # One window cannot show that the condition has held for long enough.
                result = replace(result, value=bool(before and before.value))
            if before is None:
                changed.append(result)
            elif not _is_same(before, result):
                changed.append(replace(result, revision=before.revision + 1))
        # What is left no longer passes HAVING.
        changed += [
            replace(each, value=None, margin=None, revision=each.revision + 1, flags=("withdrawn",))
            for each in earlier.values()
            if context.plan.having and "withdrawn" not in each.flags
        ]
        context.history.save_window(window, changed)
        return changed

    def _step(self, current: _Pass, budget: WorkBudget) -> list[Result]:
        """Do the next small piece of the pass."""
        if current.late.unfollowed:
            self._follow(current.late, budget)
        elif (window := current.window) is None:
            self._take_next_window(current, budget)
        elif current.unsummed:
            if self._panes.repair(Span(-NEVER, window.end_ms), budget):
                self._sum_streams(current, Span(window.start_ms, window.end_ms), budget)
        else:
            by_key, totals = self._members.by_key, self._totals
            current.window, self._totals = None, {}
            budget.spend(work.WINDOW + work.STREAM_IN_WINDOW * len(totals))
            panes = {by_key[key]: total for key, total in totals.items() if key in by_key}
            return self.revise(window, panes)
        return []

    def _follow(self, late: _Late, budget: WorkBudget) -> None:
        """A late reading also changes the window of the next reading, and those that hold it."""
        budget.spend(work.PANE_LOOKUP)
        key, time_ms = late.unfollowed.pop()
        if not (stream := self._members.by_key.get(key)):
            return
        context, changed = self._context, late.changed[key]
        if (next_ms := stream.next_reading_ms(time_ms)) < self._assigner.pane_start_ms:
            changed.add(next_ms, next_ms + 1)
        if context.plan.holds or stream.is_meter:
            later = context.history.windows_after(context.name, self._progress.series, time_ms)
            holding = takewhile(lambda window: window.end_ms <= next_ms, later)
            for window in islice(holding, HELD_REVISIONS):
                budget.spend(1)
                changed.add(window.end_ms - 1, window.end_ms)

    def _take_next_window(self, current: _Pass, budget: WorkBudget) -> None:
        budget.spend(work.PANE_LOOKUP + len(current.late.changed))
        history, changed = self._context.history, current.late.changed.values()

        def first_change_from(time_ms: int) -> int:
            return min(each.first_from(time_ms) for each in changed)

        after_ms = max(current.done_ms, first_change_from(-NEVER))
        window = next(self._assigner.windows_after(after_ms), None) if after_ms < NEVER else None
        if window is None:
            self._pass, self._queues = None, {}
            return
        for each in changed:
            each.remove(-NEVER, window.start_ms)
        if first_change_from(window.start_ms) >= window.end_ms:
            return
        current.done_ms = window.end_ms
        if history.can_revise(window):
            # A new ENOUGH window must be stored before its pane can be found.
            history.save_window(window, [])
            current.window, current.unsummed = window, list(reversed(self._members.by_key))

    def _sum_streams(self, current: _Pass, window: Span, budget: WorkBudget) -> None:
        while current.unsummed and not budget.is_spent:
            stream = self._members.by_key.get(current.unsummed[-1])
            if stream and not self._find_total(current, stream, window, budget):
                return
            current.unsummed.pop()

    def _find_total(self, current: _Pass, stream: Stream, window: Span, budget: WorkBudget) -> bool:
        """Put the stream's sum into `_totals`, if it has one. Returns False if not yet done."""
        key, source = stream.key, stream.source
        if key in self._queues:
            return self._merge(current, stream, window, budget)
        if source.name not in self._members.sources and source.life.was_dormant(window.start_ms):
            return True
        budget.spend(2 * work.PANE_LOOKUP)
        total = first = self._panes.stored(stream, window.start_ms)
        if not (first and first.end_ms == window.end_ms):
            is_changed = key in current.late.changed
            total = None if is_changed else self._panes.stored_total(stream, window.end_ms)
        if total is None:
            self._queues[key] = Sliding()
            return self._merge(current, stream, window, budget)
        total.carry = first.carry if first else total.carry
        self._totals[key] = total
        return True

    def _merge(self, current: _Pass, stream: Stream, window: Span, budget: WorkBudget) -> bool:
        """Load the window's panes into the stream's queue. A missing pane is rebuilt first."""
        key, queue = stream.key, self._queues[stream.key]
        first_ms = NEVER if stream.source.first_ms is None else stream.source.first_ms
        queue.start_at(window.start_ms)
        while (time_ms := max(current.loaded_ms.get(key, -NEVER), window.start_ms)) < window.end_ms:
            if budget.is_spent:
                return False
            budget.spend(work.PANE_LOOKUP)
            if (pane := self._panes.stored(stream, time_ms)) and pane.end_ms <= window.end_ms:
                queue.put(time_ms, pane)
                current.loaded_ms[key] = pane.end_ms
                continue
            span = self._assigner.pane_at(time_ms)
            if not span or span.start_ms != time_ms or span.end_ms > window.end_ms:
                break
            if first_ms < span.end_ms:
                self._panes.invalidate(stream, *span)
                return False
            current.loaded_ms[key] = self._panes.first_start_ms(stream, span.end_ms)
        if total := queue.total(self._assigner.pivot(window, stream)):
            self._totals[key] = total
            if self._assigner.overlap_ms and len(self._members.by_key) > 1:
                self._panes.save_total(stream, total)
        return True


def _is_same(before: Result, now: Result) -> bool:
    """Results of the released version were added up in another order, so last digits may differ."""
    if (before.used, before.rejected) != (now.used, now.rejected):
        return False
    if before.value is None or now.value is None:
        return before.value is now.value
    return abs(before.value - now.value) <= 1e-12 * abs(now.value)

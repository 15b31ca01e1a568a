"""A window group's closed panes: kept in the store, and rebuilt from samples when they are wrong.

This is the one way in which windows recover. A late or out-of-order reading, a new period, a new
query and a step of the clock all invalidate a stretch of a stream's time. The panes there are then
rebuilt, a slice at a time, before any window uses them.
"""

from itertools import islice

from msgspec import Struct
from msgspec.structs import replace

from bide.core.limits import OVERDUE_PERIODS
from bide.core.times import NEVER
from bide.operators.pane import Carry, Pane, SourceStatus, Span
from bide.operators.tallies import Values
from bide.records import ClosedWindow, Sample
from bide.windows import work
from bide.windows.assigner import Assigner
from bide.windows.context import Context
from bide.windows.members import Members
from bide.windows.progress import Progress
from bide.windows.spans import SpanSet
from bide.windows.stream import Stream, StreamState, carry_after
from bide.windows.work import WorkBudget

_SAMPLES_AT_A_TIME = 1000


class _Rebuild(Struct, array_like=True):
    """A pane that is being rebuilt. Its samples before `next_ms` are in `partial`."""

    stream: str
    span: Span
    status: SourceStatus | None
    next_ms: int
    partial: StreamState


class _Ripple(Struct, array_like=True):
    """A rebuilt pane's carry, on its way through the panes that follow."""

    stream: str
    time_ms: int
    carry: Carry


class Repairs(Struct, array_like=True):
    """What is left to do. At most one of `rebuild` and `ripple` is set."""

    # By stream.
    invalid: dict[str, SpanSet] = {}
    rebuild: _Rebuild | None = None
    ripple: _Ripple | None = None


class ClosedPanes:
    """Closes the streams' panes, finds stored ones, and repairs invalid ones."""

    def __init__(
        self, context: Context, members: Members, progress: Progress, assigner: Assigner
    ) -> None:
        self.repairs = Repairs()
        # A baseline's guesses rest on all that came before, which one pane cannot redo.
        self.can_rebuild = context.history.remembers and not context.plan.baseline
        self._context = context
        self._members = members
        self._progress = progress
        self._assigner = assigner

    @property
    def needs_repair(self) -> bool:
        return bool(self.repairs.invalid or self.repairs.rebuild or self.repairs.ripple)

    def cut(self, stream: Stream, end_ms: int, next_start_ms: int) -> None:
        """Close a stream's open pane, and keep it."""
        if self.can_rebuild:
            stream.follow_period()
        is_invalid = stream.is_invalid or stream.pane.tick_ms != stream.source.tick_ms
        pane = stream.cut(end_ms, next_start_ms)
        self._keep(stream, pane)
        if is_invalid:
            self.invalidate(stream, pane.start_ms, end_ms)

    def invalidate(self, stream: Stream, start_ms: int, end_ms: int) -> None:
        if self.can_rebuild and start_ms < end_ms:
            self.repairs.invalid.setdefault(stream.key, SpanSet()).add(start_ms, end_ms)

    def repair(self, span: Span, budget: WorkBudget) -> bool:
        """Rebuild the invalid panes in this span. Returns False if the budget ran out first."""
        repairs = self.repairs
        if budget.is_spent:
            # Each event may ask again, so this must not go through all of the streams.
            starts_ms = (each.first_from(span.start_ms) for each in repairs.invalid.values())
            is_due = any(start_ms < span.end_ms for start_ms in starts_ms)
            return not (is_due or repairs.rebuild or repairs.ripple)
        keys = list(reversed(repairs.invalid))
        while keys or repairs.rebuild or repairs.ripple:
            if not (repairs.rebuild or repairs.ripple):
                invalid = repairs.invalid.get(keys[-1])
                time_ms = invalid.first_from(span.start_ms) if invalid else NEVER
                if time_ms >= span.end_ms:
                    keys.pop()
                    continue
            if budget.is_spent:
                return False
            if repairs.ripple:
                self._pass_on(repairs.ripple, budget)
            elif repairs.rebuild:
                self._go_on_rebuilding(repairs.rebuild, budget)
            else:
                self._start_rebuilding(keys[-1], time_ms, budget)
        return True

    def totals(self, window: Span) -> dict[Stream, Pane]:
        """Sum each stream over the window that has just ended, and move on to the next."""
        assigner, totals = self._assigner, {}
        is_shared = assigner.overlap_ms and len(self._members.sources) > 1
        for stream in self._members.streams:
            if total := stream.sliding.total(assigner.pivot(window, stream)):
                totals[stream] = total
                if is_shared:
                    self.save_total(stream, total)
            stream.sliding.start_at(assigner.window_start_ms)
        return totals

    def stored(self, stream: Stream, start_ms: int) -> Pane | None:
        return self._decode(stream, self._context.history.pane(*self._place(stream), start_ms))

    def first_start_ms(self, stream: Stream, after_ms: int) -> int:
        """Where the panes begin for a stream that has no reading before `after_ms`."""
        first_ms, stored = stream.source.first_ms, self._next_stored(stream, after_ms)
        first = None if first_ms is None else self._assigner.pane_at(first_ms)
        starts_ms = (each.start_ms for each in (first, stored) if each)
        return max(after_ms, min(starts_ms, default=NEVER))

    def save_total(self, stream: Stream, total: Pane) -> None:
        """Keep a stream's sum over a whole window, for when another source's data is late."""
        if self.can_rebuild and Values not in total.kinds:
            place, end_ms = self._place(stream, "/total"), total.end_ms
            self._context.history.save_pane(*place, end_ms, end_ms, total.encode())

    def stored_total(self, stream: Stream, end_ms: int) -> Pane | None:
        encoded = self._context.history.pane(*self._place(stream, "/total"), end_ms)
        return self._decode(stream, encoded)

    def rebuild_whole(self, stream: Stream, span: Span, until_id: int | None) -> Pane:
        """One pane over any span, built at once and not kept."""
        scratch = self._scratch(stream)
        scratch.open(span.start_ms, stream.look_back(span.start_ms, stream.pane.carry.usual_step))
        scratch.use_baseline((span.end_ms - span.start_ms) // stream.source.tick_ms)
        samples = self._context.samples
        scratch.add(samples.between(stream.source.name, *span, self._progress.after_id, until_id))
        return scratch.cut(span.end_ms, span.end_ms)

    def _start_rebuilding(self, key: str, time_ms: int, budget: WorkBudget) -> None:
        budget.spend(work.PANE_REBUILD)
        stream, span = self._members.by_key.get(key), self._assigner.pane_at(time_ms)
        invalid = self.repairs.invalid[key]
        invalid.remove(*(span or (time_ms, time_ms + 1)))
        if not (invalid.spans and stream):
            del self.repairs.invalid[key]
        if not (stream and span):
            return
        old = self.stored(stream, span.start_ms)
        is_in_open_window = span.start_ms >= self._assigner.window_start_ms
        if old and not is_in_open_window and not self._has_samples(span):
            return
        carry = self._carry_into(stream, span.start_ms, old)
        status = self._status_given(old, carry) if old else None
        if status and is_in_open_window:
            status = replace(status, every_ms=stream.source.every_ms)
        scratch = self._scratch(stream)
        scratch.open(span.start_ms, carry, status.every_ms if status else None)
        self.repairs.rebuild = _Rebuild(key, span, status, span.start_ms, scratch.save())

    def _go_on_rebuilding(self, rebuild: _Rebuild, budget: WorkBudget) -> None:
        self.repairs.rebuild = None
        if not (stream := self._members.by_key.get(rebuild.stream)):
            return
        end_ms, scratch = rebuild.span.end_ms, self._scratch(stream)
        scratch.load(rebuild.partial)
        samples, next_ms = self._next_samples(stream, Span(rebuild.next_ms, end_ms))
        budget.spend(len(samples))
        scratch.add(sample for sample in samples if not sample.is_too_late)
        if next_ms < end_ms:
            self.repairs.rebuild = replace(rebuild, next_ms=next_ms, partial=scratch.save())
            return
        pane = scratch.cut(end_ms, end_ms)
        pane.status = rebuild.status or pane.status
        self._keep(stream, pane)
        self.repairs.ripple = _Ripple(stream.key, end_ms, scratch.pane.carry)

    def _next_samples(self, stream: Stream, span: Span) -> tuple[list[Sample], int]:
        """The first samples in this span, and the time up to which they are complete."""
        log, name, after_id = self._context.samples, stream.source.name, self._progress.after_id
        samples = list(islice(log.between(name, *span, after_id), _SAMPLES_AT_A_TIME))
        if len(samples) < _SAMPLES_AT_A_TIME:
            return samples, span.end_ms
        last_ms = samples[-1].time_ms
        earlier = [sample for sample in samples if sample.time_ms < last_ms]
        return [*earlier, *log.between(name, last_ms, last_ms + 1, after_id)], last_ms + 1

    def _pass_on(self, ripple: _Ripple, budget: WorkBudget) -> None:
        """Correct the next pane's carry. The ripple ends at a pane whose carry is right."""
        budget.spend(2 * work.PANE_LOOKUP)
        self.repairs.ripple = None
        stream, invalid = self._members.by_key.get(ripple.stream), self.repairs.invalid
        if not stream:
            return
        invalid_ms = invalid.get(stream.key, SpanSet()).first_from(ripple.time_ms)
        if invalid_ms == ripple.time_ms:
            return
        pane, carry = self._next_stored(stream, ripple.time_ms) or stream.pane, ripple.carry
        if pane.start_ms > ripple.time_ms:
            carry = stream.look_back(pane.start_ms, carry.usual_step)
        if pane is stream.pane:
            pane.carry = carry
        elif carry != pane.carry and pane.end_ms <= invalid_ms:
            pane.status, pane.carry = self._status_given(pane, carry), carry
            self._keep(stream, pane)
            self.repairs.ripple = _Ripple(stream.key, pane.end_ms, carry_after(pane))

    def _carry_into(self, stream: Stream, start_ms: int, old: Pane | None) -> Carry:
        span = self._assigner.pane_at(start_ms - 1)
        previous = self.stored(stream, span.start_ms) if span else None
        if previous and previous.end_ms == start_ms:
            return carry_after(previous)
        return stream.look_back(start_ms, old.carry.usual_step if old else None)

    def _status_given(self, pane: Pane, carry: Carry) -> SourceStatus:
        """A source was not lost after all, if a late reading shows that it was only delayed."""
        status, before = pane.status, carry.before
        if before and before != pane.before and status.every_ms and not status.on_change:
            silence_ms = OVERDUE_PERIODS * status.every_ms + self._context.settings.lost_after_ms
            if pane.end_ms <= before[0] + silence_ms:
                return replace(status, is_lost=False, is_dormant=False)
        return status

    def _keep(self, stream: Stream, pane: Pane) -> None:
        stream.sliding.put(pane.start_ms, pane)
        if self.can_rebuild:
            needed_ms = pane.end_ms + self._assigner.overlap_ms
            self._context.history.save_pane(
                *self._place(stream), pane.start_ms, needed_ms, pane.encode()
            )

    def _next_stored(self, stream: Stream, time_ms: int) -> Pane | None:
        return self._decode(stream, self._context.history.next_pane(*self._place(stream), time_ms))

    def _has_samples(self, span: Span) -> bool:
        """False once some of them have been pruned."""
        window = ClosedWindow(self._context.name, self._progress.series, *span, "clock")
        return self._context.history.can_revise(window)

    def _scratch(self, stream: Stream) -> Stream:
        return Stream(self._context, stream.source, stream.input)

    def _place(self, stream: Stream, suffix: str = "") -> tuple[str, str]:
        return self._context.name, stream.key + suffix

    @staticmethod
    def _decode(stream: Stream, encoded: bytes | None) -> Pane | None:
        return Pane.decode(stream.input.tallies, encoded) if encoded else None

"""Window groups whose windows go by time: RANGE, SINCE and ENOUGH."""

from collections.abc import Mapping, Sequence

from msgspec import Struct
from msgspec.structs import replace

from bide.core.life import UNLISTED, Stage
from bide.core.limits import LARGE_CLOCK_STEP_MS
from bide.core.rows import by_source, split_at
from bide.core.times import NEVER
from bide.operators.pane import Span
from bide.query.plan import Enough, Range, Since
from bide.records import ClosedWindow, Cursor, Result, Sample, Source
from bide.windows import work
from bide.windows.assigner import Assigner
from bide.windows.clock import ClockAssigner, ClockState
from bide.windows.closed_panes import ClosedPanes, Repairs
from bide.windows.context import Context
from bide.windows.early import EarlyResults, EarlyState
from bide.windows.enough import EnoughAssigner, EnoughState
from bide.windows.group import ClockChange, Publication, WindowGroup
from bide.windows.members import Members, MembersState
from bide.windows.progress import Progress
from bide.windows.reorder import ReorderBuffer
from bide.windows.report import report
from bide.windows.revisions import Revisions, RevisionsState
from bide.windows.stream import Stream
from bide.windows.verdicts import Verdicts, VerdictsState
from bide.windows.watermark import Watermark, WatermarkState
from bide.windows.work import WorkBudget

_ALL_TIME = Span(-NEVER, NEVER)
# An early result waits this long for the window before it, so that results come in order.
_EARLY_WAIT_MS = 2000


class TimedState(Struct, array_like=True):
    due_ms: int
    is_behind: bool
    open_by_ms: int
    closing: ClosedWindow | None
    dormant: list[str]
    cursor: Cursor | None
    members: MembersState
    watermark: WatermarkState
    waiting: list[Sample]
    assigner: ClockState | EnoughState
    repairs: Repairs
    revisions: RevisionsState
    verdicts: VerdictsState
    early: EarlyState | None


class TimedWindows(WindowGroup):
    """Puts the parts together.

    A sample for the open pane goes straight to its streams. A later one waits in the reorder
    buffer, and an earlier one is noted for a revision. When the watermark passes the assigner's
    cut, the panes close. A window is reported as soon as all of its panes are valid.
    """

    def __init__(
        self, context: Context, key: str, now_ms: int, window: Range | Since | Enough
    ) -> None:
        super().__init__(context, key)
        self._members = Members(context)
        self._progress = Progress(context, key)
        self._watermark = Watermark(context.settings, now_ms)
        self._buffer = ReorderBuffer()
        parts = context, self._members, self._progress
        self._assigner: Assigner = (
            EnoughAssigner(*parts, window)
            if isinstance(window, Enough)
            else ClockAssigner(*parts, window)
        )
        self._panes = ClosedPanes(*parts, self._assigner)
        self._revisions = Revisions(*parts, self._assigner, self._panes)
        self._verdicts = Verdicts(context, self._members)
        # In a recording nobody waits for a result, so each window has just one.
        is_early = context.settings.times_out and context.plan.settles_early
        self._early = (
            EarlyResults(context, key, self._members, self._assigner) if is_early else None
        )
        # The first window opens by this time, even if no source's period is known.
        self._open_by_ms = NEVER
        # A window that has ended, and waits for its panes to be rebuilt.
        self._closing: ClosedWindow | None = None
        # The members that leave once no open window holds their readings.
        self._dormant: list[str] = []

    @property
    def members(self) -> Mapping[str, Source]:
        return self._members.sources

    @property
    def closed_until_ms(self) -> int | None:
        return self._progress.cursor.time_ms if self._progress.cursor else None

    def save(self) -> TimedState:
        return TimedState(
            *(self.due_ms, self.is_behind, self._open_by_ms, self._closing, self._dormant),
            *(self._progress.cursor, self._members.save(), self._watermark.save()),
            *(self._buffer.waiting(), self._assigner.save()),
            *(self._panes.repairs, self._revisions.save()),
            *(self._verdicts.state, self._early.state if self._early else None),
        )

    def load(self, state: TimedState, sources: Mapping[str, Source]) -> None:
        self.due_ms, self.is_behind = state.due_ms, state.is_behind
        self._open_by_ms, self._closing = state.open_by_ms, state.closing
        self._dormant, self._progress.cursor = state.dormant, state.cursor
        self._members.load(state.members, sources)
        self._watermark.load(state.watermark, self.members)
        self._buffer.add(state.waiting)
        self._assigner.load(state.assigner)
        self._panes.repairs = state.repairs
        self._revisions.load(state.revisions)
        self._verdicts.state = state.verdicts
        if self._early and state.early:
            self._early.state = state.early
        # The partial sums are made now, so that the next window costs what it would have.
        so_far = Span(self._assigner.window_start_ms, self._assigner.pane_start_ms)
        for stream in self._members.streams if self._assigner.overlap_ms else ():
            stream.sliding.total(self._assigner.pivot(so_far, stream))

    def join(self, source: Source) -> None:
        added, assigner = self._members.join(source), self._assigner
        self._watermark.add(source)
        self._note_stage(source)
        for stream in self._members.streams_of[source.name] if assigner.is_open else ():
            if stream in added:
                self._prepare(stream)
            elif stream.pane.tick_ms != source.tick_ms:
                start_ms = max(assigner.window_start_ms, source.first_ms or -NEVER)
                self._panes.invalidate(stream, start_ms, assigner.pane_start_ms)

    def on_stage_change(self, source: Source, now_ms: int) -> None:
        self._note_stage(source)
        self._assigner.on_members_changed()
        if source.life.stage in UNLISTED:
            self._members.detach(source.name)
            self._watermark.add(self.members[source.name])

    def rename(self, old: str, source: Source) -> bool:
        name = source.name
        self._members.rename(old, source)
        self._verdicts.rename(old, source)
        if self._early:
            self._early.rename(old, source)
        self._dormant = [name if each == old else each for each in self._dormant if each != name]
        self._watermark.remove(old)
        self._watermark.remove(name)
        if name in self.members:
            self._watermark.add(source)
        for sample in self._buffer.waiting():
            sample.source = name if sample.source == old else sample.source
        self._assigner.on_members_changed()
        return True

    def offer(self, samples: Sequence[Sample], now_ms: int) -> bool:
        is_settled = self._early is not None and self._early.take(samples)
        if now_ms < self._watermark.held_until_ms:
            self._watermark.note_arrivals(samples, now_ms)
        if (cut_ms := self._assigner.cut_ms) == NEVER:
            first_ms = self._buffer.first_ms
            self._buffer.add(samples)
            if self._buffer.first_ms < first_ms:
                self._progress.update(time_ms=self._buffer.first_ms)
            return True
        late, current, ahead = split_at(samples, self._assigner.pane_start_ms, cut_ms)
        if late:
            self._note_late(late, now_ms)
        if current:
            self._take(current)
        if ahead:
            self._buffer.add(ahead)
        return is_settled or self.due_ms <= now_ms or self._revisions.due_ms < self.due_ms

    def advance(self, now_ms: int, budget: WorkBudget) -> list[Publication]:
        assigner, revisions, panes = self._assigner, self._revisions, self._panes
        if assigner.is_open or self._try_to_open(now_ms):
            self.due_ms, self.is_behind = NEVER, not self._close_windows(now_ms, budget)
            if not self.is_behind:
                self.due_ms = self._watermark.when_reached_ms(assigner.cut_ms, assigner.deadline_ms)
                if revisions.is_running or revisions.due_ms < NEVER or panes.needs_repair:
                    self._revise(now_ms, budget)
        if self._early:
            is_closing = now_ms < self.due_ms <= now_ms + _EARLY_WAIT_MS
            for window, result in self._early.give_out(assigner.cut_ms if is_closing else NEVER):
                self._publish(window, [result], window.end_ms)
        if self._dormant:
            self._release_dormant()
        return self._hand_over()

    def finish(self, now_ms: int) -> list[Publication]:
        assigner, budget = self._assigner, WorkBudget()
        if self._buffer.first and not assigner.is_open:
            self._open_at_first_sample()
        if assigner.is_open:
            last_ms = max([now_ms, *(sample.time_ms for sample in self._buffer.waiting())])
            self._close_windows(now_ms, budget, until_ms=last_ms)
            if window := assigner.close_last():
                until_ms = min(window.end_ms, self._known_until_ms(last_ms))
                self._cut_panes(until_ms)
                self._close(window, budget, until_ms)
            self._revise(NEVER, budget)
        self.due_ms, self.is_behind = NEVER, False
        return self._hand_over()

    def resume(self, now_ms: int, cursor: Cursor | None) -> None:
        if cursor is None:
            return
        self._progress.cursor = cursor
        self._verdicts.resume(self._progress.series)
        if cursor.time_ms > now_ms + LARGE_CLOCK_STEP_MS:
            # The clock was set back while the gateway was stopped.
            last_id = self.context.history.last_sample_id()
            cursor = self._go_back(now_ms, now_ms, cursor.time_ms, last_id)
        if cursor.is_open:
            self._open(cursor.time_ms)
        self._watermark.after_outage(now_ms)
        from_ms = cursor.time_ms
        if cursor.is_open and self._assigner.has_fixed_bounds and self._panes.can_rebuild:
            # The open pane may be long. It is rebuilt in slices when it closes.
            from_ms = self._assigner.cut_ms
            for stream in self._members.streams:
                stream.is_invalid = True
        for name in self.members:
            stored = self.context.samples.between(name, from_ms, NEVER, cursor.after_id)
            self._buffer.add([sample for sample in stored if not sample.is_too_late])

    def recheck(self, sample: Sample, now_ms: int) -> None:
        if self._assigner.is_open and sample.time_ms < self._assigner.pane_start_ms:
            for stream in self._members.streams_of[sample.source]:
                self._revisions.note(stream, (sample,), now_ms)

    def after_outage(self, now_ms: int) -> None:
        self._watermark.after_outage(now_ms)
        if self._assigner.cut_ms + LARGE_CLOCK_STEP_MS < now_ms:
            self._verdicts.state.deaf_until_ms = now_ms

    def catch_up(self) -> list[Publication]:
        if self._closing:
            self._close(self._closing, WorkBudget())
        self._revise(NEVER, WorkBudget())
        return self._hand_over()

    def step_clock(self, change: ClockChange) -> list[Publication]:
        """After a large step the engine makes a new group, which resumes from the cursor."""
        if self._progress.cursor is None:
            return []
        self._ready = self.catch_up()
        self._progress.update(stepped_ms=change.now_ms)
        if (time_ms := self._progress.restart_time(change, self.members)) is not None:
            self._go_back(time_ms, change.now_ms, change.now_ms - change.by_ms, change.after_id)
        return self._hand_over()

    def _known_until_ms(self, last_ms: int) -> int:
        """A question about the past ends with its span. A file does not say when it ends."""
        if not (self.context.settings.is_archive and self._assigner.has_fixed_bounds):
            return NEVER
        return 1 + max([last_ms, *(source.last_ms or 0 for source in self.members.values())])

    def _try_to_open(self, now_ms: int) -> bool:
        if (first_ms := self._buffer.first_ms) == NEVER:
            return False
        self._watermark.reached_ms(now_ms, first_ms, NEVER)
        self.due_ms = self._watermark.when_reached_ms(first_ms, NEVER)
        if self._assigner.patience_ms and not any(s.every_ms for s in self.members.values()):
            self._open_by_ms = min(self._open_by_ms, now_ms + self._assigner.patience_ms)
            self.due_ms = max(self.due_ms, self._open_by_ms)
        if self.due_ms <= now_ms:
            self._open_at_first_sample()
        return self._assigner.is_open

    def _open_at_first_sample(self) -> None:
        self._open(min(sample.start_ms for sample in self._buffer.waiting()))
        start_ms, tick_ms = self._assigner.pane_start_ms, self._assigner.tick_ms
        self._progress.update(time_ms=start_ms, opened_ms=start_ms, is_open=True, tick_ms=tick_ms)

    def _open(self, time_ms: int) -> None:
        """The store may hold readings for the clock windows that are already under way."""
        assigner = self._assigner
        assigner.open(time_ms)
        for stream in self._members.streams:
            self._prepare(stream)
            first_ms = stream.source.first_ms
            if assigner.has_fixed_bounds and first_ms is not None and first_ms < time_ms:
                stream.is_invalid = assigner.pane_start_ms < time_ms
                start_ms = max(assigner.window_start_ms, first_ms)
                self._panes.invalidate(stream, start_ms, assigner.pane_start_ms)

    def _prepare(self, stream: Stream) -> None:
        start_ms = self._assigner.pane_start_ms
        stream.open(start_ms, stream.look_back(start_ms))
        stream.sliding.start_at(self._assigner.window_start_ms)
        self._assigner.prepare(stream)

    def _note_late(self, samples: Sequence[Sample], now_ms: int) -> None:
        for name, run in by_source(samples).items():
            for stream in self._members.streams_of.get(name, ()):
                self._revisions.note(stream, run, now_ms)
                stream.note_earlier(run)

    def _take(self, samples: Sequence[Sample]) -> None:
        """Give the streams samples for their open panes."""
        is_one_run = len(samples) == 1 or len(self._members.sources) == 1
        for run in (samples,) if is_one_run else by_source(samples).values():
            for stream in self._members.streams_of.get(run[0].source, ()):
                self._assigner.count(stream, run, stream.add(run))

    def _close_windows(self, now_ms: int, budget: WorkBudget, until_ms: int | None = None) -> bool:
        """Go from cut to cut up to the watermark. Returns False if the budget ran out first.

        The first window is free, so that a punctual one never waits for other groups' work.
        """
        assigner, buffer, closed = self._assigner, self._buffer, 0
        reached_ms = -NEVER if until_ms is None else until_ms
        while True:
            cut_ms, start_ms = assigner.cut_ms, assigner.pane_start_ms
            if buffer.first_ms < start_ms:
                self._note_late(buffer.take_before(start_ms), now_ms)
            if buffer.first_ms < cut_ms:
                self._take(buffer.take_before(cut_ms))
            if self._closing:
                if not self._close(self._closing, budget):
                    return False
                if closed:
                    budget.spend(work.WINDOW + work.STREAM_IN_WINDOW * len(self._members.streams))
                closed += 1
            if cut_ms > reached_ms and until_ms is None:
                # It is asked again for each cut, because a window's deadline can take it further.
                reached_ms = self._watermark.reached_ms(now_ms, cut_ms, assigner.deadline_ms)
            if cut_ms > reached_ms:
                return True
            if closed and budget.is_spent:
                return False
            quiet_until_ms = buffer.first_ms if buffer.first_ms < reached_ms else reached_ms
            self._closing = assigner.reach_cut(quiet_until_ms, buffer)
            if assigner.pane_start_ms != start_ms:
                self._cut_panes(cut_ms)

    def _cut_panes(self, end_ms: int) -> None:
        for stream in self._members.streams:
            # After the clock is set back, the store has readings of the first pass for this pane.
            stream.is_invalid |= self._holds_both_passes(stream.pane.start_ms)
            self._panes.cut(stream, end_ms, self._assigner.pane_start_ms)

    def _close(self, window: ClosedWindow, budget: WorkBudget, until_ms: int = NEVER) -> bool:
        """Report a window that has ended. Returns False if its panes are not all valid yet."""
        progress, span = self._progress, Span(window.start_ms, window.end_ms)
        if self._panes.needs_repair and not self._panes.repair(span, budget):
            return False
        self._closing, totals = None, self._panes.totals(span)
        if self.context.history.remembers:
            progress.update(time_ms=span.end_ms)
        if progress.was_skipped(span) and not any(p.used or p.rejected for p in totals.values()):
            return True
        repeats = progress.repeats(span, self.members)
        if progress.was_under_way(span):
            # A gap before it is the clock's doing, and not a silence.
            window = replace(window, flags=("clock_step",))
        elif repeats:
            window = replace(window, flags=(*window.flags, "clock_step"))
        if self.context.left_out:
            window = replace(window, flags=(*window.flags, "over_limit"))
        if not (repeats and self._holds_both_passes(span.start_ms)):
            flags = self._assigner.flags_of(window.closed_by, totals)
            results = report(self.context, window, totals, flags, until_ms)
            results = self._verdicts.apply(window, results)
            self._publish(window, results, span.end_ms)
            if self._early:
                self._early.follow(window, results)
        elif self.context.history.can_revise(window):
            self._add_results(self._revisions.revise(window, totals), span.end_ms)
        return True

    def _revise(self, now_ms: int, budget: WorkBudget) -> None:
        """Go on with revisions, and then rebuild the panes that no window has needed yet."""
        revisions = self._revisions
        self._add_results(revisions.run(now_ms, budget), now_ms)
        if revisions.is_running:
            self.is_behind = True
        elif revisions.due_ms < NEVER:
            self.due_ms = min(self.due_ms, revisions.due_ms)
        else:
            self.is_behind = not self._panes.repair(_ALL_TIME, budget)

    def _add_results(self, results: list[Result], due_ms: int) -> None:
        if results:
            self._ready.append(Publication(self, due_ms, None, results))

    def _holds_both_passes(self, time_ms: int) -> bool:
        can_merge = self._assigner.has_fixed_bounds and self._panes.can_rebuild
        return can_merge and self._progress.may_repeat(time_ms)

    def _go_back(self, time_ms: int, now_ms: int, reached_ms: int, after_id: int) -> Cursor:
        """The clock has been set back. First report the readings that it has left behind."""
        if owed := self._progress.unreported(self.members, after_id):
            reached_ms = max(reached_ms, owed.end_ms)
            until_id = None if self._assigner.has_fixed_bounds else after_id
            windows = self._assigner.windows_over(owed)
            for window in filter(self.context.history.can_revise, windows):
                span, streams = Span(window.start_ms, window.end_ms), self._members.streams
                panes = {each: self._panes.rebuild_whole(each, span, until_id) for each in streams}
                self._add_results(self._revisions.revise(window, panes), now_ms)
        return self._progress.go_back(time_ms, now_ms, reached_ms, after_id)

    def _note_stage(self, source: Source) -> None:
        self._dormant = [name for name in self._dormant if name != source.name]
        if source.life.stage in (Stage.DORMANT, *UNLISTED):
            self._dormant.append(source.name)

    def _release_dormant(self) -> None:
        if self.is_behind or self._revisions.due_ms < NEVER:
            return
        start_ms = self._assigner.window_start_ms
        may_open = self._buffer.first_ms < NEVER or len(self.members) > len(self._dormant)
        if may_open and not self._assigner.is_open:
            return
        for name in self._dormant[:]:
            if (self.members[name].last_ms or 0) < start_ms:
                self._dormant.remove(name)
                for stream in self._members.streams_of[name]:
                    stream.sliding.start_at(NEVER)
                self._members.leave(name)
                self._watermark.remove(name)
                self._assigner.on_members_changed()

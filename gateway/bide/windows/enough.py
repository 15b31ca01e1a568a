"""The assigner of ENOUGH windows, which runs the same stopping code as a node."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import chain
from operator import attrgetter

from msgspec import Struct

from bide.core.limits import UNKNOWN_PERIOD_WAIT_MS
from bide.core.times import NEVER
from bide.operators.pane import Pane, Span
from bide.query.plan import Enough
from bide.records import ClosedBy, ClosedWindow, Sample, VirtualSource
from bide.windows.assigner import Assigner
from bide.windows.context import Context
from bide.windows.members import Members
from bide.windows.progress import Progress
from bide.windows.reorder import ReorderBuffer
from bide.windows.stream import Stream
from bide_node.stopping import NEVER_FORGET, Stopper

# After this many empty ticks beta has decayed to its floor, so further ones change nothing.
_IDLE_TICKS = 1000
_KEY, _INPUT_KEY = attrgetter("key"), attrgetter("input_key")


class _SavedStopper(Stopper):
    def save(self) -> list[int]:
        rule = self.streams, self._rule_beta
        window = self.usable, self._ticks, self._aged
        return [*rule, *window, self.estimate.beta, self.estimate._ticks]

    def load(self, state: list[int]) -> None:
        self.streams, self._rule_beta, self.usable, self._ticks, self._aged = state[:5]
        self.estimate.beta, self.estimate._ticks = state[5:]
        self._rule = self.policy.rule(self.streams, self._rule_beta)


class _Count(Struct, array_like=True):
    """The open window's count of readings. Its dictionaries are by lane."""

    # The length of its ticks.
    tick_ms: int = 0
    # How many streams it counts on, and their usable readings in the current tick.
    streams: dict[str, int] = {}
    usable: dict[str, int] = {}
    # Set when a node's summary says that the node closed its own window.
    closed_by_node: ClosedBy | None = None
    is_first: bool = True
    is_empty: bool = True
    idle_ticks: int = 0
    # Until a source has been lost, no tick needs to look for lost ones.
    has_outages: bool = False


class EnoughState(Struct, array_like=True, tag="enough"):
    pane_start_ms: int
    cut_ms: int
    deadline_ms: int
    count: _Count
    stoppers: dict[str, list[int]]


class EnoughAssigner(Assigner):
    """Every tick is a cut. The window, which is one pane, ends when every lane has enough.

    A lane is what one stopping rule counts: under EACH one stream, and otherwise one input of all
    the sources.
    """

    def __init__(
        self, context: Context, members: Members, progress: Progress, window: Enough
    ) -> None:
        super().__init__(context, members, progress)
        self._clause = window
        self._policy = window.policy()
        self._count = _Count()
        self._stoppers: dict[str, _SavedStopper] = {}
        self._lane: Callable[[Stream], str] = _KEY if window.each else _INPUT_KEY

    @property
    def window_start_ms(self) -> int:
        return self.pane_start_ms

    @property
    def patience_ms(self) -> int:
        within = self._clause.within
        return within.amount if within and not within.in_ticks else UNKNOWN_PERIOD_WAIT_MS

    def save(self) -> EnoughState:
        stoppers = {lane: stopper.save() for lane, stopper in self._stoppers.items()}
        return EnoughState(self.pane_start_ms, self.cut_ms, self.deadline_ms, self._count, stoppers)

    def load(self, state: EnoughState) -> None:
        self.pane_start_ms, self.cut_ms = state.pane_start_ms, state.cut_ms
        self.deadline_ms, self._count = state.deadline_ms, state.count
        for lane, saved in state.stoppers.items():
            self._stoppers[lane] = _SavedStopper(self._policy)
            self._stoppers[lane].load(saved)

    def open(self, time_ms: int) -> None:
        cursor = self._progress.cursor
        resumes = cursor is not None and cursor.is_open
        self._open_window(time_ms if resumes else time_ms - time_ms % self.tick_ms)

    def prepare(self, stream: Stream) -> None:
        self._count.has_outages |= stream.source.life.lost_ms is not None

    def count(self, stream: Stream, samples: Sequence[Sample], usable: int) -> None:
        count, lane = self._count, self._lane(stream)
        count.usable[lane] = count.usable.get(lane, 0) + usable
        count.is_empty, count.idle_ticks = False, 0
        for sample in samples:
            if sample.block and sample.block.summary_id == self._context.plan.summary_id:
                count.closed_by_node = sample.block.closed_by

    def on_members_changed(self) -> None:
        self._count.has_outages = True
        if sum(self._count.streams.values()) > len(self._members.streams):
            self._tune()

    def reach_cut(self, quiet_until_ms: int, buffer: ReorderBuffer) -> ClosedWindow | None:
        count = self._count
        if not count.usable and self._skip_to_summary(buffer.first):
            return None
        is_overdue = count.is_empty and quiet_until_ms > self.deadline_ms
        is_stretched = is_overdue and self._stretch_over_silence(quiet_until_ms)
        if closed_by := self._tick():
            return self._close(closed_by)
        count.idle_ticks += 1
        is_settled = count.idle_ticks > _IDLE_TICKS and self._policy.memory_ticks != NEVER_FORGET
        skips = is_settled or is_stretched
        self._cut_after(max(self.cut_ms, quiet_until_ms - 1) if skips else self.cut_ms)
        return None

    def close_last(self) -> ClosedWindow | None:
        if self._count.is_first or any(stream.has_readings for stream in self._members.streams):
            return self._close(self._tick() or "end")
        return None

    def windows_after(self, time_ms: int) -> Iterator[ClosedWindow]:
        if time_ms < self._progress.floor_ms:
            return
        context = self._context
        stored = context.history.windows_after(context.name, self._progress.series, time_ms)
        for window in chain(stored, [self._window(Span(self.pane_start_ms, NEVER), "end")]):
            if time_ms < window.start_ms:
                # The bounds of reported windows cannot move, so an older reading gets a new one.
                start_ms = time_ms - time_ms % self._count.tick_ms
                yield self._window(Span(start_ms, window.start_ms), "deadline")
            if window.end_ms > self.pane_start_ms:
                return
            yield window
            time_ms = window.end_ms

    def pane_at(self, time_ms: int) -> Span | None:
        cursor = self._progress.cursor
        if cursor and cursor.time_ms <= time_ms < self.pane_start_ms:
            # This window has ended, but it is not stored until its panes are valid.
            return Span(cursor.time_ms, self.pane_start_ms)
        window = next(self.windows_after(time_ms), None)
        return Span(window.start_ms, window.end_ms) if window else None

    def windows_over(self, span: Span) -> list[ClosedWindow]:
        return [self._window(span, "clock", "clock_step")]

    def flags_of(self, closed_by: ClosedBy, panes: Mapping[Stream, Pane]) -> tuple[str, ...]:
        if closed_by != "enough" or not self._clause.is_daqm:
            return ()
        lacking: Counter[str] = Counter()
        for stream, pane in panes.items():
            lacking[self._lane(stream)] += self._clause.readings - pane.used
        return ("short",) if max(lacking.values(), default=0) > 0 else ()

    def _open_window(self, start_ms: int) -> None:
        count, clause = self._count, self._clause
        count.tick_ms, count.is_empty = self.tick_ms, True
        self.pane_start_ms, self.deadline_ms = start_ms, NEVER
        if self._context.settings.times_out or clause.within:
            self.deadline_ms = start_ms + clause.deadline_ms(count.tick_ms)
        for stopper in self._stoppers.values():
            stopper.reopen(stopper.streams)
        self._tune()
        self._cut_after(start_ms)

    def _tune(self) -> None:
        """Count on the streams that are there now, but not on a slot that has been released."""
        streams, lanes = self._members.streams, dict[str, int]()
        if self._context.plan.selection:
            streams = [each for each in streams if not _is_released(each)] or streams
        for lane in map(self._lane, streams):
            lanes[lane] = lanes.get(lane, 0) + 1
        self._count.streams = lanes
        if lanes.keys() != self._stoppers.keys():
            self._stoppers = {
                lane: self._stoppers.get(lane) or _SavedStopper(self._policy, count)
                for lane, count in lanes.items()
            }
        for lane, stopper in self._stoppers.items():
            stopper.tune(lanes[lane])

    def _cut_after(self, time_ms: int) -> None:
        tick_ms = self._count.tick_ms
        end_ms = time_ms - time_ms % tick_ms + tick_ms
        self.cut_ms = end_ms if end_ms < self.deadline_ms else self.deadline_ms

    def _skip_to_summary(self, upcoming: Sample | None) -> bool:
        """A node has already judged the ticks of its summary, so they need not be gone through."""
        block = upcoming.block if upcoming else None
        if not block or len(self._members.sources) > 1 or block.start_ms >= self.cut_ms:
            return False
        if block.end_ms > self.deadline_ms or block.summary_id != self._context.plan.summary_id:
            return False
        self._cut_after(block.end_ms - 1)
        return True

    def _tick(self) -> ClosedBy | None:
        """Count the tick that ends at the cut. Returns why the window closes, if it does."""
        count = self._count
        if count.is_first and not (
            self._clause.each and len(self._stoppers) == len(self._members.streams)
        ):
            # The sources were not known when the first window opened. They count as they turn up.
            self._tune()
        usable, count.usable = count.usable, {}
        lost_lanes = self._leave_out_lost() if count.has_outages else ()
        is_enough = True
        for lane, stopper in self._stoppers.items():
            is_enough &= stopper.tick(usable.get(lane, 0)) or lane in lost_lanes
        if closed_by := count.closed_by_node:
            count.closed_by_node = None
            return closed_by
        if is_enough:
            return "enough"
        return "deadline" if self.cut_ms == self.deadline_ms else None

    def _leave_out_lost(self) -> set[str]:
        """Do not wait for lost sources, unless all are lost. Returns the lanes with none left."""
        streams = self._members.streams
        lost = Counter(self._lane(each) for each in streams if each.source.was_lost(self.cut_ms))
        if lost and sum(self._count.streams.values()) < len(streams):
            # A source that joined during this window may be the replacement of a lost one.
            self._tune()
        left = {lane: count - lost[lane] for lane, count in self._count.streams.items()}
        if max(left.values(), default=0) <= 0:
            left = self._count.streams
        for lane, stopper in self._stoppers.items():
            if 0 < left[lane] != stopper.streams:
                stopper.tune(left[lane])
        return {lane for lane, count in left.items() if count <= 0}

    def _stretch_over_silence(self, quiet_until_ms: int) -> bool:
        """Stretch an empty window by whole deadlines, rather than report a flood of empty ones."""
        length_ms = self._clause.deadline_ms(self._count.tick_ms)
        skipped = (quiet_until_ms - self.deadline_ms) // length_ms
        if skipped <= self._most_empty_windows:
            return False
        self.deadline_ms += skipped * length_ms
        return True

    def _close(self, closed_by: ClosedBy) -> ClosedWindow:
        window = self._window(Span(self.pane_start_ms, self.cut_ms), closed_by)
        self._count.is_first = False
        self._open_window(self.cut_ms)
        return window


def _is_released(stream: Stream) -> bool:
    return isinstance(stream.source, VirtualSource) and stream.source.released_ms is not None

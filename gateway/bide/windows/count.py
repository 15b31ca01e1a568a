"""LAST n READINGS: a window over each source's latest usable readings, however old."""

from collections.abc import Mapping, Sequence
from itertools import islice

from msgspec import Struct

from bide.core.life import Stage
from bide.core.limits import SAMPLES_TO_RESUME
from bide.core.times import NEVER
from bide.operators.pane import Carry, Pane
from bide.query.plan import Last
from bide.records import ClosedWindow, Cursor, Sample, Source
from bide.windows.context import Context
from bide.windows.group import ClockChange, Publication, WindowGroup
from bide.windows.members import Members, MembersState
from bide.windows.report import report
from bide.windows.stream import Stream
from bide.windows.verdicts import Verdicts, VerdictsState
from bide.windows.work import WorkBudget


class CountState(Struct, array_like=True):
    members: MembersState
    taken: dict[str, int]
    unreported: int
    end_ms: int
    verdicts: VerdictsState


class CountWindows(WindowGroup):
    """Each usable reading is a pane. One that comes out of order is not among the latest."""

    def __init__(self, context: Context, key: str, window: Last) -> None:
        super().__init__(context, key)
        self._clause = window
        self._members = Members(context)
        self._verdicts = Verdicts(context, self._members)
        # How many readings each stream has taken, which is the position of its next pane.
        self._taken: dict[str, int] = {}
        # The number of samples that were taken since the last result.
        self._unreported = 0
        self._end_ms = 0

    @property
    def members(self) -> Mapping[str, Source]:
        return self._members.sources

    def save(self) -> CountState:
        return CountState(
            self._members.save(), self._taken, self._unreported, self._end_ms, self._verdicts.state
        )

    def load(self, state: CountState, sources: Mapping[str, Source]) -> None:
        self._members.load(state.members, sources)
        self._verdicts.state = state.verdicts
        self._taken, self._unreported, self._end_ms = state.taken, state.unreported, state.end_ms

    def join(self, source: Source) -> None:
        for stream in self._members.join(source):
            self._taken[stream.key] = 0

    def on_stage_change(self, source: Source, now_ms: int) -> None:
        """The readings of a dormant source no longer count as the latest."""
        if source.life.stage is Stage.DORMANT:
            for stream in self._members.streams_of[source.name]:
                del self._taken[stream.key]
            self._members.leave(source.name)
            self._members.forget(source.name)

    def rename(self, old: str, source: Source) -> bool:
        self._members.rename(old, source)
        self._verdicts.rename(old, source)
        return True

    def offer(self, samples: Sequence[Sample], now_ms: int) -> bool:
        for sample in samples:
            self._unreported += self._take(sample)
            if self._unreported >= self._clause.slide:
                self._unreported = 0
                self._report(sample)
        return bool(self._ready)

    def advance(self, now_ms: int, budget: WorkBudget) -> list[Publication]:
        return self._hand_over()

    def resume(self, now_ms: int, cursor: Cursor | None) -> None:
        """Readings that came after the last result still count towards the next."""
        context = self.context
        self._verdicts.resume(self.key)
        last = context.history.last_window(context.name, self.key)
        for name, source in self.members.items():
            earlier = context.samples.before(name, now_ms + 1)
            latest = list(islice(earlier, SAMPLES_TO_RESUME * self._clause.readings))
            for sample in reversed(latest):
                is_taken = self._take(sample)
                if is_taken and last and sample.time_ms + source.tick_ms > last.end_ms:
                    self._unreported += 1

    def step_clock(self, change: ClockChange) -> list[Publication]:
        """Start afresh after the clock is set back, or the old readings would stay the latest."""
        if change.is_large and change.by_ms < 0:
            self._end_ms = 0
            for stream in self._members.streams:
                stream.open(-NEVER, Carry())
                stream.sliding.start_at(self._taken[stream.key])
        return []

    def _take(self, sample: Sample) -> bool:
        is_taken = False
        for stream in self._members.streams_of[sample.source]:
            before = stream.pane.before
            if (before is None or before[0] <= sample.time_ms) and stream.add((sample,)):
                if sample.block:
                    # It counts as one of the last readings, however many it stands for.
                    stream.pane.flag("summarised")
                end_ms, position = sample.time_ms + stream.source.tick_ms, self._taken[stream.key]
                stream.sliding.put(position, stream.cut(end_ms, -NEVER))
                stream.sliding.start_at(position + 1 - self._clause.readings)
                self._taken[stream.key] += 1
                self._end_ms, is_taken = max(self._end_ms, end_ms), True
        return is_taken

    def _report(self, cause: Sample) -> None:
        context, readings = self.context, self._clause.readings
        panes: dict[Stream, Pane] = {}
        for stream in self._members.streams:
            taken = self._taken[stream.key]
            if pane := stream.sliding.total(pivot=(taken - 1) // readings * readings):
                panes[stream] = pane
            elif context.plan.require_all:
                panes[stream] = stream.pane.followed_by()
                panes[stream].status = stream.status(self._end_ms, is_silent=True)
        start_ms = min(pane.first[0] for pane in panes.values() if pane.first)
        window = ClosedWindow(context.name, self.key, start_ms, self._end_ms, "enough")
        flags = ["short"] if any(pane.used < readings for pane in panes.values()) else []
        if context.left_out:
            flags.append("over_limit")
        results = self._verdicts.apply(window, report(context, window, panes, flags))
        self._publish(window, results, cause.time_ms, cause)

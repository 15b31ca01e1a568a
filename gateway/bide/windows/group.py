"""The sources of one query that share their windows."""

from abc import ABC, abstractmethod
from collections.abc import Collection
from typing import NamedTuple

from bide.core.limits import LARGE_CLOCK_STEP_MS
from bide.core.rows import Series
from bide.core.times import NEVER
from bide.records import ClosedWindow, Cursor, Result, Sample, Source
from bide.windows.context import Context
from bide.windows.stream import Stream


class ClockChange(NamedTuple):
    by_ms: int
    now_ms: int
    # Later samples go by the new time.
    after_id: int
    # By log and source, where the samples that were moved now begin.
    moved_ms: dict[tuple[str, str], int]

    @property
    def is_large(self) -> bool:
        return abs(self.by_ms) >= LARGE_CLOCK_STEP_MS


class WindowGroup(ABC):
    """The engine offers samples, and calls `advance` when asked to or when it is due."""

    def __init__(self, context: Context, key: str, now_ms: int) -> None:
        self.key = key
        self.due_ms = NEVER
        self._context = context
        self._members: dict[str, list[Stream]] = {}
        self._streams: list[Stream] = []
        self._results: list[Result] = []

    @property
    def context(self) -> Context:
        return self._context

    @property
    def members(self) -> Collection[str]:
        """The names of its sources. The engine removes a group that has none left."""
        return self._members

    @property
    def sources(self) -> list[Source]:
        return [stream.source for stream in self._streams]

    @property
    def closed_until_ms(self) -> int | None:
        """For windows over time, which a large step of the clock rebuilds from the history."""
        return None

    def join(self, source: Source) -> list[Stream]:
        """Take a source that is new, or has changed; give the streams that this adds."""
        streams = self._members.setdefault(source.name, [])
        known = {stream.input for stream in streams}
        inputs = self._context.plan.inputs_from(source)
        added = [Stream(self._context, source, each) for each in inputs if each not in known]
        streams += added
        self._streams += added
        return added

    def on_stage_change(self, source: Source, now_ms: int) -> None:  # noqa: B027
        """A member has been lost, heard again, gone dormant or been forgotten."""

    @abstractmethod
    def offer(self, sample: Sample, now_ms: int) -> bool:
        """Say whether this calls for `advance` before it is due."""

    def takes_series(self, source: str, first_ms: int, last_ms: int) -> bool:
        """Whether `offer` would do no more than add this source's values to its open panes."""
        return False

    def offer_series(self, source: str, series: Series) -> None:
        for stream in self._members[source]:
            stream.add_series(series)

    @abstractmethod
    def advance(self, now_ms: int) -> list[Result]:
        """Give the results that are ready, and set `due_ms`."""

    @abstractmethod
    def resume(self, now_ms: int, cursor: Cursor | None) -> None:
        """Pick up from the history, after a restart."""

    def recheck(self, sample: Sample, now_ms: int) -> None:  # noqa: B027
        """A restart may have cut off the revision that this stored sample called for."""

    def finish(self, now_ms: int) -> list[Result]:
        """The input is over."""
        return self.advance(now_ms)

    @abstractmethod
    def step_clock(self, change: ClockChange) -> list[Result]:
        """The gateway's clock has jumped."""

    def _publish(self, window: ClosedWindow, results: list[Result]) -> None:
        self._context.history.save_window(window, results)
        self._results += results

    def _hand_over(self) -> list[Result]:
        results, self._results = self._results, []
        return results

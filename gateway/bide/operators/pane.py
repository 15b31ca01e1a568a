"""Panes: the pieces of time from which windows are put together."""

from collections.abc import Callable, Iterable
from typing import NamedTuple, TypeVar, cast

from bide.core.rows import Points
from bide.operators.tallies import Tally, TallyKind
from bide.records import Digest, Point

_T = TypeVar("_T", bound=Tally)


class Pane:
    """One stream's tallies and counts over a stretch of time. Neighbouring panes merge."""

    __slots__ = (
        "before",
        "first",
        "flags",
        "last",
        "rejected",
        "skipped",
        "tallies",
        "tick_ms",
        "used",
        "usual_step",
    )

    def __init__(self, kinds: Iterable[TallyKind], tick_ms: int) -> None:
        self.tallies = {kind: kind(tick_ms) for kind in kinds}
        self.tick_ms = tick_ms
        self.used = self.rejected = self.skipped = 0
        self.flags: set[str] = set()
        self.first: Point | None = None
        self.last: Point | None = None
        # What was known when the pane opened: the last reading, and the usual change in a tick.
        self.before: Point | None = None
        self.usual_step: float | None = None

    def __getitem__(self, kind: Callable[[int], _T]) -> _T:
        return cast("_T", self.tallies[kind])

    def add(self, time_ms: int, value: float) -> None:
        self.last = time_ms, value
        if self.first is None:
            self.first = self.last
        for tally in self.tallies.values():
            tally.add(time_ms, value)

    def add_all(self, points: Points) -> None:
        """Take one or more readings, and count them as used."""
        times_ms, values = points
        self.first = self.first or (times_ms[0], values[0])
        self.last = times_ms[-1], values[-1]
        self.used += len(values)
        for tally in self.tallies.values():
            tally.add_all(points)

    def absorb(self, digest: Digest) -> None:
        """Add a node's summary, in place of the readings that it stands for."""
        block = self if self.first is None else Pane(self.tallies, self.tick_ms)
        block.first, block.last, block.used = digest.first, digest.last, digest.count
        for tally in block.tallies.values():
            if not tally.load(digest):
                block.flags.add("summarised")
        if block is not self:
            self._extend(block)

    def followed_by(self, *later: "Pane") -> "Pane":
        """A new pane that covers this one and the later ones, which stay unchanged."""
        joined = Pane(self.tallies, self.tick_ms)
        joined.before, joined.usual_step = self.before, self.usual_step
        for pane in (self, *later):
            joined._extend(pane)
        return joined

    def _extend(self, later: "Pane") -> None:
        self.used += later.used
        self.rejected += later.rejected
        self.skipped += later.skipped
        self.flags |= later.flags
        self.first = self.first or later.first
        self.last = later.last or self.last
        for kind, tally in self.tallies.items():
            tally.merge(later.tallies[kind])


class Span(NamedTuple):
    """A stretch of time that includes its start and not its end."""

    start_ms: int
    end_ms: int

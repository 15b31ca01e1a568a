"""The sum of a queue of panes, at a constant cost for each pane and with no subtraction."""

from bisect import bisect_left

from msgspec import Struct

from bide.core.times import NEVER
from bide.operators.pane import Pane
from bide.operators.tallies import TallyKind, Values


class SlidingState(Struct, array_like=True):
    start: int
    positions: list[int]
    panes: list[bytes]


class Sliding:
    """A stream's closed panes that an open window still covers. This is the two-stacks algorithm.

    A window is split at a pivot. The panes before the pivot are summed from the right, and each
    partial sum is kept for a later window. The panes from the pivot on are summed from the left.
    The pivot depends only on the window's bounds, so a window's sum is the same to the last bit
    whether it is first computed, revised, or computed after a restart.
    """

    UNSAVED = ("_pivot", "_suffixes", "_prefix", "_summed")

    def __init__(self) -> None:
        # A position is a time, or under LAST a count of readings.
        self._start = -NEVER
        self._positions: list[int] = []
        self._panes: list[Pane] = []
        self._pivot = -NEVER
        # The last one is the sum of all panes before the pivot.
        self._suffixes: list[Pane] = []
        self._prefix: Pane | None = None
        # How many panes these sums cover.
        self._summed = 0

    def save(self) -> SlidingState:
        return SlidingState(self._start, self._positions, [pane.encode() for pane in self._panes])

    def load(self, state: SlidingState, kinds: tuple[TallyKind, ...]) -> None:
        self._start, self._positions = state.start, state.positions
        self._panes = [Pane.decode(kinds, encoded) for encoded in state.panes]

    def put(self, position: int, pane: Pane) -> None:
        """Add a pane, or replace the one at its position. One before the start is ignored."""
        positions = self._positions
        if position < self._start:
            return
        if not positions or positions[-1] < position:
            positions.append(position)
            self._panes.append(pane)
            if position < self._pivot:
                self._forget_sums()
            return
        index = bisect_left(positions, position)
        place = slice(index, index + (positions[index] == position))
        positions[place], self._panes[place] = [position], [pane]
        self._forget_sums()

    def start_at(self, start: int) -> None:
        """Drop the panes before this position."""
        self._start = start
        if count := bisect_left(self._positions, start):
            del self._positions[:count], self._panes[:count]
            if count <= len(self._suffixes):
                del self._suffixes[-count:]
                self._summed -= count
            elif self._summed:
                self._forget_sums()

    def total(self, pivot: int) -> Pane | None:
        """The sum of all its panes, or None if it has none."""
        panes = self._panes
        if len(panes) <= 1:
            return panes[0] if panes else None
        if Values in panes[0].kinds:
            # Partial sums of lists of values would fill memory by the square.
            return panes[0].followed_by(*panes[1:])
        if pivot != self._pivot:
            self._split_at(pivot)
        for pane in panes[self._summed :]:
            self._prefix = self._prefix.followed_by(pane) if self._prefix else pane
        self._summed = len(panes)
        if self._suffixes and self._prefix:
            return self._suffixes[-1].followed_by(self._prefix)
        return self._suffixes[-1] if self._suffixes else self._prefix

    def _split_at(self, pivot: int) -> None:
        self._forget_sums()
        self._pivot, self._summed = pivot, bisect_left(self._positions, pivot)
        suffixes = self._suffixes
        for pane in reversed(self._panes[: self._summed]):
            suffixes.append(pane.followed_by(suffixes[-1]) if suffixes else pane)

    def _forget_sums(self) -> None:
        self._pivot, self._suffixes, self._prefix, self._summed = -NEVER, [], None, 0

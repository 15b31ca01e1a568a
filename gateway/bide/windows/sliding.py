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

    A pane is used when it is new, and again when the pivot moves. With `packs`, it waits in between
    in its encoded form, which takes a quarter of the memory and is ready for a checkpoint.
    """

    UNSAVED = ("_pivot", "_suffixes", "_prefix", "_summed", "_kinds")

    def __init__(self, packs: bool = False) -> None:
        self._packs = packs
        self._kinds: tuple[TallyKind, ...] = ()
        # A position is a time, or under LAST a count of readings.
        self._start = -NEVER
        self._positions: list[int] = []
        # The newest is never packed.
        self._panes: list[Pane | bytes] = []
        self._pivot = -NEVER
        # The last one is the sum of all panes before the pivot.
        self._suffixes: list[Pane] = []
        self._prefix: Pane | None = None
        # How many panes these sums cover.
        self._summed = 0

    def save(self) -> SlidingState:
        return SlidingState(self._start, self._positions, list(map(_packed, self._panes)))

    def load(self, state: SlidingState, kinds: tuple[TallyKind, ...]) -> None:
        self._start, self._positions = state.start, state.positions
        self._kinds, self._panes = kinds, list(state.panes)
        first = -1 if self._packs else 0
        self._panes[first:] = map(self._unpacked, state.panes[first:])

    def put(self, position: int, pane: Pane) -> None:
        """Add a pane, or replace the one at its position. One before the start is ignored."""
        positions, panes, self._kinds = self._positions, self._panes, pane.kinds
        if position < self._start:
            return
        if not positions or positions[-1] < position:
            if self._packs and panes:
                panes[-1] = _packed(panes[-1])
            positions.append(position)
            panes.append(pane)
            if position < self._pivot:
                self._forget_sums()
            return
        index = bisect_left(positions, position)
        place = slice(index, index + (positions[index] == position))
        kept = pane.encode() if self._packs and position < positions[-1] else pane
        positions[place], panes[place] = [position], [kept]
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
            return self._unpacked(panes[0]) if panes else None
        if Values in self._kinds:
            # Partial sums of lists of values would fill memory by the square.
            return Pane.followed_by(*map(self._unpacked, panes))
        if pivot != self._pivot:
            self._split_at(pivot)
        for pane in map(self._unpacked, panes[self._summed :]):
            self._prefix = self._prefix.followed_by(pane) if self._prefix else pane
        self._summed = len(panes)
        if self._suffixes and self._prefix:
            return self._suffixes[-1].followed_by(self._prefix)
        return self._suffixes[-1] if self._suffixes else self._prefix

    def _split_at(self, pivot: int) -> None:
        self._forget_sums()
        self._pivot, self._summed = pivot, bisect_left(self._positions, pivot)
        suffixes = self._suffixes
        for pane in map(self._unpacked, reversed(self._panes[: self._summed])):
            suffixes.append(pane.followed_by(suffixes[-1]) if suffixes else pane)

    def _unpacked(self, kept: Pane | bytes) -> Pane:
        return Pane.decode(self._kinds, kept) if isinstance(kept, bytes) else kept

    def _forget_sums(self) -> None:
        self._pivot, self._suffixes, self._prefix, self._summed = -NEVER, [], None, 0


def _packed(kept: Pane | bytes) -> bytes:
    return kept if isinstance(kept, bytes) else kept.encode()

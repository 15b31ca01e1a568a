"""Panes: the pieces of time from which windows are put together."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeVar

import msgspec

from bide.operators.tallies import Tally, TallyKind
from bide.records import Digest, Point

_T = TypeVar("_T", bound=Tally)


class Span(NamedTuple):
    """A stretch of time that includes its start and not its end."""

    start_ms: int
    end_ms: int


class Area(msgspec.Struct, frozen=True, gc=False):
    """The area under a stream within a window, and the length of time that it covers."""

    value_ms: float
    length_ms: int

    @property
    def mean(self) -> float:
        return self.value_ms / self.length_ms


class Carry(msgspec.Struct, frozen=True, array_like=True, gc=False):
    """What a stream's earlier panes pass on to the next one."""

    # The last reading before the pane.
    before: Point | None = None
    # The signal's usual change in a tick.
    usual_step: float | None = None
    # Only for the operators that need them: the value that HOLD still holds, and a meter's count.
    held: float | None = None
    count: float | None = None


class SourceStatus(msgspec.Struct, frozen=True, array_like=True, gc=False):
    """What was true of a source when a pane closed. A revision goes by this, not by the present."""

    every_ms: int | None = None
    on_change: bool = False
    is_lost: bool = False
    is_dormant: bool = False
    # Set if no more readings were expected from this time on.
    released_ms: int | None = None
    # The bound of a policy's QUALITY error.
    error_limit: float | None = None
    # When it said that it was going offline, if it still was.
    offline_ms: int | None = None


class _EncodedPane(msgspec.Struct, array_like=True, gc=False):
    span: Span
    tick_ms: int
    used: int
    rejected: int
    skipped: int
    flags: list[str]
    first: Point | None
    last: Point | None
    carry: Carry
    status: SourceStatus
    tallies: list[bytes]


_encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(_EncodedPane).decode
_NO_FLAGS: frozenset[str] = frozenset()
_NO_CARRY = Carry()
_NO_STATUS = SourceStatus()


class Pane:
    """One stream's tallies and counts over a stretch of time. Neighbouring panes merge."""

    __slots__ = (
        *("carry", "end_ms", "first", "flags", "kinds", "last", "rejected", "skipped"),
        *("start_ms", "status", "tallies", "tick_ms", "used"),
    )

    def __init__(self, kinds: tuple[TallyKind, ...], tick_ms: int, start_ms: int = 0) -> None:
        # A stream's panes share `kinds`. A dictionary by kind would be a fifth of a pane's memory.
        self.kinds = kinds
        self.tallies = tuple([kind(tick_ms) for kind in kinds])
        self.tick_ms = tick_ms
        self.start_ms = self.end_ms = start_ms
        self.used = self.rejected = self.skipped = 0
        self.flags = _NO_FLAGS
        self.first: Point | None = None
        self.last: Point | None = None
        self.carry = _NO_CARRY
        self.status = _NO_STATUS

    @property
    def before(self) -> Point | None:
        return self.carry.before

    def known_from_ms(self, span: Span) -> int:
        """The span's start, or the reading before this pane if that is later.

        It can be later under LAST, where a span begins with the oldest of several sources.
        """
        before = self.carry.before
        return before[0] if before and before[0] > span.start_ms else span.start_ms

    def __getitem__(self, kind: Callable[[int], _T]) -> _T:
        return self.tallies[self.kinds.index(kind)]  # type: ignore[return-value]

    def add(self, times_ms: Sequence[int], values: Sequence[float]) -> None:
        """Add a run of one or more values to the tallies. The caller counts them as `used`."""
        self.first = self.first or (times_ms[0], values[0])
        self.last = times_ms[-1], values[-1]
        for tally in self.tallies:
            tally.add(times_ms, values)

    def flag(self, *flags: str) -> None:
        if not self.flags.issuperset(flags):
            self.flags = self.flags.union(flags)

    def absorb(self, digest: Digest) -> None:
        """Add a node's summary, in place of the readings that it stands for."""
        block = Pane(self.kinds, self.tick_ms)
        block.first, block.last, block.used = digest.first, digest.last, digest.count
        for tally in block.tallies:
            if not tally.load(digest):
                block.flag("summarised")
        self._extend(block)

    def followed_by(self, *later: "Pane") -> "Pane":
        """A new pane that covers this one and the later ones, which stay unchanged."""
        newest = later[-1] if later else self
        joined = Pane(self.kinds, newest.tick_ms, self.start_ms)
        joined.end_ms, joined.carry, joined.status = newest.end_ms, self.carry, newest.status
        for pane in (self, *later):
            joined._extend(pane)
        return joined

    def encode(self) -> bytes:
        """The store holds these, so fields may only be added."""
        return _encode(
            (
                *((self.start_ms, self.end_ms), self.tick_ms),
                *(self.used, self.rejected, self.skipped, sorted(self.flags)),
                *(self.first, self.last, self.carry, self.status),
                [tally.encode() for tally in self.tallies],
            )
        )

    @classmethod
    def decode(cls, kinds: tuple[TallyKind, ...], encoded: bytes) -> "Pane":
        saved = _decode(encoded)
        pane = cls(kinds, saved.tick_ms)
        pane.start_ms, pane.end_ms = saved.span
        pane.used, pane.rejected, pane.skipped = saved.used, saved.rejected, saved.skipped
        pane.first, pane.last = saved.first, saved.last
        pane.carry, pane.status = saved.carry, saved.status
        pane.flag(*saved.flags)
        pairs = zip(pane.tallies, saved.tallies, strict=True)
        pane.tallies = tuple(empty.decode(tally) for empty, tally in pairs)
        return pane

    def _extend(self, later: "Pane") -> None:
        self.used += later.used
        self.rejected += later.rejected
        self.skipped += later.skipped
        if later.flags:
            self.flag(*later.flags)
        self.first = self.first or later.first
        self.last = later.last or self.last
        for place, tally in enumerate(self.tallies):
            tally.merge(later.tallies[place])

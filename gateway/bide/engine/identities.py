"""Remembers the identities of the latest readings, so that a copy is recognised."""

from collections import defaultdict
from collections.abc import Iterable
from struct import Struct

from bide.core.limits import REMEMBERED_IDENTITIES

_NUMBER = Struct("<q")
# An identity, and the time at which it came.
_RECORD = Struct("<qq")
_SETS = 256
# The sets fill unevenly. A quarter more than the mean is four standard deviations.
_SET_BYTES = REMEMBERED_IDENTITIES // _SETS * 5 // 4 * _RECORD.size


class Identities:
    """A set-associative cache, which takes an eighth of the memory of an ordered dictionary.

    An identity is a 64-bit hash, and its low bits choose its set. A set is a string of records,
    the least recently seen first.
    """

    def __init__(self) -> None:
        self._sets: defaultdict[int, bytearray] = defaultdict(bytearray)

    def save(self) -> dict[int, bytearray]:
        return self._sets

    def load(self, state: dict[int, bytearray]) -> None:
        self._sets.update(state)

    def rebuild(self, arrivals: Iterable[tuple[int, int]]) -> None:
        for identity, time_ms in arrivals:
            self.is_repeat(identity, time_ms, within_ms=0)

    def is_repeat(self, identity: int, now_ms: int, within_ms: int | None) -> bool:
        """Note an identity, and return whether it has come before, within this time if given."""
        records = self._sets[identity % _SETS]
        is_repeat, first_ms = False, now_ms
        if (start := records.find(_NUMBER.pack(identity))) >= 0:
            _, first_ms = _RECORD.unpack_from(records, start)
            del records[start : start + _RECORD.size]
            is_repeat = within_ms is None or now_ms - first_ms <= within_ms
        elif len(records) >= _SET_BYTES:
            del records[: _RECORD.size]
        records += _RECORD.pack(identity, first_ms if is_repeat else now_ms)
        return is_repeat

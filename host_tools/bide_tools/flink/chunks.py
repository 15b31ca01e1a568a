"""Series of rows in a key-value store, an hour to a value, so that a step touches only a few."""

from bisect import bisect_left, bisect_right, insort
from collections.abc import Iterator, MutableMapping
from typing import Any

import msgspec

from bide.core.times import HOUR_MS

# A row starts with a time, and rows are kept in order.
Row = tuple[Any, ...]

_decode = msgspec.msgpack.Decoder(list[Row]).decode


class Chunks:
    """A series of rows. Between `close` and `open` it holds only the list of its chunks."""

    def __init__(self) -> None:
        self._hours: dict[str, list[int]] = {}
        self._stored: MutableMapping[str, bytes] = {}
        self._loaded: dict[str, list[Row]] = {}
        self._changed: set[str] = set()

    def open(self, stored: MutableMapping[str, bytes]) -> None:
        self._stored = stored

    def close(self, keep_from_ms: int) -> None:
        for key in self._changed:
            self._stored[key] = msgspec.msgpack.encode(self._loaded[key])
        for series, hours in self._hours.items():
            # The last one stays: it has the reading that the next window may look back to.
            while len(hours) > 1 and hours[0] < keep_from_ms // HOUR_MS:
                del self._stored[f"{hours.pop(0)} {series}"]
        self._stored, self._loaded, self._changed = {}, {}, set()

    def add(self, series: str, row: Row) -> None:
        insort(self._to_change(series, row[0] // HOUR_MS), row)

    def remove(self, series: str, row: Row) -> None:
        self._to_change(series, row[0] // HOUR_MS).remove(row)

    def between(self, series: str, start_ms: int, end_ms: int) -> Iterator[Row]:
        hours = self._hours.get(series, [])
        first, last = (
            bisect_left(hours, start_ms // HOUR_MS),
            bisect_right(hours, end_ms // HOUR_MS),
        )
        for hour in hours[first:last]:
            rows = self._rows(series, hour)
            yield from rows[bisect_left(rows, (start_ms,)) : bisect_left(rows, (end_ms,))]

    def before(self, series: str, time_ms: int) -> Iterator[Row]:
        """Yield the rows before this time, the latest first."""
        hours = self._hours.get(series, [])
        for hour in reversed(hours[: bisect_right(hours, time_ms // HOUR_MS)]):
            rows = self._rows(series, hour)
            yield from reversed(rows[: bisect_left(rows, (time_ms,))])

    def _rows(self, series: str, hour: int) -> list[Row]:
        if (key := f"{hour} {series}") not in self._loaded:
            self._loaded[key] = _decode(self._stored[key])
        return self._loaded[key]

    def _to_change(self, series: str, hour: int) -> list[Row]:
        key, hours = f"{hour} {series}", self._hours.setdefault(series, [])
        if key not in self._loaded and hour not in hours:
            insort(hours, hour)
            self._loaded[key] = []
        self._changed.add(key)
        return self._rows(series, hour)

"""Puts any number of events in time order, in bounded memory, by merging sorted runs."""

import heapq
import tempfile
from collections.abc import Iterable, Iterator
from itertools import chain
from operator import itemgetter
from typing import IO

import msgspec

from bide.core.rows import Rows
from bide.errors import BideError
from bide.inputs.files.intake import Batch, Timed
from bide.inputs.limits import BLOCK_EVENTS, RUN_EVENTS

_time_of = itemgetter(0)
_encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(list[Timed | Rows]).decode


class Spool:
    """A recording's events, sorted by time. Those of equal time keep the order they came in.

    If all events come in order, nothing is sorted, and blocks of columns are kept as they are.
    """

    def __init__(self) -> None:
        self.count = 0
        self.first_ms = 0
        self.last_ms = 0
        self._is_in_order = True
        self._newest: list[Timed | Rows] = []
        self._written = 0
        self._file: IO[bytes] | None = None
        # Each run is a list of blocks in the file, as (offset, size).
        self._runs: list[list[tuple[int, int]]] = []
        self._run_end_ms = 0

    def extend(self, batch: Batch) -> None:
        if not batch:
            return
        times = batch.times_ms if isinstance(batch, Rows) else list(map(_time_of, batch))
        ordered = sorted(times)
        if not self.count:
            self.first_ms = self.last_ms = ordered[0]
        self._is_in_order &= times == ordered and self.last_ms <= times[0]
        self.first_ms, self.last_ms = min(self.first_ms, ordered[0]), max(self.last_ms, ordered[-1])
        self.count += len(batch)
        self._hold(batch)
        if self.count - self._written >= RUN_EVENTS:
            try:
                self._write_run()
            except OSError as error:
                raise BideError(
                    f"cannot sort the readings in {tempfile.gettempdir()}: {error.strerror}; "
                    "set TMPDIR to a folder with more room"
                ) from None

    def __iter__(self) -> Iterator[Timed]:
        if self._is_in_order:
            return _singly(self.in_bulk())
        runs = (_singly(self._read_run(run)) for run in self._runs)
        return iter(heapq.merge(*runs, self._sort_newest(), key=_time_of))

    def in_bulk(self) -> Iterator[Timed | Rows]:
        if self._is_in_order:
            return chain(*map(self._read_run, self._runs), self._newest)
        return iter(self)

    def close(self) -> None:
        if self._file:
            self._file.close()

    def _hold(self, batch: Batch) -> None:
        last = self._newest[-1] if self._newest else None
        if not isinstance(batch, Rows):
            self._newest += batch
        elif isinstance(last, Rows) and list(last.columns) == list(batch.columns):
            last.extend(batch)
        else:
            self._newest.append(batch)

    def _sort_newest(self) -> list[Timed]:
        events = sorted(_singly(self._newest), key=_time_of)
        self._newest = [*events]
        return events

    def _write_run(self) -> None:
        self._file = self._file or tempfile.TemporaryFile(prefix="bide-")  # noqa: SIM115
        start_ms, end_ms = self._run_end_ms, self.last_ms
        if not self._is_in_order:
            events = self._sort_newest()
            start_ms, end_ms = events[0][0], events[-1][0]
        # A file that is nearly sorted makes one long run, which needs no merging.
        if not self._runs or start_ms < self._run_end_ms:
            self._runs.append([])
        self._run_end_ms = end_ms
        offset = self._file.seek(0, 2)
        for start in range(0, len(self._newest), BLOCK_EVENTS):
            size = self._file.write(_encode(self._newest[start : start + BLOCK_EVENTS]))
            self._runs[-1].append((offset, size))
            offset += size
        self._file.flush()
        self._newest, self._written = [], self.count

    def _read_run(self, run: list[tuple[int, int]]) -> Iterator[Timed | Rows]:
        assert self._file is not None
        for offset, size in run:
            self._file.seek(offset)
            yield from _decode(self._file.read(size))


def _singly(items: Iterable[Timed | Rows]) -> Iterator[Timed]:
    for item in items:
        if isinstance(item, Rows):
            yield from item
        else:
            yield item

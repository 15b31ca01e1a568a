"""The engine's history in Flink's keyed state, where a gateway has its store."""

from collections import Counter, deque
from collections.abc import Callable, Iterable, Sequence

import msgspec

from bide.core.history import History, SampleLog
from bide.core.limits import QUEUED_MESSAGES
from bide.core.stored_source import StoredSource, to_stored
from bide.core.times import NEVER
from bide.records import ClosedWindow, Cursor, Result, Sample, Source
from bide_tools.flink.chunks import Chunks

_encode = msgspec.msgpack.Encoder().encode
_decode_sample = msgspec.msgpack.Decoder(Sample).decode
_decode_closed = msgspec.msgpack.Decoder(tuple[ClosedWindow, list[Result]]).decode


class KeyedSamples(SampleLog):
    """A row is the time, id, time of arrival and sample."""

    def __init__(self, chunks: Chunks, most_identities: int) -> None:
        self.last_id = 0
        self.recent_ms = 0
        self.identities: deque[tuple[int, int]] = deque(maxlen=most_identities)
        self._chunks = chunks
        self._recent: deque[tuple[int, bytes]] = deque(maxlen=QUEUED_MESSAGES)

    def save(self, sample: Sample, received_ms: int, identity: int | None = None) -> None:
        self.last_id += 1
        encoded = _encode(sample)
        self._chunks.add(f"s {sample.source}", (sample.time_ms, self.last_id, received_ms, encoded))
        if identity is not None:
            self.identities.append((identity, received_ms))
        self._recent.append((received_ms, encoded))
        while self._recent[0][0] < received_ms - self.recent_ms:
            self._recent.popleft()

    def move(
        self,
        source: str,
        start_ms: int,
        after_id: int,
        move: Callable[[Sample, int], Sample | None],
    ) -> int | None:
        starts_ms = []
        rows = self._chunks.between(f"s {source}", start_ms, NEVER)
        for row in sorted(rows, key=lambda row: row[1]):
            time_ms, row_id, received_ms, encoded = row
            if row_id > after_id and (moved := move(_decode_sample(encoded), received_ms)):
                self._chunks.remove(f"s {source}", row)
                self.save(moved, received_ms + moved.time_ms - time_ms)
                starts_ms.append(moved.start_ms)
        return min(starts_ms, default=None)

    def last_arrivals(self, within_ms: int) -> Iterable[Sample]:
        recent = self._recent
        return [
            _decode_sample(each) for at_ms, each in recent if recent[-1][0] - at_ms <= within_ms
        ]

    def between(
        self,
        source: str,
        start_ms: int,
        end_ms: int,
        after_id: int = 0,
        until_id: int | None = None,
    ) -> Iterable[Sample]:
        last_id = self.last_id if until_id is None else until_id
        rows = self._chunks.between(f"s {source}", start_ms, end_ms)
        return (_decode_sample(row[3]) for row in rows if after_id < row[1] <= last_id)

    def before(self, source: str, time_ms: int) -> Iterable[Sample]:
        return (_decode_sample(row[3]) for row in self._chunks.before(f"s {source}", time_ms))


class KeyedHistory(History):
    """For queries that never change, and have no controller. Windows are ordered by their end."""

    remembers = True

    def __init__(self, most_identities: int) -> None:
        self.chunks = Chunks()
        self.log = KeyedSamples(self.chunks, most_identities)
        # What the next engine starts from, where the journal has a restart.
        self.state: bytes | None = None
        self._sources: dict[str, Source] = {}
        self._cursors: dict[str, dict[str, Cursor]] = {}
        self._last_windows: dict[tuple[str, str], ClosedWindow] = {}
        # By query: how often all of its panes were dropped, and the time before which some were.
        self._pane_resets: Counter[str] = Counter()
        self._pane_horizons_ms: dict[str, int] = {}

    def samples(self, query: str = "") -> SampleLog:
        return self.log

    def engine_state(self) -> bytes | None:
        return self.state

    def save_source(self, source: Source) -> None:
        self._sources[source.name] = source

    def save_window(self, window: ClosedWindow, results: Sequence[Result]) -> None:
        series, earlier = _series(window.query, window.group), list[Result]()
        if stored := self._stored(window):
            self.chunks.remove(series, (window.end_ms, window.start_ms, stored))
            window, earlier = _decode_closed(stored)
        else:
            self._last_windows[window.query, window.group] = window
        latest = {(each.group, each.name): each for each in (*earlier, *results)}
        encoded = _encode((window, list(latest.values())))
        self.chunks.add(series, (window.end_ms, window.start_ms, encoded))

    def save_cursor(self, query: str, group: str, cursor: Cursor) -> None:
        self._cursors.setdefault(query, {})[group] = cursor

    def save_pane(self, query: str, stream: str, time_ms: int, needed_ms: int, pane: bytes) -> None:
        series = self._pane_series(query, stream)
        for row in list(self.chunks.between(series, time_ms, time_ms + 1)):
            self.chunks.remove(series, row)
        self.chunks.add(series, (time_ms, needed_ms, self._pane_horizons_ms.get(query, 0), pane))

    def forget_panes(self, query: str, before_ms: int) -> None:
        """The rows are only hidden. They go with their chunks."""
        if before_ms == NEVER:
            self._pane_resets[query] += 1
        else:
            self._pane_horizons_ms[query] = before_ms

    def pane(self, query: str, stream: str, time_ms: int) -> bytes | None:
        return self._first_pane(query, stream, time_ms, time_ms + 1)

    def next_pane(self, query: str, stream: str, time_ms: int) -> bytes | None:
        return self._first_pane(query, stream, time_ms, NEVER)

    def sources(self) -> Iterable[StoredSource]:
        return [to_stored(source) for source in self._sources.values()]

    def last_sample_id(self) -> int:
        return self.log.last_id

    def identities(self, count: int) -> Iterable[tuple[int, int]]:
        return list(self.log.identities)[-count:]

    def cursors(self, query: str) -> dict[str, Cursor]:
        return dict(self._cursors.get(query, {}))

    def last_window(self, query: str, group: str) -> ClosedWindow | None:
        return self._last_windows.get((query, group))

    def windows_after(self, query: str, group: str, time_ms: int) -> Iterable[ClosedWindow]:
        rows = self.chunks.between(_series(query, group), time_ms + 1, NEVER)
        return (_decode_closed(row[2])[0] for row in rows)

    def results(self, window: ClosedWindow) -> Iterable[Result]:
        stored = self._stored(window)
        return _decode_closed(stored)[1] if stored else ()

    def _pane_series(self, query: str, stream: str) -> str:
        return f"p {query}/{self._pane_resets[query]}/{stream}"

    def _first_pane(self, query: str, stream: str, start_ms: int, end_ms: int) -> bytes | None:
        horizon_ms = self._pane_horizons_ms.get(query, 0)
        rows = self.chunks.between(self._pane_series(query, stream), start_ms, end_ms)
        kept = (
            pane
            for _, needed_ms, horizon_then_ms, pane in rows
            if needed_ms >= horizon_ms or horizon_then_ms == horizon_ms
        )
        return next(kept, None)

    def _stored(self, window: ClosedWindow) -> bytes | None:
        series = _series(window.query, window.group)
        rows = self.chunks.between(series, window.end_ms, window.end_ms + 1)
        return next((row[2] for row in rows if row[1] == window.start_ms), None)


def _series(query: str, group: str) -> str:
    return f"w {query}/{group}"

"""The history of an engine that runs over an archive."""

from collections.abc import Iterable, Iterator, Sequence

from msgspec.structs import replace

from bide.core.archive import Archive
from bide.core.history import History, SampleLog
from bide.engine import Engine
from bide.records import ClosedWindow, Cursor, Result, Sample

_Reported = tuple[ClosedWindow, Sequence[Result]]


class Memory(History, SampleLog):
    """Lets windows look back at the samples that the engine has passed, and collects windows."""

    engine: Engine

    def __init__(self, archive: Archive) -> None:
        self._archive = archive
        self._windows: list[_Reported] = []
        # By group: its last window, and the last that had a value, each with its results.
        self._last: dict[str, _Reported] = {}
        self._last_known: dict[str, _Reported] = {}
        self._cursors: dict[str, Cursor] = {}

    def take_windows(self) -> list[_Reported]:
        windows, self._windows = self._windows, []
        return windows

    def samples(self, query: str = "") -> SampleLog:
        return SampleLog() if query else self

    def before(self, source: str, time_ms: int) -> Iterator[Sample]:
        """The archive also holds samples that the engine has yet to be given."""
        known = self.engine.sources.get(source)
        passed_ms = known.last_ms + 1 if known and known.last_ms is not None else self.engine.now_ms
        earlier = self._archive.before(source, min(time_ms, passed_ms))
        return (sample for sample in earlier if not sample.is_too_late)

    def save_window(self, window: ClosedWindow, results: Sequence[Result]) -> None:
        self._windows.append((window, results))
        self._last[window.group] = window, results
        if any(result.value is not None for result in results):
            self._last_known[window.group] = window, results

    def results(self, window: ClosedWindow) -> Iterable[Result]:
        kept = (
            each[window.group] for each in (self._last, self._last_known) if window.group in each
        )
        return next((results for each, results in kept if each == window), ())

    def last_window(self, query: str, group: str) -> ClosedWindow | None:
        return self._last[group][0] if group in self._last else None

    def last_known_window(self, query: str, group: str) -> ClosedWindow | None:
        return self._last_known[group][0] if group in self._last_known else None

    def save_cursor(self, query: str, group: str, cursor: Cursor) -> None:
        self._cursors[group] = cursor

    def cursors(self, query: str) -> dict[str, Cursor]:
        """A group whose source wakes from being dormant goes on after its last window."""
        last = self._last
        return {
            group: replace(cursor, time_ms=last[group][0].end_ms) if group in last else cursor
            for group, cursor in self._cursors.items()
        }

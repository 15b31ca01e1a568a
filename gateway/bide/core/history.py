"""The engine's long memory: only what the engine itself put there, so replays are exact.

An open window holds tallies, not readings. Late data and new queries get theirs from here. These
classes remember nothing, which serves input that comes in order; the store overrides them.

A method that writes is named `save…` or `forget…`, and returns nothing. The store records what
every other method returns, and decodes that by the annotation here to redo a step after a crash.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import Protocol

from bide.core.control_records import ControlState, Decision
from bide.core.notifications import AlarmReading
from bide.core.stored_source import StoredSource
from bide.core.times import NEVER
from bide.records import ClosedWindow, Cursor, Result, Sample, Source


class SavedEngine(Protocol):
    """What a history needs of an engine in order to save its state between steps."""

    steps: int

    @property
    def is_starting(self) -> bool: ...

    @property
    def now_ms(self) -> int: ...

    def save(self) -> bytes: ...


class SampleLog:
    def save(self, sample: Sample, received_ms: int, identity: int | None = None) -> None:
        pass

    def move(
        self,
        source: str,
        start_ms: int,
        after_id: int,
        move: Callable[[Sample, int], Sample | None],
    ) -> int | None:
        """Store anew each that `move` changes, given its time of arrival; give the first's time."""
        return None

    def last_arrivals(self, within_ms: int) -> Iterable[Sample]:
        """The samples that arrived no more than this long before the last one."""
        return ()

    def between(
        self,
        source: str,
        start_ms: int,
        end_ms: int,
        after_id: int = 0,
        until_id: int | None = None,
    ) -> Iterable[Sample]:
        """In order of time. Ids rise in the order of arrival."""
        return ()

    def before(self, source: str, time_ms: int) -> Iterable[Sample]:
        """The latest first."""
        return ()


class History:
    remembers = False

    def samples(self, query: str = "") -> SampleLog:
        """All that sources sent, or what the controller let through to one query."""
        return SampleLog()

    def save_engine(self, engine: SavedEngine) -> None:
        """Save this engine's state from now on, whenever that suits."""

    def engine_state(self) -> bytes | None:
        """The last engine's state after its last step, if that was saved."""
        return None

    def save_source(self, source: Source) -> None:
        """Note a source that is new or has changed."""

    def forget_source(self, name: str) -> None:
        """Remove a source's record. Its samples and results stay."""

    def save_rename(self, old: str, new: str) -> None:
        """All of the samples and results so far under the old name belong to the new one."""

    def save_rewording(self, query: str, text: str) -> None:
        """Note a query's new text, which means what the old did. Its windows and cursors stay."""

    def save_window(self, window: ClosedWindow, results: Sequence[Result]) -> None:
        pass

    def save_evidence(self, result: Result, reading: AlarmReading) -> None:
        """Note the reading that made a rule's result true or false, for its alarm."""

    def save_query(self, name: str, text: str | None, now_ms: int) -> None:
        """Note a query. If its text has changed, forget its windows and cursors, not results."""

    def save_cursor(self, query: str, group: str, cursor: Cursor) -> None:
        pass

    def save_pane(self, query: str, stream: str, time_ms: int, needed_ms: int, pane: bytes) -> None:
        """Keep a closed pane under its time. No window that ends after `needed_ms` covers it."""

    def forget_panes(self, query: str, before_ms: int) -> None:
        """Drop the panes that only windows before this time need; with NEVER, all of them."""

    def save_control_state(self, query: str, state: ControlState | None) -> None:
        """Note one that is new or has changed; with none, forget it."""

    def save_decision(self, decision: Decision) -> None:
        pass

    def sources(self) -> Iterable[StoredSource]:
        return ()

    def queries(self) -> dict[str, str]:
        return {}

    def last_sample_id(self) -> int:
        return 0

    def identities(self, count: int) -> Iterable[tuple[int, int]]:
        """The latest identities with their times of arrival, oldest first."""
        return ()

    def cursors(self, query: str) -> dict[str, Cursor]:
        return {}

    def control_state(self, query: str) -> ControlState | None:
        return None

    def last_window(self, query: str, group: str) -> ClosedWindow | None:
        """The one that was kept last."""
        return None

    def last_known_window(self, query: str, group: str) -> ClosedWindow | None:
        """The latest with a result that is not null."""
        for window in reversed(list(self.windows_after(query, group, -NEVER))):
            if any(each.value is not None for each in self.results(window)):
                return window
        return None

    def windows_after(self, query: str, group: str, time_ms: int) -> Iterable[ClosedWindow]:
        """Those that end after this time, in order."""
        return ()

    def pane(self, query: str, stream: str, time_ms: int) -> bytes | None:
        return None

    def next_pane(self, query: str, stream: str, time_ms: int) -> bytes | None:
        """The stream's first pane at or after this time."""
        return None

    def can_revise(self, window: ClosedWindow) -> bool:
        """Not once some of its readings have been pruned."""
        return True

    def results(self, window: ClosedWindow) -> Iterable[Result]:
        return ()

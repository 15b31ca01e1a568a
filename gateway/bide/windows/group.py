"""Window groups: the sources of one query that share their windows."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from msgspec import Struct

from bide.core.limits import LARGE_CLOCK_STEP_MS
from bide.core.times import NEVER
from bide.records import ClosedWindow, Cursor, Result, Sample, Source
from bide.windows.context import Context
from bide.windows.work import WorkBudget


class ClockChange(NamedTuple):
    """A step of the gateway's clock."""

    by_ms: int
    now_ms: int
    # Samples with a higher id are timed by the new clock.
    after_id: int
    # Where the samples that moved with the clock now begin, by their log and source.
    moved_ms: dict[tuple[str, str], int]

    @property
    def is_large(self) -> bool:
        return abs(self.by_ms) >= LARGE_CLOCK_STEP_MS


class Publication(Struct):
    """One window's results, with what is needed to put several groups' results in order."""

    group: "WindowGroup"
    # When they fell due, and the sample that caused them if one did.
    time_ms: int
    cause: Sample | None
    results: list[Result]


class WindowGroup(ABC):
    """Turns the samples of some sources into the results of one query.

    The engine offers it runs of samples, and calls `advance` when `offer` asks for that, when
    `due_ms` has come, or when the group `is_behind` and there is time for more work.
    """

    UNSAVED = ("place",)

    def __init__(self, context: Context, key: str) -> None:
        self.context = context
        self.key = key
        # Orders a recording's simultaneous results. Groups that were made earlier come first.
        self.place = 0
        self.due_ms = NEVER
        # Set while it has work that did not fit into the budget.
        self.is_behind = False
        self._ready: list[Publication] = []

    @property
    @abstractmethod
    def members(self) -> Mapping[str, Source]:
        """Its sources, by name. The engine removes a group that has none left."""

    @property
    def closed_until_ms(self) -> int | None:
        """The end of the last closed window, if the group's windows go by time."""
        return None

    @abstractmethod
    def join(self, source: Source) -> None:
        """Take a source that is new, or whose description has changed."""

    def on_stage_change(self, source: Source, now_ms: int) -> None:  # noqa: B027
        """A member has been lost, heard again, gone dormant, or been forgotten or retired."""

    def rename(self, old: str, source: Source) -> bool:
        """Follow a member's change of name. Returns False if the group must be rebuilt instead."""
        return False

    @abstractmethod
    def offer(self, samples: Sequence[Sample], now_ms: int) -> bool:
        """Take a run of samples in the order of their arrival. Returns whether to advance now."""

    @abstractmethod
    def advance(self, now_ms: int, budget: WorkBudget) -> list[Publication]:
        """Return the results that are ready, and set `due_ms` and `is_behind`."""

    def catch_up(self) -> list[Publication]:
        """Do all the work that it is behind with, because it is about to be replaced."""
        return []

    def finish(self, now_ms: int) -> list[Publication]:
        """The input is over. Return all remaining results."""
        return self.advance(now_ms, WorkBudget())

    @abstractmethod
    def save(self) -> Any:
        """The whole state as plain data. A subclass declares the record's type."""

    @abstractmethod
    def load(self, state: Any, sources: Mapping[str, Source]) -> None:
        """Give a new group the state that `save` returned, with its members."""

    @abstractmethod
    def resume(self, now_ms: int, cursor: Cursor | None) -> None:
        """Rebuild from the stored samples, for a query that has no saved state."""

    def recheck(self, sample: Sample, now_ms: int) -> None:  # noqa: B027
        """After `resume`: this stored sample may have called for a revision that never ran."""

    def after_outage(self, now_ms: int) -> None:  # noqa: B027
        """The gateway could not hear for a while, so a backlog may be about to arrive."""

    @abstractmethod
    def step_clock(self, change: ClockChange) -> list[Publication]:
        """The gateway's clock has been set."""

    def _publish(
        self, window: ClosedWindow, results: list[Result], due_ms: int, cause: Sample | None = None
    ) -> None:
        self.context.history.save_window(window, results)
        self._ready.append(Publication(self, due_ms, cause, results))

    def _hand_over(self) -> list[Publication]:
        ready, self._ready = self._ready, []
        return ready

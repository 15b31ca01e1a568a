"""Long work of the window groups, such as revisions and backfill, done a slice at a time."""

from collections import deque
from collections.abc import Iterator

from bide.core.limits import BUSY_SLICE_EVERY_EVENTS, BUSY_SLICE_EVERY_MS, WORK_IN_A_SLICE
from bide.core.times import NEVER
from bide.windows.group import WindowGroup
from bide.windows.work import WorkBudget


class Backlog:
    """The groups that are behind take turns, and all groups share one budget for each slice."""

    UNSAVED = ("_queued",)

    def __init__(self, is_sliced: bool) -> None:
        self._slice = WORK_IN_A_SLICE if is_sliced else NEVER
        self.budget = WorkBudget(self._slice)
        # When the current slice began, and the events that have come since.
        self.slice_ms = self.events = 0
        self.groups: deque[WindowGroup] = deque()
        self._queued: set[WindowGroup] = set()

    @property
    def due_ms(self) -> int:
        return self.slice_ms + 1 if self.groups else NEVER

    def add(self, group: WindowGroup, is_urgent: bool = False) -> None:
        if group not in self._queued:
            self._queued.add(group)
            (self.groups.appendleft if is_urgent else self.groups.append)(group)

    def discard(self, group: WindowGroup) -> None:
        if group in self._queued:
            self._queued.remove(group)
            self.groups.remove(group)

    def start_slice(self, now_ms: int, is_idle: bool) -> bool:
        """Refill the budget if that is due. Returns whether it was."""
        self.events += 1
        is_recent = 0 <= now_ms - self.slice_ms < (1 if is_idle else BUSY_SLICE_EVERY_MS)
        if is_recent and self.events < BUSY_SLICE_EVERY_EVENTS:
            return False
        self.slice_ms, self.events, self.budget.left = now_ms, 0, self._slice
        return True

    def turns(self) -> Iterator[WindowGroup]:
        """The groups to advance, until the budget is spent. The caller adds unfinished ones."""
        while self.groups and not self.budget.is_spent:
            group = self.groups.popleft()
            self._queued.remove(group)
            yield group

"""A queue of timers, ordered by when they are due."""

import heapq
from collections.abc import Iterable
from typing import Generic, Protocol, TypeVar

from bide.core.times import NEVER


class _Timed(Protocol):
    due_ms: int


_T = TypeVar("_T", bound=_Timed)


class Timers(Generic[_T]):
    """An item that postpones its `due_ms` still fires at the earlier time, and is then set anew.

    Timers with the same time fire in the order in which they were set.
    """

    def __init__(self) -> None:
        self.load(())

    def save(self) -> list[tuple[int, _T]]:
        return [(time_ms, item) for time_ms, _, item in sorted(self._entries.values())]

    def load(self, timers: Iterable[tuple[int, _T]]) -> None:
        # The heap also holds entries that were replaced or cancelled, but never at its top.
        self._heap = [(time_ms, order, item) for order, (time_ms, item) in enumerate(timers)]
        self._entries = {entry[2]: entry for entry in self._heap}
        self._order = len(self._heap)
        self.due_ms = self._heap[0][0] if self._heap else NEVER

    def set(self, item: _T) -> None:
        entry = self._entries.get(item)
        if item.due_ms < (entry[0] if entry else NEVER):
            self._order += 1
            entry = self._entries[item] = item.due_ms, self._order, item
            heapq.heappush(self._heap, entry)
            self.due_ms = self._heap[0][0]

    def cancel(self, item: _T) -> None:
        if self._entries.pop(item, None):
            self._drop_stale()

    def pop_due(self, now_ms: int) -> list[_T]:
        due = []
        while self._heap and self.due_ms <= now_ms:
            due.append(self._heap[0][2])
            self.cancel(due[-1])
        return due

    def _drop_stale(self) -> None:
        heap = self._heap
        while heap and self._entries.get(heap[0][2]) is not heap[0]:
            heapq.heappop(heap)
        self.due_ms = heap[0][0] if heap else NEVER

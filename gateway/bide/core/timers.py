"""A queue of timers, ordered by when they are due."""

import heapq
from itertools import count
from typing import Generic, Protocol, TypeVar

from bide.core.times import NEVER


class _Timed(Protocol):
    due_ms: int


_T = TypeVar("_T", bound=_Timed)


class Timers(Generic[_T]):
    """An item that postpones its `due_ms` still fires at the earlier time, and is then set anew."""

    def __init__(self) -> None:
        self._heap: list[tuple[int, int, _T]] = []
        self._set_ms: dict[_T, int] = {}
        self._order = count()
        self.due_ms = NEVER

    def set(self, item: _T) -> None:
        if item.due_ms < self._set_ms.get(item, NEVER):
            self._set_ms[item] = item.due_ms
            heapq.heappush(self._heap, (item.due_ms, next(self._order), item))
            self.due_ms = self._heap[0][0]

    def cancel(self, item: _T) -> None:
        self._set_ms.pop(item, None)

    def pop_due(self, now_ms: int) -> list[_T]:
        due = []
        while self._heap and self._heap[0][0] <= now_ms:
            time_ms, _, item = heapq.heappop(self._heap)
            if self._set_ms.get(item) == time_ms:
                del self._set_ms[item]
                due.append(item)
        self.due_ms = self._heap[0][0] if self._heap else NEVER
        return due

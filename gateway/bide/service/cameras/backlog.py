"""Decides which camera is analysed next, and which of its frames get more than a thumbnail.

The camera with the highest priority goes next, and only its newest frame is refined. Frames that
have waited too long go first, but are not refined. So under overload the delay stays bounded, and
the oldest frames and lowest priorities are the first to lose detail.
"""

from collections import deque
from dataclasses import dataclass, field
from typing import NamedTuple

from bide.service.cameras.limits import WAITING_MESSAGES


class Arrival(NamedTuple):
    message: bytes
    time_ms: int
    # On a clock that never steps.
    instant_ms: int


class AnalysisJob(NamedTuple):
    camera: str
    arrivals: list[Arrival]
    may_refine: bool


@dataclass
class _Queue:
    arrivals: deque[Arrival] = field(default_factory=lambda: deque(maxlen=WAITING_MESSAGES))
    priority: float = 0
    is_busy: bool = False
    last_turn: int = 0


class Backlog:
    """The messages that wait for a worker, by camera. The caller gives the time and locks."""

    def __init__(self, patience_ms: int) -> None:
        self._patience_ms = patience_ms
        self._queues: dict[str, _Queue] = {}
        self._turns = 0

    def add(self, camera: str, arrival: Arrival, priority: float) -> None:
        queue = self._queues.setdefault(camera, _Queue())
        queue.arrivals.append(arrival)
        queue.priority = priority

    def take(self, instant_ms: int) -> AnalysisJob | None:
        """The next job. Its camera gets no other job until `done` is called."""
        ready = {
            camera: queue
            for camera, queue in self._queues.items()
            if queue.arrivals and not queue.is_busy
        }
        if not ready:
            return None
        stale_ms = instant_ms - self._patience_ms
        camera = min(ready, key=lambda name: ready[name].arrivals[0].instant_ms)
        queue, stale = ready[camera], []
        while queue.arrivals and queue.arrivals[0].instant_ms < stale_ms:
            stale.append(queue.arrivals.popleft())
        if stale:
            queue.is_busy = True
            return AnalysisJob(camera, stale, may_refine=False)
        camera = min(ready, key=lambda name: (-ready[name].priority, ready[name].last_turn))
        queue = ready[camera]
        self._turns += 1
        queue.is_busy, queue.last_turn = True, self._turns
        arrivals = list(queue.arrivals)
        queue.arrivals.clear()
        return AnalysisJob(camera, arrivals, may_refine=True)

    def done(self, camera: str) -> None:
        self._queues[camera].is_busy = False

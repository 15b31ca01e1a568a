"""Cameras that share a link to a gateway, whose processors work through one queue."""

import random
from collections import deque
from dataclasses import dataclass
from heapq import heappop, heappush
from math import inf
from typing import Literal

from msgspec import Struct

Phases = Literal["spread", "random", "together"]


@dataclass(frozen=True)
class Setup:
    """The defaults are the paper's. One level is its conventional approach."""

    streams: int = 8
    levels: int = 2
    # FProb: the chance that a frame is needed up to its last level.
    final_chance: float = 1.0
    interval_seconds: float = 0.1
    frame_bytes: int = 12_500
    seconds_per_byte: float = 1e-6
    gateway_mbps: float = 10
    camera_mbps: float = 10
    processors: int = 1
    phases: Phases = "random"
    seconds: float = 60


class Frame(Struct, gc=False):
    """A frame whose data at `level` is being sent or processed."""

    captured: float
    camera: int
    level: int


class Finished(Struct, gc=False, order=True):
    captured: float
    delay: float
    level: int


class Link:
    """Cameras that have something to send share the bandwidth equally, and each sends in order.

    All senders move at one rate, so a single odometer of bytes for each sender tells when every
    transfer ends, and a change of rate touches none of them.
    """

    def __init__(self, setup: Setup) -> None:
        self.next_arrival = inf
        self._level_bytes = setup.frame_bytes / setup.levels
        self._gateway_rate = setup.gateway_mbps * 1e6 / 8
        self._camera_rate = setup.camera_mbps * 1e6 / 8
        self._outboxes: list[deque[Frame]] = [deque() for _ in range(setup.streams)]
        # The odometer's reading at which each sender is done. Sizes are equal, so this is in order.
        self._senders: deque[tuple[float, int]] = deque()
        self._odometer = self._read_at = self._rate = 0.0

    def send(self, now: float, frame: Frame) -> None:
        outbox = self._outboxes[frame.camera]
        outbox.append(frame)
        if len(outbox) == 1:
            self._odometer += (now - self._read_at) * self._rate
            self._senders.append((self._odometer + self._level_bytes, frame.camera))
            self._share(now)

    def receive(self) -> Frame:
        """Take the frame that arrives at `next_arrival`."""
        self._odometer, camera = self._senders.popleft()
        outbox = self._outboxes[camera]
        frame = outbox.popleft()
        if outbox:
            self._senders.append((self._odometer + self._level_bytes, camera))
        self._share(self.next_arrival)
        return frame

    def _share(self, now: float) -> None:
        self._read_at = now
        if self._senders:
            self._rate = min(self._camera_rate, self._gateway_rate / len(self._senders))
            self.next_arrival = now + (self._senders[0][0] - self._odometer) / self._rate
        else:
            self._rate, self.next_arrival = 0, inf


class Processors:
    """A queue of frames, each taken by the first processor that is free."""

    def __init__(self, setup: Setup) -> None:
        self.next_finish = inf
        self._level_seconds = setup.frame_bytes / setup.levels * setup.seconds_per_byte
        self._free_at = [0.0] * setup.processors
        # With when each is done. The work is equal, so this is in order.
        self._queue: deque[tuple[float, Frame]] = deque()

    def add(self, now: float, frame: Frame) -> None:
        done = max(now, heappop(self._free_at)) + self._level_seconds
        heappush(self._free_at, done)
        self._queue.append((done, frame))
        self.next_finish = self._queue[0][0]

    def finish(self) -> Frame:
        """Take the frame that is done at `next_finish`."""
        _, frame = self._queue.popleft()
        self.next_finish = self._queue[0][0] if self._queue else inf
        return frame


def simulate(setup: Setup, seed: int) -> list[Finished]:
    """The frames whose analysis ended in time. A request for the next level takes no time."""
    chance = random.Random(seed)
    captures = deque(_first_frames(setup, chance))
    link, processors = Link(setup), Processors(setup)
    finished: list[Finished] = []
    # Q levels have Q − 1 steps between them.
    go_on = setup.final_chance ** (1 / max(1, setup.levels - 1))
    while True:
        now = min(link.next_arrival, processors.next_finish, captures[0].captured)
        if now >= setup.seconds:
            return finished
        if now == link.next_arrival:
            processors.add(now, link.receive())
        elif now == processors.next_finish:
            frame = processors.finish()
            if frame.level < setup.levels and chance.random() < go_on:
                frame.level += 1
                link.send(now, frame)
            else:
                finished.append(Finished(frame.captured, now - frame.captured, frame.level))
        else:
            frame = captures.popleft()
            link.send(now, frame)
            captures.append(Frame(now + setup.interval_seconds, frame.camera, 1))


def _first_frames(setup: Setup, chance: random.Random) -> list[Frame]:
    cameras = range(setup.streams)
    shares = {
        "spread": [camera / setup.streams for camera in cameras],
        "random": sorted(chance.random() for _ in cameras),
        "together": [0.0] * setup.streams,
    }[setup.phases]
    return [Frame(shares[camera] * setup.interval_seconds, camera, 1) for camera in cameras]

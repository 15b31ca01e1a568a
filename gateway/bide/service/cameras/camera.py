"""The state that the loop keeps for each camera, and the reports that workers send to the loop."""

import queue
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

from bide.service.cameras.limits import RECENT_PICTURES, WAITING_ANSWERS
from bide.service.cameras.shapes import CameraStatus


class LiveLine:
    """A worker's link to one camera. Requests go to the broker, and the loop delivers answers."""

    def __init__(self, publish: Callable[[bytes], object], instant_ms: Callable[[], int]) -> None:
        self.bytes_down = 0
        self.deadline_ms = 0
        self._publish = publish
        self._instant_ms = instant_ms
        self._answers: queue.Queue[bytes | None] = queue.Queue(WAITING_ANSWERS)

    def is_open(self) -> bool:
        return self._instant_ms() < self.deadline_ms

    def send(self, message: bytes) -> None:
        self.bytes_down += len(message)
        self._publish(message)

    def receive(self) -> bytes | None:
        try:
            return self._answers.get(timeout=max(0, self.deadline_ms - self._instant_ms()) / 1000)
        except queue.Empty:
            return None

    def deliver(self, answer: bytes | None) -> None:
        """Queue an answer. A full queue means that no worker is waiting, so it is dropped."""
        with suppress(queue.Full):
            self._answers.put_nowait(answer)

    def close(self) -> None:
        self.deadline_ms = 0
        self.deliver(None)


if TYPE_CHECKING:
    from bide.vision.analysis import View


class Picture(NamedTuple):
    field: str
    time_ms: int
    jpeg: bytes
    # Its name among the stored pictures, or None if it was not stored.
    name: str | None


class Snapshot(NamedTuple):
    asked_ms: int
    picture: Future[Picture]


@dataclass
class Camera:
    status: CameraStatus
    line: LiveLine
    boot: int = 0
    # The workers read these two, and only the loop sets them.
    least_width: int | None = None
    snapshot: Snapshot | None = None
    view: "View | None" = None
    recent: deque[Picture] = field(default_factory=lambda: deque(maxlen=RECENT_PICTURES))


@dataclass
class Report:
    """The results of one analysis job, which a worker hands to the loop."""

    boot: int = 0
    frames: list["FrameReport"] = field(default_factory=list)
    # The fields of the status that the worker keeps count of.
    status: dict[str, int | str] = field(default_factory=dict)
    # A fixed reason to count by, and the detail.
    refusals: list[tuple[str, str]] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)


class FrameReport(NamedTuple):
    time_ms: int
    values: dict[str, float | None]
    whole_bytes: int
    is_shed: bool
    view: "View | None"
    pictures: list[Picture]

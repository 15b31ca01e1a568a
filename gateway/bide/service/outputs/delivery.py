"""Posts a spool's lines from a thread of its own, so that no server can hold up the gateway."""

import logging
import threading
import time
from collections.abc import Iterable
from enum import Enum, auto
from typing import NamedTuple, Protocol

from bide.service.outputs import limits
from bide.service.outputs.spool import Spool
from bide.service.quiet_log import QuietLog

log = logging.getLogger(__name__)


class Outcome(Enum):
    DELIVERED = auto()
    # The server will never take this item.
    REFUSED = auto()
    # Either the item or the server is at fault.
    IN_DOUBT = auto()
    # The server is at fault, or the login is. A later try may work.
    FAILED = auto()


class Answer(NamedTuple):
    outcome: Outcome
    explanation: str = ""
    retry_after_seconds: float = 0


class Destination(Protocol):
    # Names the server in the log, so it must hold no secret.
    host: str

    def post(self, body: bytes) -> Answer: ...


class DeliveryWorker:
    """A refused batch is halved until the line at fault is alone, and only that is given up."""

    def __init__(
        self,
        name: str,
        destination: Destination,
        spool: Spool,
        batch_lines: int = 1,
        gather_seconds: float = 0,
    ) -> None:
        self._name = f"{name} at {destination.host}"
        self._destination = destination
        self._spool = spool
        self._largest_batch = self._batch_lines = batch_lines
        self._gather_seconds = gather_seconds
        self._sent = self._refused = self._retries = 0
        self._backoff_seconds = 0.0
        self._server_errors = 0
        # Guards the spool and the counts. It is never held during a request.
        self._changed = threading.Condition()
        self._stop_by: float | None = None
        # One for each thread that logs.
        self._quiet, self._quiet_drops = QuietLog(log), QuietLog(log)
        # A daemon, since a request that hangs cannot be cancelled.
        self._thread = threading.Thread(target=self._run, name=self._name, daemon=True)
        self._thread.start()

    def add(self, lines: Iterable[bytes]) -> None:
        with self._changed:
            dropped = self._spool.dropped
            self._spool.extend(lines)
            self._changed.notify()
        if self._spool.dropped > dropped:
            self._quiet_drops.warn("full", f"{self._name}: the spool is full; dropping the oldest")

    def counters(self) -> dict[str, int]:
        with self._changed:
            return {
                "sent": self._sent,
                "waiting": len(self._spool),
                "dropped": self._spool.dropped,
                "refused": self._refused,
                "retries": self._retries,
            }

    def hurry(self) -> None:
        """Start the last moments of delivery, which several workers can then spend together."""
        with self._changed:
            self._stop_by = self._stop_by or time.monotonic() + limits.STOP_SECONDS
            self._changed.notify()

    def close(self) -> None:
        self.hurry()
        self._thread.join(self._seconds_left())
        with self._changed:
            self._spool.save()

    def _seconds_left(self) -> float:
        return float("inf") if self._stop_by is None else max(0, self._stop_by - time.monotonic())

    def _run(self) -> None:
        pause_seconds = 0.0
        while batch := self._next_batch(pause_seconds):
            answer = self._destination.post(b"\n".join(batch))
            with self._changed:
                pause_seconds = self._settle(len(batch), answer)

    def _next_batch(self, pause_seconds: float) -> list[bytes]:
        """Wait for the next batch. It is empty when the worker should stop."""
        with self._changed:
            if pause_seconds and self._changed.wait_for(lambda: self._stop_by, pause_seconds):
                return []
            if not self._spool:
                self._changed.wait_for(lambda: self._spool or self._stop_by)
                self._changed.wait_for(
                    lambda: len(self._spool) >= self._batch_lines or self._stop_by,
                    self._gather_seconds,
                )
            return self._spool.take(self._batch_lines) if self._seconds_left() else []

    def _settle(self, count: int, answer: Answer) -> float:
        """Record an answer, and return the seconds to wait before the next request."""
        outcome = answer.outcome
        self._server_errors += outcome is Outcome.IN_DOUBT and count == 1
        if outcome is Outcome.DELIVERED:
            self._sent += count
            self._batch_lines = min(2 * self._batch_lines, self._largest_batch)
            if self._backoff_seconds:
                log.info("%s works again", self._name)
        elif outcome is not Outcome.FAILED and count > 1:
            self._batch_lines = count // 2
            self._spool.put_back()
            return 0
        elif outcome is Outcome.REFUSED or self._server_errors >= limits.TRIES_AT_SERVER_ERROR:
            self._refused += 1
            self._quiet.warn("refused", f"{self._name} refused a result: {answer.explanation}")
        else:
            self._spool.put_back()
            return self._back_off(answer)
        self._spool.settle()
        self._backoff_seconds = self._server_errors = 0
        return 0

    def _back_off(self, answer: Answer) -> float:
        self._retries += 1
        self._quiet.warn("failed", f"{self._name} failed: {answer.explanation}; trying again")
        doubled = 2 * self._backoff_seconds or limits.FIRST_RETRY_SECONDS
        self._backoff_seconds = min(doubled, limits.LONGEST_RETRY_SECONDS)
        return max(self._backoff_seconds, answer.retry_after_seconds)

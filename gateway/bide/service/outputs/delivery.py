"""Delivers an outbox cursor's entries to a destination, with retries, bounds and counters."""

import logging
import threading
from collections import deque
from collections.abc import Sequence
from itertools import islice
from pathlib import Path

import msgspec

from bide.service.outputs import limits
from bide.service.outputs.base import Failure, Output, OutputHost
from bide.service.outputs.destination import Answer, Destination, Item, Outcome
from bide.service.quiet_log import QuietLog
from bide.service.store.failures import DamageError
from bide.service.store.outbox import READINGS, RESULTS, Entry
from bide.service.store.reader import decode_result, decode_sample

log = logging.getLogger(__name__)


class RunningOutput(Output):
    """The loop's side of a destination: it feeds the worker, and moves the cursor behind it."""

    def __init__(self, destination: Destination, host: OutputHost) -> None:
        self._destination = destination
        self._host = host
        self._outbox = host.store.outbox
        is_bulk = destination.reads_results
        bounds = {destination.name: limits.QUEUED_RESULTS if is_bulk else limits.QUEUED_MESSAGES}
        if destination.reads_results:
            bounds[RESULTS] = limits.QUEUED_RESULTS
        if destination.reads_readings:
            bounds[READINGS] = limits.QUEUED_READINGS
        self._cursor = self._outbox.open_cursor(destination.name, bounds, is_prompt=not is_bulk)
        self._worker = DeliveryWorker(destination)
        self._failing_since_ms: int | None = None
        self._logged_drops = 0
        self._quiet = QuietLog(log)
        self._spool_file = self._take_over_spool()

    def on_turn(self) -> None:
        cursor, worker = self._cursor, self._worker
        cursor.delivered = max(cursor.delivered, worker.delivered)
        room = max(2 * self._destination.batch_size, limits.READ_AHEAD) - worker.waiting
        worker.add(cursor.read(room))
        if worker.trouble is None:
            self._failing_since_ms = None
        elif self._failing_since_ms is None:
            self._failing_since_ms = self._host.time_ms()
        if cursor.dropped > self._logged_drops:
            self._logged_drops = cursor.dropped
            self._quiet.warn(
                "full", f"{self._destination.label} is far behind; dropping the oldest"
            )
        # The file goes only once its lines are in a commit.
        if self._spool_file and not self._outbox.needs_commit:
            self._spool_file.unlink(missing_ok=True)
            self._spool_file = None

    def failure(self) -> Failure | None:
        cause = self._worker.trouble
        if cause is None or self._failing_since_ms is None:
            return None
        return Failure(self._destination.label, self._failing_since_ms, cause, self._waiting)

    def counters(self) -> dict[str, int]:
        counts = self._worker.counters() | {"dropped": self._cursor.dropped}
        counts["waiting"] += self._cursor.unread
        return {f"{self._destination.counter_prefix}_{key}": n for key, n in counts.items()}

    def hurry(self) -> bool:
        self._worker.hurry()
        return bool(self._waiting) and self._worker.is_running

    def close(self) -> None:
        self._worker.stop()

    @property
    def _waiting(self) -> int:
        return self._cursor.unread + self._worker.waiting

    def _take_over_spool(self) -> Path | None:
        """Version 0.1 left what it had not delivered at a stop in a file beside the store."""
        file = Path(f"{self._host.store_path}-{self._destination.name}")
        try:
            # What follows the last line break is empty, or a line that a full disk cut short.
            *lines, _ = file.read_bytes().split(b"\n")
        except FileNotFoundError:
            return None
        except OSError as error:
            log.error("cannot read the undelivered lines in %s: %s", file, error.strerror)
            return None
        texts = []
        for number, line in enumerate(lines, 1):
            try:
                texts.append(self._destination.from_spool(line.decode()))
            except (msgspec.DecodeError, UnicodeError):
                log.error("%s: line %d is damaged, and is left out", file, number)
        self._outbox.add(self._destination.name, texts)
        return file


class DeliveryWorker:
    """Sends entries in order from a thread of its own, so that no server can hold up the loop.

    A refused batch is halved until the entry at fault is alone, and only that one is given up.
    """

    def __init__(self, destination: Destination) -> None:
        # The position of the last entry that was delivered or given up.
        self.delivered = 0
        self.sent = self.refused = self.retries = 0
        # Why the last request failed. None after a success.
        self.trouble: str | None = None
        self._destination = destination
        self._entries: deque[Entry] = deque()
        self._batch_size = destination.batch_size
        self._backoff_seconds = 0.0
        self._server_errors = 0
        self._is_hurried = self._is_stopped = False
        # Guards the entries, the counts and the flags. It is never held during a request.
        self._changed = threading.Condition()
        self._quiet = QuietLog(log)
        # A daemon, since a request that hangs cannot be cancelled.
        self._thread = threading.Thread(target=self._run, name=destination.label, daemon=True)
        self._thread.start()

    @property
    def waiting(self) -> int:
        return len(self._entries)

    @property
    def is_running(self) -> bool:
        return self._thread.is_alive()

    def counters(self) -> dict[str, int]:
        """The counts of one moment, never of the middle of an answer."""
        with self._changed:
            return {
                "sent": self.sent,
                "waiting": self.waiting,
                "refused": self.refused,
                "retries": self.retries,
            }

    def add(self, entries: Sequence[Entry]) -> None:
        if entries:
            with self._changed:
                self._entries += entries
                self._changed.notify()

    def hurry(self) -> None:
        """Send without gathering from now on, and stop at a failure rather than wait."""
        with self._changed:
            self._is_hurried = True
            self._changed.notify()

    def stop(self) -> None:
        with self._changed:
            self._is_hurried = self._is_stopped = True
            self._changed.notify()

    def _run(self) -> None:
        pause_seconds = 0.0
        while batch := self._next_batch(pause_seconds):
            answer = self._send(batch)
            with self._changed:
                pause_seconds = self._settle(len(batch), answer)

    def _next_batch(self, pause_seconds: float) -> list[Entry]:
        """Wait for the next batch. It is empty when the worker should stop."""
        with self._changed:
            if pause_seconds and self._changed.wait_for(lambda: self._is_hurried, pause_seconds):
                return []
            if not self._entries:
                self._changed.wait_for(lambda: self._entries or self._is_stopped)
                self._changed.wait_for(
                    lambda: len(self._entries) >= self._batch_size or self._is_hurried,
                    self._destination.gather_seconds,
                )
            return [] if self._is_stopped else list(islice(self._entries, self._batch_size))

    def _send(self, batch: list[Entry]) -> Answer:
        try:
            return self._destination.send([_decode(entry) for entry in batch])
        except (DamageError, msgspec.DecodeError):
            return Answer(Outcome.REFUSED, "its entry in the store is damaged")
        except Exception as error:
            # A bug that one entry sets off must not end all delivery. Its text may hold a secret.
            return Answer(Outcome.IN_DOUBT, f"unexpected {type(error).__name__}")

    def _settle(self, count: int, answer: Answer) -> float:
        """Record an answer, and return the seconds to wait before the next request."""
        outcome, label = answer.outcome, self._destination.label
        self._server_errors += outcome is Outcome.IN_DOUBT and count == 1
        if outcome is Outcome.DELIVERED:
            self.sent += count
            self.trouble = None
            self._batch_size = min(2 * self._batch_size, self._destination.batch_size)
            if self._backoff_seconds:
                log.info("%s works again", label)
        elif outcome is not Outcome.FAILED and count > 1:
            self._batch_size = count // 2
            return 0
        elif outcome is Outcome.REFUSED or self._server_errors >= limits.TRIES_AT_SERVER_ERROR:
            self.refused += 1
            self.trouble = answer.explanation
            self._quiet.warn("refused", f"{label} refused a message: {answer.explanation}")
        else:
            return self._back_off(answer)
        self.delivered = self._entries[count - 1].position
        for _ in range(count):
            self._entries.popleft()
        self._backoff_seconds = self._server_errors = 0
        return 0

    def _back_off(self, answer: Answer) -> float:
        self.retries += 1
        self.trouble = answer.explanation
        text = f"{self._destination.label} failed: {answer.explanation}; trying again"
        self._quiet.warn("failed", text)
        doubled = 2 * self._backoff_seconds or limits.FIRST_RETRY_SECONDS
        self._backoff_seconds = min(doubled, limits.LONGEST_RETRY_SECONDS)
        return max(self._backoff_seconds, answer.retry_after_seconds)


def _decode(entry: Entry) -> Item:
    if entry.stream == RESULTS:
        return decode_result(entry.text)
    return decode_sample(entry.text) if entry.stream == READINGS else entry.text

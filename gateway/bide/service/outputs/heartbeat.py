"""Calls an outside monitor at intervals, so that it notices when the gateway has died."""

import logging
import threading

from bide.config.outputs import HeartbeatConfig
from bide.service.outputs.base import Failure, Output, OutputHost
from bide.service.outputs.destination import Answer, Outcome
from bide.service.outputs.endpoint import Endpoint
from bide.service.quiet_log import QuietLog

log = logging.getLogger(__name__)


class Heartbeat(Output):
    """The loop starts each beat, and only while the broker is connected.

    So the beats also stop if the loop is stuck or deaf. A beat that fails is never sent later.
    """

    def __init__(self, config: HeartbeatConfig, host: OutputHost) -> None:
        self._endpoint = Endpoint(config.url, config.headers)
        self._label = f"the heartbeat's monitor at {self._endpoint.host}"
        self._every_ms = config.every_ms
        self._connection = host.connection
        self._last_ms: int | None = None
        self._thread: threading.Thread | None = None
        self._failure: Failure | None = None
        self._sent = self._failed = 0
        self._quiet = QuietLog(log)

    @classmethod
    def send_trial(cls, config: HeartbeatConfig) -> Answer:
        return Endpoint(config.url, config.headers).get()

    def on_second(self, now_ms: int) -> None:
        is_due = self._last_ms is None or abs(now_ms - self._last_ms) >= self._every_ms
        is_busy = self._thread is not None and self._thread.is_alive()
        if is_due and not is_busy and self._connection.is_connected:
            self._last_ms = now_ms
            self._thread = threading.Thread(target=self._beat, args=(now_ms,), daemon=True)
            self._thread.start()

    def failure(self) -> Failure | None:
        return self._failure

    def counters(self) -> dict[str, int]:
        return {"heartbeat_sent": self._sent, "heartbeat_failed": self._failed}

    def _beat(self, now_ms: int) -> None:
        answer = self._endpoint.get()
        if answer.outcome is Outcome.DELIVERED:
            self._failure = None
            self._sent += 1
            return
        since_ms = self._failure.since_ms if self._failure else now_ms
        self._failure = Failure(self._label, since_ms, answer.explanation, 0)
        self._failed += 1
        self._quiet.warn("failed", f"{self._label} failed: {answer.explanation}")


OUTPUT = Heartbeat

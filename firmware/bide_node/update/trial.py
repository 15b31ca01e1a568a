"""Starts a new version on trial, and goes back to the old one unless it proves itself.

main.py loads this from the OLD slot, so it works however broken the new version is. It may use no
other firmware but `slots`, since both versions' packs have the same names. A `Trial` is handed to
later versions' `bide_start.start`, so its public members must never change.
"""

import sys
import time

import machine

from bide_node.limits import const
from bide_node.update.slots import KEY_FILE, RECORD_FILE, abandon, load, point_at, save_record

# For reaching the gateway after a start, and again for delivering the first readings.
_GRACE_MS = const(300_000)
# A power cut looks the same as a hang, so the first restart is not held against the new version.
_MOST_STARTS = const(3)
_REASON_CHARACTERS = const(200)


class Trial:
    """Watches the new version, which calls `feed` as it would feed the watchdog."""

    def __init__(self) -> None:
        self.is_over = False
        self.watchdog_ms: int = load(KEY_FILE)["watchdog_ms"]
        self._watchdog = machine.WDT(timeout=self.watchdog_ms)
        self._record = load(RECORD_FILE)
        self._old_slot = sys.path[0]
        self._ticks = time.ticks_ms()
        self._left_ms = 0

    def feed(self) -> None:
        self._watchdog.feed()
        if not self.is_over:
            before, self._ticks = self._ticks, time.ticks_ms()
            self._left_ms -= time.ticks_diff(self._ticks, before)
            if self._left_ms < 0:
                self._go_back("could not deliver to the gateway")

    def allow(self, length_ms: int) -> None:
        """Move the deadline to this long from now, with some grace."""
        if not self.is_over:
            self._left_ms = length_ms + _GRACE_MS
            # Ticks do not outlast a deep sleep, and the clock may be set while the node is awake.
            self._record["due_ms"] = _rtc_ms() + self._left_ms
            save_record(self._record)

    def succeed(self) -> None:
        point_at(self._record["slot"])
        self.is_over = True

    def _run(self) -> None:
        record = self._record
        try:
            if "failure" in record:
                self._go_back(record["failure"])
            if machine.reset_cause() == getattr(machine, "DEEPSLEEP_RESET", None):
                self._left_ms = record["due_ms"] - _rtc_ms()
            else:
                record["starts"] = record.get("starts", 0) + 1
                if record["starts"] > _MOST_STARTS:
                    self._go_back(f"hung or lost power {_MOST_STARTS} times")
                self.allow(0)
            self.feed()
            del sys.modules[__name__]
            sys.path[0] = record["slot"]
            __import__("bide_start").start(self)
        except Exception as error:
            if self.is_over:
                raise
            self._go_back(f"crashed: {type(error).__name__}: {error}"[:_REASON_CHARACTERS])

    def _go_back(self, what: str) -> None:
        try:
            if "failure" not in self._record:
                abandon(self._record, "the new version " + what)
        finally:
            point_at(self._old_slot)
            machine.reset()


def _rtc_ms() -> int:
    return time.time_ns() // 1_000_000


def begin_trial() -> None:
    """Restart the board, with the record's slot on trial."""
    point_at(sys.path[0], f"from {__name__} import run_trial\nrun_trial()")
    machine.reset()


def run_trial() -> None:
    Trial()._run()

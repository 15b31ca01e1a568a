"""Runs on MicroPython: the fake board in virtual time, for checks of one part of the firmware."""

import sys
import time as real_time


class Time:
    """While the board is awake, its timer runs."""

    gmtime = real_time.gmtime

    def ticks_ms(self):
        return rig.board.now_ms

    def ticks_add(self, ticks, delta):
        return ticks + delta

    def ticks_diff(self, later, earlier):
        return later - earlier

    def time(self):
        return self.time_ns() // 1_000_000_000

    def time_ns(self):
        return (rig.board.rtc_ms + rig.board.now_ms) * 1_000_000

    def sleep_ms(self, length_ms):
        for _ in range(length_ms):
            rig.board.now_ms += 1
            for period_ms, callback in rig.board.peripheral("timers", list):
                if not rig.board.now_ms % period_ms:
                    callback(None)


sys.modules["time"] = time = Time()
import rig  # noqa: E402


class Bench(rig.Rig):
    rtc_ms = 0

    def sleep(self, length_ms):
        self.now_ms += length_ms


rig.board = board = Bench()


def reboot():
    """Forget all that a deep sleep forgets."""
    board.peripherals.clear()
    for name in [name for name in sys.modules if name.startswith("bide_node")]:
        del sys.modules[name]


def run(checks):
    """Run the check that the command line names."""
    checks[sys.argv[1]]()

"""Runs on MicroPython: a board's whole life in virtual time, with littlefs for its flash.

It reads one scenario a line, and prints a report for each.
"""

import json
import sys
from binascii import unhexlify

import vfs
from virtual import BLOCK_BYTES, Flash, Line, Over, PowerCut, rig

from bide_node.channel import Channel
from bide_node.port import board, board_node, flash_outbox, node
from bide_node.port.sensor import Sensor


class Tape:
    """The driver: each reading is a function of the true time."""

    def sensors(self, channels):
        return [Sensor(Channel(name), self._reader(at)) for at, name in enumerate(channels)]

    def _reader(self, at):
        def read():
            tick = life.check() // life.scenario["settings"]["every_ms"]
            tape = life.scenario["tape"]
            if at == 0:
                life.report["read"].append(tick)
                life.was_answered = False
            return tape[tick + at] if tick + at < len(tape) else None

        return read


class Dice:
    """Boot ids set the back-off's jitter, and a life has to be repeatable."""

    def urandom(self, length):
        return (0x5EED0000 + life.report["boots"]).to_bytes(length, "big")


class Life(rig.Rig):
    def __init__(self, scenario):
        super().__init__()
        self.scenario = scenario
        self.now_ms = self.booted_ms = 0
        self._set_clock(scenario["clocks"][0])
        self.report = {"boots": 0, "writes": 0, "erases": 0, "rtc_bytes": 0, "longest_wake_ms": 0}
        self.report.update(read=[], loaded=[], radio=[], cut_ms=None)
        self.closings = {int(pin): spans for pin, spans in scenario["closings"].items()}
        for rom, celsius in scenario["probes"].items():
            self.probes[unhexlify(rom)] = rig.Ds18b20(celsius)
        self._torn = None
        self.was_answered = False
        self._flash = Flash(bytearray(BLOCK_BYTES * scenario["blocks"]))

    def check(self):
        """Once power is cut, the node can touch nothing more."""
        if self.now_ms >= (self.scenario["cut_at_ms"] or self.now_ms + 1):
            self.now_ms, self.scenario["cut_at_ms"] = self.scenario["cut_at_ms"], None
            self._torn = Flash(bytearray(self._flash.image))
        if self._torn:
            raise PowerCut
        if self.now_ms >= self.scenario["length_ms"]:
            raise Over
        return self.now_ms

    def sleep(self, length_ms):
        if self.watchdog_ms:
            hungry_ms = rig.time.ticks_diff(rig.time.ticks_ms(), self.fed_at) + length_ms
            assert hungry_ms < self.watchdog_ms, "the watchdog bites"
        awake_ms = self.check() - self.booted_ms if self.has_slept else 0
        self.report["longest_wake_ms"] = max(self.report["longest_wake_ms"], awake_ms)
        self.now_ms += length_ms

    def radio(self, is_on):
        self.report["radio"].append(self.now_ms)

    def is_writing(self, flash):
        if flash is self._flash and self.report["boots"]:
            self.report["writes"] += 1
            if self.report["writes"] == self.scenario["cut_at_write"]:
                self._torn = Flash(bytearray(flash.image))
                self.report.update(cut_ms=self.now_ms, cut_in_delivery=self.was_answered)

    def run(self):
        vfs.VfsLfs2.mkfs(self._flash)
        self._mount()
        filesystem.mkdir("outbox")
        self.report["erases"] = 0
        while True:
            self.report["boots"] += 1
            self.watchdog_ms, self.line, self.booted_ms = None, Line(), self.now_ms
            self.now_ms += self.scenario["boot_ms"]
            try:
                board.main(self.scenario["settings"])
            except rig.DeepSleep:
                self._after_sleep()
            except PowerCut:
                self._flash, self._torn = self._torn, None
                self.now_ms += self.scenario["dark_ms"]
                self.has_slept, self.rtc_memory = False, b""
                self._set_clock(self.scenario["clocks"][1])
                self.scenario["settings"].update(self.scenario["then"])
                vfs.umount("/flash")
                self._mount()
            except Over:
                self.report["files"] = len(list(filesystem.ilistdir("outbox")))
                vfs.umount("/flash")
                return self.report

    def _set_clock(self, kind):
        """At power-on it says 2000, unless a battery or a boot.py gives it the real time."""
        self.clock_zero_ms = self.now_ms if kind == "unset" else -self.scenario["start_ms"]

    def _after_sleep(self):
        self.report["rtc_bytes"] = max(self.report["rtc_bytes"], len(self.rtc_memory))
        if self.report["boots"] == self.scenario["damage_at_boot"]:
            self.rtc_memory = self.rtc_memory[:20] + b"?" + self.rtc_memory[21:]

    def _mount(self):
        global filesystem
        filesystem = vfs.VfsLfs2(self._flash, mtime=False)
        vfs.mount(filesystem, "/flash")


def run_node(*arguments, run=board_node.run):
    """Notes each wake-up that loads the agent."""
    life.report["loaded"].append(life.now_ms // life.scenario["settings"]["every_ms"])
    run(*arguments)


board_node.run = run_node
sys.modules["tape"] = Tape()
node.os = Dice()
while request := sys.stdin.readline():
    life = rig.board = Life(json.loads(request))
    flash_outbox.SPILL_PAGES = life.scenario["pages"]
    print("report", json.dumps(life.run()))

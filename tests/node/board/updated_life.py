"""Runs on MicroPython: a flashed board in virtual time, which boots from its main.py on littlefs.

It reads one scenario a line, and prints a report for each.
"""

import gc
import json
import os
import sys

import vfs
from virtual import BLOCK_BYTES, Flash, Line, Over, PowerCut, rig

BOOT_MS = 400
# As on a Pico W (ports/rp2/modules/_boot.py).
PROGRAM_BYTES = 256


class Life(rig.Rig):
    def __init__(self, scenario):
        super().__init__()
        self.scenario = scenario
        self.report = {"writes": 0, "erases": 0, "boots": [], "read": [], "loaded": []}
        self.booted_ms = self.clock_zero_ms = 0
        self._torn = None
        self._flash = Flash(bytearray(BLOCK_BYTES * scenario["blocks"]))

    def check(self):
        if self._torn:
            raise PowerCut
        if self.now_ms >= self.scenario["length_ms"]:
            raise Over
        return self.now_ms

    def sleep(self, length_ms):
        self.now_ms += length_ms
        if (
            self.watchdog_ms
            and rig.time.ticks_diff(rig.time.ticks_ms(), self.fed_at) > self.watchdog_ms
        ):
            machine.reset()

    def reading(self, channel):
        """For the tests' drivers. No two readings are alike."""
        self.report["read"].append((channel, self.check()))
        return len(self.report["read"])

    def is_writing(self, flash):
        """The running code goes on with a flash that is thrown away, until it looks at a clock."""
        if flash is self._flash and self.report["boots"]:
            self.report["writes"] += 1
            if self.report["writes"] == self.scenario["cut_at_write"]:
                self._torn = Flash(bytearray(flash.image))
                self.report["cut_ms"] = self.now_ms

    def run(self):
        vfs.VfsLfs2.mkfs(self._flash, progsize=PROGRAM_BYTES)
        self._mount()
        os.mkdir("bide_code")
        for path in self.scenario["files"]:
            source = host.open(f"{self.scenario['folder']}/{path}", "rb")
            with source, open(path, "wb") as file:
                file.write(source.read())
        while True:
            try:
                self._boot()
            except (rig.DeepSleep, rig.Reset, PowerCut):
                pass
            except Over:
                return self.report | {"main": _text("main.py"), "files": os.listdir()}
            finally:
                ours = [name for name in sys.modules if name not in PRELOADED]
                self.report["loaded"].append(ours)
                for name in ours:
                    del sys.modules[name]
            if self._torn:
                self._flash, self._torn = self._torn, None
                self.has_slept, self.rtc_memory, self.clock_zero_ms = False, b"", self.now_ms
                self._mount()

    def _boot(self):
        self.report["boots"].append(self.now_ms)
        self.watchdog_ms, self.line, self.booted_ms = None, Line(), self.now_ms
        self.now_ms += BOOT_MS
        sys.path[:] = ["", ".frozen", "/lib"]
        gc.collect()
        exec(_text("main.py"), {"__name__": "__main__"})

    def _mount(self):
        vfs.umount("/")
        vfs.mount(vfs.VfsLfs2(self._flash, progsize=PROGRAM_BYTES, mtime=False), "/")
        os.chdir("/")


def _text(path):
    with open(path) as file:
        return file.read()


machine = __import__("machine")
host = vfs.VfsPosix()
PRELOADED = set(sys.modules)
while request := sys.stdin.readline():
    rig.board = Life(json.loads(request))
    print("report", json.dumps(rig.board.run()))

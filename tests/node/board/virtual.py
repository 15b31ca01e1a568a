"""Runs on MicroPython: a board's clock, flash and UART, in virtual time. Import it first.

Whatever the node writes to its UART is printed, and the next line that is read is the answer.
"""

import sys
import time as real_time
from binascii import hexlify, unhexlify

TICKS_PERIOD = 1 << 30
BLOCK_BYTES = 4096
READABLE, WRITABLE = 1, 4


class PowerCut(BaseException):
    pass


class Over(BaseException):
    pass


class BoardTime:
    """The `time` of an ESP32: it counts from 2000, and its ticks are about to wrap."""

    def ticks_ms(self):
        return (rig.board.check() - rig.board.booted_ms - 5000) % TICKS_PERIOD

    def ticks_us(self):
        """Only searches of the flash are timed this finely, so it counts the bytes read."""
        return Flash.bytes_read % TICKS_PERIOD

    def ticks_diff(self, later, earlier):
        return (later - earlier + TICKS_PERIOD // 2) % TICKS_PERIOD - TICKS_PERIOD // 2

    def ticks_add(self, ticks, delta):
        return (ticks + delta) % TICKS_PERIOD

    def time_ns(self):
        return (rig.board.check() - rig.board.clock_zero_ms) * 1_000_000

    def gmtime(self, seconds):
        return real_time.gmtime(seconds + 946_684_800)

    def sleep_ms(self, length_ms):
        rig.board.sleep(length_ms)


sys.modules["time"] = BoardTime()
import rig  # noqa: E402


class Flash:
    bytes_read = 0

    def __init__(self, image):
        self.image = image

    def readblocks(self, block, buffer, offset=0):
        at = block * BLOCK_BYTES + offset
        Flash.bytes_read += len(buffer)
        buffer[:] = self.image[at : at + len(buffer)]

    def writeblocks(self, block, buffer, offset=0):
        at = block * BLOCK_BYTES + offset
        half = len(buffer) // 2
        self.image[at : at + half] = buffer[:half]
        rig.board.is_writing(self)
        self.image[at : at + len(buffer)] = buffer

    def ioctl(self, operation, block):
        if operation == 6:
            rig.board.report["erases"] += 1
            self.writeblocks(block, b"\xff" * BLOCK_BYTES)
        return {4: len(self.image) // BLOCK_BYTES, 5: BLOCK_BYTES}.get(operation, 0)


class Line:
    def __init__(self):
        self._answer = b""

    def poll(self, events):
        if not (self._answer or events & WRITABLE):
            rig.board.sleep(5000 if rig.board.scenario["settings"]["sleep"] == "none" else 200)
        return events & WRITABLE or READABLE

    def write(self, data):
        print("line", rig.board.check(), hexlify(data).decode())
        self._answer += unhexlify(sys.stdin.readline().strip())
        rig.board.was_answered = bool(self._answer)
        return len(data)

    def read(self, length):
        data, self._answer = self._answer[:length], self._answer[length:]
        return data or None

"""A board that runs MicroPython, driven through mpremote's transport.

mpremote is used as a library, so that no secret is ever in a command line or a temporary file.
"""

import errno
import io
import struct
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout, suppress
from typing import Any, Self

from mpremote.transport import TransportError, TransportExecError  # type: ignore[import-untyped]
from mpremote.transport_serial import SerialTransport  # type: ignore[import-untyped]

from bide.core.text import printable
from bide.errors import BideError, UsageError
from bide_tools.flash.ports import why_unopenable

PATIENCE_SECONDS = 20.0
_BAUD = 115_200
_ATTEMPT_SECONDS = 0.5
_ATTEMPTS_BEFORE_RESET = 4
_REPLY_SECONDS = 10
_IN_STEP = b"in step\x04\x04"
_CHUNK_BYTES = 512
_MAX_LINE_BYTES = 1024
# What mpremote raises when an answer is cut short, or is not one.
_GARBLED = (TransportError, struct.error, SyntaxError, ValueError)
# An interrupted copy leaves mpremote's file open. A watchdog outlives its program, and an
# ESP32's cannot be stopped, only put off.
_PREPARE = """
import os, sys
try:
    f.close()
except Exception:
    pass
if "RP2040" in getattr(sys.implementation, "_machine", ""):
    import machine
    machine.mem32[0x40058000] &= ~(1 << 30)
if sys.platform == "esp32":
    import machine
    machine.WDT(timeout=1_800_000)
os.chdir("/")
"""


class Device:
    """A session with a board's REPL.

    Entering stops the board's program. Leaving starts it again, whatever has happened.

    MicroPython's own USB port stays silent unless DTR is set. Any other board is best left with
    DTR and RTS clear: the ESP32-CAM-MB wires them straight to the chip's reset and boot pins.
    """

    def __init__(self, port: str, has_reset_line: bool, may_need_dtr: bool = True) -> None:
        self.port = port
        self._has_reset_line = has_reset_line
        self._may_need_dtr = may_need_dtr
        self._is_stopped = False
        self._heard = b""

    def __enter__(self) -> Self:
        self._open()
        try:
            self._interrupt()
            self.run(_PREPARE)
        except BaseException:
            self._close()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        with suppress(BideError):
            self.restart()
        self._close()

    def run(self, program: str) -> None:
        with self._translating_errors():
            self._transport.exec(program)

    def evaluate(self, expression: str) -> Any:
        with self._translating_errors():
            return self._transport.eval(expression)

    def write(self, path: str, content: bytes) -> None:
        with self._translating_errors():
            self._transport.fs_writefile(path, content, _CHUNK_BYTES)

    def restart(self) -> None:
        if self._is_stopped:
            self._is_stopped = False
            with self._translating_errors():
                self._enter_repl(_REPLY_SECONDS)
                # Without the pause, a board with native USB would vanish before it confirms.
                self._transport.exec_raw_no_follow(
                    "import machine, time\ntime.sleep_ms(100)\nmachine.reset()"
                )

    def console(self) -> list[str]:
        """The lines that the board has printed since the last call. It never waits."""
        line = self._transport.serial
        try:
            if not line.is_open:
                line.open()
            self._heard += line.read(line.in_waiting)
        except OSError:
            # A board with native USB loses its port for a moment when it resets.
            line.close()
        *lines, rest = self._heard.replace(b"\x04", b"").split(b"\n")
        self._heard = rest[-_MAX_LINE_BYTES:]
        return [printable(each.decode(errors="replace").rstrip()) for each in lines if each.strip()]

    def _open(self) -> None:
        try:
            self._transport = SerialTransport(self.port, _BAUD, timeout=_ATTEMPT_SECONDS)
        except TransportError:
            raise UsageError(why_unopenable(self.port)) from None
        if not self._may_need_dtr:
            # Opening sets both lines. In the other order, clearing them would reset most boards.
            for name in ("rts", "dtr"):
                with suppress(OSError):
                    setattr(self._transport.serial, name, False)

    def _close(self) -> None:
        with suppress(OSError):
            self._transport.close()
        self._transport.serial.close()

    def _interrupt(self) -> None:
        deadline = time.monotonic() + PATIENCE_SECONDS
        attempts = 0
        while not self._try_repl():
            attempts += 1
            if time.monotonic() > deadline:
                raise UsageError(
                    f"no MicroPython answers on {self.port}. Check --port; press RESET if the "
                    "node sleeps; for a bare board, give --image"
                )
            if attempts == _ATTEMPTS_BEFORE_RESET:
                print("No answer yet. If the node sleeps, press its RESET button.", file=sys.stderr)
                self._pulse_reset()
        self._is_stopped = True

    def _enter_repl(self, seconds: float) -> None:
        self._transport.serial.timeout = _ATTEMPT_SECONDS
        self._transport.enter_raw_repl(soft_reset=False, timeout_overall=seconds)
        self._transport.serial.timeout = _REPLY_SECONDS

    def _try_repl(self) -> bool:
        try:
            if not self._transport.serial.is_open:
                self._transport.serial.open()
            with redirect_stdout(io.StringIO()):
                self._enter_repl(_ATTEMPT_SECONDS)
            # A slow board may still be answering earlier attempts. Read on to the answer to this.
            self._transport.serial.write(b"print('in', 'step', end='')\x04")
            if not self._transport.read_until(1, _IN_STEP).endswith(_IN_STEP):
                return False
        except _GARBLED:
            return False
        except OSError:
            self._transport.serial.close()
            time.sleep(_ATTEMPT_SECONDS)
            return False
        return True

    def _pulse_reset(self) -> None:
        """On most ESP32 boards, RTS without DTR holds the chip in reset."""
        line = self._transport.serial
        if self._has_reset_line:
            with suppress(OSError):
                line.dtr, line.rts = False, True
                time.sleep(0.1)
                line.rts = False
                time.sleep(_ATTEMPT_SECONDS)
                line.dtr = line.rts = self._may_need_dtr

    @contextmanager
    def _translating_errors(self) -> Iterator[None]:
        try:
            # mpremote prints what it did not expect, which may be a part of main.py.
            with redirect_stdout(io.StringIO()):
                yield
        except TransportExecError as error:
            cause = printable(error.error_output.strip().splitlines()[-1])
            raise BideError(f"the board on {self.port} reports {cause}") from None
        except (*_GARBLED, OSError) as error:
            raise BideError(_failure(self.port, error)) from None


def _failure(port: str, error: Exception) -> str:
    if getattr(error, "errno", None) == errno.ENOSPC:
        return "the board's flash is full; remove some of its files, and run this again"
    return f"lost the board on {port}. Check its cable and run this again, to go on from here"

"""An emulated board, with a BME280, a battery, and serial ports for its USB and its UART."""

import os
import pty
import subprocess
import threading
import tty
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import Literal, Self

import msgspec

import bide_boards
from bide.errors import BideError
from bide.service.programs import stop_child
from bide_tools.emulator.image import emulator_command

# The tables of a node's file that say how this board is wired.
WIRING = """
serial = { uart = 1, tx = 8, rx = 9 }
sensors = [{ driver = "bme280" }, { driver = "battery", pin = 26 }]
"""
_PATIENCE_SECONDS = 120


class Sleep(msgspec.Struct, rename="camel"):
    """The board has gone to sleep. The counts are since main.py began, or since the last sleep."""

    kind: Literal["light", "deep"]
    length_ms: int
    # How often it has started, other than from deep sleep. Flashing ends with a start.
    starts: int
    # The board's time since power-on.
    clock_ms: float
    instructions: int
    sent_bytes: int


def write_profile(folder: Path) -> Path:
    """Write a profile for `bide flash --board`: a Pico W's, with the deep sleep that it is lent."""
    pico = Path(bide_boards.__file__).with_name("pico-w.toml").read_text("utf-8")
    file = folder / "emulated.toml"
    file.write_text(pico.replace('deepest_sleep = "light"', 'deepest_sleep = "deep"'), "utf-8")
    return file


class EmulatedBoard:
    """Runs while it is entered, from an empty file system. `usb` and `uart` name its ports.

    With `skips_sleep`, its clock runs ahead of the real one.
    """

    def __init__(self, frozen: bool = False, skips_sleep: bool = False) -> None:
        self._command = emulator_command(frozen)
        self._options = ["skip-sleep"] if skips_sleep else []
        self._sleeps: SimpleQueue[Sleep | None] = SimpleQueue()

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            usb_end, self.usb = _cable(stack)
            uart_end, self.uart = _cable(stack)
            self._process = stack.enter_context(
                subprocess.Popen(
                    [*self._command, str(usb_end), str(uart_end), *self._options],
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    bufsize=0,
                    pass_fds=(usb_end, uart_end),
                )
            )
            listener = threading.Thread(target=self._listen)
            listener.start()
            stack.callback(listener.join)
            stack.callback(stop_child, self._process)
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def cut_power(self) -> None:
        """The board starts again at once, with nothing but its flash."""
        assert self._process.stdin
        self._process.stdin.write(b"\n")

    def sleeps(self, starts: int) -> Iterator[Sleep]:
        """Each sleep, in turn, from the board's start with this number on."""
        try:
            while sleep := self._sleeps.get(timeout=_PATIENCE_SECONDS):
                if sleep.starts > starts:
                    raise BideError("the emulated board has restarted by itself")
                if sleep.starts == starts:
                    yield sleep
        except Empty:
            raise BideError("the emulated board does not go to sleep") from None
        raise BideError("the emulator has stopped")

    def _listen(self) -> None:
        assert self._process.stdout
        for line in self._process.stdout:
            self._sleeps.put(msgspec.json.decode(line, type=Sleep))
        self._sleeps.put(None)


def _cable(stack: ExitStack) -> tuple[int, str]:
    """A pseudo-terminal: the board's end, and the name of the host's."""
    board_end, host_end = pty.openpty()
    stack.callback(os.close, board_end)
    stack.callback(os.close, host_end)
    tty.setraw(host_end)
    os.set_blocking(board_end, False)
    return board_end, os.ttyname(host_end)

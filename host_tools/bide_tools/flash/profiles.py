"""What Bide knows of a kind of board: one of bide_boards' TOML files, or a user's copy of one."""

import math
from pathlib import Path
from typing import Literal

from msgspec import Struct

import bide_boards
from bide.config.validation import load_toml
from bide.errors import UsageError

_FOLDER = Path(bide_boards.__file__).parent

Sleep = Literal["none", "light", "deep"]


class UartPins(Struct, frozen=True):
    id: int
    tx: tuple[int, ...]
    rx: tuple[int, ...]


class Pins(Struct, frozen=True):
    """By GPIO number. `sda` and `scl` are the usual ones."""

    digital: tuple[int, ...]
    adc: tuple[int, ...]
    sda: int
    scl: int
    # Left out where a UART can take any digital pin.
    uart: tuple[UartPins, ...] = ()
    # The chip reads these at reset, and does not start unless they are low, or high.
    low_at_boot: tuple[int, ...] = ()
    high_at_boot: tuple[int, ...] = ()
    # A pull-up on one of these only keeps esptool out.
    low_for_image: tuple[int, ...] = ()
    # MicroPython prints and listens on these.
    console: tuple[int, ...] = ()
    # These cannot be outputs, but can read a switch.
    input_only: tuple[int, ...] = ()
    # These can wake the chip from any sleep, and so many of them at a time.
    wake: tuple[int, ...] = ()
    most_wake_pins: int = 0


class Limits(Struct, frozen=True):
    deepest_sleep: Sleep
    watchdog_ms: int
    uarts: tuple[int, ...]
    camera: bool
    # The period from which `sleep = "auto"` takes the deepest sleep, as flashed and when frozen.
    deep_sleep_from_s: int = 0
    frozen_deep_sleep_from_s: int = 0


class Figure(Struct, frozen=True):
    """Either what was `measured` and its `source`, or why the value is `assumed`."""

    value: float
    measured: str = ""
    source: str = ""
    assumed: str = ""

    def __post_init__(self) -> None:
        if not 0 <= self.value < math.inf:
            raise ValueError("value: expected a number from 0 up")


class Power(Struct, frozen=True):
    """Currents in mA, and the charge that one event takes in mC."""

    sleep_ma: Figure
    # The regulator and all else that is never off.
    board_ma: Figure
    connected_ma: Figure
    boot_mc: Figure
    sample_mc: Figure
    join_mc: Figure
    message_mc: Figure


class Profile(Struct, frozen=True):
    title: str
    # As esptool and MicroPython name it.
    chip: str
    # As mpy-cross names it.
    architecture: str
    # Where its image is to be had.
    micropython: str
    pins: Pins
    limits: Limits
    power: Power


def profile_names() -> list[str]:
    return sorted(file.stem for file in _FOLDER.glob("*.toml"))


def load_profile(board: str, others: tuple[str, ...] = ()) -> Profile:
    """`others` are boards that the command takes without a profile."""
    if board.endswith(".toml"):
        return load_toml(Path(board), Profile)
    for name in profile_names():
        if _bare(name) == _bare(board):
            return load_toml(_FOLDER / f"{name}.toml", Profile)
    known = ", ".join([*profile_names(), *others])
    raise UsageError(f"--board: there is no {board!r}; choose from: {known}")


def _bare(name: str) -> str:
    return name.lower().replace("-", "").replace("_", "")

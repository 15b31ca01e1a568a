"""What Bide knows of a kind of board: one of bide_boards' TOML files, or a user's copy of one."""

import math
from pathlib import Path
from typing import Literal

from msgspec import Struct
from msgspec.structs import asdict, replace

import bide_boards
from bide.config.validation import load_toml
from bide.errors import UsageError, suggest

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


class Figure(Struct, frozen=True):
    """Either what was `measured` and its `source`, or why the value is `assumed`."""

    value: float
    measured: str = ""
    source: str = ""
    assumed: str = ""

    def __post_init__(self) -> None:
        if not 0 <= self.value < math.inf:
            raise ValueError("value: expected a number from 0 up")


# Stands for a figure that a user's profile leaves out, until `load_profile` has filled it in.
_UNSTATED = Figure(1, assumed="not stated")


class Power(Struct, frozen=True):
    """Currents in mA, and the charge that one event takes in mC. See docs/reference/battery.md."""

    # In the board's deepest sleep.
    sleep_ma: Figure
    # The regulator and all else that is never off.
    board_ma: Figure
    connected_ma: Figure
    boot_mc: Figure
    # With DHCP.
    join_mc: Figure
    message_mc: Figure
    light_sleep_ma: Figure = _UNSTATED
    active_ma: Figure = _UNSTATED
    instructions_per_ms: Figure = _UNSTATED
    quick_join_mc: Figure = _UNSTATED
    acknowledgement_mc: Figure = _UNSTATED
    tls_mc: Figure = _UNSTATED
    flash_write_ms: Figure = _UNSTATED
    sensor_ma: Figure = _UNSTATED
    usable_share: Figure = _UNSTATED
    self_discharge_a_month: Figure = _UNSTATED
    # If given, a wake-up that loads the agent takes this, whatever its instructions.
    sample_mc: Figure | None = None
    # Higher values of the figures above, by name.
    reported: dict[str, Figure] = {}

    def __post_init__(self) -> None:
        if not self.instructions_per_ms.value:
            raise ValueError("instructions_per_ms: expected a value above 0")
        if not 0 < self.usable_share.value <= 1:
            raise ValueError("usable_share: expected a value above 0, and at most 1")
        for name in self.reported.keys() - self.figures.keys():
            raise ValueError(f"reported: there is no {name!r}; {suggest(name, self.figures)}")

    @property
    def figures(self) -> dict[str, Figure]:
        return {name: each for name, each in asdict(self).items() if isinstance(each, Figure)}

    def as_reported(self) -> "Power":
        own = self.figures
        worse = {name: each for name, each in self.reported.items() if each.value > own[name].value}
        return replace(self, **worse)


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
        return _completed(load_toml(Path(board), Profile))
    for name in profile_names():
        if _bare(name) == _bare(board):
            return _completed(load_toml(_FOLDER / f"{name}.toml", Profile))
    known = ", ".join([*profile_names(), *others])
    raise UsageError(f"--board: there is no {board!r}; choose from: {known}")


def _completed(board: Profile) -> Profile:
    """Take the figures that a profile leaves out from Bide's own profile of the nearest chip."""
    power, sleeps_deeply = board.power, board.limits.deepest_sleep == "deep"
    if power.light_sleep_ma is _UNSTATED and not sleeps_deeply:
        power = replace(power, light_sleep_ma=power.sleep_ma)
    if missing := [name for name, each in power.figures.items() if each is _UNSTATED]:
        is_known = _bare(board.chip) in map(_bare, profile_names())
        nearest = load_profile(board.chip if is_known else "esp32" if sleeps_deeply else "pico-w")
        power = replace(power, **{name: nearest.power.figures[name] for name in missing})
    return replace(board, power=power)


def _bare(name: str) -> str:
    return name.lower().replace("-", "").replace("_", "")

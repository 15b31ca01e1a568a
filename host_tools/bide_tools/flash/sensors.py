"""A node file's [[sensors]] tables: a class for each driver, with its keys as fields."""

import keyword
import math
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, ClassVar

from msgspec import Meta, Struct
from msgspec.structs import asdict

from bide.config.validation import convert
from bide.core.times import describe_duration
from bide.errors import UsageError, suggest
from bide_node.channel import MAX_DECIMALS
from bide_tools.flash.channels import checked_channel
from bide_tools.flash.own_driver import check_driver
from bide_tools.flash.wiring import Wiring

DRIVER_PACKAGE = "bide_node.port.drivers"
_FULL_SCALE_VOLTS = 3.3
# TOML gives a line at the end of the file to the last table.
_NODES_KEYS = ("every", "sleep", "radio_budget", "spill", "watchdog")


class _Driver(Struct, frozen=True, kw_only=True):
    CHANNELS: ClassVar[tuple[str, ...]] = ()
    LEAST_EVERY_MS: ClassVar[int] = 1

    driver: str
    # New names for the driver's channels.
    names: dict[str, str] = {}

    @property
    def module(self) -> str:
        return f"{DRIVER_PACKAGE}.{self.driver}"

    def channels(self) -> tuple[str, ...]:
        return self.CHANNELS

    def wire(self, wiring: Wiring) -> dict[str, Any]:
        """Take its pins, and give the driver's arguments."""
        return {key: value for key, value in asdict(self).items() if key not in ("driver", "names")}


class _Ds18b20(_Driver, frozen=True):
    CHANNELS = ("temperature",)
    LEAST_EVERY_MS = 1000

    pin: int
    rom: str = ""

    def wire(self, wiring: Wiring) -> dict[str, Any]:
        if not re.fullmatch("([0-9a-fA-F]{16})?", self.rom):
            raise UsageError("rom: expected 16 hex digits, like '28ff641e8216c3a1'")
        wiring.digital(self.pin, "a 1-Wire bus", shared=True)
        wiring.on_bus(self.pin, self.rom.lower(), "give each its own rom")
        return super().wire(wiring) | {"rom": self.rom.lower()}


class _Dht22(_Driver, frozen=True):
    CHANNELS = ("temperature", "humidity")
    LEAST_EVERY_MS = 2000

    pin: int

    def wire(self, wiring: Wiring) -> dict[str, Any]:
        wiring.digital(self.pin, "a DHT22's line")
        return super().wire(wiring)


class _OnI2c(_Driver, frozen=True):
    # The first is the usual one.
    ADDRESSES: ClassVar[tuple[int, int]]

    sda: int | None = None
    scl: int | None = None
    address: int | None = None

    def wire(self, wiring: Wiring) -> dict[str, Any]:
        sda = wiring.board.pins.sda if self.sda is None else self.sda
        scl = wiring.board.pins.scl if self.scl is None else self.scl
        address = self.ADDRESSES[0] if self.address is None else self.address
        addresses = " or ".join(map(hex, self.ADDRESSES))
        if address not in self.ADDRESSES:
            raise UsageError(f"address: it is at {addresses}")
        wiring.digital(sda, "I²C's data", shared=True)
        wiring.digital(scl, "I²C's clock", shared=True)
        wiring.on_bus(sda, hex(address), f"give each its own address, {addresses}")
        return {"sda": sda, "scl": scl, "address": address}


class _Sht3x(_OnI2c, frozen=True):
    CHANNELS = ("temperature", "humidity")
    ADDRESSES = (0x44, 0x45)


class _Bme280(_OnI2c, frozen=True):
    CHANNELS = ("temperature", "humidity", "pressure")
    ADDRESSES = (0x76, 0x77)


class _Adc(_Driver, frozen=True):
    pin: int
    name: str = "voltage"
    unit: str = "V"
    scale: float = 1
    offset: float = 0
    decimals: Annotated[int, Meta(ge=0, le=MAX_DECIMALS)] = 3

    def channels(self) -> tuple[str, ...]:
        return (self.name,)

    def wire(self, wiring: Wiring) -> dict[str, Any]:
        ends = self.offset, self.offset + _FULL_SCALE_VOLTS * self.scale
        if not self.scale or not all(map(math.isfinite, ends)):
            raise UsageError("scale and offset must be finite, and scale other than 0")
        checked_channel(self.name, self.unit, self.decimals, min(ends), max(ends))
        wiring.analogue(self.pin)
        return super().wire(wiring)


class _Battery(_Driver, frozen=True):
    CHANNELS = ("battery",)

    pin: int
    divider: Annotated[float, Meta(ge=1, le=1000)] = 2

    def wire(self, wiring: Wiring) -> dict[str, Any]:
        wiring.analogue(self.pin)
        return super().wire(wiring)


class _Own(_Driver, frozen=True):
    """A user's file. Its pins and channels are its own affair."""

    options: dict[str, Any] = {}

    @property
    def module(self) -> str:
        return Path(self.driver).stem

    def channels(self) -> tuple[str, ...]:
        return tuple(self.names)

    def wire(self, wiring: Wiring) -> dict[str, Any]:
        if not re.fullmatch(r"[A-Za-z_]\w*", self.module, re.A) or keyword.iskeyword(self.module):
            raise UsageError(f"driver: Python cannot import a file named {self.driver!r}")
        return self.options


DRIVERS: dict[str, type[_Driver]] = {
    "ds18b20": _Ds18b20,
    "dht22": _Dht22,
    "sht3x": _Sht3x,
    "bme280": _Bme280,
    "adc": _Adc,
    "battery": _Battery,
}


def sensor_settings(
    tables: Sequence[dict[str, Any]], wiring: Wiring, every_ms: int
) -> list[dict[str, Any]]:
    settings = []
    taken: set[str] = set()
    for number, table in enumerate(tables, 1):
        try:
            if stray := next((key for key in table if key in _NODES_KEYS), None):
                raise UsageError(f"{stray} is for the whole node; put it above the first table")
            sensor = convert(table, _kind(table.get("driver")))
            options = sensor.wire(wiring)
            _name_channels(sensor, taken)
            if every_ms < sensor.LEAST_EVERY_MS:
                least = describe_duration(sensor.LEAST_EVERY_MS)
                raise UsageError(f"a {sensor.driver} needs every to be at least {least}")
        except (UsageError, ValueError) as error:
            raise UsageError(f"sensors[{number}]: {error}") from None
        settings.append({"module": sensor.module, "options": options, "names": sensor.names})
    return settings


def own_files(tables: Sequence[dict[str, Any]], folder: Path) -> list[Path]:
    files = []
    for number, table in enumerate(tables, 1):
        if table["driver"] not in DRIVERS:
            files.append(folder / os.path.expanduser(table["driver"]))
            try:
                check_driver(files[-1], table.get("options", {}))
            except UsageError as error:
                raise UsageError(f"sensors[{number}]: {error}") from None
    return files


def _kind(driver: object) -> type[_Driver]:
    if not isinstance(driver, str):
        raise UsageError(f"driver: expected one of {', '.join(DRIVERS)}, or your own .py file")
    if driver.endswith(".py"):
        return _Own
    if driver not in DRIVERS:
        raise UsageError(f"driver: there is no {driver!r}; {suggest(driver, DRIVERS)}")
    return DRIVERS[driver]


def _name_channels(sensor: _Driver, taken: set[str]) -> None:
    channels = sensor.channels()
    if unknown := next((each for each in sensor.names if each not in channels), None):
        raise UsageError(f"names: it has no channel {unknown!r}; {suggest(unknown, channels)}")
    for channel in channels:
        name = checked_channel(sensor.names.get(channel, channel)).name
        if name.lower() in taken:
            raise UsageError(
                f'another sensor gives {name!r} too; rename one with names.{channel} = "..."'
            )
        taken.add(name.lower())

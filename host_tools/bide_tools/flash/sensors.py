"""A node file's [[sensors]] tables: checks each against its driver, and makes its settings."""

import inspect
import keyword
import os
import pkgutil
import re
from collections.abc import Callable, Sequence
from copy import copy
from importlib import import_module
from pathlib import Path
from typing import Annotated, Any, NamedTuple, cast

from msgspec import Meta, Struct, defstruct
from msgspec.structs import asdict

from bide.config.validation import convert
from bide.core.times import describe_duration, named_duration
from bide.errors import UsageError, suggest
from bide_node.channel import Channel
from bide_node.limits import MAX_VALUE
from bide_node.port import drivers
from bide_node.port.driver_spec import DriverSpec
from bide_node.port.sensor import Sensor
from bide_tools.flash.own_driver import check_driver
from bide_tools.flash.wiring import Wiring

# Bide's own drivers, from their names to their modules' full names.
DRIVERS = {
    each.name: f"{drivers.__name__}.{each.name}" for each in pkgutil.iter_modules(drivers.__path__)
}
# A user who adds one of these at the end of the file has put it in the last table.
_NODE_KEYS = ("every", "sleep", "radio_budget", "spill", "watchdog", "frozen")


class _Table(Struct, frozen=True, kw_only=True):
    """The keys that every [[sensors]] table has."""

    driver: str
    # New names for the driver's channels.
    names: dict[str, str] = {}
    # A pin that supplies the device, and how long the device then needs before it is used.
    power_pin: int | None = None
    warm_up: str | None = None


class _OwnTable(_Table, frozen=True):
    """The table of a driver that the user wrote."""

    options: dict[str, Any] = {}


class _CheckedSensor(NamedTuple):
    module: str
    options: dict[str, Any]
    table: _Table
    channels: list[str]
    spec: DriverSpec


class Instrument(NamedTuple):
    """What one [[sensors]] table measures, and how long a reading has to wait for it."""

    channels: list[Channel]
    warm_up_ms: int
    conversion_ms: int
    # A user's driver may have more channels than its table names.
    is_own: bool = False


def instruments(
    tables: Sequence[dict[str, Any]], wiring: Wiring, every_ms: int
) -> list[Instrument]:
    """Describe tables that `sensor_settings` has accepted."""
    found = []
    for table in tables:
        sensor = _check_table(table, wiring, every_ms)
        channels = [copy(each) for each in sensor.spec.channels or map(Channel, sensor.channels)]
        for channel in channels:
            channel.name = sensor.table.names.get(channel.name, channel.name).lower()
        _, warm_up_ms = _check_power(sensor, wiring) or (None, 0)
        is_own = table["driver"] not in DRIVERS
        found.append(Instrument(channels, warm_up_ms, sensor.spec.conversion_ms, is_own))
    return found


def sensor_settings(
    tables: Sequence[dict[str, Any]], wiring: Wiring, every_ms: int
) -> list[dict[str, Any]]:
    """Check the tables and claim their pins. Give the firmware's "sensors" setting."""
    settings = []
    taken: set[str] = set()
    warm_up_ms = conversion_ms = 0
    for number, table in enumerate(tables, 1):
        try:
            sensor = _check_table(table, wiring, every_ms)
            _claim_channel_names(sensor, taken)
            power = _check_power(sensor, wiring)
            if every_ms < sensor.spec.min_every_ms:
                least = describe_duration(sensor.spec.min_every_ms)
                raise UsageError(f"a {table['driver']} needs every to be at least {least}")
        except (UsageError, ValueError) as error:
            raise UsageError(f"sensors[{number}]: {error}") from None
        entry = {"module": sensor.module, "options": sensor.options, "names": sensor.table.names}
        settings.append(entry | ({"power": power} if power else {}))
        warm_up_ms = max(warm_up_ms, power[1] if power else 0)
        conversion_ms = max(conversion_ms, sensor.spec.conversion_ms)
    # All sensors warm up together, and then all convert together.
    if warm_up_ms and every_ms <= warm_up_ms + conversion_ms:
        needed = describe_duration(warm_up_ms + conversion_ms)
        raise UsageError(f"every: the sensors need {needed} to warm up and measure; allow more")
    return settings


def own_files(tables: Sequence[dict[str, Any]], folder: Path) -> list[Path]:
    """Find and check the drivers that the user wrote."""
    files = []
    for number, table in enumerate(tables, 1):
        if table["driver"] not in DRIVERS:
            files.append(folder / os.path.expanduser(table["driver"]))
            try:
                check_driver(files[-1], table.get("options", {}))
            except UsageError as error:
                raise UsageError(f"sensors[{number}]: {error}") from None
    return files


def built_in_modules(driver_module: str) -> Sequence[str]:
    """The modules that the board's MicroPython must have for this driver, if it is Bide's."""
    if driver_module not in DRIVERS.values():
        return ()
    spec: type[DriverSpec] = import_module(driver_module).Spec
    return spec.built_in_modules


def check_printable(channel: Channel) -> Channel:
    """Refuse a channel that the gateway would refuse."""
    if not (channel.name + channel.unit).isprintable():
        raise ValueError(f"channel {channel.name!r}: its name or unit has a control character")
    return channel


def _check_table(table: dict[str, Any], wiring: Wiring, every_ms: int) -> _CheckedSensor:
    if stray := next((key for key in table if key in _NODE_KEYS), None):
        raise UsageError(f"{stray} is for the whole node; put it above the first table")
    driver = table.get("driver")
    if not isinstance(driver, str):
        raise UsageError(f"driver: expected one of {', '.join(DRIVERS)}, or your own .py file")
    if driver.endswith(".py"):
        return _check_own(convert(table, _OwnTable))
    if driver not in DRIVERS:
        raise UsageError(f"driver: there is no {driver!r}; {suggest(driver, DRIVERS)}")
    module = import_module(DRIVERS[driver])
    spec: DriverSpec = module.Spec(every_ms, "power_pin" in table)
    checked = convert(spec.defaults(wiring) | table, _table_type(module.sensors, spec))
    common = _Table.__struct_fields__
    # On a board, a float is allocated and a whole number is not.
    options = {
        key: _whole_if_it_can_be(value)
        for key, value in asdict(checked).items()
        if key not in common
    }
    spec.check(options, wiring)
    channels = [check_printable(each).name for each in spec.channels]
    return _CheckedSensor(module.__name__, options, checked, channels, spec)


def _check_power(sensor: _CheckedSensor, wiring: Wiring) -> tuple[int, int] | None:
    """Claim the power pin, if there is one. Give it, and the warm-up in milliseconds."""
    table = sensor.table
    if table.power_pin is None:
        if table.warm_up is not None:
            raise UsageError("warm_up is for a sensor that has a power_pin")
        return None
    if sensor.spec.warm_up_ms is None:
        raise UsageError(f"power_pin: a {table.driver} is watched all the time, so it takes none")
    wiring.power(table.power_pin)
    given_ms = None if table.warm_up is None else named_duration("warm_up", table.warm_up)
    return table.power_pin, given_ms or sensor.spec.warm_up_ms


def _table_type(sensors: Callable[..., list[Sensor]], spec: DriverSpec) -> type[_Table]:
    """Make a table's schema from the names, types and defaults of a driver's arguments."""
    fields: list[Any] = []
    signature = inspect.signature(sensors, eval_str=True, locals={"Sensor": Sensor})
    for name, argument in signature.parameters.items():
        if argument.kind is argument.KEYWORD_ONLY:
            continue
        kind = argument.annotation
        if name in spec.ranges:
            lowest, highest = spec.ranges[name]
            kind = Annotated[kind, Meta(ge=lowest, le=highest)]
        is_required = argument.default is argument.empty
        fields.append((name, kind) if is_required else (name, kind, argument.default))
    return cast(type[_Table], defstruct("Table", fields, bases=(_Table,), frozen=True))


def _check_own(table: _OwnTable) -> _CheckedSensor:
    """A user's driver is never run on the host, so its pins and channels are not known here."""
    module = Path(table.driver).stem
    if not re.fullmatch(r"[A-Za-z_]\w*", module, re.A) or keyword.iskeyword(module):
        raise UsageError(f"driver: Python cannot import a file named {table.driver!r}")
    return _CheckedSensor(module, table.options, table, list(table.names), DriverSpec())


def _claim_channel_names(sensor: _CheckedSensor, taken: set[str]) -> None:
    channels, names = sensor.channels, sensor.table.names
    if unknown := next((each for each in names if each not in channels), None):
        raise UsageError(f"names: it has no channel {unknown!r}; {suggest(unknown, channels)}")
    for channel in channels:
        name = check_printable(Channel(names.get(channel, channel))).name
        if name.lower() in taken:
            raise UsageError(
                f'another sensor gives {name!r} too; rename one with names.{channel} = "..."'
            )
        taken.add(name.lower())


def _whole_if_it_can_be(value: object) -> object:
    if isinstance(value, float) and value.is_integer() and abs(value) <= MAX_VALUE:
        return int(value)
    return value

"""A mote's TOML file: its name, its period and its channels."""

import re
import tomllib
from pathlib import Path
from typing import NamedTuple

from msgspec import Struct

from bide.config.validation import convert, load_toml
from bide.core.times import named_duration
from bide.errors import UsageError, suggest
from bide.inputs.serial.conversions import CONVERSIONS
from bide_node.channel import Channel
from bide_node.limits import MAX_EVERY_MS, MAX_TEXT_BYTES
from bide_tools.flash.sensors import check_printable

EXAMPLE = """\
name = "telosb/1"
every = "30s"

[channels]
light = "par_light"
solar = "solar_light"
chip_temperature = "chip_temperature"
voltage = "supply_voltage"
"""

REFERENCE_VOLTS = 2.5
_MAX_CHANNELS = 16
_MAX_STEPS = 0xFFFF
_MAX_OUTBOX_BYTES = 8000
# What the core needs for a frame's head, and for a channel's summary at its longest.
HEAD_BYTES = 16
_SUMMARY_BYTES = 78


class Input(NamedTuple):
    """One of the ADC's inputs."""

    number: int
    conversion: str
    decimals: int

    def value(self, count: int) -> float:
        return CONVERSIONS[self.conversion].of_volts(count * REFERENCE_VOLTS / 4096)


INPUTS = {
    "par_light": Input(4, "par_light", 0),
    "solar_light": Input(5, "solar_light", 1),
    "chip_temperature": Input(10, "chip_temperature", 1),
    "supply_voltage": Input(11, "supply_voltage", 3),
    **{f"adc{pin}": Input(pin, "adc_voltage", 3) for pin in (0, 1, 2, 3, 6, 7)},
}


class OwnChannel(Struct, frozen=True):
    """A channel that the user's own program reads."""

    low: float
    high: float
    unit: str = ""
    decimals: int = 2


class _File(Struct, frozen=True):
    name: str
    channels: dict[str, str | OwnChannel]
    every: str = "30s"
    outbox_bytes: int | None = None


class Mote(NamedTuple):
    """A mote whose file has been checked, ready to be built."""

    name: str
    every_ms: int
    channels: list[Channel]
    # None if the bare image cannot read every channel.
    inputs: list[Input] | None
    outbox_bytes: int

    @property
    def batch_bytes(self) -> int:
        """Half of the outbox, so that a batch can grow while the last awaits acknowledgement."""
        return min(self.outbox_bytes // 2 - HEAD_BYTES, 1024)


def load_mote(path: Path) -> Mote:
    file = load_toml(path, _File)
    try:
        return _mote(file)
    except UsageError as error:
        raise UsageError(f"{path}: {error}") from None


def parse_mote(text: str) -> Mote:
    return _mote(convert(tomllib.loads(text), _File))


def _mote(file: _File) -> Mote:
    name = file.name
    fits = 0 < len(name.encode()) <= MAX_TEXT_BYTES
    if not (fits and name.isprintable()) or re.search("[+#]", name):
        raise UsageError("name: it takes 1 to 64 printable bytes, with no + or #")
    count = len(file.channels)
    if not 0 < len({each.lower() for each in file.channels}) == count <= _MAX_CHANNELS:
        raise UsageError(f"channels: a mote has 1 to {_MAX_CHANNELS}, each with a name of its own")
    channels = [_channel(*each) for each in file.channels.items()]
    inputs = [INPUTS[each] for each in file.channels.values() if isinstance(each, str)]
    is_bare = len(inputs) == count
    least_bytes = HEAD_BYTES + _SUMMARY_BYTES * max(count, 4)
    outbox_bytes = least_bytes if file.outbox_bytes is None else file.outbox_bytes
    if not least_bytes <= outbox_bytes <= _MAX_OUTBOX_BYTES:
        raise UsageError(f"outbox_bytes: it must lie between {least_bytes} and {_MAX_OUTBOX_BYTES}")
    every_ms = _period(file.every, is_bare)
    return Mote(name, every_ms, channels, inputs if is_bare else None, outbox_bytes)


def _period(text: str, is_bare: bool) -> int:
    every_ms = named_duration("every", text)
    if every_ms > MAX_EVERY_MS:
        raise UsageError("every: it may be a day at most")
    if is_bare and every_ms % 1000:
        raise UsageError("every: the bare image counts in whole seconds")
    return every_ms


def _channel(name: str, source: str | OwnChannel) -> Channel:
    if isinstance(source, str):
        if source not in INPUTS:
            raise UsageError(
                f"channels.{name}: unknown input {source!r}; {suggest(source, INPUTS)}"
            )
        pin = INPUTS[source]
        unit = CONVERSIONS[pin.conversion].unit
        source = OwnChannel(pin.value(0), pin.value(4096), unit, pin.decimals)
    if not abs(source.low) + abs(source.high) < float("inf") or source.low >= source.high:
        raise UsageError(f"channels.{name}: low and high must be finite, and low the lower")
    try:
        channel = check_printable(
            Channel(name, source.unit, source.decimals, source.low, source.high)
        )
    except (ValueError, OverflowError) as error:
        raise UsageError(str(error)) from None
    if channel.high - channel.low > _MAX_STEPS:
        raise UsageError(
            f"channels.{name}: with {source.decimals} decimals, low and high may be "
            f"{_MAX_STEPS / channel.scale:g} apart at most; narrow them, or use fewer decimals"
        )
    return channel

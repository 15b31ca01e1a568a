"""The [[serial]] tables of the configuration."""

import re

from msgspec import Struct

from bide.core.times import parse_duration
from bide.errors import UsageError, suggest
from bide.inputs.limits import MAX_NAME_LENGTH
from bide.inputs.serial.message_config import MessageConfig

FORMATS = ("bide", "tinyos", "contiki")
_MOST_BAUD = 12_000_000


class SerialConfig(Struct, frozen=True):
    port: str
    # Bide's own packets are read beside any format.
    format: str = "bide"
    baud: int = 115_200
    # The rest is for motes that do not run Bide. In a source's name, {node} is the mote's id.
    name: str | None = None
    every: str | None = None
    reference_volts: float | None = None
    messages: tuple[MessageConfig, ...] = ()

    def __post_init__(self) -> None:
        if not (self.port.strip() and self.port.isprintable()):
            raise ValueError("port: name a device, such as /dev/ttyUSB0")
        if self.format not in FORMATS:
            raise ValueError(f"unknown format {self.format!r}; {suggest(self.format, FORMATS)}")
        if not 50 <= self.baud <= _MOST_BAUD:
            raise ValueError(f"baud: it lies between 50 and {_MOST_BAUD}")
        if self.reference_volts is not None and not 0 < self.reference_volts <= 5:
            raise ValueError("reference_volts: it lies above 0, and up to 5")
        if self.name is not None:
            _check_name(self.name)
        try:
            _ = self.every_ms
        except UsageError as error:
            raise ValueError(f"every: {error}") from None
        self._check_messages()

    @property
    def every_ms(self) -> int | None:
        return None if self.every is None else parse_duration(self.every)

    def _check_messages(self) -> None:
        if self.format == "bide":
            if self.messages or self.name or self.every or self.reference_volts:
                raise ValueError(
                    "a Bide node describes itself; name, every, reference_volts and messages "
                    'need format = "tinyos" or "contiki"'
                )
            return
        is_tinyos = self.format == "tinyos"
        if is_tinyos and not self.messages:
            raise ValueError("TinyOS needs a [[serial.messages]] table, with a type and a layout")
        types = [each.type for each in self.messages]
        for each in self.messages:
            if (each.line is None) != is_tinyos:
                needed = "a type and a layout" if is_tinyos else "a line"
                raise ValueError(f"messages: with {self.format}, each needs {needed}")
            if is_tinyos and types.count(each.type) > 1:
                raise ValueError(f"messages: two have the type {each.type}")
            if each.readings > 1 and not self.every:
                raise ValueError("an array holds successive readings, so give their period: every")


def _check_name(name: str) -> None:
    if not (name.strip() and name.isprintable() and len(name) <= MAX_NAME_LENGTH // 2):
        raise ValueError(f"name: it takes 1 to {MAX_NAME_LENGTH // 2} printable characters")
    if re.search("[{}]", name.replace("{node}", "")):
        raise ValueError("name: the only placeholder is {node}")

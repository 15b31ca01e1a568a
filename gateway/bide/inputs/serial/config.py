"""The [[serial]] and [[serial.messages]] tables of the configuration."""

import re
from functools import cached_property

from msgspec import Struct

from bide.core.times import parse_duration
from bide.errors import UsageError, suggest
from bide.inputs.limits import MAX_FIELDS, MAX_NAME_LENGTH
from bide.inputs.serial.contiki import Template
from bide.inputs.serial.conversions import UNITS
from bide.inputs.serial.tinyos import Layout


class MessageConfig(Struct, frozen=True, dict=True):
    """A kind of message that motes send, and what its numbers mean."""

    # For TinyOS: the Active Message type, and the members of its nx_struct.
    type: int | None = None
    layout: str | None = None
    # For text: the line, with {name} for each number.
    line: str | None = None
    # The members that say which mote sent it, and that number its messages.
    node: str | None = None
    sequence: str | None = None
    ignore: tuple[str, ...] = ()
    rename: dict[str, str] = {}
    # By a field's final name: what its counts come from, or else the unit that it is sent in.
    convert: dict[str, str] = {}
    units: dict[str, str] = {}

    def __post_init__(self) -> None:
        is_tinyos = self.line is None
        if (self.type is not None, self.layout is not None) != (is_tinyos, is_tinyos):
            raise ValueError("give type and layout for TinyOS, or else line for text")
        if not 0 <= (self.type or 0) <= 255:
            raise ValueError("type: it must lie between 0 and 255")
        try:
            lengths = self.shape.lengths
        except ValueError as error:
            raise ValueError(f"{'layout' if is_tinyos else 'line'}: {error}") from None
        self._check_members(lengths)
        self._check_fields()

    @cached_property
    def shape(self) -> Layout | Template:
        if self.line is None:
            return Layout(self.layout or "")
        return Template(self.line, (self.node or "node").lower())

    @cached_property
    def node_member(self) -> str | None:
        return self._special(self.node, "node")

    @cached_property
    def sequence_member(self) -> str | None:
        return self._special(self.sequence, "seq")

    @cached_property
    def fields(self) -> dict[str, str]:
        """The members that are readings, each with its field's name."""
        others = {self.node_member, self.sequence_member, *map(str.lower, self.ignore)}
        renamed = {old.lower(): new.strip().lower() for old, new in self.rename.items()}
        return {name: renamed.get(name, name) for name in self.shape.lengths if name not in others}

    @cached_property
    def conversions(self) -> dict[str, str]:
        return {field.lower(): name for field, name in self.convert.items()}

    @cached_property
    def field_units(self) -> dict[str, str]:
        converted = {field: UNITS[name] for field, name in self.conversions.items()}
        return {field.lower(): unit for field, unit in self.units.items()} | converted

    @cached_property
    def readings(self) -> int:
        """How many readings one message holds. An array holds a field's successive readings."""
        return max(self.shape.lengths[member] for member in self.fields)

    def _special(self, given: str | None, usual: str) -> str | None:
        return given.lower() if given else usual if usual in self.shape.lengths else None

    def _check_members(self, lengths: dict[str, int]) -> None:
        specials = {"node": self.node_member, "sequence": self.sequence_member}
        named = [(key, name) for key, name in specials.items() if name]
        named += [("ignore", name) for name in self.ignore]
        for key, name in (*named, *(("rename", name) for name in self.rename)):
            if name.lower() not in lengths:
                raise ValueError(f"{key}: there is no {name!r}; {suggest(name, lengths)}")
            if key in specials and lengths[name] > 1:
                raise ValueError(f"{key}: {name!r} is an array, and not one number")
        if not 0 < len(self.fields) <= MAX_FIELDS:
            raise ValueError(f"a message must hold 1 to {MAX_FIELDS} fields")
        if not {lengths[member] for member in self.fields} <= {1, self.readings}:
            raise ValueError("arrays hold successive readings, so they must be equally long")

    def _check_fields(self) -> None:
        fields = list(self.fields.values())
        for name in fields:
            if not (0 < len(name) <= MAX_NAME_LENGTH and name.isprintable()):
                raise ValueError(f"{name[:MAX_NAME_LENGTH]!r} is not a name")
            if fields.count(name) > 1:
                raise ValueError(f"rename: two fields are named {name!r}")
        for key, table in (("convert", self.convert), ("units", self.units)):
            for name in table:
                if name.lower() not in fields:
                    raise ValueError(f"{key}: there is no field {name!r}; {suggest(name, fields)}")
        for name in self.convert.values():
            if name not in UNITS:
                raise ValueError(f"convert: unknown sensor {name!r}; {suggest(name, UNITS)}")
        for name in self.units:
            if name.lower() in self.conversions:
                raise ValueError(f"units: {name!r} already has the unit of its conversion")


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
            raise ValueError(f"baud: it must lie between 50 and {_MOST_BAUD}")
        if self.reference_volts is not None and not 0 < self.reference_volts <= 5:
            raise ValueError("reference_volts: it must be above 0, and at most 5")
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

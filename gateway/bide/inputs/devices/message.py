"""The interface of a device format: it is given a Message, and yields Samples and Statuses."""

import math
from collections.abc import Callable, Iterator, Mapping, MutableMapping
from hashlib import blake2b
from typing import Protocol

from msgspec import Struct

from bide.inputs.names import field_name
from bide.inputs.numerals import read_number
from bide.inputs.problems import AmbiguousError, UnreadableError
from bide.inputs.source_config import SourceConfig
from bide.inputs.units import conversion

# What a format has learnt from earlier messages, such as a Homie property's unit, by fingerprint.
Memory = MutableMapping[str, str]


# Gives the tags that the gateway has stored for a source. Unlike Memory, they outlast a restart.
StoredTags = Callable[[str], Mapping[str, str]]


def no_stored_tags(source: str) -> Mapping[str, str]:
    return {}


class ReadTime(Protocol):
    def __call__(self, stamp: object, /, *, local: bool = False) -> int | None:
        """The instant that the device states, right or wrong, or None if it states none.

        `local` says that a time without a zone is in whichever zone the device was set to.
        """


class Message(Struct):
    """An MQTT message or a file's record, with what a format needs to read it."""

    # Parsed JSON, or else the payload's text.
    body: object
    config: SourceConfig
    read_time: ReadTime
    # The name to use if neither the topic nor the payload has a better one.
    default_name: str
    # The topic's levels, and those that wildcards matched. A record in a file has neither.
    levels: list[str] = []
    captured: list[str] = []
    arrival_ms: int | None = None
    redelivered: bool = False
    memory: Memory = {}
    stored_tags: StoredTags = no_stored_tags

    @property
    def is_format_set(self) -> bool:
        return self.config.format != "auto"

    def name(self, own: str | None = None) -> str:
        """The device's name: as configured, or else as its format has it."""
        configured = self.config.name and self.config.name_for(self.captured)
        return configured or own or self.default_name


class Sample(Struct):
    """A reading, with what the message says about its source."""

    source: str
    # None means that the reading is timed by its arrival.
    time_ms: int | None = None
    # The device whose online status applies to this source, if that is not the source itself.
    device: str | None = None
    identity: str | None = None
    repeat_ms: int | None = None
    on_change: bool | None = None
    values: dict[str, float | None] = {}
    units: dict[str, str] = {}
    tags: dict[str, str] = {}
    # Keys that hold text. Each is a label, or a failed reading such as "error".
    texts: dict[str, str] = {}
    # Whether the identity comes from a counter or an id, and so holds whatever the clock says.
    is_numbered: bool = False
    # The longest that such a device stays silent, where its maker says.
    silence_ms: int | None = None

    def add(self, key: str, raw: object, unit: str = "") -> None:
        """Take a JSON value as a field, or an object or list as several."""
        name = field_name(key)
        if isinstance(raw, float):
            self.set(name, raw, unit)
        elif isinstance(raw, (dict, list)):
            for inner, value in raw.items() if isinstance(raw, dict) else enumerate(raw, 1):
                self.add(f"{name}_{inner}", value, unit)
        elif isinstance(raw, str):
            try:
                value, written_unit = read_number(raw, None)
            except (UnreadableError, AmbiguousError):
                self.texts[name] = raw
            else:
                self.set(name, value, written_unit or unit)
        else:
            self.set(name, _to_float(raw), unit)

    def set(self, name: str, value: float | None, unit: str) -> None:
        if not name:
            return
        if unit:
            to_common = conversion(name, unit)
            value, self.units[name] = to_common.apply(value), to_common.unit
        self.values[name] = value

    def tag(self, **tags: str | None) -> None:
        self.tags |= {name: text for name, text in tags.items() if text}


class Status(Struct, frozen=True):
    device: str
    online: bool


class DeviceFormat(Protocol):
    """The functions that each maker's module provides."""

    def recognises(self, message: Message) -> bool:
        """For JSON objects, the answer is reused while a topic's payloads keep the same keys."""

    def read(self, message: Message) -> Iterator[Sample | Status]:
        """Yield nothing for the maker's other traffic, such as commands and logs."""


def fingerprint(*parts: object) -> str:
    """A short identity for a reading. The order of a dictionary's keys does not matter."""
    ordered = [sorted(part.items()) if isinstance(part, dict) else part for part in parts]
    return blake2b(ascii(ordered).encode(), digest_size=8).hexdigest()


def read_status(device: str, body: object) -> Iterator[Status]:
    word = str(body.get("state") if isinstance(body, dict) else body).lower()
    if word in ("online", "connected", "true", "1"):
        yield Status(device, online=True)
    elif word in ("offline", "disconnected", "connection lost", "lost", "false", "0"):
        yield Status(device, online=False)


def require_object(body: object) -> dict[str, object]:
    if not isinstance(body, dict):
        raise UnreadableError("not a JSON object")
    return body


def label(raw: object) -> str | None:
    """A JSON value as a name, if it can be one."""
    if type(raw) is int or (isinstance(raw, float) and raw.is_integer()):
        return str(int(raw))
    return (raw.strip() or None) if type(raw) is str else None


def _to_float(raw: object) -> float | None:
    try:
        return float(raw) if isinstance(raw, int) else None
    except OverflowError:
        return math.inf

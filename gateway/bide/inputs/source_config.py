"""One [[sources]] table: a topic on which other makers' devices publish."""

import re

from msgspec import Struct

from bide.core.times import parse_duration
from bide.errors import UsageError, suggest
from bide.inputs.json_text import parse_path
from bide.inputs.topics import check_filter

FORMATS = (
    "auto", "json", "tasmota", "zigbee2mqtt", "esphome", "rtl_433", "ttn", "senml",
    "shelly", "chirpstack", "theengs", "meshtastic", "homie",
)  # fmt: skip
_PLACEHOLDER = re.compile(r"\{(\d+)\}")


class SourceConfig(Struct, frozen=True, forbid_unknown_fields=True):
    topic: str
    format: str = "auto"
    # The source's name, in which {1}, {2}... stand for the levels that the wildcards match.
    name: str | None = None
    # Both are inferred when left out.
    every: str | None = None
    on_change: bool | None = None
    # A topic with the same wildcards, on which the device says "online" or "offline".
    availability: str | None = None
    # The field that a bare number is a value of.
    field: str | None = None
    # JSON paths: of each field by its name, of the time, and of the source's name.
    fields: dict[str, str] = {}
    time_path: str | None = None
    source_path: str | None = None
    # A field's name as it comes, to the name it should have.
    rename: dict[str, str] = {}
    # A field, by its final name, to the unit in which the device sends it.
    units: dict[str, str] = {}
    tags: dict[str, str] = {}

    def __post_init__(self) -> None:
        check_filter(self.topic)
        if self.topic.startswith("bide/"):
            raise ValueError(f"{self.topic!r} is never read: Bide publishes there itself")
        if self.format not in FORMATS:
            raise ValueError(f"unknown format {self.format!r}; {suggest(self.format, FORMATS)}")
        try:
            _ = self.every_ms
        except UsageError as error:
            raise ValueError(f"every: {error}") from None
        for path in self.paths:
            parse_path(path)
        if (self.paths or self.field) and self.format not in ("auto", "json"):
            raise ValueError(f"field and JSON paths do not apply to {self.format}; use rename")
        self._check_names()

    def _check_names(self) -> None:
        for name in (self.name, self.field, *self.fields, *self.rename.values()):
            if name is not None and not (name.strip() and name.isprintable()):
                raise ValueError(f"{name!r} is not a name")
        wildcards = _count_wildcards(self.topic)
        for number in _PLACEHOLDER.findall(self.name or ""):
            if int(number) < 1 or (int(number) > wildcards and not self.topic.endswith("#")):
                raise ValueError(f"name uses {{{number}}}, but the topic has no such wildcard")
        if self.availability is not None:
            check_filter(self.availability)
            if _count_wildcards(self.availability) != wildcards:
                raise ValueError("availability needs the same wildcards as topic")

    @property
    def every_ms(self) -> int | None:
        return None if self.every is None else parse_duration(self.every)

    @property
    def paths(self) -> list[str]:
        paths = (*self.fields.values(), self.time_path, self.source_path)
        return [path for path in paths if path is not None]

    def name_for(self, captured: list[str]) -> str | None:
        if self.name is None:
            return None
        return _PLACEHOLDER.sub(lambda at: "".join(captured[int(at[1]) - 1 :][:1]), self.name)


def _count_wildcards(topic_filter: str) -> int:
    return topic_filter.count("+") + topic_filter.count("#")

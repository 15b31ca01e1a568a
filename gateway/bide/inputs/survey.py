"""Suggests [[sources]] tables from a sample of the messages on a broker, for `bide init`."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

from bide.events import Description
from bide.inputs.decoder import Decoder, parse_payload
from bide.inputs.devices import format_of, zigbee2mqtt
from bide.inputs.devices.message import Message
from bide.inputs.limits import MAX_PAYLOAD_BYTES
from bide.inputs.problems import UnreadableError
from bide.inputs.source_config import SourceConfig
from bide.inputs.topics import FilterTable, captures

_MAX_TOPICS = 5000
_MAX_MESSAGES_A_TOPIC = 200
_MAX_KEPT_BYTES = 32 * 1024 * 1024
_COMMAND_LEVELS = {"set", "get", "command", "cmd", "cmnd", "config"}
# These formats give their own names to sources and fields only if `format` is set.
_FORMATS_TO_SET = ("shelly", "chirpstack", "theengs", "meshtastic", "homie")
_EVERYTHING = SourceConfig("#")


class _Heard(NamedTuple):
    payload: bytes
    now_ms: int
    retained: bool


@dataclass
class Finding:
    """A suggested topic filter, with the sources that it would read."""

    topic: str
    format: str
    sources: dict[str, Description] = field(default_factory=dict)

    @property
    def config(self) -> SourceConfig:
        return SourceConfig(self.topic, self.format if self.format in _FORMATS_TO_SET else "auto")


class Survey:
    """Collects a bounded sample of each topic's messages, and groups the topics by device."""

    def __init__(self) -> None:
        self._heard: dict[str, list[_Heard]] = {}
        self._kept_bytes = 0

    def hear(self, topic: str, payload: bytes, now_ms: int, *, retained: bool = False) -> None:
        room = topic in self._heard or len(self._heard) < _MAX_TOPICS
        if not (room and topic.isprintable() and len(payload) <= MAX_PAYLOAD_BYTES):
            return
        heard = self._heard.setdefault(topic, [])
        # One message a topic is always kept, so that a chatty device cannot hide a slow one.
        if not heard or (len(heard) < _MAX_MESSAGES_A_TOPIC and self._kept_bytes < _MAX_KEPT_BYTES):
            heard.append(_Heard(payload, now_ms, retained))
            self._kept_bytes += len(payload)

    def findings(self) -> list[Finding]:
        """Makers' topics come first, since the first table that matches a topic reads it."""
        makers: dict[str, Finding] = {}
        bodies: dict[str, object] = {}
        for topic in sorted(self._heard):
            levels = topic.split("/")
            name, body = self._recognise(topic)
            pattern = _makers_filter(name, levels)
            # Tasmota reports only every five minutes, but its retained LWT message comes at once.
            if pattern and (self._describe(_EVERYTHING, [topic]) or levels[-1] == "LWT"):
                makers.setdefault(pattern, Finding(pattern, name))
            elif _COMMAND_LEVELS.isdisjoint(levels) and self._describe(_EVERYTHING, [topic]):
                bodies[topic] = body
        # A maker's table also reads whether its devices are online, which is no reading.
        subscriptions = Decoder([each.config for each in makers.values()]).subscriptions
        read_already = FilterTable((each, True) for each in subscriptions)
        others: defaultdict[tuple[str, int], dict[str, object]] = defaultdict(dict)
        for topic, body in bodies.items():
            if not read_already.first(topic):
                others[topic.partition("/")[0], topic.count("/")][topic] = body
        found = [*makers.values(), *(Finding(_common_filter(g), "auto") for g in others.values())]
        unclaimed = set(self._heard)
        for finding in found:
            pattern_levels = finding.topic.split("/")
            topics = [t for t in unclaimed if captures(pattern_levels, t.split("/")) is not None]
            finding.sources = self._describe(finding.config, topics)
            unclaimed.difference_update(topics)
        return found

    def _recognise(self, topic: str) -> tuple[str, object]:
        """The format of a topic's messages, and the body of one."""
        for heard in reversed(self._heard[topic]):
            try:
                body = parse_payload(heard.payload)
            except UnreadableError:
                continue
            message = Message(body, _EVERYTHING, lambda _, local=False: None, "", topic.split("/"))
            return format_of(message), body
        return "json", None

    def _describe(self, config: SourceConfig, topics: list[str]) -> dict[str, Description]:
        decoder = Decoder([config])
        messages = [(heard, topic) for topic in sorted(topics) for heard in self._heard[topic]]
        return {
            event.source: event
            for heard, topic in sorted(messages, key=lambda message: message[0].now_ms)
            for event in decoder.decode(topic, heard.payload, heard.now_ms, retained=heard.retained)
            if isinstance(event, Description)
        }


def _makers_filter(format_name: str, levels: list[str]) -> str | None:
    """A filter that will also match the devices of this kind that were not heard."""
    pattern: list[str] = []
    if format_name == "zigbee2mqtt" and (base := zigbee2mqtt.base_length(levels)):
        pattern = [*levels[:base], "#"]
    elif format_name == "tasmota" and "tele" in levels and levels[-1] in ("SENSOR", "LWT"):
        pattern = [*("tele" if level == "tele" else "+" for level in levels[:-1]), "SENSOR"]
    elif format_name == "esphome" and levels[-1] == "state":
        pattern = [*levels[:-4], "+", levels[-3], "+", "state"]
    elif format_name == "ttn" and len(levels) == 5 and levels[2] == "devices":
        pattern = [levels[0], "+", "devices", "+", "up"]
    elif format_name == "rtl_433" and levels[-1] == "events":
        pattern = levels
    elif format_name in _FORMATS_TO_SET:
        return _filter_with_format(format_name, levels)
    return "/".join(pattern) or None


def _filter_with_format(format_name: str, levels: list[str]) -> str | None:
    match format_name, levels:
        case ("homie", [root, *_]) | ("shelly", ["shellies" as root, *_]):
            pattern = [root, "#"]
        case "shelly", [*base, _, "status", _]:
            pattern = [*base, "+", "status", "+"]
        case "shelly", [*base, _, "events", "rpc"]:
            pattern = [*base, "+", "events", "rpc"]
        case "chirpstack", [*base, _, "device", _, "event", _]:
            pattern = [*base, "+", "device", "+", "event", "+"]
        case "theengs", [*base, _, "BTtoMQTT", _]:
            pattern = [*base, "+", "BTtoMQTT", "+"]
        case "meshtastic", [*base, "json", _, _]:
            pattern = [*base, "json", "+", "+"]
        case _:
            return None
    return "/".join(pattern)


def _common_filter(bodies: dict[str, object]) -> str:
    """For topics of one depth under one root: a wildcard wherever they differ."""
    columns = zip(*(topic.split("/") for topic in bodies), strict=True)
    pattern = [column[0] if len(set(column)) == 1 else "+" for column in columns]
    has_bare_numbers = any(isinstance(body, str) for body in bodies.values())
    if len(pattern) == 2 and not has_bare_numbers:
        pattern[1] = "+"  # If sensors/a exists, sensors/b is likely to follow.
    elif len(pattern) > 2 and has_bare_numbers and pattern[-1] == "+":
        # The last wildcard is a field, and all between it and the root name the source.
        pattern[1:] = ["+"] * (len(pattern) - 1)
    return "/".join(pattern)

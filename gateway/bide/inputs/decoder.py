"""MQTT messages in, engine events out."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, tzinfo
from functools import partial

from cachetools import LRUCache

from bide.core.limits import MAX_SOURCES
from bide.events import Description, InputEvent, Presence, Reading, Refusal
from bide.inputs import devices
from bide.inputs.device_clock import believed_time
from bide.inputs.devices.json_layout import JsonLayoutCache
from bide.inputs.devices.message import Message, Sample, Status, read_status
from bide.inputs.json_text import load_json
from bide.inputs.limits import MAX_FIELDS, MAX_NAME_LENGTH, MAX_PAYLOAD_BYTES, MAX_SAMPLES
from bide.inputs.names import apply_alias, printable
from bide.inputs.period import PeriodEstimator
from bide.inputs.problems import UnreadableError
from bide.inputs.source_config import SourceConfig
from bide.inputs.topics import captures
from bide.inputs.units import assumed_unit

# A log line may begin with a bracket too.
_JSON_OPENING = re.compile(r'[{"]|\[(?![A-Z]\])')
_GAPS_KEPT = 64
# The period is worked out after this many gaps, and from then on after every _GAPS_KEPT / 2.
_EARLY_INFERENCES = (2, 3, 4, 6, 8, 12, 16, 24)
# A smaller change of the inferred period is taken for jitter.
_MATERIAL_CHANGE = 0.1


@dataclass(frozen=True, slots=True)
class _Route:
    pattern: list[str]
    config: SourceConfig
    is_availability: bool = False


@dataclass(slots=True)
class _Source:
    told: Description
    rhythm: PeriodEstimator = field(default_factory=lambda: PeriodEstimator(_GAPS_KEPT))
    inferred_at: int = 0


@dataclass(slots=True)
class _Device:
    online: bool = True
    sources: dict[str, None] = field(default_factory=dict)


@dataclass(slots=True)
class _Topic:
    """What came of a topic's last message, which holds for the next if that is like it."""

    habit: JsonLayoutCache
    config: SourceConfig
    source: _Source
    told: Description
    device: str


class Decoder:
    """Without `infer`, descriptions hold only what the configuration and the messages state."""

    def __init__(
        self,
        sources: Sequence[SourceConfig],
        aliases: Mapping[str, str] | None = None,
        zone: tzinfo = UTC,
        *,
        infer: bool = True,
    ) -> None:
        self._aliases = aliases or {}
        self._zone = zone
        self._infer = infer
        self._routes = list(_routes(sources))
        self._sources: LRUCache[str, _Source] = LRUCache(MAX_SOURCES)
        self._devices: LRUCache[str, _Device] = LRUCache(MAX_SOURCES)
        self._topics: LRUCache[str, _Topic] = LRUCache(MAX_SOURCES)
        self.subscriptions = list(dict.fromkeys("/".join(route.pattern) for route in self._routes))

    def decode(
        self,
        topic: str,
        payload: bytes,
        now_ms: int,
        *,
        retained: bool = False,
        duplicate: bool = False,
    ) -> list[InputEvent]:
        """Never raises: what cannot be read comes back as a Refusal."""
        known = self._topics.get(topic)
        if known and not retained and (usual := self._as_usual(known, payload, now_ms, duplicate)):
            return usual
        levels = topic.split("/")
        route, captured = self._route(levels)
        # An empty payload only clears a retained message.
        if route is None or not payload or _is_echo(route.pattern, levels):
            return []
        clock = partial(believed_time, self._zone, now_ms)
        name = "/".join(captured) or topic
        message = Message(None, route.config, clock, name, levels, captured, now_ms, duplicate)
        events: list[InputEvent] = []
        try:
            for item in (items := _read(message, payload, route)):
                if isinstance(item, Status):
                    events += self._take_status(item)
                else:
                    events += self._take_sample(item, route.config, now_ms, retained)
        except UnreadableError as error:
            source = apply_alias(printable(message.name()), self._aliases)
            events.append(Refusal(source, error.reason, error.detail))
        else:
            if len(items) == 1 and isinstance(items[0], Sample) and len(topic) <= MAX_NAME_LENGTH:
                self._learn(topic, message, payload, items[0])
        return events

    def _learn(self, topic: str, message: Message, payload: bytes, sample: Sample) -> None:
        source = self._sources.get(apply_alias(sample.source, self._aliases))
        last = self._topics.pop(topic, None)
        # Where sources share a topic, each message would undo the lesson of the last.
        if last and last.source is not source and last.device in self._devices:
            self._topics[topic] = last
        elif (
            source
            and sample.texts.keys().isdisjoint(source.told.units)
            and (habit := JsonLayoutCache.of(message, payload, sample, self._zone))
        ):
            self._topics[topic] = _Topic(habit, message.config, source, source.told, sample.source)

    def _as_usual(
        self, known: _Topic, payload: bytes, now_ms: int, duplicate: bool
    ) -> list[InputEvent] | None:
        source, name = known.source, known.told.source
        is_current = source.told is known.told and self._sources.get(name) is source
        if not is_current or self._devices.get(known.device) is None:
            return None
        if not (reading := known.habit.read(name, payload, now_ms, duplicate)):
            return None
        if self._infer:
            source.rhythm.add(reading)
            if _is_due(source):
                described = _describe(
                    source, Sample(name, on_change=known.config.on_change), known.config
                )
                if described != source.told:
                    source.told = known.told = described
                    return [described, reading]
        return [reading]

    def _route(self, levels: list[str]) -> tuple[_Route | None, list[str]]:
        for route in self._routes:
            if (captured := captures(route.pattern, levels)) is not None:
                return route, captured
        return None, []

    def _take_status(self, status: Status) -> list[InputEvent]:
        device = self._devices.setdefault(printable(status.device), _Device())
        device.online = status.online
        return [Presence(source, status.online) for source in device.sources]

    def _take_sample(
        self, sample: Sample, config: SourceConfig, now_ms: int, retained: bool
    ) -> list[InputEvent]:
        name = apply_alias(sample.source, self._aliases)
        source = self._sources.get(name) or _Source(Description(name))
        # Text where there used to be a number is a failed reading, and not a label.
        values = sample.values | {key: math.nan for key in sample.texts if key in source.told.units}
        if not values:
            return []
        if len(values.keys() | source.told.units.keys()) > MAX_FIELDS:
            raise UnreadableError("too many fields", f"a source may have {MAX_FIELDS}")
        self._sources[name] = source
        time_ms = now_ms if sample.time_ms is None else sample.time_ms
        reading = Reading(name, time_ms, values, sample.identity, sample.repeat_ms)
        if self._infer and not retained:
            source.rhythm.add(reading)

        events: list[InputEvent] = []
        description = _describe(source, sample, config)
        if description != source.told:
            source.told = description
            events.append(description)
        device = self._devices.setdefault(printable(sample.device or sample.source), _Device())
        if name not in device.sources and len(device.sources) < MAX_FIELDS:
            device.sources[name] = None
            # A retained will may come before the message that shows which sources it covers.
            if retained and not device.online:
                events.append(Presence(name, online=False))
        return events if retained else [*events, reading]


def _routes(sources: Sequence[SourceConfig]) -> Iterator[_Route]:
    """In the order in which they are tried."""
    for config in sources:
        if config.availability:
            yield _Route(config.availability.split("/"), config, is_availability=True)
    for config in sources:
        yield _Route(config.topic.split("/"), config)
    for config in sources:
        if status := devices.status_filter(config):
            yield _Route(status.split("/"), config)


def _is_echo(pattern: list[str], levels: list[str]) -> bool:
    """Whether a wildcard has caught Bide's own traffic, or Home Assistant's."""
    if len(levels) > 1 and levels[0] == "bide":
        return True
    # Home Assistant can republish its states here, Bide's results among them.
    if levels[0] == "homeassistant" != pattern[0]:
        return True
    # Discovery, under any prefix: PREFIX/COMPONENT/[NODE/]ID/config.
    return len(levels) >= 4 and levels[-1] == "config" != pattern[-1]


def _read(message: Message, payload: bytes, route: _Route) -> list[Sample | Status]:
    is_will = route.pattern != route.config.topic.split("/")
    try:
        message.body = parse_payload(payload)
    except UnreadableError:
        # A maker's other traffic, such as Zigbee2MQTT's long device list, is no fault.
        if is_will or devices.is_other_traffic(message):
            return []
        raise
    if route.is_availability:
        return list(read_status(message.name(), message.body))
    if is_will:
        return list(devices.read_will(message))
    found = devices.read_message(message)
    if len(found) > MAX_SAMPLES:
        raise UnreadableError("too many readings", f"a message may hold {MAX_SAMPLES}")
    return found


def parse_payload(payload: bytes) -> object:
    """JSON if it sets out to be, or else the text."""
    if len(payload) > MAX_PAYLOAD_BYTES:
        raise UnreadableError("too large", f"more than {MAX_PAYLOAD_BYTES} bytes")
    try:
        text = payload.decode().removeprefix("\ufeff").strip("\0 \t\r\n")
    except UnicodeDecodeError:
        raise UnreadableError("not text") from None
    return load_json(text) if _JSON_OPENING.match(text) else text


def _is_due(source: _Source) -> bool:
    seen = source.rhythm.gaps_seen
    is_round = seen in _EARLY_INFERENCES or seen % (_GAPS_KEPT // 2) == 0
    return is_round and seen > source.inferred_at


def _describe(source: _Source, sample: Sample, config: SourceConfig) -> Description:
    told = source.told
    every_ms, on_change = told.every_ms, told.on_change
    due = _is_due(source)
    if due and every_ms and source.rhythm.keeps_to(every_ms):
        source.inferred_at, on_change = source.rhythm.gaps_seen, False
    elif due and (inferred := source.rhythm.infer()):
        source.inferred_at = source.rhythm.gaps_seen
        period_ms, on_change = inferred
        # The median gap of an irregular source wanders, and is followed only loosely.
        slack = 1 if on_change or sample.on_change else _MATERIAL_CHANGE
        if every_ms is None or max(period_ms / every_ms, every_ms / period_ms) > 1 + slack:
            every_ms = period_ms
    new_fields = {name: assumed_unit(name) for name in sample.values if name not in told.units}
    return Description(
        told.source,
        config.every_ms or every_ms,
        on_change if sample.on_change is None else sample.on_change,
        told.units | new_fields | sample.units,
        told.tags | sample.tags,
    )

"""MQTT messages in, engine events out."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, tzinfo
from functools import lru_cache, partial

from cachetools import LRUCache

from bide.core.globs import apply_alias
from bide.core.limits import MAX_SOURCES
from bide.events import Description, InputEvent, Presence, Refusal
from bide.inputs import devices
from bide.inputs.device_clock import stated_time, timed_reading
from bide.inputs.devices.message import (
    Memory,
    Message,
    Sample,
    Status,
    StoredTags,
    no_stored_tags,
    read_status,
)
from bide.inputs.json_text import load_json
from bide.inputs.limits import MAX_FIELDS, MAX_NAME_LENGTH, MAX_PAYLOAD_BYTES, MAX_SAMPLES
from bide.inputs.names import printable
from bide.inputs.period import PeriodEstimator
from bide.inputs.problems import UnreadableError
from bide.inputs.source_config import SourceConfig
from bide.inputs.topics import captures
from bide.inputs.units import assumed_unit

# A log line may begin with a bracket too.
_JSON_OPENING = re.compile(r'[{"]|\[(?![A-Z]\])')
_GAPS_KEPT = 64
# The period is worked out after this many gaps, and from then on after every _INFER_EVERY.
_EARLY_INFERENCES = frozenset((2, 3, 4, 6, 8, 12, 16, 24))
_INFER_EVERY = _GAPS_KEPT // 2
# A smaller change of the inferred period is taken for jitter.
_MATERIAL_CHANGE = 0.1


@dataclass(frozen=True, slots=True)
class _Route:
    pattern: list[str]
    config: SourceConfig
    is_availability: bool = False
    # For a maker's status topic, which was subscribed to beside the configured one: its format.
    status_format: str | None = None


@dataclass(slots=True)
class _Source:
    told: Description
    periods: PeriodEstimator = field(default_factory=lambda: PeriodEstimator(_GAPS_KEPT))
    inferred_at: int = 0


@dataclass(slots=True)
class _Device:
    online: bool = True
    sources: dict[str, None] = field(default_factory=dict)


@dataclass(slots=True)
class _Topic:
    """What need not be worked out again for each message on a topic."""

    route: _Route
    levels: list[str]
    captured: list[str]
    default_name: str
    # The format is recognised anew when the keys of the payload change.
    keys_hash: int | None = None
    format: str = ""


class Decoder:
    """Reads the messages on the topics of [[sources]], and keeps track of their sources.

    Without `infer`, descriptions hold only what the configuration and the messages state.
    Decoders that are given one `memory` share what they learn about devices.
    """

    def __init__(
        self,
        sources: Sequence[SourceConfig],
        aliases: Mapping[str, str] | None = None,
        zone: tzinfo = UTC,
        *,
        infer: bool = True,
        memory: Memory | None = None,
        stored_tags: StoredTags = no_stored_tags,
    ) -> None:
        self._alias = lru_cache(MAX_SOURCES)(partial(apply_alias, aliases=aliases or {}))
        self._memory: Memory = LRUCache(MAX_SOURCES) if memory is None else memory
        self._stored_tags: StoredTags = lambda name: stored_tags(self._alias(name))
        self._zone = zone
        self._infer = infer
        self._routes = list(_routes(sources))
        # Each makes its record at the first use. `lru_cache` is ten times as fast as an LRUCache.
        self._source = lru_cache(MAX_SOURCES)(lambda name: _Source(Description(name)))
        self._device = lru_cache(MAX_SOURCES)(lambda name: _Device())
        self._topic = lru_cache(MAX_SOURCES)(self._route)
        self.subscriptions = list(dict.fromkeys("/".join(route.pattern) for route in self._routes))

    def decode(
        self,
        topic: str,
        payload: bytes,
        now_ms: int,
        *,
        retained: bool = False,
        duplicate: bool = False,
        delayed: bool = False,
    ) -> list[InputEvent]:
        """Never raises: what cannot be read comes back as a Refusal.

        A `delayed` message may have waited, so its arrival says nothing of its source's period.
        """
        known = self._topic(topic) if len(topic) <= MAX_NAME_LENGTH else self._route(topic)
        # An empty payload only clears a retained message.
        if known is None or not payload:
            return []
        config = known.route.config
        message = Message(
            None,
            config,
            partial(stated_time, self._zone, now_ms),
            known.default_name,
            known.levels,
            known.captured,
            now_ms,
            duplicate,
            self._memory,
            self._stored_tags,
        )
        events: list[InputEvent] = []
        try:
            for item in _read(message, payload, known):
                if isinstance(item, Status):
                    events += self._take_status(item)
                else:
                    events += self._take_sample(item, config, now_ms, retained, duplicate, delayed)
        except UnreadableError as error:
            source = self._alias(printable(message.name()))
            events.append(Refusal(source, error.reason, error.detail))
        return events

    def _route(self, topic: str) -> _Topic | None:
        levels = topic.split("/")
        for route in self._routes:
            if (captured := captures(route.pattern, levels)) is not None:
                if _is_echo(route.pattern, levels):
                    return None
                return _Topic(route, levels, captured, "/".join(captured) or topic)
        return None

    def _take_status(self, status: Status) -> list[InputEvent]:
        device = self._device(printable(status.device))
        device.online = status.online
        return [Presence(source, status.online) for source in device.sources]

    def _take_sample(
        self,
        sample: Sample,
        config: SourceConfig,
        now_ms: int,
        retained: bool,
        duplicate: bool = False,
        delayed: bool = False,
    ) -> list[InputEvent]:
        name = self._alias(sample.source)
        source = self._source(name)
        values, fields = sample.values, source.told.units.keys()
        # Text where there used to be a number is a failed reading, and not a label.
        for key in sample.texts:
            if key in fields:
                values[key] = math.nan
        if not values:
            return []
        has_new_fields = not values.keys() <= fields
        if has_new_fields and len(values.keys() | fields) > MAX_FIELDS:
            raise UnreadableError("too many fields", f"a source may have {MAX_FIELDS}")
        reading = timed_reading(name, sample, now_ms, duplicate)
        if self._infer and not retained:
            source.periods.add(reading, now_ms, delayed)

        events: list[InputEvent] = []
        if has_new_fields or _is_due(source) or _restates(sample, source.told):
            description = _describe(source, sample, config)
            if description != source.told:
                source.told = description
                events.append(description)
        device = self._device(printable(sample.device) if sample.device else sample.source)
        if name not in device.sources and len(device.sources) < MAX_FIELDS:
            device.sources[name] = None
            # A retained will may come before the message that shows which sources it covers.
            if retained and not device.online:
                events.append(Presence(name, online=False))
        if not retained:
            events.append(reading)
        return events


def _routes(sources: Sequence[SourceConfig]) -> Iterator[_Route]:
    """In the order in which they are tried."""
    for config in sources:
        if config.availability:
            yield _Route(config.availability.split("/"), config, is_availability=True)
    for config in sources:
        yield _Route(config.topic.split("/"), config)
    for config in sources:
        for format_name, pattern in devices.status_filters(config):
            yield _Route(pattern, config, status_format=format_name)


def _is_echo(pattern: list[str], levels: list[str]) -> bool:
    """Whether a wildcard has caught Bide's own traffic, or Home Assistant's."""
    if len(levels) > 1 and levels[0] == "bide":
        return True
    # Home Assistant can republish its states here, Bide's results among them.
    if levels[0] == "homeassistant" != pattern[0]:
        return True
    # Discovery, under any prefix: PREFIX/COMPONENT/[NODE/]ID/config.
    return len(levels) >= 4 and levels[-1] == "config" != pattern[-1]


def _read(message: Message, payload: bytes, topic: _Topic) -> list[Sample | Status]:
    route = topic.route
    try:
        body = message.body = parse_payload(payload)
    except UnreadableError:
        # A maker's other traffic, such as Zigbee2MQTT's long device list, is no fault.
        if route.is_availability or route.status_format or devices.is_other_traffic(message):
            return []
        raise
    if route.is_availability:
        return list(read_status(message.name(), body))
    if route.status_format:
        return devices.read_status_topic(message, route.status_format)
    keys_hash = hash(tuple(body)) if isinstance(body, dict) else None
    if keys_hash is None or keys_hash != topic.keys_hash:
        topic.keys_hash, topic.format = keys_hash, devices.format_of(message)
    found = devices.read_message(message, topic.format)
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
    seen = source.periods.gaps_seen
    return (seen in _EARLY_INFERENCES or not seen % _INFER_EVERY) and seen > source.inferred_at


def _restates(sample: Sample, told: Description) -> bool:
    """Whether the sample states a unit, a tag or a way of reporting that differs from `told`."""
    return bool(
        sample.on_change not in (None, told.on_change)
        or (sample.units and not sample.units.items() <= told.units.items())
        or (sample.tags and not sample.tags.items() <= told.tags.items())
    )


def _describe(source: _Source, sample: Sample, config: SourceConfig) -> Description:
    told = source.told
    every_ms, on_change = told.every_ms, told.on_change
    due = _is_due(source)
    if due and every_ms and source.periods.keeps_to(every_ms):
        source.inferred_at, on_change = source.periods.gaps_seen, False
    elif due and (inferred := source.periods.infer()):
        source.inferred_at = source.periods.gaps_seen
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
        silence_ms=min(filter(None, (told.silence_ms, sample.silence_ms)), default=None),
    )

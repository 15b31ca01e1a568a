"""JSON of no particular maker, JSON by path, and bare numbers. Fields keep their own names."""

from collections.abc import Iterator
from functools import lru_cache

from bide.core.times import SECOND_MS
from bide.inputs.dates import is_clock
from bide.inputs.devices.message import Message, Sample, fingerprint, label
from bide.inputs.json_text import follow, parse_path
from bide.inputs.names import FIELD_KEYS, SOURCE_KEYS, TIME_KEYS, keyword
from bide.inputs.problems import UnreadableError, quote
from bide.inputs.units import COMMON_UNITS

# The same sequence number within this time is a resend. Later, the device may have restarted.
_RESEND_MS = 10 * SECOND_MS
_SURE_SOURCE_KEYS = tuple(key for key in SOURCE_KEYS if key != "sensor")
_SEQ_KEYS, _BOOT_KEYS = ("seq",), ("boot", "boot_id")
_cached_keyword = lru_cache(maxsize=1024)(keyword)
_cached_path = lru_cache(maxsize=1024)(parse_path)


def recognises(message: Message) -> bool:
    return True


def read(message: Message) -> Iterator[Sample]:
    body = message.body
    if isinstance(body, dict) or (isinstance(body, list) and message.config.fields):
        yield _read_record(message, body)
    elif isinstance(body, list):
        if not body or not all(isinstance(record, dict) for record in body):
            raise UnreadableError("no numbers", "a list needs JSON paths, under fields")
        yield from (_read_record(message, record) for record in body)
    else:
        yield _read_bare_number(message)


def time_key(record: dict[str, object]) -> str | None:
    keys = {_cached_keyword(key): key for key in record}
    return next((keys[wanted] for wanted in TIME_KEYS if wanted in keys), None)


def names_source(body: dict[str, object]) -> bool:
    record = _Record(body)
    return record.take(_source_keys(record)) is not None


def roles(body: dict[str, object]) -> tuple[list[str | None], list[str]]:
    """In a flat object: the keys of its time, seq and boot, and those left for fields."""
    record = _Record(body)
    found = []
    for wanted in (TIME_KEYS, _SEQ_KEYS, _BOOT_KEYS):
        found.append(next((record.keys[name] for name in wanted if name in record.keys), None))
        record.take(wanted)
    record.take(_source_keys(record))
    return found, list(record.rest)


def keys_depend_on_values(body: dict[str, object]) -> bool:
    """A "value" may be named by another key, and a "date" may belong to the time."""
    return any(_cached_keyword(key) in ("value", "date") for key in body)


class _Record:
    """A JSON value, from which the keys that are not fields are taken one by one."""

    def __init__(self, body: object) -> None:
        self._body = body
        self.rest: dict[str, object] = dict(body) if isinstance(body, dict) else {}
        self.keys = {_cached_keyword(key): key for key in self.rest}

    def take(self, wanted: tuple[str, ...], path: str | None = None) -> object:
        """The value at the path, or else under the first of these keys that holds a single one."""
        if path:
            steps = _cached_path(path)
            if len(steps) == 1:
                self.rest.pop(steps[0], None)
            return follow(self._body, *steps)
        for name in wanted:
            if name in self.keys and not isinstance(self.peek(name), dict | list):
                return self.rest.pop(self.keys[name], None)
        return None

    def peek(self, name: str) -> object:
        return self.rest.get(self.keys.get(name, ""))


def _read_record(message: Message, body: object) -> Sample:
    config, record = message.config, _Record(body)
    stamp = record.take(TIME_KEYS, config.time_path)
    if isinstance(stamp, str) and record.peek("date") and is_clock(stamp):
        stamp = f"{record.take(('date',))} {stamp}"
    seq, boot = label(record.take(_SEQ_KEYS)), label(record.take(_BOOT_KEYS))
    named = label(record.take(_source_keys(record), config.source_path))
    # The topic names the source where it can, so that a device cannot pose as another.
    by_topic = message.captured and config.topic != "#" and not config.source_path
    sample = Sample(message.name(None if by_topic else named), message.read_time(stamp))

    if config.fields:
        _add_by_path(sample, body, config.fields)
    else:
        if "value" in record.keys:
            name = label(record.take(FIELD_KEYS)) or "value"
            unit = label(record.take(("unit",))) or ""
            sample.add(name, record.rest.pop(record.keys["value"], None), unit)
        for key, raw in record.rest.items():
            sample.add(key, raw)
    if not sample.values:
        raise UnreadableError("no numbers", ", ".join(map(quote, list(sample.texts.values())[:2])))
    is_live = message.arrival_ms is not None
    sample.identity, sample.repeat_ms = identify(
        sample.values, sample.time_ms, stamp, seq, boot, is_live, message.redelivered
    )
    return sample


def _source_keys(record: _Record) -> tuple[str, ...]:
    """The keys that may name the source. Under "sensor" or "room", only text counts as a name."""
    loose = [key for key in ("sensor", "name", "location", "room") if key in record.keys]
    return (*_SURE_SOURCE_KEYS, *(key for key in loose if isinstance(record.peek(key), str)))


def _add_by_path(sample: Sample, body: object, paths: dict[str, str]) -> None:
    found = {name: follow(body, *_cached_path(path)) for name, path in paths.items()}
    if all(raw is None for raw in found.values()):
        raise UnreadableError("nothing at the JSON paths", quote(", ".join(paths.values())))
    for name, raw in found.items():
        sample.add(name, raw)


def identify(
    values: dict[str, float | None],
    time_ms: int | None,
    stamp: object,
    seq: str | None,
    boot: str | None,
    is_live: bool,
    redelivered: bool,
) -> tuple[str | None, int | None]:
    """A reading's identity, and the time within which a match is a copy."""
    if seq is not None and boot is not None:
        return fingerprint(boot, seq), None
    if seq is not None:
        repeat_ms = _RESEND_MS if time_ms is None and not redelivered else None
        return fingerprint(values, seq, label(stamp) or time_ms), repeat_ms
    return fingerprint(values, time_ms) if time_ms is not None and is_live else None, None


def _read_bare_number(message: Message) -> Sample:
    """In home/kitchen/temperature the last level is the field. In sensors/+ it is the source."""
    source, name = message.default_name, message.config.field
    levels, captured = message.levels, message.captured
    last_is_wild = message.config.topic.endswith(("+", "#"))
    names_source = last_is_wild and len(captured) == 1 and levels[-1].lower() not in COMMON_UNITS
    if name is None and len(levels) > 1 and levels[-1][:1].isalpha() and not names_source:
        name = levels[-1]
        source = "/".join((captured[:-1] if last_is_wild else captured) or levels[:-1])
    sample = Sample(message.name(source))
    sample.add(name or "value", message.body)
    if not sample.values:
        raise UnreadableError("no numbers", quote(message.body))
    return sample

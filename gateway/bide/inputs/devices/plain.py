"""JSON of no particular maker, JSON by path, and bare numbers. Fields keep their own names."""

from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from bide.inputs.dates import is_clock
from bide.inputs.devices.message import Message, Sample, fingerprint, label
from bide.inputs.json_text import follow, parse_path
from bide.inputs.limits import FIRST_CREDIBLE_MS, RESEND_MS
from bide.inputs.names import FIELD_KEYS, SOURCE_KEYS, TIME_KEYS, keyword
from bide.inputs.problems import UnreadableError, quote
from bide.inputs.units import COMMON_UNITS

# These name a source only if they hold text. A number under one is more likely a reading.
_NAME_KEYS = ("sensor", "name", "location", "room")
_ID_KEYS = tuple(key for key in SOURCE_KEYS if key not in _NAME_KEYS)
# These may hold something that separate devices have in common, such as their model.
_SHAREABLE_KEYS = ("source", *_NAME_KEYS)
_cached_path = lru_cache(maxsize=1024)(parse_path)

Keys = tuple[str, ...]


class _Layout(NamedTuple):
    """The keys of a JSON object that can fill each role, the likeliest first."""

    time: Keys
    date: Keys
    seq: Keys
    boot: Keys
    source_id: Keys
    source_name: Keys
    # As in {"field": "temperature", "value": 20, "unit": "°C"}.
    field: Keys
    value: Keys
    unit: Keys


@lru_cache(maxsize=256)
def _layout_of(keys: Keys) -> _Layout:
    """Devices send the same keys in every message, so their roles are worked out once."""
    by_keyword = {keyword(key): key for key in keys}

    def among(*wanted: str) -> Keys:
        return tuple(by_keyword[name] for name in wanted if name in by_keyword)

    return _Layout(
        time=among(*TIME_KEYS),
        date=among("date"),
        seq=among("seq"),
        boot=among("boot", "boot_id"),
        source_id=among(*_ID_KEYS),
        source_name=among(*_NAME_KEYS),
        field=among(*FIELD_KEYS),
        value=among("value"),
        unit=among("unit"),
    )


def recognises(message: Message) -> bool:
    return True


def read(message: Message) -> Iterator[Sample]:
    body = message.body
    if isinstance(body, dict) or (isinstance(body, list) and message.config.fields):
        yield _require_numbers(read_record(message, body))
    elif isinstance(body, list):
        if not body or not all(isinstance(record, dict) for record in body):
            raise UnreadableError("no numbers", "a list needs JSON paths, under fields")
        yield from (_require_numbers(read_record(message, record)) for record in body)
    else:
        source, name = name_bare_number(message)
        sample = Sample(source)
        sample.add(name, body)
        if not sample.values:
            raise UnreadableError("no numbers", quote(body))
        yield sample


def has_time(record: dict[str, object]) -> bool:
    return bool(_layout_of(tuple(record)).time)


def names_source(record: dict[str, object]) -> bool:
    return _source_key(record, _layout_of(tuple(record))) is not None


def start_sample(message: Message, own_name: str | None) -> Sample:
    """The sample to which a maker's format adds its fields.

    If the source's `format` is set, the sample is empty and has the maker's name for the device.
    Otherwise it has the name and the fields that plain JSON gives, which queries may rely on.
    """
    if message.is_format_set:
        return Sample(message.name(own_name))
    sample = read_record(message, message.body)
    sample.source = message.name(None if message.levels else own_name)
    return sample


def read_record(message: Message, body: object) -> Sample:
    """Take out the keys that have a role, and read the rest as fields."""
    config = message.config
    rest: dict[str, object] = dict(body) if isinstance(body, dict) else {}
    layout = _layout_of(tuple(rest))
    if config.time_path:
        stamp = _take_path(rest, body, config.time_path)
    else:
        stamp = _take(rest, layout.time) if layout.time else None
    if layout.date and isinstance(stamp, str) and is_clock(stamp) and rest.get(layout.date[0]):
        stamp = f"{_take(rest, layout.date)} {stamp}"
    seq = label(_take(rest, layout.seq)) if layout.seq else None
    boot = label(_take(rest, layout.boot)) if layout.boot else None
    time_ms = None if stamp is None else message.read_time(stamp)
    sample = Sample(message.name(_take_source(message, rest, body, layout)), time_ms)

    if config.fields:
        _add_by_path(sample, body, config.fields)
    else:
        if layout.value:
            name, unit = label(_take(rest, layout.field)), label(_take(rest, layout.unit))
            sample.add(name or "value", rest.pop(layout.value[0], None), unit or "")
        for key, raw in rest.items():
            sample.add(key, raw)

    sample.is_numbered = seq is not None
    if seq is not None and boot is not None:
        sample.identity = fingerprint(boot, seq)
    elif seq is not None:
        sample.identity = fingerprint(sample.values, seq, label(stamp) or time_ms)
        has_true_time = time_ms is not None and time_ms >= FIRST_CREDIBLE_MS
        sample.repeat_ms = None if has_true_time or message.redelivered else RESEND_MS
    elif time_ms is not None and message.arrival_ms is not None:
        sample.identity = fingerprint(sample.values, time_ms)
    return sample


def name_bare_number(message: Message) -> tuple[str, str]:
    """The source and the field of a payload that is just a number.

    In home/kitchen/temperature the last level is the field. In sensors/+ it is the source.
    """
    source, name = message.default_name, message.config.field
    levels, captured = message.levels, message.captured
    last_is_wild = message.config.topic.endswith(("+", "#"))
    names_source = last_is_wild and len(captured) == 1 and levels[-1].lower() not in COMMON_UNITS
    if name is None and len(levels) > 1 and levels[-1][:1].isalpha() and not names_source:
        name = levels[-1]
        source = "/".join((captured[:-1] if last_is_wild else captured) or levels[:-1])
    return message.name(source), name or "value"


def _require_numbers(sample: Sample) -> Sample:
    if not sample.values:
        raise UnreadableError("no numbers", ", ".join(map(quote, list(sample.texts.values())[:2])))
    return sample


def _take(rest: dict[str, object], keys: Keys) -> object:
    """Remove and return the first value under these keys that is not an object or a list."""
    for key in keys:
        if key in rest and not isinstance(rest[key], (dict, list)):
            return rest.pop(key)
    return None


def _take_path(rest: dict[str, object], body: object, path: str) -> object:
    steps = _cached_path(path)
    if len(steps) == 1:
        rest.pop(steps[0], None)
    return follow(body, *steps)


def _source_key(record: dict[str, object], layout: _Layout) -> str | None:
    for key in layout.source_id:
        if key in record and not isinstance(record[key], (dict, list)):
            return key
    for key in layout.source_name:
        if isinstance(record.get(key), str):
            return key
    return None


def _take_source(
    message: Message, rest: dict[str, object], body: object, layout: _Layout
) -> str | None:
    """The source's name, if the payload is what should give it."""
    config = message.config
    if config.source_path:
        return label(_take_path(rest, body, config.source_path))
    if (key := _source_key(rest, layout)) is None:
        return None
    name = label(rest.pop(key))
    if message.captured and config.topic != "#":
        return None  # The topic names the source, so that a device cannot pose as another.
    if name and message.captured and keyword(key) in _SHAREABLE_KEYS:
        return _unshared(message, name, list(rest))
    return name


def _unshared(message: Message, name: str, fields: list[str]) -> str:
    """Add the topic to a name under which two topics send the same fields: they are two devices."""
    if name in message.levels:
        return name
    topic, claim = message.default_name, fingerprint(name, sorted(fields))
    if message.memory.setdefault(claim, topic) != topic:
        message.memory[claim] = ""
    return name if message.memory[claim] else f"{topic}/{name}"


def _add_by_path(sample: Sample, body: object, paths: dict[str, str]) -> None:
    found = {name: follow(body, *_cached_path(path)) for name, path in paths.items()}
    if all(raw is None for raw in found.values()):
        raise UnreadableError("nothing at the JSON paths", quote(", ".join(paths.values())))
    for name, raw in found.items():
        sample.add(name, raw)

"""SenML JSON (RFC 8428): a list of records, in which base values apply to all that follow."""

import re
from collections.abc import Iterator

from bide.core.times import SECOND_MS
from bide.inputs.devices.message import Message, Sample, fingerprint
from bide.inputs.problems import UnreadableError, quote

_VERSION = 10
# Smaller times count from now, and not from 1970.
_FIRST_ABSOLUTE_TIME = 2**28
_BASE_KEYS = ("bn", "bt", "bu", "bv", "bs", "bver")
_NAMES_BY_UNIT = {"Cel": "temperature", "%RH": "humidity", "lx": "illuminance", "Pa": "pressure"}
_ENDS_IN_WORD = re.compile(r"(.*)[:/]([A-Za-z][A-Za-z_-]*\d?)")


def recognises(message: Message) -> bool:
    return is_pack(message.body)


def is_pack(body: object) -> bool:
    if not isinstance(body, list) or not all(isinstance(record, dict) for record in body):
        return False
    keys = {key for record in body for key in record}
    return bool(keys & {"n", "bn"} and keys & {"v", "vb", "vs", "s"})


def read(message: Message) -> Iterator[Sample]:
    if not isinstance(message.body, list) or not is_pack(message.body):
        raise UnreadableError("malformed SenML", "expected a list of records with names and values")
    samples: dict[tuple[str, float], Sample] = {}
    base: dict[str, object] = {}
    for own in message.body:
        base |= {key: own[key] for key in _BASE_KEYS if key in own}
        record = base | own
        if _number(record, "bver") > _VERSION or any(key.endswith("_") for key in own):
            raise UnreadableError("malformed SenML", "it needs a later version or an extension")
        unit = _text(record, "u") or _text(record, "bu")
        source, name = _split(_text(record, "bn"), _text(record, "n"), unit)
        seconds = _number(record, "bt") + _number(record, "t")
        if (source, seconds) not in samples:
            samples[source, seconds] = Sample(message.name(source), _time_ms(message, seconds))
        _add_values(samples[source, seconds], name, unit, record)
    for (_, seconds), sample in samples.items():
        if message.arrival_ms is not None and sample.time_ms and seconds >= _FIRST_ABSOLUTE_TIME:
            sample.identity = fingerprint(sample.values, seconds)
        yield sample


def _add_values(sample: Sample, name: str, unit: str, record: dict[str, object]) -> None:
    if "v" in record:
        value = None if record["v"] is None else _number(record, "bv") + _number(record, "v")
        sample.add(name, value, unit)
    elif "vb" in record:
        sample.add(name, record["vb"])
    if "s" in record:
        sample.add(f"{name}_sum", _number(record, "bs") + _number(record, "s"))


def _split(base_name: str, name: str, unit: str) -> tuple[str, str]:
    """The source and the field. SenML itself has only one name, which joins the two."""
    whole = base_name + name
    if base_name and name:
        return base_name.rstrip(":/._-"), name.lstrip(":/._-")
    if parts := _ENDS_IN_WORD.fullmatch(whole):
        return parts[1], parts[2]
    if name and not {":", "/"} & set(name):
        return "", name
    return whole.rstrip(":/"), _NAMES_BY_UNIT.get(unit, "value")


def _time_ms(message: Message, seconds: float) -> int | None:
    if not abs(seconds) < _FIRST_ABSOLUTE_TIME:
        return message.read_time(round(seconds, 3))
    if message.arrival_ms is None:
        return None
    return message.arrival_ms + min(0, round(seconds * SECOND_MS))


def _number(record: dict[str, object], key: str) -> float:
    raw = record.get(key, 0)
    if isinstance(raw, float) or (isinstance(raw, int) and raw.bit_length() < 1000):
        return float(raw)
    raise UnreadableError("malformed SenML", f"{key} must be a number, not {quote(raw)}")


def _text(record: dict[str, object], key: str) -> str:
    raw = record.get(key, "")
    if isinstance(raw, str):
        return raw.strip()
    raise UnreadableError("malformed SenML", f"{key} must be text, not {quote(raw)}")

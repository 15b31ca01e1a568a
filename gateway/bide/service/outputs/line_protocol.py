"""Results and readings as InfluxDB line protocol, with times in nanoseconds.

InfluxDB fixes a field's type at its first write, so every number is written as a float.
"""

import re
from collections.abc import Mapping
from urllib.parse import quote

from bide.records import Result, Sample

RESULTS = "bide_results"
READINGS = "bide_readings"

_RESULT_COLUMNS = frozenset({
    "query", "name", "source", "value", "has_value", "margin", "used", "expected", "rejected",
    "revision", "seconds", "closed_by", "flags",
})  # fmt: skip
_READING_COLUMNS = frozenset({"source", "rejected"})
_RESERVED_BY_INFLUX = ("time", "field", "")
_LIKE_PERCENT_ENCODING = re.compile(r"%(?=[0-9A-F]{2})")
_SEPARATOR = re.compile(r"[, =]")


def result_line(result: Result) -> str:
    """Stamped with the window's end, so that a revision overwrites what it revises."""
    tags = {_key(key, "tag_", _RESULT_COLUMNS): tag for key, tag in (result.tags or {}).items()}
    tags |= {"query": result.query, "name": result.name, "source": result.source}
    fields = {
        "value": result.value,
        # There is no null, and a revision that leaves `value` out does not erase it.
        "has_value": result.value is not None,
        "margin": result.margin,
        "used": result.used,
        "expected": result.expected,
        "rejected": result.rejected,
        "revision": result.revision,
        "seconds": (result.end_ms - result.start_ms) / 1000,
        "closed_by": result.closed_by,
        "flags": " ".join(result.flags),
    }
    return _line(RESULTS, tags, fields, result.end_ms)


def sample_line(sample: Sample) -> str | None:
    """None for an empty sample. A summary gives a count, mean, minimum and maximum a field."""
    values = sample.columns()
    fields: dict[str, float | str | None] = {
        _key(name, "field_", _READING_COLUMNS): value for name, value in values.items()
    }
    if rejections := sample.rejections():
        fields["rejected"] = rejections
    return _line(READINGS, {"source": sample.source}, fields, sample.time_ms) if fields else None


def _line(
    measurement: str,
    tags: Mapping[str, str | None],
    fields: Mapping[str, float | str | None],
    time_ms: int,
) -> str:
    tag_set = "".join(f",{_name(key)}={_name(tag)}" for key, tag in sorted(tags.items()) if tag)
    field_set = ",".join(
        f"{_name(key)}={_value(value)}" for key, value in fields.items() if value is not None
    )
    return f"{measurement}{tag_set} {field_set} {time_ms * 1_000_000}"


def _key(name: str, prefix: str, taken: frozenset[str]) -> str:
    """A name that already has the prefix gets it again, so that no two names become one."""
    clashes = name in taken or name in _RESERVED_BY_INFLUX or name.startswith(("_", prefix))
    return prefix + name if clashes else name


def _name(text: str) -> str:
    return _SEPARATOR.sub(r"\\\g<0>", _portable(text))


def _value(value: float | str) -> str:
    if isinstance(value, str):
        return '"' + _portable(value).replace('"', '\\"') + '"'
    return repr(float(value))


def _portable(text: str) -> str:
    """Percent-encode control characters and backslashes, which InfluxDB cannot escape reliably."""
    text = _LIKE_PERCENT_ENCODING.sub("%25", text)
    if text.isprintable() and "\\" not in text:
        return text
    return "".join(
        char if char.isprintable() and char != "\\" else quote(char, errors="surrogatepass")
        for char in text
    )

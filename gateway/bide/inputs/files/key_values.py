"""Logs of key=value pairs, such as logfmt. The time leads the line, or is one of the pairs."""

import re
from collections.abc import Iterator
from functools import partial

from bide.inputs.dates import is_date
from bide.inputs.devices import plain
from bide.inputs.files.grid import is_epoch
from bide.inputs.files.intake import Intake, Timed
from bide.inputs.files.json_records import read_records
from bide.inputs.numerals import is_numeral
from bide.inputs.problems import UnreadableError, quote

_KEY = r"(?<![^\s,;|])[^\W\d][\w.-]{0,99}+"
# An unquoted value runs up to the next key, so it may have a unit or a decimal comma.
_PAIR = re.compile(rf'({_KEY}) ?= ?("(?:[^"\\]|\\.)*+"|(?:(?!{_KEY} ?=).)*+)')
_WORD = re.compile(r"[^\s\[\]|;]+")
_LOG_LEVELS = {"trace", "debug", "info", "notice", "warn", "warning", "error", "critical"}
_MAX_TIME_WORDS = 6


def recognises(first_lines: list[str]) -> bool:
    lines = [line for line in first_lines[:50] if not line.startswith("#")]
    return not _is_header(lines) and 2 * sum(map(_is_reading, lines)) > len(lines)


def read(intake: Intake) -> Iterator[Timed]:
    return read_records(intake, partial(_records, intake))


def _is_header(lines: list[str]) -> bool:
    """Whether the first line heads a table, in whose cells any pairs are only remarks."""
    if len(lines) < 2 or "=" in lines[0]:
        return False
    return any(0 < lines[0].count(sign) == lines[1].count(sign) for sign in ",;\t|")


def _is_reading(line: str) -> bool:
    record = _record(line[:1000])
    return plain.has_time(record) and any(is_numeral(str(value)) for value in record.values())


def _records(intake: Intake) -> Iterator[tuple[int, object]]:
    with intake.file.lines() as lines:
        for line, text in enumerate(map(str.strip, lines), 1):
            if not text or text.startswith("#"):
                yield line, UnreadableError("comment" if text else "empty")
            else:
                yield line, _record(text) or UnreadableError("no key=value pairs", quote(text))


def _record(line: str) -> dict[str, object]:
    pairs = list(_PAIR.finditer(line))
    if not pairs:
        return {}
    record: dict[str, object] = {pair[1]: pair[2].strip(" \t\n,;|").strip('"') for pair in pairs}
    words = _WORD.findall(re.sub(r",(?!\d{3}\b)", " ", line[: pairs[0].start()]))
    for length in range(min(len(words), _MAX_TIME_WORDS), 0, -1):
        stamp = " ".join(words[:length]).rstrip(":")
        if _is_time(stamp):
            # What is left, such as a host's or a program's name, tells sources apart.
            others = (word.strip(":->") for word in words[length:])
            name = " ".join(word for word in others if word and word.lower() not in _LOG_LEVELS)
            return ({"name": name} if name else {}) | record | {"time": stamp}
    return record if not words or _LOG_LEVELS.issuperset(map(str.lower, words)) else {}


def _is_time(text: str) -> bool:
    """A last word such as INFO or attic is not a zone, though the grammar of dates allows it."""
    last = text.rpartition(" ")[2]
    is_zone = re.fullmatch(r"[AaPp][Mm]|UTC|Z|[A-Z]{1,3}T", last)
    return (not last.isalpha() or bool(is_zone)) and (is_epoch(text) or is_date(text))

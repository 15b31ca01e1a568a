"""JSON Lines and JSON documents, whose records are device payloads or captured MQTT messages."""

import json
import re
from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice

from bide.errors import UsageError
from bide.events import Reading
from bide.inputs.devices import format_of, plain, read_message, senml
from bide.inputs.devices.message import Message, Sample, label
from bide.inputs.files.capture import Capture, is_captured
from bide.inputs.files.intake import Intake, Timed
from bide.inputs.files.labels import Labels
from bide.inputs.json_text import check_depth, follow, load_json
from bide.inputs.limits import PREVIEW_MESSAGES, SAMPLE_ROWS
from bide.inputs.names import FIELD_KEYS, SOURCE_KEYS, is_source_id, keyword
from bide.inputs.problems import UnreadableError, listed, quote
from bide.inputs.source_config import SourceConfig

# Gives a file's records from the start, each with its line number.
Records = Callable[[], Iterator[tuple[int, object]]]

_OPENING = re.compile(r'\s*(\{\s*("|\}|$)|\[\s*([\[{\]]|$))')
_BETWEEN_DOCUMENTS = re.compile(r"(?:\s|^```.*|^//.*)*+", re.MULTILINE)
_LIST_KEYS = ("feeds", "data", "readings", "records", "results", "items", "rows", "measurements")


def recognises(first_lines: list[str]) -> bool:
    # A program's greeting, a comment or a cut-off line may come first.
    return any(map(_OPENING.match, first_lines[:20]))


def read(intake: Intake, first_lines: list[str]) -> Iterator[Timed]:
    return read_records(intake, partial(_records, intake, _is_json_lines(first_lines)))


def read_records(intake: Intake, records: Records) -> Iterator[Timed]:
    reader = _PayloadReader(intake, records)
    capture = Capture(intake)
    capture.preview(record for _, record in islice(records(), PREVIEW_MESSAGES))
    for line, record in records():
        with intake.row(line):
            if isinstance(record, UnreadableError):
                raise record
            yield from capture.read(record) if is_captured(record) else reader.read(record, line)
    reader.finish()


def _is_json_lines(first_lines: list[str]) -> bool:
    """Each line is a whole value, unlike those of a document that is spread over lines."""
    lines = [line.rstrip() for line in first_lines[:20]]
    opening = next(line for line in lines if _OPENING.match(line))
    whole = sum(line[0] in "{[" and line.rstrip(",").endswith(("}", "]")) for line in lines)
    return 2 * whole >= len(lines) and opening.count("[") <= opening.count("]")


def _records(intake: Intake, by_line: bool) -> Iterator[tuple[int, object]]:
    for line, value in _lines(intake) if by_line else _documents(intake):
        for record in _unpack(value):
            yield line, record


def _lines(intake: Intake) -> Iterator[tuple[int, object]]:
    with intake.file.lines() as lines:
        for line, text in enumerate(lines, 1):
            try:
                # Lines cut out of a list keep their commas.
                yield (
                    line,
                    load_json(text.rstrip(", \n")) if text.strip() else UnreadableError("empty"),
                )
            except UnreadableError as error:
                yield line, error


def _documents(intake: Intake) -> Iterator[tuple[int, object]]:
    with intake.file.lines() as lines:
        text = lines.read()
    decoder = json.JSONDecoder()
    line, counted, end = 1, 0, 0
    while (gap := _BETWEEN_DOCUMENTS.match(text, end)) and (start := gap.end()) < len(text):
        line, counted = line + text.count("\n", counted, start), start
        try:
            value, end = decoder.raw_decode(text, start)
            check_depth(value)
        except json.JSONDecodeError as error:
            cause = f"malformed JSON: {error.msg}: column {error.colno}"
            raise intake.error(error.lineno, cause) from None
        except (RecursionError, ValueError, UnreadableError):
            raise intake.error(line, "malformed JSON: too deep, or too long a number") from None
        yield line, value


def _unpack(value: object, depth: int = 0) -> Iterator[object]:
    """The records in a list, in a list of lists, or in the list that a web service wraps."""
    if isinstance(value, dict) and len(value) < 10 and not is_captured(value):
        inner = next((value[key] for key in _LIST_KEYS if key in value), None)
        first = follow(inner, "0") if isinstance(inner, list) else None
        if isinstance(first, dict) and plain.has_time(first):
            value = inner
    if isinstance(value, list) and depth < 2 and not senml.is_pack(value):
        for item in value:
            yield from _unpack(item, depth + 1)
    else:
        yield value


_SOURCE_HINT = "; --source-column picks a key to name sources"
_ANY = SourceConfig("#")
_SERIES_KEYS = {*SOURCE_KEYS, *FIELD_KEYS, "id", "name", "location", "room"}


class _PayloadReader:
    """Reads records that are a device's payload. Each must hold its own time."""

    def __init__(self, intake: Intake, records: Records) -> None:
        self._intake = intake
        self._records = records
        self._times = intake.timestamps(self._all_times)
        self._labels = Labels()
        self._has_unnamed = False
        options = intake.options
        source_path = options.source_column or self._recurring_id()
        try:
            self._config = SourceConfig("#", time_path=options.time_column, source_path=source_path)
        except ValueError as error:
            raise UsageError(f"{intake.file.name}: {error}") from None

    def read(self, record: object, line: int) -> list[Timed]:
        if not isinstance(record, dict | list):
            raise UnreadableError("not a JSON object", quote(record))
        read_time = partial(self._read_time, record)
        message = Message(record, self._config, read_time, self._intake.file.stem)
        found = read_message(message, format_of(message))
        samples = [sample for sample in found if isinstance(sample, Sample) and sample.values]
        if not samples:
            raise UnreadableError("not a reading")
        return [self._reading(sample, record, line) for sample in samples]

    def finish(self) -> None:
        if left_out := self._labels.make_tags():
            hint = _SOURCE_HINT if self._has_unnamed else ""
            file = self._intake.file.name
            self._intake.stats.note(f"{file}: left out the text under {listed(left_out)}{hint}.")

    def _recurring_id(self) -> str | None:
        """As in a table, a key such as "id" or "mote_no" names sources if its values recur."""
        records: list[dict[str, object]] = []
        for _, record in islice(self._records(), SAMPLE_ROWS):
            if isinstance(record, dict):
                message = Message(record, _ANY, lambda _, local=False: None, "")
                if format_of(message) != "json" or plain.names_source(record):
                    return None
                records.append(record)
        for key in sorted(records[0] if records else (), key=lambda key: key != "id"):
            if key == "id" or (is_source_id(keyword(key)) and not {*key} & {*".[]$"}):
                ids = [label(record.get(key)) for record in records]
                if all(ids) and (1 if key == "id" else 2) <= len(set(ids)) < len(ids):
                    return key
        return None

    def _reading(self, sample: Sample, record: object, line: int) -> Timed:
        intake = self._intake
        if sample.time_ms is None:
            raise UnreadableError("no time", "name its key with --time-column")
        facts = intake.source(sample.source)
        self._has_unnamed |= sample.source == intake.file.stem
        if not facts.units and isinstance(record, dict):
            keys = [key for key, raw in record.items() if label(raw) == sample.source]
            keys = [key for key in keys if key.lower() not in sample.values]
            self._labels.see(facts, [(key.lower(), facts.name) for key in keys[:1]])
        for name, text in sample.texts.items():
            if name in facts.units or text.strip().lower() in intake.missing_texts:
                sample.values[name] = None
                if text.strip().lower() not in intake.missing_texts:
                    intake.unreadable_value(line, name, quote(text))
            else:
                self._labels.see(facts, [(name, text)])
        intake.one_field_a_row |= len(sample.values) == 1 and bool(
            facts.units.keys() - sample.values.keys()
        )
        for name, unit in sample.units.items():
            first = sample.units[name] = facts.units.get(name) or unit
            sample.values[name] = intake.in_unit(sample.values.get(name), unit, first, line, name)
        facts.add_fields(sample.values, sample.units)
        facts.tags |= sample.tags
        facts.on_change = sample.on_change
        values = intake.without_missing(sample.values)
        reading = Reading(facts.name, sample.time_ms, values, sample.identity, sample.repeat_ms)
        return sample.time_ms, reading

    def _read_time(self, record: object, stamp: object, *, local: bool = False) -> int | None:
        return None if stamp is None else self._times.read(stamp, _labels(record))

    def _all_times(self) -> Iterator[str]:
        for _, record in self._records():
            if isinstance(record, dict):
                yield from (value for value in record.values() if isinstance(value, str))


def _labels(record: object) -> tuple[object, ...]:
    """What tells this record's series from others, before its format has named the source."""
    pairs = record.items() if isinstance(record, dict) else ()
    return tuple(
        value for key, value in pairs if type(value) in (str, int) and key.lower() in _SERIES_KEYS
    )

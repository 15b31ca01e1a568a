"""Reads what `bide export --readings` printed, as CSV or as JSON lines."""

import csv
import math
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime

import msgspec
from msgspec.structs import replace

from bide.core.archive import ArchivedSource
from bide.core.exports import OWN_COLUMNS, STORED, Stored
from bide.core.times import to_ms
from bide.events import Reading
from bide.inputs.files.intake import Intake, Timed
from bide.inputs.problems import UnreadableError
from bide.records import Sample

_decode_row = msgspec.json.Decoder(dict[str, str | float | None]).decode
_decode_stored = msgspec.json.Decoder(Stored).decode
_decode_sample = msgspec.json.Decoder(Sample).decode


class Export:
    """The samples and sources of some exports. Samples wait in a temporary file."""

    def __init__(self) -> None:
        self.sources: dict[str, ArchivedSource] = {}
        self.files = self.summaries = 0
        self._file = tempfile.SpooledTemporaryFile(1 << 20, prefix="bide-")  # noqa: SIM115

    def add(self, sample: Sample) -> None:
        self.summaries += sample.block is not None
        self._file.write(msgspec.json.encode(sample) + b"\n")

    def samples(self) -> Iterator[Sample]:
        self._file.seek(0)
        return map(_decode_sample, self._file)

    def close(self) -> None:
        self._file.close()


def recognises(first_lines: list[str]) -> bool:
    head = first_lines[0].strip()
    if head.startswith("time,source,"):
        return STORED in head.split(",") and any('"{""s' in line for line in first_lines)
    return head.startswith('{"time":') and any(f'"{STORED}":"{{' in line for line in first_lines)


def read(intake: Intake, first_lines: list[str], export: Export) -> Iterator[Timed]:
    """Its samples go to `export`. Their plain values are events too, for tools that need those."""
    export.files += 1
    with intake.file.lines() as lines:
        is_json = first_lines[0].lstrip().startswith("{")
        for number, row in enumerate(lines, 1) if is_json else _csv_rows(lines):
            if isinstance(row, str) and not row.strip():
                continue
            with intake.row(number):
                sample = _take(intake, row, export)
                export.add(sample)
                yield sample.time_ms, Reading(sample.source, sample.time_ms, dict(sample.values))


def _csv_rows(lines: Iterable[str]) -> Iterator[tuple[int, Mapping[str, str]]]:
    rows = csv.DictReader(lines)
    return ((rows.line_num, row) for row in rows)


def _take(intake: Intake, line: str | Mapping[str, str], export: Export) -> Sample:
    try:
        row = _decode_row(line) if isinstance(line, str) else line
        stored = _decode_stored(str(row[STORED])) if row.get(STORED) else Stored()
        sample = stored.sample or _plain_sample(intake, row)
    except (msgspec.DecodeError, KeyError, TypeError, ValueError) as error:
        raise UnreadableError("not a row of an export", str(error)[:80]) from None
    facts = intake.source(sample.source)
    sample.source = facts.name
    if stored.source:
        export.sources.setdefault(facts.name, replace(stored.source, name=facts.name))
        facts.every_ms, facts.on_change = stored.source.every_ms, stored.source.on_change
        facts.tags |= stored.source.tags
        facts.add_fields(stored.source.units, stored.source.units)
    facts.add_fields(sample.block.digests if sample.block else sample.values, {})
    return sample


def _plain_sample(intake: Intake, row: Mapping[str, str | float | None]) -> Sample:
    moment = datetime.fromisoformat(str(row["time"]))
    time_ms = to_ms(moment if moment.tzinfo else moment.replace(tzinfo=intake.options.zone))
    cells = {name: cell for name, cell in row.items() if name not in OWN_COLUMNS}
    numbers = {name: float(cell) for name, cell in cells.items() if cell not in ("", None)}
    if not all(map(math.isfinite, numbers.values())):
        raise ValueError("a value is not finite")
    values = {name: value for name, value in numbers.items() if value not in intake.missing_numbers}
    return Sample(str(row["source"]), time_ms, values)

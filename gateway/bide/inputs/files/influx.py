"""InfluxDB's two export formats: line protocol and annotated CSV.

In both, a series is named by its measurement and tags, and becomes one source. An annotated CSV
file holds one table after another, each with its own annotations and header.
"""

import re
from collections.abc import Iterator

from bide.events import Reading
from bide.inputs.files.cells import Cells
from bide.inputs.files.grid import Row, find_separator, is_blank, numbered_rows
from bide.inputs.files.intake import Intake, SourceFacts, Timed
from bide.inputs.names import field_name, printable
from bide.inputs.problems import UnreadableError, quote

_NAME = r"(?:[^,= \\]|\\.)++"
_PAIR = re.compile(rf'({_NAME})=("(?:[^"\\]|\\.)*+"|(?:[^, \\]|\\.)++)')
_TAG = re.compile(rf"({_NAME})=({_NAME})")
_LINE = re.compile(
    rf"(?P<measurement>(?:[^, \\]|\\.)++)(?P<tags>(?:,{_NAME}={_NAME})*+)"
    rf" +(?P<fields>{_PAIR.pattern}(?:,{_PAIR.pattern})*+)(?: +(?P<time>-?\d+))?"
)
_ESCAPE = re.compile(r"\\([,= \\])")
_BOOLEANS = {"t": 1.0, "true": 1.0, "f": 0.0, "false": 0.0}


def is_line_protocol(first_lines: list[str]) -> bool:
    lines = [line.strip() for line in first_lines[:50] if not line.startswith("#")]
    return 2 * sum(bool(_LINE.fullmatch(line)) for line in lines) >= len(lines) > 0


def read_line_protocol(intake: Intake) -> Iterator[Timed]:
    intake.one_field_a_row = True
    times = intake.timestamps()
    with intake.file.lines() as lines:
        for line, text in enumerate(map(str.strip, lines), 1):
            if not text or text.startswith("#"):
                intake.stats.skip("comment" if text else "empty")
                continue
            with intake.row(line):
                point = _LINE.fullmatch(text)
                if point is None:
                    raise UnreadableError("not line protocol", quote(text))
                time_ms = times.read(point["time"])
                values = intake.without_missing(_read_fields(intake, line, point["fields"]))
                tags = {_plain(name): _plain(tag) for name, tag in _TAG.findall(point["tags"])}
                facts = _series_source(intake, _plain(point["measurement"]), tags)
                facts.add_fields(values, {})
                yield time_ms, Reading(facts.name, time_ms, values)


def _read_fields(intake: Intake, line: int, fields: str) -> dict[str, float | None]:
    values: dict[str, float | None] = {}
    for key, text in _PAIR.findall(fields):
        name = field_name(_plain(key))
        if text.startswith('"'):
            intake.stats.note(f"{intake.file.name}: left out the fields that hold text.")
        elif text.lower() in _BOOLEANS:
            values[name] = _BOOLEANS[text.lower()]
        else:
            try:
                values[name] = float(text.rstrip("iu"))
            except ValueError:
                values[name] = None
                intake.unreadable_value(line, name, quote(text))
    if not values:
        raise UnreadableError("no numbers")
    return values


def _plain(text: str) -> str:
    return _ESCAPE.sub(r"\1", text) if "\\" in text else text


_ANNOTATIONS = ("#group", "#datatype", "#default")
_OWN_COLUMNS = {"", "result", "table", "_start", "_stop", "_time", "_measurement", "_field"}
_NUMERIC_TYPES = ("double", "long", "unsignedlong", "boolean")


def is_annotated_csv(first_lines: list[str]) -> bool:
    lines = [line.lower() for line in first_lines[:20]]
    annotated = any(line.lstrip('"').startswith("#datatype") for line in lines)
    return any("_time" in line and (annotated or "_field" in line) for line in lines) and (
        annotated or any("_value" in line for line in lines)
    )


def read_annotated_csv(intake: Intake, first_lines: list[str]) -> Iterator[Timed]:
    intake.one_field_a_row = True
    separator = intake.file.separator or intake.options.separator or find_separator(first_lines)
    times = intake.timestamps()
    # InfluxDB writes points, but a spreadsheet may have saved the file since.
    cells = Cells(intake, intake.options.decimal or ("." if separator == "," else None), "")
    annotations: dict[str, Row] = {}
    table: _Table | None = None
    for line, row in numbered_rows(intake, separator):
        row = [cell.strip() for cell in row]
        if is_blank(row):
            continue  # It ends a table.
        if row[0].lower() in _ANNOTATIONS:
            annotations[row[0].lower()] = ["", *row[1:]]
        elif "_time" in map(str.lower, row):
            table, annotations = _Table(row, annotations), {}
        elif table is None or annotations:
            intake.stats.skip("outside a table of readings", intake.place(line))
        else:
            with intake.row(line):
                record = table.record(row)
                time_ms = times.read(record["_time"])
                values = table.values(intake, line, record, cells)
                tags = {name: record[name] for name in table.tags}
                facts = _series_source(intake, record.get("_measurement", ""), tags)
                facts.add_fields(values, {})
                yield time_ms, Reading(facts.name, time_ms, values)


class _Table:
    def __init__(self, header: Row, annotations: dict[str, Row]) -> None:
        self._names = [name.lower() for name in header]
        self._defaults = dict(zip(self._names, annotations.get("#default", ()), strict=False))
        types = dict(zip(self._names, annotations.get("#datatype", ()), strict=False))
        groups = dict(zip(self._names, annotations.get("#group", ()), strict=False))
        others = [name for name in self._names if name not in _OWN_COLUMNS]
        # After pivot(), each field has a column of its own in place of _value.
        pivoted = [name for name in others if types.get(name, "").lower() in _NUMERIC_TYPES]
        self._fields = ["_value"] if "_value" in others else pivoted
        self.tags = [
            name
            for name in others
            if name not in self._fields and groups.get(name, "true").lower() == "true"
        ]

    def record(self, row: Row) -> dict[str, str]:
        if len(row) < len(self._names) or not is_blank(row[len(self._names) :]):
            raise UnreadableError("wrong number of cells", quote(",".join(row)))
        pairs = zip(self._names, row, strict=False)
        return {name: cell or self._defaults.get(name, "") for name, cell in pairs}

    def values(
        self, intake: Intake, line: int, record: dict[str, str], cells: Cells
    ) -> dict[str, float | None]:
        values: dict[str, float | None] = {}
        for column in self._fields:
            name = field_name(record.get("_field") or "value" if column == "_value" else column)
            try:
                values[name] = cells[record[column]]
            except UnreadableError as error:
                values[name] = None
                intake.unreadable_value(line, name, error.detail)
        if not values:
            raise UnreadableError("no numbers")
        return values


def _series_source(intake: Intake, measurement: str, tags: dict[str, str]) -> SourceFacts:
    by_name = {printable(name).lower(): text for name, text in tags.items() if text}
    chosen = (intake.options.source_column or "source").lower()
    if chosen in by_name:
        facts = intake.source(by_name[chosen])
        if chosen != "source":
            facts.tags[chosen] = facts.name
        return facts
    if intake.options.source_column:
        raise UnreadableError("no source", f"it has no tag {chosen!r}")
    parts = (measurement, *(by_name[name] for name in sorted(by_name)))
    facts = intake.source("/".join(filter(None, parts)) or intake.file.stem)
    facts.tags = facts.tags or {name: printable(text) for name, text in by_name.items()}
    return facts

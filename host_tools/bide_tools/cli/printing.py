"""Results and readings on standard output, a row at a time."""

import csv
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from datetime import tzinfo
from itertools import chain, islice

import msgspec

from bide.core.archive import ArchivedSource
from bide.core.exports import STORED, export_rows
from bide.core.text import printable, spreadsheet_safe
from bide.records import Result, Sample
from bide.service.outputs.line_protocol import result_line, sample_line
from bide_tools.report.tables import format_value

_ROWS_TO_MEASURE = 200
_AS_THEY_ARE = {int, float, type(None)}
_TABLE_HEAD = (
    "query",
    "source",
    "name",
    "start",
    "end",
    "value",
    "±",
    "used",
    "rejected",
    "closed by",
    "flags",
)


def print_results(results: Iterable[Result], format: str) -> None:
    if format == "jsonl":
        _print_json(results)
    elif format == "csv":
        _print_csv(Result.__struct_fields__, map(_csv_row, results))
    elif format == "influx":
        _print_lines(map(result_line, results))
    else:
        print_table(_TABLE_HEAD, map(_table_row, results))


def print_samples(
    samples: Callable[[], Iterable[Sample]],
    sources: Mapping[str, ArchivedSource],
    format: str,
    zone: tzinfo,
) -> None:
    """`samples` is gone through twice for CSV, whose header must name every field."""

    def rows() -> Iterator[dict[str, object]]:
        return export_rows(samples(), sources, zone)

    if format == "jsonl":
        _print_json(rows())
    elif format == "influx":
        _print_lines(filter(None, map(sample_line, samples())))
    else:
        head = dict.fromkeys(chain(("time", "source"), chain.from_iterable(rows())))
        names = sorted(head, key=lambda name: name == STORED)
        _print_csv(names, ([_cell(row.get(name)) for name in names] for row in rows()))


def _print_json(rows: Iterable[object]) -> None:
    _print_lines(msgspec.json.encode(row).decode() for row in rows)


def _print_lines(lines: Iterable[str]) -> None:
    for line in lines:
        sys.stdout.write(line + "\n")


def _print_csv(head: Iterable[str], rows: Iterable[Iterable[object]]) -> None:
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow(map(spreadsheet_safe, head))
    writer.writerows(rows)


def _csv_row(result: Result) -> tuple[object, ...]:
    """In the order of the result's fields. Only the texts that users choose need escaping."""
    return (
        *(spreadsheet_safe(result.query), _cell(result.source), spreadsheet_safe(result.name)),
        *(result.start, result.end, _cell(result.value), result.margin),
        *(result.used, result.expected, result.rejected, result.closed_by, result.revision),
        *(" ".join(result.flags), _cell(result.tags)),
    )


def _cell(value: object) -> object:
    if type(value) in _AS_THEY_ARE:
        return value
    if isinstance(value, str):
        return spreadsheet_safe(value)
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, tuple):
        value = " ".join(value)
    elif isinstance(value, dict):
        value = ",".join(f"{key}={tag or ''}" for key, tag in value.items())
    return spreadsheet_safe(value) if isinstance(value, str) else value


def _table_row(result: Result) -> tuple[str, ...]:
    return (
        result.query,
        printable(result.group) or "-",
        result.name,
        result.start,
        result.end,
        format_value(result.value),
        format_value(result.margin, 2),
        f"{result.used}/{result.expected}",
        str(result.rejected),
        result.closed_by,
        " ".join(result.flags),
    )


def print_table(head: tuple[str, ...], rows: Iterator[tuple[str, ...]]) -> None:
    """Columns are as wide as the first rows need, so that a long replay streams."""
    first = [head, *islice(rows, _ROWS_TO_MEASURE)]
    widths = [max(map(len, column)) for column in zip(*first, strict=True)]
    for row in chain(first, rows):
        print("  ".join(map(str.ljust, row, widths)).rstrip())


def print_warnings(warnings: Iterable[Exception]) -> None:
    for warning in warnings:
        print(f"bide: warning: {warning}", file=sys.stderr)

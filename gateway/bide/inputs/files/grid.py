"""Finds the table in a text file: its separator, its header, and where its rows begin."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import accumulate, islice
from statistics import median_high

from bide.inputs.dates import is_clock, is_date
from bide.inputs.files.intake import Intake
from bide.inputs.limits import MAX_HEADING_ROWS, SAMPLE_ROWS
from bide.inputs.names import TIME_KEYS, keyword
from bide.inputs.numerals import is_numeral

Row = list[str]
# Rows, after the number of the line on which each begins.
Block = tuple[Sequence[int], list[Row]]

# Rarest first: a comma may be a decimal mark, and a space may lie within any cell.
_SEPARATORS = "\t;|, "
_LINES_TO_COMPARE = 200
_BLOCK_ROWS = 500
_EPOCH = re.compile(r"\s*1\d{9}(\d{3}){0,3}([.,]\d+)?\s*")
_TWO_NUMBERS = re.compile(r"\d +-?\d")
_EXCEL_HINT = re.compile(r'"?sep=(.)"?\s*', re.IGNORECASE)


@dataclass
class Grid:
    """Where a table lies in its file, with a sample of its rows."""

    intake: Intake
    separator: str
    header: Row | None = None
    units: Row = field(default_factory=list)
    # The upper half of a heading that takes two rows.
    above_header: Row = field(default_factory=list)
    # How many rows come before the first reading, the header among them.
    heading_rows: int = 0
    # The first rows of readings, by line number.
    sample: dict[int, Row] = field(default_factory=dict)

    def rows(self) -> Iterator[tuple[int, Row]]:
        """Each row below the heading, with its line number."""
        return islice(numbered_rows(self.intake, self.separator), self.heading_rows, None)

    def blocks(self) -> Iterator[Block]:
        """The rows below the heading, in blocks."""
        above = self.heading_rows
        for lines, rows in _blocks(self.intake, self.separator):
            if above < len(rows):
                yield lines[above:], rows[above:]
            above = max(0, above - len(rows))

    def column(self, index: int) -> list[str]:
        """The cells of the sample that are not empty."""
        cells = (row[index].strip() for row in self.sample.values() if index < len(row))
        return [cell for cell in cells if cell]


def find_grid(intake: Intake, first_lines: list[str]) -> Grid:
    separator = intake.file.separator or intake.options.separator or find_separator(first_lines)
    numbered = list(islice(numbered_rows(intake, separator), MAX_HEADING_ROWS + SAMPLE_ROWS))
    rows = [row for _, row in numbered]
    grid = Grid(intake, separator)
    header_at, grid.heading_rows = _find_heading(rows[:MAX_HEADING_ROWS])
    if header_at is not None:
        grid.header = [cell.strip() for cell in rows[header_at]] or [""]
        grid.header[0] = grid.header[0].lstrip("#\ufeff ")
        above = rows[header_at - 1] if header_at else []
        if len(above) == len(grid.header) and not above[0] and not any(map(_is_value, above)):
            grid.above_header = above
        below = rows[header_at + 1 : header_at + 2]
        if below and not is_blank(below[0]) and not any(map(_is_value, below[0])):
            grid.units = [cell.strip(" ()[]") for cell in below[0]]
            grid.heading_rows += 1
    header = None if header_at is None else rows[header_at]
    body = numbered[grid.heading_rows :]
    grid.sample = {line: row for line, row in body if not is_blank(row) and row != header}
    if separator == " " and grid.header:
        _align_header(grid.header, next(iter(grid.sample.values()), []))
    if widths := [len(row) for row in grid.sample.values()]:
        # A stray separator shifts cells into the wrong columns, which must not mislead.
        widest = max(median_high(widths), len(intake.options.columns or grid.header or ()))
        grid.sample = {line: row for line, row in grid.sample.items() if len(row) <= widest}
    return grid


def numbered_rows(intake: Intake, separator: str) -> Iterator[tuple[int, Row]]:
    for lines, rows in _blocks(intake, separator):
        yield from zip(lines, rows, strict=True)


def _blocks(intake: Intake, separator: str) -> Iterator[Block]:
    with intake.file.lines() as lines:
        reader = csv.reader(
            _prepared(lines, separator), delimiter=separator, skipinitialspace=True, strict=True
        )
        while True:
            first, rows = reader.line_num + 1, list[Row]()
            try:
                rows += islice(reader, _BLOCK_ROWS)
            except csv.Error as error:
                # Yield the earlier rows first, so that a fault in them is reported first.
                *starts, line = _starts(first, rows)
                yield starts, rows
                raise intake.error(line, f"a quotation mark is unmatched ({error})") from None
            if not rows:
                return
            if reader.line_num < first + len(rows):
                yield range(first, first + len(rows)), rows
            else:
                intake.stats.note(f"{intake.file.name}: quoted cells run over several lines.")
                yield _starts(first, rows)[:-1], rows


def _starts(first: int, rows: list[Row]) -> list[int]:
    """The line on which each row begins, and then the next."""
    return list(accumulate((1 + "".join(row).count("\n") for row in rows), initial=first))


def is_blank(row: Row) -> bool:
    return not "".join(row).strip(" \t,;\0\x1a")


def is_epoch(cell: str) -> bool:
    return bool(_EPOCH.fullmatch(cell))


def find_separator(lines: list[str]) -> str:
    if hint := _EXCEL_HINT.fullmatch(lines[0]):
        return hint[1]
    scores = {
        separator: sum(
            _holds_readings(_split(line, separator)) for line in lines[:_LINES_TO_COMPARE]
        )
        for separator in _SEPARATORS
    }
    if not (best := max(scores.values())):
        return next((separator for separator in _SEPARATORS if separator in lines[0]), ",")
    found = next(separator for separator, score in scores.items() if score > best / 2)
    if found == " ":
        # The spaces may lie within times that are spelled in a way of their own.
        return next((each for each in _SEPARATORS if _fits_header(lines, each)), found)
    return found


def _fits_header(lines: list[str], separator: str) -> bool:
    header, row = _split(lines[0], separator), _split(lines[-1], separator)
    return len(header) == len(row) > 1 and any(keyword(cell) in TIME_KEYS for cell in header)


def _prepared(lines: Iterable[str], separator: str) -> Iterable[str]:
    if separator != " ":
        return lines
    # Not str.split(), which would also split at the no-break space in "1 000".
    return (line.replace("\t", " ").strip(" \n") + "\n" for line in lines)


def _split(line: str, separator: str) -> Row:
    try:
        lines = _prepared([line], separator)
        return next(csv.reader(lines, delimiter=separator, skipinitialspace=True), [])
    except csv.Error:
        return []


def _is_value(cell: str) -> bool:
    return is_numeral(cell) or is_date(cell)


def _date_index(row: Row) -> int | None:
    return next((at for at, cell in enumerate(row) if is_epoch(cell) or is_date(cell)), None)


def _holds_readings(row: Row) -> bool:
    if len(row) < 2:
        return False
    if _date_index(row) is not None:
        return True
    # Numbers with spaces between them show that the line was split at the wrong sign.
    return any(map(is_numeral, row)) and not any(map(_TWO_NUMBERS.search, row))


def _filled(row: Row) -> int:
    return sum(bool(cell.strip()) for cell in row)


def _find_heading(rows: list[Row]) -> tuple[int | None, int]:
    """The header's index, and how many rows there are up to and including it."""
    named = [
        at
        for at, row in enumerate(rows)
        if any(keyword(cell) in TIME_KEYS for cell in row) and _date_index(row) is None
    ]
    readings = [at for at, row in enumerate(rows) if at not in named and _holds_readings(row)]
    if not readings:
        header_at = max(range(len(rows)), key=lambda at: _filled(rows[at]))
        return header_at, header_at + 1
    # Lines above the table may hold dates and numbers too, but in other columns than readings do.
    shapes = {at: (_date_index(rows[at]), len(rows[at])) for at in readings}
    usual_date, usual_width = Counter(reversed(shapes.values())).most_common(1)[0][0]
    first = next(at for at in readings if shapes[at] == (usual_date, usual_width))
    candidates = [at for at in named if at < readings[-1] and _filled(rows[at]) > 1] or [
        at
        for at in range(first)
        if _filled(rows[at]) >= usual_width / 2
        and (at not in readings or (usual_date is not None and shapes[at][0] is None))
    ]
    if not candidates:
        return None, next(at for at in readings if shapes[at][0] == usual_date)
    # Take the row with the most distinct names. One that repeats a name labels groups of columns.
    header_at = max(candidates, key=lambda at: len({cell.strip() for cell in rows[at]} - {""}))
    return header_at, header_at + 1


def _align_header(header: Row, row: Row) -> None:
    """Where spaces separate cells, they also split a time that has only one name."""
    if not header[0]:
        del header[0]  # It was the # of a comment.
    at = _date_index(row)
    if at is not None and len(row) > len(header) and is_clock("".join(row[at + 1 : at + 2])):
        header[at + 1 : at + 1] = [""] * min(2, len(row) - len(header))

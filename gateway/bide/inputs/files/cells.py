"""Reads a table's numbers, once its decimal mark is known."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import islice

from bide.inputs.files.columns import Columns
from bide.inputs.files.grid import Grid, Row
from bide.inputs.files.headings import stated_unit
from bide.inputs.files.intake import Intake
from bide.inputs.limits import MAX_CACHED_CELLS
from bide.inputs.numerals import is_numeral, proven_mark, read_number
from bide.inputs.problems import UnreadableError, quote
from bide.inputs.units import conversion, converter, known_unit

_WHOLE = re.compile(r"\s*-?\d+")
_POSSIBLE_PLACEHOLDER = re.compile(r"-200([.,]0+)?|(-99|9{4,})([.,][09]+)?")


class Cells(dict[str, float | None]):
    """Maps a cell's text to its value. It caches, since a look-up is faster than parsing."""

    def __init__(self, intake: Intake, mark: str | None, unit: str) -> None:
        self.mark = mark
        self.unit = unit
        self._intake = intake
        self._missing_texts = intake.missing_texts
        self._missing_numbers = intake.missing_numbers

    def __missing__(self, text: str) -> float | None:
        if self._missing_texts and text.strip().lower() in self._missing_texts:
            return None
        value, unit = read_number(text, self.mark)
        if value in self._missing_numbers:
            value = None
        elif value is not None and unit and unit != self.unit:
            if not (convert := converter(unit, self.unit)):
                raise UnreadableError("another unit", quote(text))
            value = convert(value)
        elif value is not None and value <= -999:
            self._intake.check_placeholder(value)
        if len(self) < MAX_CACHED_CELLS:
            self[text] = value
        return value


def cell_readers(grid: Grid, columns: Columns) -> list[Cells]:
    """A reader for each column of values, with its own decimal mark or else the table's."""
    given = grid.intake.options.decimal
    samples = [dict.fromkeys(grid.column(at)) for at in columns.values]
    marks = [given or _commonest_mark(cells) for cells in samples]
    overall = next(iter(Counter(filter(None, marks)).most_common(1)), (None,))[0]
    overall = overall or _first_mark(grid, columns)
    shared: dict[tuple[str | None, str], Cells] = {}
    readers = []
    for at, cells, mark in zip(columns.values, samples, marks, strict=True):
        unit = _column_unit(columns.names[at], stated_unit(grid, columns, at), cells)
        key = (mark or overall, unit)
        readers.append(shared.setdefault(key, Cells(grid.intake, *key)))
    _warn_of_placeholders(grid, columns)
    return readers


def _column_unit(name: str, stated: str, cells: Iterable[str]) -> str:
    """The unit to which cells that state their own, such as 800 W and 1.2 kW, are converted."""
    written = [
        read_number(cell)[1] for cell in cells if not cell[-1].isdigit() and is_numeral(cell)
    ]
    first = next(filter(None, written), "")
    if not first or converter(first, stated):
        return known_unit(stated) or ""
    return conversion(name, first).unit if len(set(written)) > 1 else first


def _commonest_mark(cells: Iterable[str]) -> str | None:
    marks = Counter(islice(filter(None, map(proven_mark, cells)), 25))
    return marks.most_common(1)[0][0] if marks else None


def _first_mark(grid: Grid, columns: Columns) -> str | None:
    for _, row in grid.rows():
        for at in columns.values:
            if at < len(row) and (mark := proven_mark(row[at])):
                return mark
    return None


def _warn_of_placeholders(grid: Grid, columns: Columns) -> None:
    """Values such as -200 can be real, so warn only of one that recurs in the first rows."""
    cells = (cell for at in columns.values for cell in grid.column(at))
    for cell, count in Counter(filter(_POSSIBLE_PLACEHOLDER.fullmatch, cells)).most_common(1):
        if count > 1:
            grid.intake.warn_of_placeholder(float(cell.replace(",", ".")))


def rejoinings(row: Row, columns: Columns) -> list[Row]:
    """Up to two ways to make a long row fit, if commas split its numbers as well as its cells."""
    values = set(columns.values)
    dead_ends: set[tuple[int, int]] = set()

    def complete(start: int, joins: int) -> Iterator[Row]:
        if joins == 0:
            yield row[start:]
            return
        done = len(row) - columns.width - joins
        for at in range(start, len(row) - 1):
            splits = _WHOLE.fullmatch(row[at]) and row[at + 1].strip().isdigit()
            if splits and at - done in values and (at, joins) not in dead_ends:
                dead_ends.add((at, joins))
                for rest in complete(at + 2, joins - 1):
                    dead_ends.discard((at, joins))
                    yield [*row[start:at], f"{row[at]},{row[at + 1].strip()}", *rest]

    extra = len(row) - columns.width
    return list(islice(complete(0, extra), 2)) if extra <= min(len(values), 200) else []

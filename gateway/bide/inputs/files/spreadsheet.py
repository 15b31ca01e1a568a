"""Excel workbooks. openpyxl reads the sheet, and it is passed to the table reader as text."""

import csv
import re
import warnings
from collections.abc import Iterable, Iterator
from datetime import date, datetime, time, timedelta
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

from bide.errors import UsageError, suggest
from bide.inputs.dates import is_date
from bide.inputs.limits import MAX_HEADING_ROWS
from bide.inputs.numerals import is_numeral
from bide.inputs.problems import listed

if TYPE_CHECKING:
    from openpyxl import Workbook

ZIP_SIGNATURE = b"PK\x03\x04"
# As text, 1.234 could be taken for a thousand and more.
_LIKE_THOUSANDS = re.compile(r"-?\d{1,3}\.\d{3}")


def write_as_text(workbook: Path, name: str, sheet: str | None, target: Path) -> None:
    """Write the sheet of this name, or else the only one with readings, with tabs between cells."""
    from openpyxl import load_workbook

    with workbook.open("rb") as source, warnings.catch_warnings():
        # openpyxl warns of each style and extension that it leaves out.
        warnings.simplefilter("ignore")
        try:
            book = load_workbook(source, read_only=True, data_only=True)
            rows = _rows(book, _choose_sheet(book, name, sheet))
            with target.open("w", encoding="utf-8", newline="") as text:
                csv.writer(text, delimiter="\t", lineterminator="\n").writerows(rows)
        except UsageError:
            raise
        # openpyxl lets out the errors of zipfile, of its XML parser and of its own checks.
        except Exception as error:
            raise UsageError(
                f"{name} is a zip or a spreadsheet, but not a readable .xlsx ({error}); "
                "unpack it, or save it as .xlsx or CSV"
            ) from None


def _choose_sheet(book: "Workbook", name: str, wanted: str | None) -> str:
    titles = [sheet.title for sheet in book.worksheets]
    if wanted is not None:
        if found := next((each for each in titles if each.lower() == wanted.lower()), None):
            return found
        raise UsageError(f"{name} has no sheet {wanted!r}; {suggest(wanted, titles)}")
    starts = {
        sheet.title: list(islice(_rows(book, sheet.title), 2 * MAX_HEADING_ROWS))
        for sheet in book.worksheets
        if sheet.sheet_state == "visible"
    }
    filled = [title for title, rows in starts.items() if any(map(any, rows))]
    candidates = [title for title in filled if _has_readings(starts[title])] or filled or titles[:1]
    if len(candidates) > 1:
        raise UsageError(f"{name} has the sheets {listed(candidates)}; choose one with --sheet")
    return candidates[0]


def _has_readings(rows: Iterable[list[str]]) -> bool:
    """Whether some row has a number beside a date, or beside another number."""
    return any(
        any(map(is_numeral, row)) and sum(is_numeral(cell) or is_date(cell) for cell in row) > 1
        for row in rows
    )


def _rows(book: "Workbook", title: str) -> Iterator[list[str]]:
    sheet = book[title]
    # Some programs store a wrong size for the sheet, and openpyxl would stop there.
    sheet.reset_dimensions()
    width = 0
    for row in sheet.iter_rows(values_only=True):
        cells = list(map(_as_text, row))
        while cells and not cells[-1]:
            cells.pop()
        width = max(width, len(cells))
        yield cells + [""] * (width - len(cells))


def _as_text(value: object) -> str:
    match value:
        case None:
            return ""
        case datetime() if value.time() == time():
            return value.date().isoformat()  # Its time of day may be in the next column.
        case date() | time():
            return value.isoformat()
        case timedelta():
            seconds = round(value.total_seconds())
            return f"{seconds // 3600}:{seconds // 60 % 60:02}:{seconds % 60:02}"
        case float():
            return repr(value) + "0" * bool(_LIKE_THOUSANDS.fullmatch(repr(value)))
    return " ".join(str(value).splitlines())

"""Finds the column, or the columns, that hold a table's times."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from operator import itemgetter

from bide.inputs.dates import is_clock, is_date, split_time
from bide.inputs.files.grid import Grid, Row, is_epoch
from bide.inputs.names import TIME_KEYS, keyword
from bide.inputs.numerals import is_numeral
from bide.inputs.problems import quote

_PARTS = ("year", "month", "day", "hour", "minute", "second")
_SHORT_PARTS = {
    **dict.fromkeys(("yy", "yyyy", "yr"), "year"),
    **dict.fromkeys(("mm", "mo", "mon"), "month"),
    **dict.fromkeys(("dd", "dy"), "day"),
    **dict.fromkeys(("hh", "hr"), "hour"),
}
_SHORT_MINUTE, _SHORT_SECOND = ("mm", "mi", "min", "mn"), ("ss", "sec")
_TIME_OF_DAY_KEY = re.compile(r"(local_)?time(_(of_day|local|utc|gmt|hh_?mm)(_?\d.*)?)?|hhmm(ss)?")
_HOLDS_CLOCK = re.compile(r"\D{0,8}\d\d?[:h]\d\d(:\d\d)?\D{0,12}")
_DURATION_WORDS = {"duration", "runtime", "uptime", "length", "elapsed"}
_TIME_WORDS = {"time", "timestamp", "epoch", "unix", "ts", "t", "seconds", "millis", "elapsed"}
_UNIT_WORDS = {
    "s": "s",
    "sec": "s",
    "seconds": "s",
    "ms": "ms",
    "millis": "ms",
    "us": "us",
    "ns": "ns",
}
_COMPACT = re.compile(r"(199\d|20\d\d)(0\d|1[0-2])[0-3]\d([0-2]\d([0-5]\d){0,2})?")
_CELLS_TO_TEST = 40


@dataclass(frozen=True)
class TimeColumns:
    indices: tuple[int, ...]
    # Joins the cells, if there are several.
    template: str = ""
    style: str | None = None
    # Of the date's numbers, if they come from columns of their own.
    order: str | None = None

    def getter(self) -> Callable[[Row], str]:
        cells = itemgetter(*self.indices)
        if len(self.indices) == 1:
            return cells
        join = self.template.format
        if self.order is None:
            return lambda row: join(*cells(row))
        # pandas writes whole numbers as 6.0 if their column has a gap.
        return lambda row: join(*(cell.strip().removesuffix(".0") for cell in cells(row)))


class _Candidates:
    """A table's columns, those with the likeliest names for a time first."""

    def __init__(self, grid: Grid, names: dict[int, str]) -> None:
        self.names = names
        self.rows = min(len(grid.sample), _CELLS_TO_TEST)
        self.keys = {at: keyword(name) for at, name in names.items()}
        self.named = [at for key in TIME_KEYS for at in names if self.keys[at] == key]
        self.all = self.named + [at for at in names if at not in self.named]
        self.cells = {at: grid.column(at)[:_CELLS_TO_TEST] for at in names}

    def mostly(self, test: Callable[[str], object], among: list[int]) -> list[int]:
        return [
            at
            for at in among
            if 2 * sum(map(bool, map(test, self.cells[at]))) >= len(self.cells[at]) > 0
        ]


def find_time_columns(grid: Grid, names: dict[int, str], chosen: int | None) -> TimeColumns | None:
    columns = _Candidates(grid, names)
    keys = columns.keys
    allowed = columns.all if chosen is None else [chosen]
    dates = columns.mostly(is_date, allowed)
    for at in dates:
        if any(map(_has_clock, columns.cells[at])):
            return TimeColumns((at,))
    counts = columns.mostly(is_numeral, allowed)
    hinted = [at for at in counts if at in columns.named or _TIME_WORDS & _words(keys[at])]
    for at in columns.mostly(is_epoch, hinted):
        return _counted(grid, at, keys[at])
    dates += [at for at in counts if keys[at] == "date"]
    if dates:
        return _date_and_clock(grid, columns, dates, chosen)
    if chosen is None and (parts := _from_parts(keys)):
        return parts
    # A name alone will do, so that a message can show what is wrong with the cells. A column
    # named T comes last: it is more often a temperature.
    by_name = columns.named if chosen is None else [chosen]
    for at in (*by_name, *columns.mostly(is_epoch, counts), *hinted):
        return _counted(grid, at, keys[at])
    return None


def _date_and_clock(
    grid: Grid, columns: _Candidates, dates: list[int], chosen: int | None
) -> TimeColumns:
    # 10.11.12 may be a date or a time of day: go by the names, and failing that by the order.
    clock_like = columns.mostly(is_clock, dates)
    date = min(dates, key=lambda at: ("date" not in columns.keys[at], at in clock_like, at))
    others = [at for at in columns.all if at != date]
    numbers = columns.mostly(is_numeral, others)
    # 10.30 is a time of day only if its column's name says so.
    clocks = [
        at
        for at in columns.mostly(is_clock, others)
        if at in columns.named or at not in numbers or _TIME_OF_DAY_KEY.fullmatch(columns.keys[at])
    ]
    alone = (
        _counted(grid, date, "date") if columns.mostly(is_numeral, [date]) else TimeColumns((date,))
    )
    if clocks:
        halves = columns.mostly(lambda cell: cell.upper() in ("AM", "PM"), others)
        indices = (date, clocks[0], *halves[:1])
        return TimeColumns(indices, " ".join(["{}"] * len(indices)))
    parts = _find_parts({at: columns.keys[at] for at in sorted(others)})
    # Beside a date, "hr" may be a heart rate, or humidity in French.
    if "hour" in parts and (columns.keys[parts["hour"]] != "hr" or "minute" in parts):
        return _joined([date], "{}", parts)
    unread = next((at for at in others if _is_time_of_day(columns, at)), None)
    if unread is None or chosen is not None:
        return alone
    if grid.intake.options.time_format:
        return TimeColumns((date, unread), "{} {}")
    raise grid.intake.error(
        next(iter(grid.sample)),
        f"cannot tell which time of day {quote(columns.cells[unread][0])} is, in the time column "
        f"{quote(columns.names[unread])}; pass a pattern for the date and the time, such as "
        "--time-format '%Y-%m-%d %H%M', or name the dates with --time-column to use them alone",
    )


def _is_time_of_day(columns: _Candidates, at: int) -> bool:
    """Whether leaving this column out would put all of a day's readings at midnight."""
    key = columns.keys[at]
    if _TIME_OF_DAY_KEY.fullmatch(key):
        return bool(columns.cells[at])
    # A column of remarks may mention a time too, but not in every row.
    clocks = sum(bool(_HOLDS_CLOCK.fullmatch(cell)) for cell in columns.cells[at])
    return clocks == columns.rows and not _words(key) & _DURATION_WORDS


def _words(key: str) -> set[str]:
    return set(key.split("_"))


def _has_clock(cell: str) -> bool:
    written = split_time(cell)
    return bool(written and written.clock)


def _find_parts(keys: dict[int, str]) -> dict[str, int]:
    """The columns of the year, month, day, hour, minute and second, as far as there are any."""
    parts = {key: at for at, key in keys.items() if key in _PARTS}
    for at, key in keys.items():
        # The second "mm" of "YY MM DD hh mm" has been given a number.
        short = key.removesuffix(f"_{at + 1}")
        # "min" or "mm" is the minute only right after the hour. Elsewhere it may be a reading.
        if short in _SHORT_MINUTE and parts.get("hour") == at - 1:
            parts.setdefault("minute", at)
        elif short in _SHORT_SECOND and parts.get("minute") == at - 1:
            parts.setdefault("second", at)
        elif short in _SHORT_PARTS:
            parts.setdefault(_SHORT_PARTS[short], at)
    return parts


def _from_parts(keys: dict[int, str]) -> TimeColumns | None:
    parts = _find_parts(keys)
    if not all(part in parts for part in _PARTS[:3]):
        return None
    return replace(_joined([parts[part] for part in _PARTS[:3]], "{}-{}-{}", parts), order="ymd")


def _joined(date: list[int], template: str, parts: dict[str, int]) -> TimeColumns:
    """A date, with whichever of hour, minute and second have columns."""
    if "hour" not in parts:
        return TimeColumns(tuple(date), template)
    clock = ":".join("{:0>2}" if part in parts else "00" for part in _PARTS[3:])
    indices = (*date, *(parts[part] for part in _PARTS[3:] if part in parts))
    return TimeColumns(indices, f"{template} {clock}")


def _counted(grid: Grid, at: int, key: str) -> TimeColumns:
    """Times written as numbers. The column's name or its cells may show how they count."""
    cells = [cell for cell in grid.column(at) if is_numeral(cell)]
    if grid.intake.options.time_format or not cells:
        return TimeColumns((at,))
    if unit := next((unit for word, unit in _UNIT_WORDS.items() if word in _words(key)), None):
        return TimeColumns((at,), style=unit)
    if all(map(_COMPACT.fullmatch, cells)):
        return TimeColumns((at,), style="compact")
    # A spreadsheet counts days since 1900, which puts 1982 to 2064 in this range.
    days = all(re.fullmatch(r"[3-5]\d{4}([.,]\d+)?", cell) for cell in cells)
    if days and ("date" in key or not all(map(str.isdigit, cells))):
        raise grid.intake.error(
            next(iter(grid.sample)),
            f"the time {quote(cells[0])} may be a spreadsheet's day number, or seconds; "
            "pass --time-format excel or --time-format s",
        )
    return TimeColumns((at,))

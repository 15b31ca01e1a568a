"""Decides what each column of a table is for."""

import re
from dataclasses import dataclass, field

from bide.errors import UsageError, suggest
from bide.inputs.dates import is_date
from bide.inputs.files.grid import Grid
from bide.inputs.files.known_tables import KnownTable, recognise
from bide.inputs.files.time_columns import TimeColumns, find_time_columns
from bide.inputs.names import FIELD_KEYS, SOURCE_KEYS, is_source_id, keyword, printable
from bide.inputs.numerals import is_missing, read_number
from bide.inputs.problems import UnreadableError, listed, quote
from bide.inputs.units import COMMON_UNITS

_LEFT_OUT = "-"
_FRACTION = re.compile(r"[.,]\d*[1-9]")
_DIGIT = re.compile(r"\d")
_VALUE_KEYS = ("value", "reading", "val")
# These name a source only if their values recur, since "id" may as well number the rows.
_WEAK_SOURCE_WORDS = ("id", "name", "location", "room", "site", "host", "topic", "place")


@dataclass
class Columns:
    """The role of each column of a table, by its index."""

    known: KnownTable
    width: int
    # By index. Columns that are left out have no entry.
    names: dict[int, str]
    time: TimeColumns
    source: int | None = None
    # In a long table, the columns that give the name and the unit of each row's one value.
    field_name: int | None = None
    unit: int | None = None
    values: list[int] = field(default_factory=list)
    # Tags, if they prove to stay the same for each source.
    labels: list[int] = field(default_factory=list)
    unused: list[int] = field(default_factory=list)


def find_columns(grid: Grid) -> Columns:
    options, file = grid.intake.options, grid.intake.file
    known = KnownTable() if options.columns else recognise(grid)
    header = list(options.columns or known.names or grid.header or ())
    _check_header(grid, header)
    names = {
        at: name for at, name in _name(grid, header).items() if keyword(name) not in known.left_out
    }
    time = find_time_columns(grid, names, _chosen(grid, names, options.time_column))
    if time is None:
        raise UsageError(
            f"{file.name}: no column of times among {listed(list(names.values()))}; "
            "name it with --time-column"
        )
    _keep_timed_rows(grid, time)
    _warn_of_repeated_names(grid, header, {at: names[at] for at in names if at not in time.indices})
    columns = Columns(known, len(header), names, time)
    tags = [at for at, name in names.items() if keyword(name) in known.tags]
    free = {at: keyword(names[at]) for at in names if at not in (*time.indices, *tags)}
    texts = [at for at in free if names[at] not in known.numeric and not _is_numeric(grid, at)]
    columns.source = _chosen(grid, names, options.source_column)
    free = {at: key for at, key in free.items() if at != columns.source}
    _assign(grid, columns, free, [at for at in texts if at in free])

    used = (*columns.values, columns.source, columns.field_name, columns.unit)
    columns.labels = tags + [at for at in free if at in texts and at not in used]
    columns.unused = [at for at in free if at not in (*used, *texts)]
    if not columns.values:
        raise UsageError(
            f"{file.name}: no column holds numbers; it has {listed(list(names.values()))}"
        )
    return columns


def _keep_timed_rows(grid: Grid, time: TimeColumns) -> None:
    """Footers, such as a row of totals, say nothing about what the columns hold."""
    at = time.indices[0]
    timed = {line: row for line, row in grid.sample.items() if _DIGIT.search("".join(row[at:][:1]))}
    grid.sample = timed or grid.sample


def _check_header(grid: Grid, header: list[str]) -> None:
    intake = grid.intake
    if not grid.sample:
        raise UsageError(f"{intake.file.name} has no readable row: nothing follows its header")
    line, row = max(list(grid.sample.items())[:10], key=lambda numbered: len(numbered[1]))
    if not header:
        raise intake.error(
            line,
            f"no header names the {len(row)} columns of {quote(grid.separator.join(row))}; "
            "name them with --columns, such as --columns time,source,temperature. "
            "One must be a time, and - leaves a column out",
        )
    widths = {len(row) for row in grid.sample.values()}
    if intake.options.columns and len(header) not in widths and not intake.options.decimal:
        raise intake.error(line, f"--columns names {len(header)} columns, but there are {len(row)}")


def _name(grid: Grid, header: list[str]) -> dict[int, str]:
    names: dict[int, str] = {}
    for at, cell in enumerate(header):
        name = printable(cell).lower()
        if name == _LEFT_OUT:
            continue
        if not keyword(name):
            # A data frame's index has no name. It matters only if it holds the times.
            if not any(map(keyword, grid.column(at))) or (at == 0 and not _has_dates(grid, at)):
                continue
            name = f"column_{at + 1}"
        names[at] = f"{name}_{at + 1}" if name in names.values() else name
    return names


def _warn_of_repeated_names(grid: Grid, header: list[str], names: dict[int, str]) -> None:
    for at, name in names.items():
        if name == f"{(own := printable(header[at]).lower())}_{at + 1}":
            grid.intake.warn(f"column {at + 1} is also named {own!r}, and was read as {name!r}.")


def _has_dates(grid: Grid, at: int) -> bool:
    return any(map(is_date, grid.column(at)[:10]))


def _chosen(grid: Grid, names: dict[int, str], wanted: str | None) -> int | None:
    if wanted is None:
        return None
    for at, name in names.items():
        if name == printable(wanted).lower():
            return at
    hint = suggest(wanted, names.values())
    raise UsageError(f"{grid.intake.file.name} has no column {wanted!r}; {hint}")


def _first(keys: dict[int, str], wanted: tuple[str, ...]) -> int | None:
    return next((at for name in wanted for at, key in keys.items() if key == name), None)


def _is_numeric(grid: Grid, at: int) -> bool:
    """A column that starts out empty, or with many errors, may well hold readings."""
    missing = grid.intake.missing_texts
    cells = {
        cell for cell in grid.column(at) if not is_missing(cell) and cell.lower() not in missing
    }
    numbers = 0
    for cell in cells:
        try:
            read_number(cell)
        except UnreadableError:
            continue
        numbers += 1
        if 5 * numbers >= len(cells):
            break
    return 5 * numbers >= len(cells)


def _assign(grid: Grid, columns: Columns, free: dict[int, str], texts: list[int]) -> None:
    """Share the free columns out: the source, a long table's field and unit, and the values."""
    value = _first(free, _VALUE_KEYS)
    if value is not None:
        columns.unit = _first(free, ("unit", "units", "unit_of_measurement"))
        texts = [at for at in texts if at not in (value, columns.unit)]
        columns.field_name = _first({at: free[at] for at in texts}, FIELD_KEYS)
        if columns.field_name is None:
            # A lone column named "sensor" names sources, even if they are called "temperature".
            others = (at for at in texts if len(free) > 2 or free[at] not in SOURCE_KEYS)
            columns.field_name = next((at for at in others if _names_quantities(grid, at)), None)
    free = {at: key for at, key in free.items() if at not in (columns.field_name, columns.unit)}
    if columns.source is None:
        columns.source = _find_source(grid, columns, free, texts)
        # A column named "source" that does not name the sources holds no readings either.
        free = {at: key for at, key in free.items() if key != "source"}
    free = {at: key for at, key in free.items() if at != columns.source}
    if value is not None and columns.field_name is None:
        others = (at for at in texts if at in free)
        columns.field_name = next((at for at in others if _separates(grid, columns, at)), None)
    is_long = columns.field_name is not None
    columns.values = [at for at in free if at == value or not (is_long or at in texts)]


def _names_quantities(grid: Grid, at: int) -> bool:
    return any(keyword(cell) in (*COMMON_UNITS, "temp") for cell in set(grid.column(at)))


def _find_source(
    grid: Grid, columns: Columns, free: dict[int, str], texts: list[int]
) -> int | None:
    numeric = [at for at in free if at not in texts]
    # A column named "room" or "sensor" may as well hold that room's or that sensor's readings.
    candidates = {
        at: key
        for at, key in free.items()
        if (cells := grid.column(at))
        and (
            at in texts
            or key == "source"
            or ([at] != numeric and not any(map(_FRACTION.search, cells)))
        )
    }
    if (named := _first(candidates, SOURCE_KEYS)) is not None:
        rivals = {
            at: key
            for at, key in candidates.items()
            if at != named and (key in SOURCE_KEYS or is_source_id(key))
            # "sensor" may also hold readings, or name the field of a long table's value.
            if key != "sensor" or (at in texts and _first(free, _VALUE_KEYS) is None)
        }
        return _check_source(grid, named, rivals) if free[named] == "source" else named
    likely = []
    for at, key in candidates.items():
        cells, word = grid.column(at), key.rpartition("_")[2]
        recurs = len(set(cells)) < len(cells)
        if is_source_id(key) and recurs and len(set(cells)) > 1:
            likely.append(at)
        elif word in _WEAK_SOURCE_WORDS and (at in texts or word == "id"):
            if recurs or (at in texts and len(cells) < 10):
                likely.append(at)
        elif (
            recurs and (at in texts or word in _WEAK_SOURCE_WORDS) and _separates(grid, columns, at)
        ):
            likely.append(at)
    return max(likely, key=lambda at: _separates(grid, columns, at), default=None)


def _check_source(grid: Grid, at: int, rivals: dict[int, str]) -> int:
    """A column named "source" may say where the data came from, and not which device took it.

    If it holds one text or only short codes, it gives way to a column such as "station" whose
    devices it would merge.
    """
    if not rivals or not _are_codes(set(grid.column(at))):
        return at
    rival = next(iter(rivals))
    # The whole file is read, since it may be sorted by station.
    rows = (row for _, row in grid.rows() if len(row) > max(at, rival))
    pairs = {(row[at].strip(), row[rival].strip()) for row in rows}
    pairs = {pair for pair in pairs if all(pair) and keyword(pair[0]) != "source"}
    own = {first for first, _ in pairs}
    if len(own) == len(pairs) or not _are_codes(own):
        return at
    if len({second for _, second in pairs}) == len(pairs):
        return rival
    if rivals[rival] == "sensor":
        return at  # Each source has several sensors, under the same names.
    raise UsageError(
        f"{grid.intake.file.name}: either 'source' or {rivals[rival]!r} may name the sources, and "
        "they group the rows differently; choose one with --source-column"
    )


def _are_codes(cells: set[str]) -> bool:
    return len(cells) == 1 or all(len(cell) <= 2 for cell in cells)


def _separates(grid: Grid, columns: Columns, at: int) -> bool:
    """Whether this column tells apart many rows that would otherwise be the same reading."""
    rows = [row for row in grid.sample.values() if len(row) >= columns.width]
    known = [
        i for i in (*columns.time.indices, columns.source, columns.field_name) if i is not None
    ]
    without, within = (
        {tuple(row[i] for i in key) for row in rows} for key in (known, [*known, at])
    )
    return len(within) >= 1.5 * len(without) > 0

"""CSV and its relatives: wide, with a column for each field, or long, with a row for each."""

from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from operator import getitem, itemgetter

from bide.core.rows import Rows
from bide.events import Reading
from bide.inputs.files.cells import cell_readers, rejoinings
from bide.inputs.files.columns import find_columns
from bide.inputs.files.grid import Grid, Row, find_grid, is_blank
from bide.inputs.files.headings import find_aliases, stated_unit
from bide.inputs.files.intake import Batch, Intake, Timed
from bide.inputs.files.labels import Labels
from bide.inputs.names import field_name, printable
from bide.inputs.numerals import proven_mark
from bide.inputs.problems import AmbiguousError, UnreadableError, listed, quote
from bide.inputs.timestamps import Timestamps
from bide.inputs.units import known_unit

_ANOTHER_TABLE = "another table begins, with other columns; put it in a file of its own"


def read(intake: Intake, first_lines: list[str]) -> Iterator[Batch]:
    return _Table(find_grid(intake, first_lines)).blocks()


@lru_cache(maxsize=256)
def _unit(cell: str) -> str:
    return known_unit(cell) or printable(cell)


class _Table:
    def __init__(self, grid: Grid) -> None:
        self._grid = grid
        self._intake = grid.intake
        self._columns = columns = find_columns(grid)
        self._names = [columns.names[at] for at in columns.values]
        self._readers = cell_readers(grid, columns)
        self._time_of = columns.time.getter()
        self._sources: dict[str, str] = {}
        self._labels = Labels()
        self._last_labels: dict[str, object] = {}
        self._units = {
            name: reader.unit or stated_unit(grid, columns, at)
            for at, name, reader in zip(columns.values, self._names, self._readers, strict=True)
        }
        self._aliases = find_aliases(grid, columns, self._units)
        self._units |= {alias.name: alias.conversion.unit for alias in self._aliases}
        self._uses_points = self._intake.options.decimal == "." or any(
            proven_mark(cell) == "." for at in columns.values for cell in grid.column(at)[:50]
        )
        self._intake.one_field_a_row = columns.field_name is not None
        self._is_plain = columns.field_name is None and columns.unit is None
        # The line of a row that is another table's header, or a footer if no reading follows.
        self._other_header: int | None = None

    def blocks(self) -> Iterator[Batch]:
        intake = self._intake
        time = self._columns.time
        times = intake.timestamps(self._all_times, time.style, self._time_heading(), time.order)
        intake.stats.skip("above the table", count=self._title_rows())
        for lines, rows in self._grid.blocks():
            numbered = zip(lines, rows, strict=True)
            yield self._by_column(rows, times) or list(self._by_row(numbered, times))
        self._finish_labels()

    def _by_column(self, rows: list[Row], times: Timestamps) -> Rows | None:
        """Read a block a column at a time. None if a row is irregular or has a new source."""
        columns = self._columns
        if not self._is_plain or self._other_header or set(map(len, rows)) != {columns.width}:
            return None
        cells = list(zip(*rows, strict=True))
        stem = self._intake.file.stem
        spellings = (stem,) * len(rows) if columns.source is None else cells[columns.source]
        labels_of, last_labels = self._label_getter(), self._last_labels
        if labels_of and list(map(labels_of, rows)) != list(map(last_labels.get, spellings)):
            return None
        if not (times_ms := times.read_all(list(map(self._time_of, rows)))):
            return None
        try:
            sources = list(map(self._sources.__getitem__, spellings))
            numbers = {
                name: list(map(reader.__getitem__, cells[at]))
                for at, name, reader in zip(columns.values, self._names, self._readers, strict=True)
            }
        except (KeyError, UnreadableError, AmbiguousError):
            return None
        for alias in self._aliases:
            numbers[alias.name] = list(map(alias.conversion.apply, numbers[alias.column]))
        self._intake.stats.rows += len(rows)
        return Rows(times_ms, sources, numbers)

    def _by_row(self, block: Iterable[tuple[int, Row]], times: Timestamps) -> Iterator[Timed]:
        # This loop may run for every row, so it does the usual case itself, with local names.
        intake, columns, sources = self._intake, self._columns, self._sources
        names, readers, time_of = self._names, self._readers, self._time_of
        width, source_at, field_at = columns.width, columns.source, columns.field_name
        cells_of = itemgetter(*columns.values, 0)  # The spare index makes it always give a tuple.
        read_time, is_plain = times.read, self._is_plain
        labels_of, last_labels = self._label_getter(), self._last_labels
        spelling, count = intake.file.stem, 0
        for line, row in block:
            try:
                if len(row) != width:
                    row = self._fit(row, line)
                if source_at is not None:
                    spelling = row[source_at]
                series = spelling if field_at is None else (spelling, row[field_at])
                time_ms = read_time(time_of(row), series)
                source = sources.get(spelling) or self._add_source(spelling)
                try:
                    values = dict(zip(names, map(getitem, readers, cells_of(row)), strict=False))
                except UnreadableError:
                    values = self._read_each_cell(row, line)
                if self._aliases or not is_plain:
                    values = self._rename(values, spelling, row, line)
                if labels_of and labels_of(row) != last_labels.get(spelling):
                    labels_of = self._see_labels(spelling, row)
            except UnreadableError as error:
                self._skip(row, line, error)
            except AmbiguousError as error:
                raise intake.error(line, error) from None
            else:
                if self._other_header:
                    raise intake.error(self._other_header, _ANOTHER_TABLE)
                count += 1
                yield time_ms, Reading(source, time_ms, values)
        intake.stats.rows += count

    def _label_getter(self) -> Callable[[Row], object] | None:
        labels = self._columns.labels
        return itemgetter(*labels) if labels else None

    def _see_labels(self, spelling: str, row: Row) -> Callable[[Row], object] | None:
        """Record a row's labels, and return a getter for the columns that may still be tags."""
        columns, names = self._columns, self._columns.names
        texts = [(names[at], row[at]) for at in columns.labels]
        self._labels.see(self._intake.source(spelling), texts)
        columns.labels = [at for at in columns.labels if names[at] not in self._labels.changing]
        labels_of = self._label_getter()
        self._last_labels[spelling] = labels_of and labels_of(row)
        return labels_of

    def _finish_labels(self) -> None:
        columns, intake = self._columns, self._intake
        changing = self._labels.make_tags()
        left_out = [
            name for at, name in columns.names.items() if at in columns.unused or name in changing
        ]
        if left_out:
            hint = "; --source-column picks one to name sources" if columns.source is None else ""
            intake.stats.note(f"{intake.file.name}: left out the columns {listed(left_out)}{hint}.")

    def _title_rows(self) -> int:
        return self._grid.heading_rows - bool(self._grid.header)

    def _time_heading(self) -> str:
        rows = (self._intake.options.columns or self._grid.header or (), self._grid.units)
        indices = self._columns.time.indices
        return " ".join(row[at] for row in rows for at in indices if at < len(row))

    def _all_times(self) -> Iterator[str]:
        last = max(self._columns.time.indices)
        return (self._time_of(row) for _, row in self._grid.rows() if len(row) > last)

    def _add_source(self, spelling: str) -> str:
        columns = self._columns
        facts = self._intake.source(spelling)
        if columns.field_name is None:
            facts.add_fields(self._units, self._units)
        if columns.source is not None:
            self._labels.see(facts, [(columns.names[columns.source], facts.name)])
        facts.on_change = columns.known.on_change
        self._sources[spelling] = facts.name
        return facts.name

    def _read_each_cell(self, row: Row, line: int) -> dict[str, float | None]:
        """One bad cell does not spoil the others in its row."""
        values: dict[str, float | None] = {}
        for at, name, reader in zip(self._columns.values, self._names, self._readers, strict=True):
            try:
                values[name] = reader[row[at]]
            except UnreadableError as error:
                values[name] = None
                self._intake.unreadable_value(line, name, error.detail)
        return values

    def _rename(
        self, values: dict[str, float | None], spelling: str, row: Row, line: int
    ) -> dict[str, float | None]:
        columns = self._columns
        for alias in self._aliases:
            values[alias.name] = alias.conversion.apply(values[alias.column])
        name = "value"
        if columns.field_name is not None:
            name = field_name(row[columns.field_name])
            if not name:
                raise UnreadableError("no field name")
            values = {name: values[self._names[0]]}
        units = self._intake.source(spelling).units
        if name in values:
            unit = "" if columns.unit is None else _unit(row[columns.unit])
            units[name] = units.get(name) or unit
            values[name] = self._intake.in_unit(values[name], unit, units[name], line, name)
        return values

    def _fit(self, row: Row, line: int) -> Row:
        """Bring a row to the header's width, if that cannot put a value in the wrong column."""
        columns, separator = self._columns, self._grid.separator
        if len(row) < columns.width:
            # Between spaces, an empty cell leaves no trace of where it was.
            if len(row) < 2 or (separator == " " and not columns.known.names):
                raise UnreadableError("too few cells", quote(separator.join(row)))
            if len(row) <= columns.values[-1]:
                name = self._intake.file.name
                self._intake.stats.note(
                    f"{name}: cells that short rows lack were taken as missing."
                )
            return row + [""] * (columns.width - len(row))
        if separator == "," and not self._uses_points and (ways := rejoinings(row, columns)):
            if self._intake.options.decimal is None:
                raise self._intake.error(
                    line,
                    f"{quote(','.join(row))} has {len(row)} cells under {columns.width} names. "
                    "It seems to have unquoted decimal commas, which cannot be told from the "
                    "commas between cells. Export it again with decimal points or quotes; or pass "
                    "--decimal comma to read only the rows that can be rejoined in just one way, "
                    "or --decimal point if these are whole numbers",
                )
            if len(ways) > 1:
                raise UnreadableError("ambiguous decimal commas", quote(",".join(row)))
            return ways[0]
        if not is_blank(row[columns.width :]):
            raise UnreadableError("too many cells", quote(separator.join(row)))
        return row

    def _skip(self, row: Row, line: int, error: UnreadableError) -> None:
        header = [cell.lower() for cell in self._grid.header or () if cell]
        cells = [cell.strip("\ufeff ").lower() for cell in row if cell.strip()]
        if is_blank(row):
            self._intake.stats.skip("empty")
        elif cells == header:
            self._intake.stats.skip("repeated header")
        elif len(set(cells) & set(header)) > max(1, len(header) / 2):
            raise self._intake.error(line, _ANOTHER_TABLE)
        else:
            if self._renames_values(row):
                self._other_header = self._other_header or line
            self._intake.skip(line, error)

    def _renames_values(self, row: Row) -> bool:
        """Whether the row repeats the heading of the times, but has a new one over some values."""
        columns = self._columns
        old, new = (
            {at: cell.strip("\ufeff ").lower() for at, cell in enumerate(cells) if cell.strip()}
            for cells in (self._grid.header or (), row)
        )
        if not all(at in old and new.get(at) == old[at] for at in columns.time.indices):
            return False
        return any(
            new.get(at, "")[:1].isalpha() and new[at] != old.get(at) for at in columns.values
        )

"""Many readings as columns, which spares the objects and calls that each would cost alone."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import compress, repeat
from operator import is_not
from typing import NamedTuple, cast

from msgspec import Struct

from bide.events import Reading


class Points(NamedTuple):
    """Values in order of time."""

    times_ms: Sequence[int]
    values: Sequence[float]


class Series(NamedTuple):
    """One source's rows, in order of time."""

    times_ms: Sequence[int]
    # When it had any value.
    usable_ms: Sequence[int]
    # Those that had any value, without the missing ones.
    fields: dict[str, Points]


class Rows(Struct):
    """Readings of the same fields and with no identity, each of which arrives at its own time."""

    times_ms: list[int]
    sources: list[str]
    columns: dict[str, list[float | None]]

    def __len__(self) -> int:
        return len(self.times_ms)

    def __iter__(self) -> Iterator[tuple[int, Reading]]:
        cells = zip(*self.columns.values(), strict=True)
        values = map(dict, map(zip, repeat(list(self.columns)), cells))
        return zip(self.times_ms, map(Reading, self.sources, self.times_ms, values), strict=True)

    def __getitem__(self, part: slice) -> "Rows":
        columns = {field: column[part] for field, column in self.columns.items()}
        return Rows(self.times_ms[part], self.sources[part], columns)

    def extend(self, later: "Rows") -> None:
        self.times_ms += later.times_ms
        self.sources += later.sources
        for field, column in self.columns.items():
            column += later.columns[field]

    def by_source(self) -> dict[str, Series]:
        places: defaultdict[str, list[int]] = defaultdict(list)
        for at, source in enumerate(self.sources):
            places[source].append(at)
        return {source: self._series(found) for source, found in places.items()}

    def _series(self, places: list[int]) -> Series:
        times_ms = [self.times_ms[at] for at in places]
        fields, presences = {}, []
        for field, column in self.columns.items():
            cells = [column[at] for at in places]
            present = list(map(is_not, cells, repeat(None)))
            if any(present):
                values = cast("list[float]", list(compress(cells, present)))
                fields[field] = Points(list(compress(times_ms, present)), values)
                presences.append(present)
        usable_ms = list(compress(times_ms, map(any, zip(*presences, strict=True))))
        return Series(times_ms, usable_ms, fields)

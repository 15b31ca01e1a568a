"""Many readings as columns, which spares the objects and calls that each would cost alone."""

from collections.abc import Iterator
from itertools import repeat

from msgspec import Struct

from bide.events import Reading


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

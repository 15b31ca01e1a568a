"""Many readings at once: a file's rows as columns, and runs of samples."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import repeat

from msgspec import Struct

from bide.events import Reading
from bide.records import Sample


class Rows(Struct):
    """Readings of the same fields and with no identity, each of which arrives at its own time."""

    times_ms: list[int]
    sources: list[str]
    columns: dict[str, list[float | None]]

    def __len__(self) -> int:
        return len(self.times_ms)

    def __iter__(self) -> Iterator[tuple[int, Reading]]:
        readings = map(Reading, self.sources, self.times_ms, self.values())
        return zip(self.times_ms, readings, strict=True)

    def __getitem__(self, part: slice) -> "Rows":
        columns = {field: column[part] for field, column in self.columns.items()}
        return Rows(self.times_ms[part], self.sources[part], columns)

    def values(self) -> Iterator[dict[str, float | None]]:
        """Each row's values, by field."""
        cells = zip(*self.columns.values(), strict=True)
        return map(dict, map(zip, repeat(list(self.columns)), cells))

    def extend(self, later: "Rows") -> None:
        self.times_ms += later.times_ms
        self.sources += later.sources
        for field, column in self.columns.items():
            column += later.columns[field]


def by_source(samples: Iterable[Sample]) -> dict[str, list[Sample]]:
    """One run for each source."""
    runs: defaultdict[str, list[Sample]] = defaultdict(list)
    for sample in samples:
        runs[sample.source].append(sample)
    return runs


def split_at(
    samples: Iterable[Sample], start_ms: int, end_ms: int
) -> tuple[list[Sample], list[Sample], list[Sample]]:
    """The samples from before this span, those within it, and those after it."""
    earlier, within, later = [], [], []
    for sample in samples:
        if sample.time_ms >= end_ms:
            later.append(sample)
        elif sample.time_ms >= start_ms:
            within.append(sample)
        else:
            earlier.append(sample)
    return earlier, within, later

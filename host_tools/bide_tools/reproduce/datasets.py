"""The public data sets, read from a folder that the user has filled."""

import gzip
import zlib
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from bide.core.times import SECOND_MS
from bide.errors import UsageError

_DEFAULT_FOLDER = Path("data")
# Later on the Intel motes' batteries fail, and their readings with them.
ROWS_PER_SOURCE = 20_000
# The longest windows take about 500 ticks.
_LEAST_ROWS = 2000

_MOTES = "intel_lab/Node*.txt*"
_FIELD = "intel_lab/temps_52motes_gapfilled.txt*"
_STATIONS = "sensorscope/stbernard-meteo-[0-9]*.txt*"
_NEEDED = {
    _MOTES: "Intel Berkeley Lab motes, a file each, from the benchmark of de Bruijn et al.",
    _FIELD: "Intel Berkeley Lab temperatures without gaps, a column for each mote",
    _STATIONS: "SensorScope Grand-St-Bernard stations, from the same benchmark",
}


@dataclass(frozen=True)
class Station:
    """One source's rows as they were recorded. A value that a row lacks is NaN."""

    name: str
    every_ms: int
    times_ms: NDArray[np.int64]
    fields: dict[str, NDArray[np.float64]]

    def complete(self, field: str) -> NDArray[np.float64]:
        """Give the readings with the gaps removed, as if one came at each tick."""
        values = self.fields[field]
        return values[np.isfinite(values)][:ROWS_PER_SOURCE]

    def heard(self) -> NDArray[np.bool_]:
        """For each tick from the first row on, whether a row came in it."""
        ticks = self.times_ms // self.every_ms
        ticks -= ticks.min()
        return np.bincount(ticks[ticks < ROWS_PER_SOURCE]) > 0


@dataclass(frozen=True)
class Datasets:
    motes: list[Station]
    stations: list[Station]
    # Ticks by motes.
    dense_field: NDArray[np.float64]

    def mote_temperatures(self) -> NDArray[np.float64]:
        """Give the motes' real temperatures, with a row for each tick and a column each."""
        columns = [mote.complete("temperature") for mote in self.motes]
        ticks = min(map(len, columns))
        return np.column_stack([column[:ticks] for column in columns])


def load(folder: Path | None) -> Datasets:
    found = folder_with(_NEEDED, folder)
    return Datasets(
        [_read_mote(path) for path in sorted(found.glob(_MOTES))],
        [_read_station(path) for path in sorted(found.glob(_STATIONS))],
        _read_field(min(found.glob(_FIELD))),
    )


def folder_with(needed: dict[str, str], given: Path | None) -> Path:
    """Check that the data folder has every file. `needed` describes each file pattern."""
    folder = given or _DEFAULT_FOLDER
    if absent := [pattern for pattern in needed if not any(folder.glob(pattern))]:
        place = f"--data {given}" if given else f"./{folder}"
        wanted = "".join(f"\n  {pattern}: {needed[pattern]}" for pattern in absent)
        raise UsageError(
            f"cannot find the public data sets in {place}. Put these in one folder, gzipped or"
            f" not, and name it with --data or BIDE_DATA:{wanted}"
        )
    return folder


def _read_mote(path: Path) -> Station:
    rows = [row for row in _rows(path) if len(row) == 8][:ROWS_PER_SOURCE]
    values = _array(path, [row[4:7] for row in rows], "float64")
    times = _array(path, [[f"{row[0]}T{row[1]}"] for row in rows], "datetime64[ms]")
    fields = dict(zip(("temperature", "humidity", "light"), values.T, strict=True))
    return _station(path, 30 * SECOND_MS, times[:, 0].astype(int), fields)


def _read_station(path: Path) -> Station:
    rows = [row for row in _rows(path) if len(row) == 17 and row[0].isdigit()]
    seconds, *values = _array(path, [[*row[7:9], *row[10:12]] for row in rows], "float64").T
    fields = dict(zip(("temperature", "light", "humidity"), values, strict=True))
    return _station(path, 120 * SECOND_MS, seconds.astype(int) * SECOND_MS, fields)


def _station(
    path: Path, every_ms: int, times_ms: NDArray[np.int64], fields: dict[str, NDArray[np.float64]]
) -> Station:
    # Only some stations have a sensor for solar radiation.
    fields = {name: each for name, each in fields.items() if np.isfinite(each).sum() >= _LEAST_ROWS}
    if "temperature" not in fields:
        raise UsageError(f"{path} is not the expected data set: it has too few temperatures")
    return Station(path.name.partition(".")[0], every_ms, times_ms, fields)


def _read_field(path: Path) -> NDArray[np.float64]:
    field = _array(path, [row for row in _rows(path) if row], "float64")
    if not np.isfinite(field).all():
        raise UsageError(f"{path} is not the expected data set: it has gaps")
    return field


def _rows(path: Path) -> list[list[str]]:
    try:
        with (gzip.open if path.suffix == ".gz" else open)(path, "rt", encoding="latin-1") as lines:
            return [line.split() for line in lines]
    except (OSError, EOFError, zlib.error) as error:
        raise UsageError(f"cannot read {path}: {error}") from None


def _array(path: Path, rows: list[list[str]], kind: str) -> NDArray[np.float64]:
    problem = f"fewer than {_LEAST_ROWS:,} rows have its columns"
    if len(rows) >= _LEAST_ROWS:
        try:
            return np.array(rows, dtype=kind)
        except ValueError as error:
            problem = str(error)
    raise UsageError(f"{path} is not the expected data set: {problem}")

"""The water temperatures and the pedestrians' tracks, from a folder that the user has filled."""

import csv
import gzip
import zlib
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from bide.errors import UsageError
from bide_tools.reproduce.datasets import folder_with

_WATER = "water/chicago_beach_sensors.csv*"
_TRACKS = "tracks/*obsmat.txt*"
_NEEDED = {
    _WATER: "the Chicago Park District's automated beach water sensors",
    _TRACKS: "pedestrians of the ETH and UCY sets, as obsmat files",
}
_LEAST_TEMPERATURES = 1000
# The sensors write 0, or a sentinel, when they are out of the water.
_COLDEST, _WARMEST = 0, 40
# Shorter tracks are of people who stand still, and are of no use for a route.
_LEAST_TRACK_METRES = 5


@dataclass(frozen=True)
class Recordings:
    # For each beach, in order of time.
    temperatures: list[NDArray[np.float64]]
    # For each pedestrian, a position every 0.4 s, as x + iy in metres.
    tracks: list[NDArray[np.complex128]]


def load(folder: Path | None) -> Recordings:
    found = folder_with(_NEEDED, folder)
    tracks = [track for path in sorted(found.glob(_TRACKS)) for track in _read_tracks(path)]
    return Recordings(_read_water(min(found.glob(_WATER))), tracks)


def _read_water(path: Path) -> list[NDArray[np.float64]]:
    beaches: dict[str, dict[datetime, float]] = {}
    rows = csv.DictReader(_lines(path), restval="")
    try:
        for row in rows:
            time, value = row["Measurement Timestamp"], float(row["Water Temperature"] or "nan")
            if time and _COLDEST < value < _WARMEST:
                when = datetime.strptime(time, "%m/%d/%Y %I:%M:%S %p")
                beaches.setdefault(row["Beach Name"], {})[when] = value
    except KeyError as error:
        raise _unexpected(path, f"it has no column {error}") from None
    except (ValueError, csv.Error) as error:
        raise _unexpected(path, f"line {rows.line_num}: {error}") from None
    series = [[value for _, value in sorted(beaches[name].items())] for name in sorted(beaches)]
    if not (found := [np.array(each) for each in series if len(each) >= _LEAST_TEMPERATURES]):
        raise _unexpected(path, f"no beach has {_LEAST_TEMPERATURES:,} temperatures")
    return found


def _read_tracks(path: Path) -> list[NDArray[np.complex128]]:
    people: dict[float, dict[float, complex]] = {}
    for number, line in enumerate(_lines(path), 1):
        try:
            if line.strip():
                frame, person, x, _, y, _, _, _ = np.asarray_chkfinite(line.split(), float)
                people.setdefault(person, {})[frame] = complex(x, y)
        except ValueError:
            raise _unexpected(path, f"line {number}: expected eight numbers") from None
    tracks = [np.array([each[frame] for frame in sorted(each)]) for each in people.values()]
    if not (found := [each for each in tracks if abs(each[-1] - each[0]) >= _LEAST_TRACK_METRES]):
        raise _unexpected(path, f"nobody walks {_LEAST_TRACK_METRES} m")
    return found


def _lines(path: Path) -> list[str]:
    try:
        opener = gzip.open if path.suffix == ".gz" else open
        with opener(path, "rt", encoding="utf-8-sig", errors="replace") as file:
            return file.read().splitlines()
    except (OSError, EOFError, zlib.error) as error:
        raise UsageError(f"cannot read {path}: {error}") from None


def _unexpected(path: Path, problem: str) -> UsageError:
    return UsageError(f"{path} is not the expected data set: {problem}")

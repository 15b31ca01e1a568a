"""`bide replay` of a long CSV file, against a loop that only parses the same file."""

import csv
import sys
import tempfile
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import NamedTuple

from bide.errors import BideError
from bide_tools.bench.figures import compared
from bide_tools.bench.processes import BIDE, run
from bide_tools.bench.weather import Weather
from bide_tools.report.tables import Row, Table


class Shape(NamedTuple):
    """A kind of query to replay."""

    name: str
    query: str
    options: tuple[str, ...] = ()
    # Whether its results must count every temperature in the file.
    counts_all: bool = True


_ENOUGH = "SELECT TIME_AVG(temperature) FROM * [ENOUGH 10 READINGS EACH] GROUP BY source"
_HOURLY = "SELECT AVG(temperature), MAX(humidity) FROM * [RANGE 1 HOUR]"
CLOCK = Shape("a clock window", f"{_HOURLY} GROUP BY source")
SHAPES = (
    CLOCK,
    Shape("with WHERE", f"{_HOURLY} WHERE humidity > 47 GROUP BY source", counts_all=False),
    Shape("with a preset", CLOCK.query, ("--sensor", "temperature=ds18b20")),
    Shape("ENOUGH 10", _ENOUGH),
    Shape("a rule", "IF temperature > 21.9 GROUP BY source THEN 'warm'", counts_all=False),
)
_MISSING = 0.1
_SOURCES = 100
_ROUNDS = 3
_BARE_LOOP = """
import csv, sys
from datetime import datetime

def main():
    with open(sys.argv[1], newline="") as file:
        rows = csv.reader(file)
        next(rows)
        for time, source, temperature, humidity in rows:
            datetime.fromisoformat(time)
            temperature and float(temperature), humidity and float(humidity)

main()
"""


def measure(rows: int = 1_000_000) -> Table:
    title = (
        f"CPU a row, start included: a time-ordered CSV of {_SOURCES} sources, with"
        f" {_MISSING:.0%} of the values missing. The baseline is a loop of csv, fromisoformat and"
        " float. Target: a ratio of at most 8, or 10 with a preset."
    )
    return Table("replay", title, replay(rows, SHAPES))


def replay(rows: int, shapes: Sequence[Shape]) -> list[Row]:
    with tempfile.TemporaryDirectory(prefix="bide-bench-") as name:
        path, log = Path(name, "readings.csv"), Path(name, "log")
        temperatures, measured = write_csv(path, rows), []
        bare = [sys.executable, "-c", _BARE_LOOP, str(path)]
        baseline = min(run("the bare loop", bare, log) for _ in range(_ROUNDS))
        for shape in shapes:
            options = "-q", shape.query, "--format", "csv", *shape.options
            bide = run("bide replay", [*BIDE, "replay", path, *options], log)
            used = _readings_used(log)
            if not used or (shape.counts_all and used != temperatures):
                raise BideError(f"{shape.name}: the results count {used:,} of {temperatures:,}")
            measured.append(compared(f"{rows:,} rows, {shape.name}", bide, baseline, rows))
    return measured


def write_csv(path: Path, rows: int) -> int:
    """Each source reports once a minute, at a second of its own. Returns how many temperatures."""
    weather, start = Weather(channels=2, missing=_MISSING), datetime(2026, 1, 1, tzinfo=UTC)
    temperatures = 0
    with path.open("w", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(("time", "source", "temperature", "humidity"))
        for number in range(rows):
            time = start + timedelta(seconds=60 * number // _SOURCES)
            temperature, humidity = weather.take().values()
            writer.writerow((time.isoformat(), f"s{number % _SOURCES}", temperature, humidity))
            temperatures += temperature is not None
    return temperatures


def _readings_used(log: Path) -> int:
    """The log has the results, and then a summary that is not CSV."""
    with log.open(newline="") as printed:
        results = (each for each in csv.DictReader(printed) if each["query"] == "q1")
        return sum(int(each["used"]) for each in results if each["name"] != "max_humidity")

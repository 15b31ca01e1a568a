"""`bide replay` of a long CSV file, against a loop that only parses the same file."""

import sys
import tempfile
from datetime import UTC, datetime, timedelta
from pathlib import Path

from bide.errors import BideError
from bide_tools.bench.figures import compared
from bide_tools.bench.processes import BIDE, run
from bide_tools.bench.weather import Weather
from bide_tools.report.tables import Row, Table

QUERY = "SELECT AVG(temperature), MAX(humidity) FROM * [RANGE 1 HOUR] GROUP BY source"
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
            datetime.fromisoformat(time), float(temperature), float(humidity)

main()
"""


def measure(rows: int = 1_000_000) -> Table:
    title = (
        f"CPU a row, start included: a time-ordered CSV of {_SOURCES} sources, and hourly results."
        " The baseline is a loop of csv, fromisoformat and float. Target: a ratio of at most 8."
    )
    return Table("replay", title, [row(rows)])


def row(rows: int) -> Row:
    with tempfile.TemporaryDirectory(prefix="bide-bench-") as name:
        path, log = Path(name, "readings.csv"), Path(name, "log")
        write_csv(path, rows)
        bare = [sys.executable, "-c", _BARE_LOOP, str(path)]
        baseline = min(run("the bare loop", bare, log) for _ in range(_ROUNDS))
        bide = run("bide replay", [*BIDE, "replay", path, "-q", QUERY, "--format", "csv"], log)
        with log.open() as printed:
            used = sum(int(line.split(",")[7]) for line in printed if ",max_humidity," in line)
    if used != rows:
        raise BideError(f"the results count {used:,} readings, of {rows:,}")
    return compared(f"{rows:,} rows", bide, baseline, rows)


def write_csv(path: Path, rows: int) -> None:
    """Each source reports once a minute, at a second of its own."""
    weather, start = Weather(channels=2), datetime(2026, 1, 1, tzinfo=UTC)
    with path.open("w") as file:
        file.write("time,source,temperature,humidity\n")
        for number in range(rows):
            time = start + timedelta(seconds=60 * number // _SOURCES)
            temperature, humidity = weather.take().values()
            file.write(f"{time.isoformat()},s{number % _SOURCES},{temperature},{humidity}\n")

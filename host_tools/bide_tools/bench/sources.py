"""Whether a reading costs more when many sources share one ENOUGH window."""

import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

from bide.config import Config
from bide.engine import Engine
from bide.errors import BideError
from bide.events import Description, Reading, SetQuery
from bide.records import Result
from bide.service.journal import JournalledEngine
from bide.service.store.writer import Store
from bide_tools.bench import START_MS
from bide_tools.bench.figures import compared
from bide_tools.bench.processes import Cost, run
from bide_tools.bench.weather import Weather
from bide_tools.report.tables import Table

QUERY = "SELECT AVG(temperature) FROM * [ENOUGH 5 READINGS]"
_EVERY_MS = 60_000
_MISSING_SHARE = 0.1
_READINGS_A_COMMIT = 1000


def measure(many: int = 20_000, few: int = 200, ticks: int = 12) -> Table:
    readings = many * ticks
    rows = [
        compared(work, _cost(many, readings, kept), _cost(few, readings, kept), readings)
        for work, kept in (("the engine, as in a replay", False), ("live, with the store", True))
    ]
    title = (
        f"CPU a reading, with {many:,} sources in one ENOUGH window."
        f" The baseline is {few:,} sources. Target: a ratio of at most 1.5."
    )
    return Table("sources", title, rows)


def _cost(sources: int, readings: int, kept: bool) -> Cost:
    """Measure in a separate process, so that runs do not share memory or garbage."""
    with tempfile.TemporaryDirectory(prefix="bide-bench-") as folder:
        log, store = Path(folder, "log"), [str(Path(folder, "bide.db"))] if kept else []
        command = [sys.executable, "-m", __name__, str(sources), str(readings), *store]
        peak_mib = run("the engine", command, log).peak_mib
        return Cost(float(log.read_text()), peak_mib)


def cpu_seconds(sources: int, readings: int, store: Path | None) -> float:
    """Time this many readings, after a first tick in which the engine meets the sources."""
    with ExitStack() as stack:
        settings = Config().settings(live=store is not None)
        kept = store and JournalledEngine(stack.enter_context(Store(store)), settings, START_MS)
        step = kept.step if kept else Engine(settings).step
        names, weather = [f"s{number}" for number in range(sources)], Weather(1, _MISSING_SHARE)
        for name in names:
            step(START_MS, Description(name, _EVERY_MS, units={"temperature": "°C"}))
        step(START_MS, SetQuery("all", QUERY))
        spent, results = 0.0, 0
        batches = [range(sources)] + [
            range(first, min(first + _READINGS_A_COMMIT, sources + readings))
            for first in range(sources, sources + readings, _READINGS_A_COMMIT)
        ]
        for batch in batches:
            taken = [
                Reading(names[at % sources], START_MS + at * _EVERY_MS // sources, weather.take())
                for at in batch
            ]
            began = time.process_time()
            effects = [effect for each in taken for effect in step(each.time_ms, each) or ()]
            effects += kept.commit() if kept else []
            spent += time.process_time() - began if batch.start else 0
            results += sum(isinstance(each, Result) for each in effects)
    if not results:
        raise BideError("no window closed")
    return spent


if __name__ == "__main__":
    print(cpu_seconds(int(sys.argv[1]), int(sys.argv[2]), next(map(Path, sys.argv[3:]), None)))

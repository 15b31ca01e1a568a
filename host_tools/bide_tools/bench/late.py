"""What a late reading and a restart cost a long sliding window, against punctual input."""

import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from bide.config import Config
from bide.core.times import HOUR_MS, MINUTE_MS, SECOND_MS
from bide.errors import BideError
from bide.events import Clock, Description, Event, Reading, SetQuery
from bide.records import Result
from bide.service.journal import JournalledEngine
from bide.service.store.writer import Store
from bide_tools.bench import START_MS
from bide_tools.bench.weather import Weather
from bide_tools.report.tables import Row, Table

_EVERY_MS = 30 * SECOND_MS
_MEASURED_MINUTES = 10


def measure(sources: int = 100, hours: int = 24) -> Table:
    title = (
        f"CPU of the engine and its store under a virtual clock: {sources} sources, a reading every"
        f" 30 s, and [RANGE {hours} HOURS SLIDE 1 MINUTE]. Targets: at most 100 for the late"
        " reading, and 1.5 after the restart."
    )
    rows = []
    for grouping in ("GROUP BY source", ""):
        query = f"SELECT AVG(temperature) FROM * [RANGE {hours} HOURS SLIDE 1 MINUTE] {grouping}"
        with (
            tempfile.TemporaryDirectory(prefix="bide-bench-") as folder,
            Store(Path(folder, "bide.db")) as store,
        ):
            rows += _rows(_Gateway(store, query, sources), hours, grouping or "pooled")
    return Table("late", title, rows)


def _rows(gateway: "_Gateway", hours: int, label: str) -> list[Row]:
    gateway.run_for((hours + 1) * HOUR_MS + 5 * MINUTE_MS)
    before = _cpu_ms(lambda: gateway.run_for(_MEASURED_MINUTES * MINUTE_MS))
    late = _cpu_ms(gateway.send_late_reading)
    if gateway.revisions != 60:
        raise BideError(f"the late reading revised {gateway.revisions} windows, not 60")
    saving = _cpu_ms(gateway.checkpoint)
    starting = _cpu_ms(gateway.restart)
    after = _cpu_ms(lambda: gateway.run_for(_MEASURED_MINUTES * MINUTE_MS))
    return [
        _row(f"{label}: a reading an hour late", late, before / _MEASURED_MINUTES / 2),
        _row(f"{label}: {_MEASURED_MINUTES} minutes after a restart", after, before),
        _row(f"{label}: a checkpoint", saving, before),
        _row(f"{label}: the start", starting, before),
    ]


class _Gateway:
    def __init__(self, store: Store, query: str, sources: int) -> None:
        self.revisions = 0
        self._store, self._query, self._now_ms = store, query, START_MS
        self._names = [f"s{number}" for number in range(sources)]
        self._weather = Weather(channels=1, missing=0.1)
        self.restart()
        for name in self._names:
            self._step(Description(name, _EVERY_MS))

    def checkpoint(self) -> None:
        self._store.commit(checkpoint=True)

    def restart(self) -> None:
        self._journalled = JournalledEngine(self._store, Config().settings(live=True), self._now_ms)
        self._step(SetQuery("mean", self._query))
        self._commit()

    def run_for(self, length_ms: int) -> None:
        for _ in range(length_ms // _EVERY_MS):
            self._wait_until(self._now_ms - self._now_ms % _EVERY_MS + _EVERY_MS)
            for name in self._names:
                self._step(Reading(name, self._now_ms, self._weather.take()))
            self._wait_until(self._now_ms + 5 * SECOND_MS)

    def send_late_reading(self) -> None:
        self._step(Reading(self._names[0], self._now_ms - HOUR_MS, {"temperature": 30.0}))
        self._wait_until(self._now_ms + 5 * SECOND_MS)

    def _wait_until(self, time_ms: int) -> None:
        self._commit()
        while (due_ms := self._journalled.engine.due_ms) <= time_ms:
            self._now_ms = max(self._now_ms, due_ms)
            self._step(Clock())
            self._commit()
        self._now_ms = time_ms

    def _step(self, event: Event) -> None:
        self._journalled.step(self._now_ms, event)

    def _commit(self) -> None:
        effects = self._journalled.commit()
        self.revisions += sum(each.revision for each in effects if isinstance(each, Result))


def _cpu_ms(work: Callable[[], None]) -> float:
    began = time.process_time()
    work()
    return (time.process_time() - began) * 1000


def _row(work: str, bide_ms: float, baseline_ms: float) -> Row:
    figures = {"bide_ms": bide_ms, "baseline_ms": baseline_ms, "ratio": bide_ms / baseline_ms}
    return {"work": work} | {name: round(figure, 1) for name, figure in figures.items()}

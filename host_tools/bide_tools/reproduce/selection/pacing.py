"""What pacing saves on recorded sensors, and what it costs in accuracy.

A tick with no recorded row is a failed attempt. The truth is TIME_AVG over every row.
"""

from bisect import bisect_left
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from bide.core.times import MINUTE_MS
from bide.events import Description, Reading
from bide.records import Result
from bide.replay import Replay
from bide.settings import ControlConfig, Settings
from bide_tools.report.tables import Row
from bide_tools.reproduce.datasets import ROWS_PER_SOURCE, Datasets, Station
from bide_tools.simulate.testbed import Testbed

TITLE = (
    "TIME_AVG under `QUALITY error <= bound`, and at the slowest fixed rate that keeps as many "
    "windows inside the bound, chosen with hindsight. `flagged` means `error_exceeded`."
)


class Case(NamedTuple):
    name: str
    stations: Sequence[Station]
    field: str
    bound: float
    window_minutes: int = 30

    @property
    def query(self) -> str:
        return f"SELECT TIME_AVG({self.field}) FROM * [RANGE {self.window_minutes} MINUTES]"


class _Run(NamedTuple):
    """For one station. The answers are those with a value, by their start."""

    answers: dict[str, Result]
    readings: int
    attempts: int


def cases(data: Datasets) -> list[Case]:
    return [
        Case("Intel", data.motes, "temperature", 0.05),
        # The pacer's constants were chosen on the temperatures of the other five motes.
        Case("Intel, held out", data.motes[1::2], "temperature", 0.05),
        Case("Intel", data.motes, "humidity", 0.2),
        Case("SensorScope", data.stations, "temperature", 0.2, 120),
        Case("SensorScope", data.stations, "humidity", 1.0, 120),
    ]


def rows(case: Case) -> list[Row]:
    recordings = [_Recording(each, case) for each in case.stations if case.field in each.fields]
    paced = _figures(case, recordings, _paced(case, recordings))
    # Coverage is not monotone in the gap, so try each from the longest on.
    for gap in range(case.window_minutes * MINUTE_MS // recordings[0].every_ms // 2, 0, -1):
        fixed = _figures(case, recordings, [each.every(gap) for each in recordings])
        if fixed["inside_%"] >= paced["inside_%"]:
            break
    label: Row = {"data": case.name, "field": case.field, "bound": case.bound}
    label["minutes"] = case.window_minutes
    return [label | {"rate": "paced"} | paced, label | {"rate": f"every {gap} ticks"} | fixed]


class _Recording:
    """One field of a station. Of two rows in one tick, a node could have read only the first."""

    def __init__(self, station: Station, case: Case) -> None:
        self._case, self.name, self.every_ms = case, station.name, station.every_ms
        usable = np.flatnonzero(np.isfinite(station.fields[case.field]))[:ROWS_PER_SOURCE]
        usable = usable[station.times_ms[usable].argsort(kind="stable")]
        times_ms, values = station.times_ms[usable], station.fields[case.field][usable]
        ticks, firsts = np.unique(times_ms // station.every_ms, return_index=True)
        self.ticks: list[int] = ticks.tolist()
        # As a node rounds them.
        rounded = values[firsts].round(2).tolist()
        self.readings = {tick: (value,) for tick, value in zip(self.ticks, rounded, strict=True)}
        self.truth = self._averages(zip(times_ms.tolist(), values.tolist(), strict=True))

    def every(self, gap: int) -> _Run:
        """Take every nth reading. Like the agent, try again at the next tick after a failure."""
        kept, attempts, due = [], 0, self.ticks[0]
        while (index := bisect_left(self.ticks, due)) < len(self.ticks):
            kept.append(self.ticks[index])
            attempts += kept[-1] - due + 1
            due = kept[-1] + gap
        answers = self._averages((at * self.every_ms, self.readings[at][0]) for at in kept)
        for start, answer in answers.items():
            if answer.margin is None or answer.margin > self._case.bound:
                answers[start] = replace(answer, flags=("error_exceeded",))
        return _Run(answers, len(kept), attempts)

    def _averages(self, points: Iterable[tuple[int, float]]) -> dict[str, Result]:
        field = self._case.field
        results = Replay(
            [Description("node", self.every_ms, units={field: ""})],
            ((time_ms, Reading("node", time_ms, {field: value})) for time_ms, value in points),
            {"plain": self._case.query},
            Settings(),
        )
        return {result.start: result for result in results if result.value is not None}


def _paced(case: Case, recordings: Sequence[_Recording]) -> list[_Run]:
    """Each station is a node that joins with its first row and is switched off after its last."""
    every_ms, first = recordings[0].every_ms, min(each.ticks[0] for each in recordings)
    bed = Testbed(ControlConfig(), every_ms, first * every_ms)
    bed.set_query("paced", f"{case.query} GROUP BY source QUALITY error <= {case.bound}")
    for tick in range(first, max(each.ticks[-1] for each in recordings) + 1):
        for joining in (each for each in recordings if each.ticks[0] == tick):
            bed.add_node(joining.name, [case.field], {})
        bed.tick({each.name: each.readings.get(tick) for each in recordings})
        for leaving in (each for each in recordings if each.ticks[-1] == tick):
            bed.switch_off(leaving.name)
    bed.finish()
    return [
        _Run(
            {r.start: r for r in bed.results if r.source == each.name and r.value is not None},
            bed.engine.sources[each.name].usable_ticks,
            bed.activity(each.name).attempts,
        )
        for each in recordings
    ]


def _figures(
    case: Case, recordings: Sequence[_Recording], runs: Sequence[_Run]
) -> dict[str, float]:
    verdicts = [
        _verdict(run.answers.get(start), truth, case.bound)
        for recording, run in zip(recordings, runs, strict=True)
        for start, truth in recording.truth.items()
    ]
    misses = sum(missed for missed, _ in verdicts)
    recorded = sum(len(each.ticks) for each in recordings)
    ticks = sum(each.ticks[-1] - each.ticks[0] + 1 for each in recordings)
    return {
        "fewer_readings": recorded / sum(each.readings for each in runs),
        "fewer_attempts": ticks / sum(each.attempts for each in runs),
        "windows": len(verdicts),
        "inside_%": 100 - 100 * misses / len(verdicts),
        "flagged_%": 100 * sum(flagged for _, flagged in verdicts) / len(verdicts),
        "misses": misses,
        "misses_flagged": sum(map(all, verdicts)),
    }


def _verdict(answer: Result | None, truth: Result, bound: float) -> tuple[bool, bool]:
    """Say whether a window misses the bound, and whether it is flagged. An empty one is both."""
    if answer is None or answer.value is None or truth.value is None:
        return True, True
    return abs(answer.value - truth.value) > bound, "error_exceeded" in answer.flags

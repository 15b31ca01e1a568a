"""Runs a query through the engine on the readings that are shown, and scores it on all of them."""

from collections.abc import Iterator
from datetime import datetime
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bide.core.times import SECOND_MS, to_ms
from bide.events import Description, Reading
from bide.records import Result
from bide.replay import Replay
from bide.settings import Settings
from bide_tools.compare.hiding import Trial

# Only the order of ticks matters here, and not their length.
_TICK_MS = SECOND_MS
_ROUNDING = 1e-9


class Scored(NamedTuple):
    """One window's result. An empty window has no error."""

    ticks: int
    every_ms: int
    error: float | None
    covered: bool | None


def replay_on_ticks(
    query: str, values: NDArray[np.float64], shown: NDArray[np.bool_]
) -> Iterator[tuple[slice, Result]]:
    """Yield each result over the field x, with its ticks. Each column is a source."""
    values, shown = values.reshape(len(values), -1), shown.reshape(len(shown), -1)
    names = [str(column) for column in range(values.shape[1])]
    ticks, columns = np.nonzero(shown)
    readings = zip(
        (ticks * _TICK_MS).tolist(), columns.tolist(), values[shown].tolist(), strict=True
    )
    for result in Replay(
        [Description(name, _TICK_MS, units={"x": ""}) for name in names],
        ((time_ms, Reading(names[at], time_ms, {"x": value})) for time_ms, at, value in readings),
        {"trial": query},
        Settings(),
    ):
        start, end = (_tick_of(each) for each in (result.start, result.end))
        if result.closed_by != "end" and start >= 0:
            yield slice(start, end), result


def score(trial: Trial, operator: str, window: str) -> Iterator[Scored]:
    values = trial.series.values
    query = f"SELECT {operator}(x) FROM * {window}"
    for ticks, result in replay_on_ticks(query, values, trial.shown):
        error = covered = None
        if result.value is not None:
            truth = _with_nothing_hidden(operator, values[ticks])
            error = abs(result.value - truth)
            rounding = _ROUNDING * float(np.abs(values[ticks]).max())
            error = error if error > rounding else 0.0
            covered = None if result.margin is None else error <= result.margin
        yield Scored(ticks.stop - ticks.start, trial.series.every_ms, error, covered)


def _with_nothing_hidden(operator: str, values: NDArray[np.float64]) -> float:
    """Give the true value. TIME_AVG weights the first reading by 0.5, the last by 1.5."""
    shift = (values[-1] - values[0]) / 2 if operator == "TIME_AVG" else 0
    return float((values.sum() + shift) / len(values))


def _tick_of(time: str) -> int:
    return to_ms(datetime.fromisoformat(time)) // _TICK_MS

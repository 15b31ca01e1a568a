"""What Bide adds to the paper: TIME_AVG, margins, and a window for each source."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from bide.events import Description, Reading
from bide.query.plan import Enough
from bide.replay import Replay
from bide.settings import Settings
from bide_tools.report.tables import Row
from bide_tools.reproduce.datasets import ROWS_PER_SOURCE, Datasets, Station
from bide_tools.reproduce.stopping.imputation import MODELS, impute
from bide_tools.reproduce.stopping.margins import Outcomes, measure
from bide_tools.reproduce.stopping.windows import (
    BETAS,
    Bounds,
    Mask,
    Scorer,
    Values,
    counts,
    fixed_bounds,
    random_loss,
    stopped_bounds,
)

READINGS = 10
REAL = "real"
Loss = float | str
LOSSES: tuple[Loss, ...] = (*BETAS, REAL)
FIELDS = ("temperature", "humidity", "light")

_EACH = Enough(READINGS, each=True)
# A fault lies this many degrees from the median of this many readings either side of it.
_FAULT_DEGREES = 5
_FAULT_REACH = 15


class Thinned(NamedTuple):
    """One source under one kind of loss, and the windows that the stopping rule makes of it."""

    usable: Mask
    bounds: Bounds

    def within(self, ticks: int) -> "Thinned":
        return Thinned(self.usable[:ticks], self.bounds[self.bounds <= ticks])


def loss_pattern(data: Datasets, source: int, loss: Loss) -> Mask:
    """Real loss is that of the Intel mote of the same rank. A stream starts with a reading."""
    if isinstance(loss, str):
        return np.resize(data.motes[source % len(data.motes)].heard(), ROWS_PER_SOURCE)
    usable = random_loss((ROWS_PER_SOURCE,), loss, draw=1 + source)
    usable[0] = True
    return usable


def errors_beside_baselines(data: Datasets, loss: Loss) -> Iterator[Row]:
    complete = data.mote_temperatures()
    ticks, motes = complete.shape
    thinned = [_thin(data, mote, loss).within(ticks) for mote in range(motes)]
    outcomes = Outcomes.joined(measure(complete[:, at], *each) for at, each in enumerate(thinned))
    row: Row = {
        "beta": loss,
        "TIME_AVG": float(outcomes.time_avg_error.mean()),
        "AVG": float(outcomes.avg_error.mean()),
        "ratio": outcomes.summary()["error_ratio"],
        "TIME_AVG_from_plain_mean": float(outcomes.time_avg_from_mean.mean()),
    }
    usable = np.column_stack([each.usable for each in thinned])
    sliding = fixed_bounds(ticks, READINGS)
    for model in MODELS:
        seen = impute(model, complete, usable, READINGS)
        row[model] = _error_in_windows(complete, seen, [each.bounds for each in thinned])
        row[f"{model}_sliding"] = Scorer(complete).score("AVG", seen, sliding).error
    yield row


def margins(data: Datasets, loss: Loss) -> Iterator[Row]:
    thinned = [_thin(data, at, loss) for at in range(max(len(data.motes), len(data.stations)))]
    for name, field, series in _signals(data):
        outcomes = {
            at: measure(each, *thinned[at].within(len(each))) for at, each in series.items()
        }
        # The margin's constants were chosen on the 1st, 3rd, ... source of each set.
        held_out = [each for at, each in outcomes.items() if at % 2]
        for part, chosen in (("all", list(outcomes.values())), ("held out", held_out)):
            if chosen:
                joined = Outcomes.joined(chosen)
                labels: Row = {"data": name, "field": field, "sources": part, "beta": loss}
                yield labels | {"windows": len(joined.avg_error)} | joined.summary()


def fullness(data: Datasets, loss: Loss) -> Iterator[Row]:
    """How often a source falls short of h: in a window of its own, and in a shared one."""
    thinned = [_thin(data, mote, loss) for mote in range(len(data.motes))]
    yield _fullness_row("EACH", loss, np.concatenate([counts(*each) for each in thinned]))
    usable = np.column_stack([each.usable for each in thinned])
    yield _fullness_row("pooled", loss, counts(usable, stopped_bounds(usable, Enough(READINGS))))


def fullness_as_recorded(data: Datasets) -> Iterator[Row]:
    """Measure the same through the engine, with the real times, jitter and outages."""
    used = [each for source in (*data.motes, *data.stations) for each in _used_by_engine(source)]
    yield _fullness_row("EACH", "as recorded", np.array(used))


def _signals(data: Datasets) -> Iterator[tuple[str, str, dict[int, Values]]]:
    """Each set's fields, with the complete series by the rank of their source."""
    for name, sources in (("Intel", data.motes), ("SensorScope", data.stations)):
        for field in FIELDS:
            having = {at: each for at, each in enumerate(sources) if field in each.fields}
            yield name, field, {at: each.complete(field) for at, each in having.items()}
    series = (_without_faults(each.complete("temperature")) for each in data.stations)
    yield "SensorScope", "temperature without faults", dict(enumerate(series))


def _without_faults(temperatures: Values) -> Values:
    padded = np.pad(temperatures, _FAULT_REACH, "edge")
    usual = np.median(sliding_window_view(padded, 2 * _FAULT_REACH + 1), axis=1)
    return temperatures[np.abs(temperatures - usual) < _FAULT_DEGREES]


def _used_by_engine(source: Station) -> Iterator[int]:
    rows = sorted(zip(source.times_ms.tolist(), source.fields["temperature"].tolist(), strict=True))
    results = Replay(
        [Description(source.name, source.every_ms, units={"x": ""})],
        ((time_ms, Reading(source.name, time_ms, {"x": value})) for time_ms, value in rows),
        {"q": f"SELECT COUNT(x) FROM * [ENOUGH {READINGS} READINGS EACH] GROUP BY source"},
        Settings(),
    )
    return (result.used for result in results if result.closed_by == "enough")


def _fullness_row(window: str, loss: Loss, used: Bounds) -> Row:
    return {
        "window": window,
        "beta": loss,
        "windows": used.size,
        "fewest_readings": int(used.min()),
        "short_%": 100 * float((used < READINGS).mean()),
    }


def _thin(data: Datasets, source: int, loss: Loss) -> Thinned:
    usable = loss_pattern(data, source, loss)
    return Thinned(usable, stopped_bounds(usable[:, np.newaxis], _EACH))


def _error_in_windows(complete: Values, seen: Values, bounds: list[Bounds]) -> float:
    """Each stream has windows of its own, and every window counts once."""
    errors = [
        Scorer(complete[:, at]).score("AVG", seen[:, at], each).error
        for at, each in enumerate(bounds)
    ]
    return float(np.average(errors, weights=[len(each) - 1 for each in bounds]))

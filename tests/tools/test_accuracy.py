"""The promises of docs/reproductions/stopping.md, through the whole engine on public data."""

from functools import cache

import numpy as np
import pytest

from bide_tools.compare.scoring import replay_on_ticks
from bide_tools.reproduce import datasets
from bide_tools.reproduce.stopping.accuracy import (
    FIELDS,
    READINGS,
    REAL,
    fullness_as_recorded,
    loss_pattern,
)
from bide_tools.reproduce.stopping.margins import Outcomes
from bide_tools.reproduce.stopping.windows import BETAS

QUERY = (
    "SELECT AVG(x), TIME_AVG(x), STDDEV(x) FROM * "
    f"[ENOUGH {READINGS} READINGS EACH] GROUP BY source"
)
SOME_LOSSES = (0.1, 0.5, 0.9, REAL)
WINDOWS_PER_SOURCE = 100
FULL = pytest.mark.full


@pytest.fixture(scope="module")
def sets(data):
    return datasets.load(data)


@pytest.fixture(scope="module")
def measured(sets):
    @cache
    def measure(kind, field, loss):
        sources = getattr(sets, kind)
        return Outcomes.joined(
            through_engine(*stretch(source.complete(field), loss_pattern(sets, at, loss), at / 9))
            for at, source in enumerate(sources)
            if field in source.fields
        )

    return measure


def stretch(complete, usable, position):
    """Each source gives a different part of its recording, so that all hours and days count."""
    ticks = np.flatnonzero(usable[: len(complete)])
    count = READINGS * WINDOWS_PER_SOURCE
    ticks = ticks[round(position * max(0, len(ticks) - count)) :][:count]
    return complete[ticks[0] : ticks[-1] + 1], usable[ticks[0] : ticks[-1] + 1]


def through_engine(complete, usable):
    results = list(replay_on_ticks(QUERY, complete, usable))
    answers, bounds = [], [0]
    for at in range(0, len(results), 3):
        (ticks, avg), (_, time_avg), (_, deviation) = results[at : at + 3]
        assert (avg.closed_by, avg.used, ticks.start) == ("enough", READINGS, bounds[-1])
        answers.append(
            (avg.value, avg.margin, time_avg.value, time_avg.margin, deviation.value, avg.used)
        )
        bounds.append(ticks.stop)
    return Outcomes.of(complete, np.array(bounds), np.array(answers, dtype=float))


@FULL
@pytest.mark.parametrize("loss", [*BETAS, REAL])
def test_time_avg_has_at_most_two_fifths_of_the_error_of_avg(sets, loss):
    """On all of the readings: the ratio depends on the hour, and a few stretches can mislead."""
    outcomes = Outcomes.joined(
        through_engine(mote.complete("temperature"), loss_pattern(sets, at, loss))
        for at, mote in enumerate(sets.motes)
    )
    assert outcomes.summary()["error_ratio"] <= 0.4


@pytest.mark.full
@pytest.mark.parametrize(
    "field", [pytest.param(each, marks=() if each == "temperature" else FULL) for each in FIELDS]
)
@pytest.mark.parametrize("kind", ["motes", "stations"])
def test_margins_cover_the_truth(measured, kind, field):
    """One kind of loss has too few windows here to tell 92% from 94%, so the bounds are on all."""
    parts = [measured(kind, field, loss) for loss in SOME_LOSSES]
    least, most = (90, 100) if field == "light" else (92, 98)
    for key in ("time_avg_coverage_%", "avg_coverage_%"):
        assert least <= Outcomes.joined(parts).summary()[key] <= most
        assert min(each.summary()[key] for each in parts) >= 90


def test_margins_on_temperature_average_under_half_of_a_t_interval(measured):
    def width(kind, key):
        return np.mean([measured(kind, "temperature", loss).summary()[key] for loss in SOME_LOSSES])

    assert width("motes", "time_avg_width") < 0.5
    assert width("motes", "avg_width") < 0.5
    assert width("stations", "time_avg_width") < 0.5


@pytest.mark.parametrize("count", [1, pytest.param(9, marks=FULL)])
def test_no_window_that_closed_by_enough_is_short_with_real_times(sets, count):
    few = datasets.Datasets(sets.motes[-count:], sets.stations[1:count], sets.dense_field)
    (row,) = fullness_as_recorded(few)
    assert row["windows"] > 1500 * count
    assert row["fewest_readings"] == READINGS

import numpy as np
import pytest

from support.engines import bounds, replay, series


def test_nothing_missing_means_no_margin_even_with_jitter():
    rows = [(tick * 10 + tick % 3, "a", tick**2) for tick in range(6)]
    results = replay("SELECT AVG(x), TIME_AVG(x), MAX(x) FROM * [RANGE 1 MINUTE]", rows)
    assert [each.margin for each in results] == [0, 0, None]


def test_one_reading_alone_tells_nothing_of_the_margin():
    assert replay("SELECT AVG(x) FROM * [RANGE 1 MINUTE]", series([5]))[0].margin is None


def test_a_margin_is_carried_through_arithmetic():
    query = "SELECT AVG(x), AVG(x) * 1.8 + 32, AVG(x) - MIN(x) FROM * [RANGE 1 MINUTE]"
    plain, scaled, mixed = replay(query, series([1, 4, None, 2, None, 7]))
    assert scaled.margin == pytest.approx(1.8 * plain.margin)
    assert plain.margin > 0
    assert mixed.margin is None


@pytest.mark.parametrize("sources", [1, 3])
@pytest.mark.parametrize("window", ["RANGE 20 TICKS", "RANGE 20 TICKS SLIDE 5 TICKS"])
def test_the_margin_covers_a_random_walk(sources, window):
    chance = np.random.default_rng(1)
    whole = [
        row for n in range(sources) for row in series(chance.normal(size=8000).cumsum(), f"s{n}")
    ]
    lossy = [row for row in whole if chance.random() < 0.4]
    query = f"SELECT AVG(x), TIME_AVG(x) FROM * [{window}]"
    truth = {(each.name, bounds(each)): each.value for each in replay(query, whole)}
    results = replay(query, lossy)[4:-4]
    for name in ("avg_x", "time_avg_x"):
        found = [each for each in results if each.name == name and each.used]
        covered = [abs(each.value - truth[name, bounds(each)]) <= each.margin for each in found]
        assert 0.92 <= np.mean(covered) <= 0.985


@pytest.mark.parametrize("starts", [[0], [4000], [0, 8600]])
def test_a_few_minutes_say_nothing_of_a_days_margin(starts):
    ramp = np.linspace(-1.5, 20, 30)
    rows = [((start + tick) * 10, "a", x) for start in starts for tick, x in enumerate(ramp)]
    results = replay("SELECT AVG(x), TIME_AVG(x) FROM * [RANGE 1 DAY]", rows)
    assert [(each.value is None, each.margin) for each in results] == [(False, None)] * 2


def test_half_a_day_still_gives_a_margin():
    walk = np.random.default_rng(1).normal(size=720).cumsum()
    (result,) = replay("SELECT AVG(x) FROM * [RANGE 1 DAY]", series(walk, every=60), every=60)
    assert 0 < result.margin < np.ptp(walk)

"""The gateway's clock is set while it runs, or while it is away."""

import pytest

from support.engines import Live, bounds, values

STEPS = [86_400, 3600, 20, -20, -600, -86_400]
TUMBLING = ["RANGE 1 MINUTE", "ENOUGH 4 READINGS WITHIN 1 MINUTE"]


def total(live, query="q1"):
    return sum(each.value or 0 for each in live.stored() if each.query == query)


@pytest.mark.parametrize("restart", [False, True])
@pytest.mark.parametrize("window", TUMBLING)
@pytest.mark.parametrize("step", STEPS)
def test_every_reading_counts_once(step, window, restart):
    live = Live(f"SELECT COUNT(x) FROM * [{window}]")
    for seconds in range(0, 750, 10):
        live.send(seconds, "a", 1)
    live.step_clock(step)
    for seconds in range(750, 1500, 10):
        live.send(seconds + step, "a", 1)
        if restart and seconds == 770:
            live.restart()
    live.wait_until(1700 + step)
    assert total(live) == 150
    assert any("clock_step" in each.flags for each in live.results)
    assert len(live.results) < 50


@pytest.mark.parametrize("step", [86_400, -86_400])
def test_queries_whose_windows_end_at_different_times_both_keep_all(step):
    live = Live(
        *(f"SELECT COUNT(x) FROM * [{each}]" for each in [TUMBLING[0], "ENOUGH 9 READINGS"])
    )
    for seconds in range(0, 300, 10):
        live.send(seconds + step * (seconds > 140), "a", 1)
        if seconds == 140:
            live.step_clock(step)
    live.wait_until(3000 + step)
    assert (total(live, "q1"), total(live, "q2")) == (30, 30)


@pytest.mark.parametrize("window", TUMBLING)
@pytest.mark.parametrize("step", STEPS)
def test_a_nodes_readings_count_once(step, window):
    live = Live(f"SELECT COUNT(x) FROM * [{window}]")
    live.add_node("n")
    for seconds in range(0, 600, 10):
        live.tick(seconds + step * (seconds > 140), "n", 1)
        if seconds == 140:
            live.step_clock(step)
    live.wait_until(1000 + step)
    assert total(live) == 60


@pytest.mark.parametrize(
    "window", ["RANGE 10 MINUTES SLIDE 1 MINUTE", "SINCE 00:00 SLIDE 1 MINUTE"]
)
def test_a_long_window_keeps_its_readings_over_a_short_step(window):
    live = Live(f"SELECT COUNT(x) FROM * [{window}]")
    for seconds in range(0, 300, 10):
        live.send(seconds, "a", 1)
    live.step_clock(120)
    live.wait_until(485)
    assert live.results[-1].value == 30


@pytest.mark.parametrize("restart", [False, True])
def test_alarms_and_latest_readings_go_on_after_the_clock_is_set_back(restart):
    live = Live("IF x > 30 THEN 'hot'", "SELECT AVG(x) FROM * [LAST 1 READING]")
    live.send(0, "a", 20)
    if restart:
        live.restart(-600)
    else:
        live.step_clock(-600)
    live.send(-590, "a", 40)
    assert values(live.results) == [False, 20, True, 40]


@pytest.mark.parametrize("window", TUMBLING)
def test_a_gateway_that_starts_in_the_past_answers_at_once(window):
    live = Live(f"SELECT SUM(x) FROM * [{window}]")
    for seconds in range(0, 130, 10):
        live.send(seconds, "a", 1)
    live.restart(-86_400)
    before = len(live.results)
    live.send(-86_390, "a", 5)
    live.wait_until(-86_320)
    (result,) = live.results[before:]
    assert (result.value, bounds(result)[1] < 0) == (5, True)


@pytest.mark.parametrize("window", TUMBLING)
def test_a_late_reading_counts_in_an_empty_window_that_the_clock_skipped(window):
    live = Live(f"SELECT COUNT(x) FROM * [{window}]")
    live.send(0, "a", 1)
    live.wait_until(100)
    live.step_clock(40)
    live.send(90, "a", 1, arrives=145)
    live.wait_until(150)
    assert total(live) == 2

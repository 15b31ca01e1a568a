"""Late data costs what it changes, gives what punctual data would have, and holds nothing up."""

import random
from collections import Counter

import pytest
from msgspec.structs import replace

from bide.engine import backlog
from bide.events import Clock, Description, Presence
from bide.operators.pane import Pane
from bide.service.store import samples
from bide.windows import closed_panes
from support.engines import Live, at, bounds, reading, values
from support.sizes import sizes

MINUTE, HOUR, DAY = 60, 3600, 86_400
ITEMS = "AVG(x), STDDEV(x), TIME_AVG(x), TIME_AVG(x, HOLD) AS held, INCREASE(x)"
WINDOWS = [
    "RANGE 1 MINUTE",
    "RANGE 2 MINUTES SLIDE 20 SECONDS",
    "RANGE 70 SECONDS SLIDE 30 SECONDS",
    "RANGE 20 SECONDS SLIDE 50 SECONDS",
    "SINCE 00:03 SLIDE 1 MINUTE",
]


@pytest.fixture
def work(monkeypatch):
    """Counts the samples and the panes that are read from the store."""
    counts, decode_sample, decode_pane = Counter(), samples.decode_sample, Pane.decode

    def counted(kind, decode):
        return lambda *given: counts.update([kind]) or decode(*given)

    monkeypatch.setattr(samples, "decode_sample", counted("samples", decode_sample))
    monkeypatch.setattr(Pane, "decode", counted("panes", decode_pane))
    return counts


@pytest.fixture
def small_slices(monkeypatch):
    monkeypatch.setattr(backlog, "WORK_IN_A_SLICE", 150)
    monkeypatch.setattr(closed_panes, "_SAMPLES_AT_A_TIME", 3)


def run_slices(live):
    """Step through the slices that are waiting, and yield after each."""
    while live.engine.due_ms <= live.now_ms + 1:
        live.now_ms += 1
        live.step(Clock())
        yield


def by_window(results):
    return {(each.source, each.name, bounds(each)): each for each in results}


@pytest.mark.parametrize("window", WINDOWS)
@sizes("seeds", 2, 12)
def test_a_revision_equals_the_punctual_result_to_the_last_bit(window, seeds, small_slices):
    assert sum(compare_with_punctual(window, seed) for seed in range(seeds)) > 0


def compare_with_punctual(window, seed):
    """Returns the number of revisions."""
    chance = random.Random(f"{seed} {window}")
    items = ITEMS + ", MEDIAN(x)" * (chance.random() < 0.3)
    query = f"SELECT {items} FROM * [{window}] {'GROUP BY source' * (seed % 2)}"
    rows = [
        (second, source, chance.uniform(0, 100))
        for second in range(0, 600, 10)
        for source in "ab"
        if second % 40 == 0 or chance.random() < 0.6
    ]
    late = [row for row in rows if row[0] % 40 and row[0] < 400 and chance.random() < 0.15]
    punctual, delayed = Live(query), Live(query)
    for row in rows:
        punctual.send(*row)
        if row == (400, *row[1:]) and row[1] == "a":
            for each in chance.sample(late, len(late)):
                delayed.send(*each, arrives=395)
            delayed.wait_until(396)
            for _ in run_slices(delayed):
                if chance.random() < 0.1:
                    delayed.restart()
        if row not in late:
            delayed.send(*row)
    expected, found = by_window(punctual.results), by_window(delayed.stored())
    assert found.keys() == expected.keys()
    for key, result in found.items():
        assert result.value == pytest.approx(expected[key].value)
        if result.revision or result.end_ms > at(400):
            assert replace(result, revision=0) == expected[key]
    return sum(each.revision for each in found.values())


@pytest.mark.parametrize("grouping", ["", "GROUP BY source"])
def test_a_late_reading_reads_one_pane_of_samples_and_one_stream_of_panes(grouping, work):
    live = Live(f"SELECT AVG(x) FROM * [RANGE 4 HOURS SLIDE 1 MINUTE] {grouping}", every=MINUTE)
    for minute in range(261):
        for source in "abcd":
            live.send(minute * MINUTE, source, minute % 7)
    live.wait_until(260 * MINUTE + 10)
    work.clear()
    live.results.clear()
    live.send(245 * MINUTE + 5, "b", 1000, arrives=260 * MINUTE + 10)
    live.wait_until(260 * MINUTE + 20)
    assert [each.revision for each in live.results] == [1] * 15
    assert work["samples"] == 2
    assert work["panes"] <= 240 + 15 * (3 + 2 * 3)


def test_one_source_out_of_order_does_not_have_the_others_read_again(work):
    live = Live("SELECT SUM(x) FROM * [RANGE 1 MINUTE]")
    for source in "abc":
        live.send(30, source, 1)
    live.send(20, "b", 10, arrives=32)
    work.clear()
    live.wait_until(70)
    assert (values(live.results), work["samples"]) == ([13], 2)


def test_a_week_that_is_sent_room_by_room_holds_up_no_alarm(work, monkeypatch):
    monkeypatch.setattr(backlog, "WORK_IN_A_SLICE", 500)
    live = Live(
        "SELECT SUM(x) FROM 'room*' [RANGE 1 HOUR]",
        "SELECT SUM(x) FROM 'room*' [RANGE 1 DAY SLIDE 6 HOURS]",
        "SELECT SUM(x) FROM 'room*' [ENOUGH 10 READINGS EACH] GROUP BY source",
        "IF smoke > 0 THEN 'fire'",
        every=HOUR,
    )
    most_work, slices = 0, 0
    for number in range(3):
        for hour in range(7 * 24):
            live.send(hour * HOUR, f"room{number}", 1, arrives=7 * DAY + 5 * number)
        live.now_ms += 1000
        work.clear()
        for _ in run_slices(live):
            most_work, slices = max(most_work, work.total()), slices + 1
            work.clear()
            is_alight = bool(slices % 2)
            effects = live.step(reading(7 * DAY + 5 * number + 1, "hall", {"smoke": is_alight}))
            assert [each.value for each in effects if each.query == "q4"] == [is_alight]
            assert not work
    assert slices > 20
    assert most_work < 500
    stored = live.stored()
    assert values(each for each in stored if each.query == "q1") == [3] * (7 * 24)
    assert values(each for each in stored if each.query == "q2")[3:] == [72] * 25


@pytest.mark.parametrize("window", ["RANGE 1 HOUR", "RANGE 1 HOUR SLIDE 10 MINUTES"])
def test_a_new_query_takes_in_the_past_a_slice_at_a_time(window, work, small_slices):
    live = Live()
    for second in range(0, HOUR - 10, 10):
        live.send(second, "a", 1)
    live.set_query("q", f"SELECT SUM(x) FROM * [{window}]")
    live.send(HOUR - 10, "a", 1)
    most_work = 0
    while not live.results:
        work.clear()
        live.now_ms = live.engine.due_ms
        live.step(Clock())
        most_work = max(most_work, work["samples"])
    assert values(live.stored()) == [360]
    assert most_work < 250


@pytest.mark.parametrize("slide", ["", "SLIDE 30 SECONDS"])
def test_the_past_is_judged_by_what_was_true_then(slide):
    live = Live(f"SELECT TIME_AVG(x, HOLD) FROM * [RANGE 1 MINUTE {slide}]")
    live.send(0, "b", 80)
    live.step(Presence("b", online=False))
    for second in range(0, 400, 10):
        live.send(second, "a", 20)
        if second >= 300:
            live.send(second, "b", 80)
    live.send(185, "a", 20, arrives=400)
    live.wait_until(410)
    revised = [each for each in live.stored() if each.revision]
    assert {(each.value, "lost" in each.flags) for each in revised} == {(20, True)}


def test_a_source_that_was_only_delayed_was_not_lost():
    live = Live("SELECT TIME_AVG(x, HOLD) FROM * [RANGE 1 MINUTE]")
    live.send(0, "a", 1)
    live.send(175, "a", 3, arrives=400)
    live.wait_until(405)
    fourth = live.stored()[3]
    assert (fourth.value, fourth.flags) == (3, ("held",))


def test_panes_are_kept_only_as_far_back_as_lateness_and_older_ones_are_rebuilt():
    live = Live("SELECT SUM(x) FROM * [RANGE 20 MINUTES SLIDE 10 MINUTES]", every=10 * MINUTE)
    for tick in range(2 * 144):
        live.send(tick * 10 * MINUTE, "a", 1)
    count = "SELECT count(*) FROM panes"
    assert 144 <= live.store.connection.execute(count).fetchone()[0] <= 148
    live.send(HOUR, "newcomer", 10, arrives=2 * DAY)
    live.wait_until(2 * DAY + 5)
    assert values(each for each in live.stored() if each.revision) == [12, 12]
    live.set_query("q1", None)
    assert live.store.connection.execute(count).fetchone() == (0,)


def test_a_revised_query_does_not_read_its_open_window_in_one_step(work, small_slices):
    live = Live("SELECT AVG(x) FROM * [RANGE 1 HOUR]")
    for second in range(0, 3000, 10):
        live.send(second, "a", 1)
    live.wait_until(3010)
    live.set_query("q1", "SELECT SUM(x) FROM * [RANGE 1 HOUR]")
    assert work["samples"] < 10
    live.wait_until(HOUR + 10)
    assert values(live.stored()) == [300]


def test_revisions_that_are_under_way_outlast_a_change_of_tags(small_slices):
    live = Live("SELECT SUM(x) FROM * [RANGE 1 MINUTE] GROUP BY room", every=MINUTE)
    for minute in range(20):
        live.send(minute * MINUTE, "a", 1)
        live.send(minute * MINUTE, "b", 0)
    for minute in range(19):
        live.send(minute * MINUTE + 1, "a", 1, arrives=19 * MINUTE + 10)
    live.now_ms += 5000
    live.step(reading(19 * MINUTE + 15, "b", 0))
    assert live.engine.due_ms == live.now_ms + 1
    live.step(Description("b", tags={"room": "hall"}))
    live.wait_until(19 * MINUTE + 30)
    assert values(live.stored()) == [2] * 19

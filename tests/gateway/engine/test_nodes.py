"""Real agents against the real engine."""

from itertools import pairwise

import pytest
from hypothesis import strategies as st
from pytest import approx

from bide.config import WindowsConfig
from bide.engine import Dropped
from bide.events import NodeFrame, SetQuery
from bide_node import wire
from bide_node.codec import seal
from bide_node.gateway_side import decode
from support.engines import ORIGIN, Live, at, bounds, replay, values
from support.sizes import generated

EACH = "SELECT SUM(x) FROM * [ENOUGH 2 READINGS EACH] GROUP BY source"
SUMMARISABLE = "COUNT(x), SUM(x), MIN(x), MAX(x), AVG(x), STDDEV(x), FIRST(x), LAST(y), TIME_AVG(y)"
cells = st.none() | st.integers(-5000, 5000).map(lambda hundredths: hundredths / 100)


def kinds(messages):
    return {decode(each).frame.kind for each in messages}


@pytest.mark.parametrize("rule", ["", "AGING 0.9", "AGING 1 COST 0.5", "AGING 1 MODEL POISSON"])
@pytest.mark.parametrize("extra", ["TIME_AVG(x, HOLD)", "MEDIAN(x)"])
@generated(8, 20, rows=st.lists(st.tuples(cells, cells), min_size=12, max_size=60))
def test_a_node_answers_as_the_gateway_does_from_raw_readings(rule, extra, rows):
    window = f"[ENOUGH 4 READINGS EACH {rule} WITHIN 2 MINUTES]"
    query = f"SELECT {SUMMARISABLE}, {extra} FROM * {window} GROUP BY source"
    live = Live(query)
    live.add_node("n", "xy")
    sent = [each for tick, row in enumerate(rows) for each in live.tick(tick * 10, "n", *row)]
    assert kinds(sent) == {wire.BATCH if "MEDIAN" in extra else wire.SUMMARY}
    raw = replay(query, [(tick * 10, "n", {"x": x, "y": y}) for tick, (x, y) in enumerate(rows)])
    raw = [each for each in raw if each.closed_by != "end"]
    assert len(live.stored()) == len(raw)
    for ours, theirs in zip(live.results, raw, strict=True):
        for field in ("name", "start", "end", "used", "expected", "closed_by", "flags"):
            assert getattr(ours, field) == getattr(theirs, field)
        assert ours.value == approx(theirs.value, abs=1e-9)
        assert ours.margin == (theirs.margin and approx(theirs.margin, rel=0.05, abs=0.005))


@pytest.mark.parametrize(
    ("queries", "config", "kind"),
    [
        ([EACH, EACH.replace("SUM", "MAX")], {}, wire.SUMMARY),
        ([EACH, EACH.replace("2", "3")], {}, wire.BATCH),
        ([EACH + " WHERE x > 0"], {}, wire.BATCH),
        ([EACH], {"sensors": {"x": "ds18b20"}}, wire.BATCH),
        ([EACH.replace("EACH", "")], {}, wire.BATCH),
    ],
)
def test_a_node_summarises_only_when_that_serves_all_its_queries(queries, config, kind):
    live = Live(*queries, **config)
    live.add_node("n")
    assert kinds(live.tick(0, "n", 1) + live.tick(10, "n", 2)) == {kind}


def test_a_pooled_window_waits_for_every_nodes_batch():
    live = Live("SELECT SUM(x) FROM * [ENOUGH 2 READINGS]")
    live.add_node("a")
    live.add_node("b")
    for tick, slow in enumerate([10, None, None, 20]):
        assert not live.results
        live.tick(tick * 10, "a", 1)
        live.tick(tick * 10, "b", slow)
    assert [(r.value, r.used, bounds(r)) for r in live.stored()] == [(12, 3, (0, 20))]


def test_a_dead_node_holds_a_window_up_only_until_its_deadline():
    live = Live("SELECT SUM(x) FROM * [ENOUGH 2 READINGS WITHIN 1 MINUTE]")
    live.add_node("a")
    live.add_node("dead")
    for tick in range(8):
        live.tick(tick * 10, "a", 1)
    assert [(r.value, r.closed_by) for r in live.results] == [(4, "enough")]


def test_a_batch_is_cut_where_a_clock_window_ends():
    live = Live("SELECT SUM(x) FROM * [RANGE 1 MINUTE]")
    live.wait_until(20)
    live.add_node("n")
    sent = [len(live.tick(seconds, "n", 1)) for seconds in range(20, 120, 10)]
    assert sent == [0, 0, 0, 1, 0, 0, 0, 0, 0, 1]
    assert values(live.stored()) == [4, 6]


def test_redelivery_counts_once_and_a_reboot_counts_anew():
    live = Live("SELECT SUM(x) FROM * [RANGE 1 MINUTE]", "SELECT SUM(x) FROM * [LAST 1 READING]")
    live.add_node("n", boot=0xA)
    (first,) = live.tick(0, "n", 2)
    live.step(NodeFrame("n", first))
    live.tick(10, "n", 3)
    live.restart(15)
    live.step(NodeFrame("n", first))
    live.wait_until(20)
    live.add_node("n", boot=0xB)
    live.tick(20, "n", 1)
    live.step(NodeFrame("n", first))
    live.wait_until(120)
    assert [each.value for each in live.stored() if each.query == "q1"] == [6]
    assert live.engine.sources["n"].duplicates == 2


def test_a_lost_frame_is_waited_for():
    live = Live(EACH)
    agent = live.add_node("n")
    for tick in range(4):
        live.tick(tick * 10, "n", tick, connected=False)
    agent.next_message(live.now_ms)
    live.exchange("n")
    assert (live.results, live.engine.dropped) == ([], {"frame out of order": 1})
    agent.rewind()
    live.exchange("n")
    assert values(live.stored()) == [1, 5]


def test_a_gateway_that_has_lost_its_store_meets_the_node_again():
    before, after = Live(EACH), Live(EACH)
    agent = after.nodes["n"] = before.add_node("n")
    for tick in range(4):
        (before if tick < 2 else after).tick(tick * 10, "n", tick)
    agent.rewind()
    after.exchange("n")
    assert (values(before.results), values(after.results)) == ([1], [5])
    assert agent.settled()


def test_an_outage_leaves_readings_at_their_own_times():
    live = Live("SELECT SUM(x) FROM * [RANGE 1 MINUTE]", every=60)
    live.add_node("n")
    for tick, value in enumerate([1, 2, 3]):
        live.tick(tick * 60, "n", value, connected=False)
    live.wait_until(150)
    live.exchange("n")
    live.wait_until(155)
    kept = [(each.time_ms, each.values["x"]) for each in live.store.all_samples()]
    assert kept == [(at(0), 1), (at(60), 2), (at(120), 3)]
    assert values(live.stored()) == [1, 2, 3]


@pytest.mark.parametrize("window", ["RANGE 10 MINUTES", "ENOUGH 2 READINGS EACH"])
def test_a_long_outage_loses_no_reading_though_summaries_merge(window):
    windows = WindowsConfig(dormant_after="never")
    live = Live(f"SELECT SUM(x) FROM * [{window}] GROUP BY source", windows=windows)
    live.add_node("n")
    for tick in range(4200):
        live.tick(tick * 10, "n", 1, connected=not 70 < tick < 4000)
    live.wait_until(43_000)
    stored = live.stored()
    assert sum(each.value or 0 for each in stored) == 4200
    assert any("merged" in each.flags for each in stored)
    spans = list(map(bounds, stored))
    assert all(earlier[1] == later[0] for earlier, later in pairwise(spans))


def test_a_node_whose_clock_was_never_set_is_placed_by_age():
    live = Live(EACH)
    live.add_node("n", clock_ms=10_000)
    live.tick(0, "n", 1, connected=False)
    live.tick(10, "n", 2, connected=False)
    live.wait_until(100)
    live.exchange("n")
    (result,) = live.stored()
    assert (bounds(result), result.value, result.flags) == ((0, 20), 3, ("clock_estimated",))


def test_asleep_is_not_dead():
    live = Live("SELECT AVG(x) FROM * [RANGE 10 MINUTES]", every=600)
    live.add_node("n")
    live.tick(0, "n", 1)
    states = [live.engine.sources["n"].state(at(seconds), 60_000) for seconds in (300, 660, 661)]
    assert states == ["asleep", "asleep", "lost"]


@pytest.mark.parametrize(
    "condition", ["x > 30", "x >= 30.01", "30 < x", "NOT x <= 30", "x * 2 > 60"]
)
def test_a_node_reports_a_crossing_without_waiting_for_its_window(condition):
    live = Live(f"IF {condition} THEN 'hot'")
    live.add_node("n")
    for tick, value in enumerate([20, 20, 30, 35]):
        live.tick(tick * 10, "n", value)
    assert values(live.results) == [False, True]


def test_a_new_query_changes_the_plan_from_the_next_window_on():
    live = Live(EACH)
    live.add_node("n")
    live.tick(0, "n", 1)
    live.step(SetQuery("median", "SELECT MEDIAN(x) FROM * [RANGE 1 MINUTE]"))
    for tick in range(1, 6):
        live.tick(tick * 10, "n", tick + 1)
    assert [each.value for each in live.stored() if each.query == "q1"] == [3, 7, 11]
    (median,) = (each for each in live.results if each.query == "median")
    assert (median.value, median.flags) == (4.5, ("summarised",))


@pytest.mark.parametrize(
    ("damage", "reason"),
    [
        (lambda frame: frame[:-3], "malformed frame"),
        (lambda frame: b"", "malformed frame"),
        (lambda frame: frame + bytes(40_000), "oversized frame"),
        (lambda frame: b"\x22" + frame[1:], "unknown frame version"),
    ],
)
def test_a_bad_frame_is_counted_and_stops_nothing(damage, reason):
    live = Live(EACH)
    agent = live.add_node("n")
    agent.step([100])
    agent.step([200])
    frame = agent.next_message(ORIGIN + 10_000)
    (dropped,) = live.step(NodeFrame("n", damage(frame)))
    assert isinstance(dropped, Dropped)
    assert live.engine.dropped == {reason: 1}
    live.step(NodeFrame("n", frame))
    assert values(live.results) == [3]


@generated(
    80,
    200,
    kind=st.sampled_from([wire.SUMMARY, wire.BATCH]),
    head=st.tuples(*[st.sampled_from([0, 1, 3, ORIGIN // 10_000, 2**32, 2**48 - 1])] * 3),
    body=st.lists(st.integers(0, 9) | st.just(127), max_size=16).map(bytes),
)
def test_no_frame_with_a_right_checksum_can_break_the_engine(kind, head, body):
    live = Live(EACH, "SELECT AVG(x), STDDEV(x) FROM * [RANGE 1 MINUTE]")
    live.add_node("n")
    live.step(NodeFrame("n", seal(kind, 1, (1, *head, 1, 0, 0, 50), body)))
    live.wait_until(70)
    assert sum(live.engine.dropped.values()) + live.engine.sources["n"].node.acknowledged == 1


def test_a_node_that_counts_no_readings_still_shows_its_beta():
    live = Live("SELECT AVG(x) FROM * [RANGE 1 MINUTE]")
    live.add_node("n")
    for tick in range(24):
        live.tick(10 * tick, "n", None if tick % 2 else 1)
    assert live.engine.sources["n"].beta == pytest.approx(0.5)

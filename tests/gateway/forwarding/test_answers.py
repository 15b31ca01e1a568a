"""The gateway above gives the answers of one gateway that has all the sources."""

import random

import pytest
from msgspec import to_builtins

from bide.core.calibration import Calibration
from bide.events import Retire
from support.engines import Live, bounds, values
from support.sites import Link, Region, assert_same

SUMMARISED = "SELECT AVG(x), MIN(x), MAX(x), SUM(x), COUNT(x), STDDEV(x) FROM *"
DEVICES = ("north/a", "north/b", "south/a")
NODES = ("north/n", "south/n")


def play(region, until, seed=1, nodes=NODES, devices=DEVICES):
    chance = random.Random(seed)
    if not region.seconds:
        for name in nodes:
            region.add_node(name)
    while region.seconds < until:
        for name in (*devices, *nodes):
            value = round(chance.gauss(20, 3), 2) if chance.random() < 0.85 else None
            if name in nodes:
                region.tick(name, value)
            elif value is not None or not region.seconds:
                region.send(name, float("nan") if chance.random() < 0.05 else value or 20)
        region.wait_until(region.seconds + 10)


def compare(region, *but):
    region.wait_until(region.seconds + 9)
    assert_same(to_builtins(region.top.stored()), to_builtins(region.single.stored()), *but)


@pytest.mark.parametrize(
    "window", ["[RANGE 2 MINUTES] GROUP BY site", "[RANGE 5 MINUTES SLIDE 2 MINUTES]"]
)
@pytest.mark.parametrize("readings", [False, True])
def test_summaries_and_readings_give_the_same(window, readings):
    region = Region(f"{SUMMARISED} {window}", forward={"readings": readings})
    play(region, 600)
    compare(region, *([] if readings else ["margin"]))
    assert any(each.block for each in region.links["north"].samples) is not readings
    # Windows waited for the sites.
    assert {each.revision for each in region.top.results} == {0}
    for result, expected in zip(region.top.stored(), region.single.stored(), strict=True):
        if result.name == "avg_x" and not result.tags:
            assert result.margin == pytest.approx(expected.margin, rel=0.1)


@pytest.mark.parametrize(
    "query",
    [
        "SELECT MEDIAN(x), COUNT(*) FROM * [RANGE 2 MINUTES]",
        "SELECT TIME_AVG(x), FIRST(x), LAST(x) FROM * [RANGE 2 MINUTES] GROUP BY source",
        "SELECT AVG(x * 2) FROM * [RANGE 2 MINUTES] WHERE x > 20",
        "SELECT AVG(x) FROM * [ENOUGH 5 READINGS]",
        "SELECT AVG(x) FROM * [ENOUGH 5 READINGS EACH] GROUP BY source",
        "SELECT MAX(x) FROM * [LAST 4 READINGS] GROUP BY source",
        "IF x > 23 FROM 'north/*' GROUP BY source THEN 'warm'",
    ],
)
def test_queries_that_need_more(query):
    region = Region(query)
    play(region, 360)
    compare(region)
    assert {each.revision for each in region.top.results} == {0}


def test_only_the_sources_that_a_query_needs_send_readings():
    region = Region(
        f"{SUMMARISED} [RANGE 2 MINUTES]", "SELECT MEDIAN(x) FROM '*/b' [RANGE 2 MINUTES]"
    )
    play(region, 240, nodes=())
    compare(region, "margin")
    assert {each.source for each in region.links["north"].samples if each.block} == {"a"}


def test_a_node_stops_summarising_for_its_site_when_a_query_above_needs_readings():
    region = Region(sites=["north"])
    site = region.links["north"].site
    site.set_query("own", "SELECT AVG(x) FROM * [ENOUGH 4 READINGS EACH] GROUP BY source")
    play(region, 120, nodes=["north/n"], devices=())
    assert site.engine.sources["n"].node.summarises
    for each in (region.top, region.single):
        each.set_query("q", "SELECT MEDIAN(x) FROM * [RANGE 2 MINUTES]")
    play(region, 480, nodes=["north/n"], devices=())
    region.wait_until(489)
    assert not site.engine.sources["n"].node.summarises
    assert values(region.top.stored())[-2:] == values(region.single.stored())[-2:] != [None, None]


def test_a_late_reading_inside_a_summary_revises():
    region = Region(f"{SUMMARISED} [RANGE 2 MINUTES]")
    play(region, 200, nodes=())
    region.send("north/a", 99, at_seconds=55)
    play(region, 360, nodes=())
    compare(region, "margin")
    revised = [each for each in region.top.results if each.revision and each.name == "max_x"]
    assert [(bounds(each), each.value) for each in revised] == [((0, 120), 99)]


def test_a_window_closes_without_a_site_that_is_overdue_and_is_revised():
    region = Region("SELECT COUNT(x) FROM * [RANGE 1 MINUTE]")
    play(region, 70, nodes=())
    region.links["south"].passes = lambda: False
    play(region, 120, nodes=())
    region.wait_until(125)
    assert len(region.top.results) == 1
    region.wait_until(130)
    assert region.top.results[-1].used < region.single.results[-1].used
    assert region.top.engine.sources["south/a"].state(region.top.now_ms, 0) == "lost"
    region.links["south"].passes = lambda: True
    play(region, 180, nodes=())
    compare(region)
    assert [each.revision for each in region.top.stored()] == [0, 1, 0]


@pytest.mark.parametrize(
    "seed", [0, 2, *(pytest.param(seed, marks=pytest.mark.full) for seed in range(3, 9))]
)
def test_faults_lose_and_double_nothing(seed, monkeypatch):
    monkeypatch.setattr("bide.service.forwarding.backlog.BATCH_SAMPLES", 8)
    region = Region(f"{SUMMARISED} [RANGE 2 MINUTES] GROUP BY source")
    chance = random.Random(seed)
    for until in range(40, 481, 40):
        for link in region.links.values():
            share = chance.choice([0, 0.5, 0.5, 1])
            link.passes = lambda share=share: chance.random() < share
            if chance.random() < 0.3:
                link.restart_site()
        if chance.random() < 0.3:
            region.top.restart()
        play(region, until, seed=until)
    for link in region.links.values():
        link.passes = lambda: True
    play(region, 600)
    compare(region, "margin")
    assert max(len(link.samples) for link in region.links.values()) > 8


def test_a_gateway_above_that_lost_its_store_gets_everything_again():
    query = "SELECT SUM(x) FROM * [RANGE 2 MINUTES]"
    region = Region(query, sites=["north"])
    play(region, 250, nodes=(), devices=["north/a"])
    region.top = region.links["north"].above = Live(query)
    region.top.wait_until(250)
    play(region, 480, nodes=(), devices=["north/a"])
    compare(region)


def test_a_site_can_have_sites():
    query = "SELECT MEDIAN(x) FROM 'uk/north/*' [RANGE 1 MINUTE] GROUP BY source"
    region, centre = Region(), Live(query)
    link = Link("uk", region.top, centre, {})
    region.single.set_query("q1", query.replace("uk/", ""))
    wait_until = region.wait_until

    def wait_together(seconds):
        while region.seconds < seconds:
            wait_until(region.seconds + 1)
            centre.wait_until(region.seconds)
            link.talk()

    region.wait_until = wait_together
    play(region, 240)
    region.wait_until(249)
    expected = {(f"uk/{each.source}", each.end): each.value for each in region.single.stored()}
    assert {(each.source, each.end): each.value for each in centre.stored()} == expected
    assert len(expected) == 12


def test_the_controller_replaces_a_device_that_fails_at_a_site():
    region = Region("SELECT AVG(x) FROM ANY 1 OF * [RANGE 1 MINUTE]")
    levels = {"north/a": 1, "south/a": 2}
    for seconds in range(0, 600, 10):
        if seconds == 240:
            del levels[{1: "north/a", 2: "south/a"}[region.top.stored()[-1].value]]
        for name, level in levels.items():
            region.send(name, level)
        region.wait_until(seconds + 10)
    assert values(region.top.stored())[-3:] == [*levels.values()] * 3


def test_the_gateway_above_can_calibrate_a_sites_sources():
    calibration = {"north/*": {"x": Calibration(scale=-2, offset=1)}}
    region = Region(f"{SUMMARISED} [RANGE 2 MINUTES] GROUP BY site", calibration=calibration)
    play(region, 250)
    compare(region, "margin")
    assert min(values(region.top.results)) < -30


def test_a_sites_source_that_is_retired_above_returns_if_it_is_still_sending():
    region = Region("SELECT COUNT(x) FROM * [RANGE 1 MINUTE] GROUP BY source")
    play(region, 130, nodes=())
    for name in ("north/a", "north/b"):
        region.top.step(Retire(name))
    play(region, 400, nodes=(), devices=("north/a", "south/a"))
    region.top.restart()
    assert "north/a" in region.top.engine.sources
    assert region.top.engine.sources["north/a"].last_ms > region.top.now_ms - 120_000
    assert "north/b" not in {each.source for each in region.top.results[-2:]}

"""When sources are lost, go dormant, come back and are forgotten."""

import pytest

from bide.config import Config
from bide.config.loader import WindowsConfig
from bide.core.life import TRANSITIONS, Stage, Trigger
from bide.engine import Engine, StageChanged, sources
from bide.errors import UsageError
from bide.events import Clock, Description, Disconnected, Presence, Reconnected
from support.engines import ORIGIN, Live, at, reading
from support.sites import Region

MINUTE, HOUR, DAY = 60, 3600, 86_400
# Three periods of a minute, and `lost_after`.
OVERDUE = 4 * MINUTE


class Watched(Live):
    """`changes` has each change of stage, as the source, the new stage and its second."""

    def __init__(self, *queries, every=MINUTE, **windows):
        self.changes = []
        super().__init__(*queries, every=every, windows=WindowsConfig(**windows))

    def step(self, event):
        effects = super().step(event)
        self.changes += [
            (each.source, each.after, (each.time_ms - ORIGIN) // 1000)
            for each in effects
            if isinstance(each, StageChanged)
        ]
        return effects

    def state(self, name):
        return self.engine.sources[name].state(self.now_ms, self.engine.settings.lost_after_ms)


def test_a_sign_of_life_brings_back_every_source_that_is_still_known():
    woken = {stage for stage, trigger in TRANSITIONS if trigger is Trigger.SIGN_OF_LIFE}
    assert woken == set(Stage) - {Stage.HEARD, Stage.FORGOTTEN}


@pytest.mark.parametrize(
    ("heard_for", "dormant_after", "lost_for"),
    [
        (0, None, HOUR),
        (5 * HOUR, None, 5 * HOUR),
        (30 * DAY, None, 7 * DAY),
        (5 * HOUR, "10m", 10 * MINUTE),
    ],
)
def test_a_source_is_lost_then_dormant_and_comes_back(heard_for, dormant_after, lost_for):
    live = Watched(dormant_after=dormant_after)
    live.send(0, "a", 1, arrives=heard_for)
    live.wait_until(50 * DAY)
    assert live.state("a") == "lost"
    live.send(50 * DAY, "a", 1)
    assert live.changes == [
        ("a", "lost", heard_for + OVERDUE),
        ("a", "dormant", heard_for + OVERDUE + lost_for),
        ("a", "heard", 50 * DAY),
    ]
    assert live.state("a") == "online"


def test_never_dormant():
    live = Watched(dormant_after="never")
    live.send(0, "a", 1)
    live.wait_until(400 * DAY)
    assert live.changes == [("a", "lost", OVERDUE)]


def test_a_passer_by_that_returns_every_day_is_dormant_again_within_the_hour():
    live = Watched(every=None)
    for day in range(3):
        live.send(day * DAY, "car", 1)
    live.wait_until(3 * DAY)
    lost = 2 * DAY + HOUR + MINUTE
    assert live.changes[-2:] == [("car", "lost", lost), ("car", "dormant", lost + HOUR)]


def test_a_source_that_reports_on_change_is_lost_only_after_a_stated_silence():
    live = Watched(silence={"*": "2h", "button": "never"})
    for name in ("door", "button"):
        live.step(Description(name, 60_000, on_change=True))
        live.send(0, name, 1)
    live.send(0, "periodic", 1)
    live.wait_until(9 * DAY)
    lost = [(name, second) for name, stage, second in live.changes if stage == "lost"]
    assert lost == [("periodic", OVERDUE), ("door", 2 * HOUR + MINUTE)]
    assert (live.state("door"), live.state("button")) == ("lost", "online")


def test_a_policy_hands_over_from_a_silent_source_that_reports_on_change():
    live = Watched("SELECT AVG(x) FROM ANY 1 OF * [RANGE 1 HOUR]", silence="2h")
    for name in "ab":
        live.step(Description(name, on_change=True))
    live.send(0, "a", 1)
    for hour in range(6):
        live.send(hour * HOUR + MINUTE, "b", 2)
    assert live.results[-1].value == 2


def test_a_last_will_loses_a_source_at_once_and_only_fresh_news_undoes_it():
    live = Watched()
    live.send(0, "a", 1)
    for second, online in [(10, False), (20, True), (30, False), (HOUR, True)]:
        live.wait_until(second)
        live.step(Presence("a", online))
    assert live.changes == [("a", "lost", 10), ("a", "heard", 20), ("a", "lost", 30)]


def test_a_node_has_the_same_life():
    live = Watched("SELECT AVG(x) FROM * [ENOUGH 2 READINGS EACH] GROUP BY source")
    live.add_node("n")
    for tick in range(4):
        live.tick(tick * MINUTE, "n", 1)
    lost = (live.engine.sources["n"].node.due_ms - ORIGIN) // 1000 + MINUTE
    live.wait_until(lost + MINUTE)
    live.restart()
    assert live.state("n") == "lost"
    live.wait_until(DAY)
    live.add_node("n", boot=2)
    assert live.changes == [("n", "lost", lost), ("n", "dormant", lost + HOUR), ("n", "heard", DAY)]
    assert live.state("n") == "asleep"


def test_the_gateways_downtime_is_nobodys_silence():
    live = Watched()
    live.send(0, "dead", 1)
    for minute in range(11):
        live.send(minute * MINUTE, "sound", 1)
        live.send(minute * MINUTE, "dies", 1)
    live.restart(30 * DAY)
    assert [live.state(name) for name in ("dead", "sound", "dies")] == ["lost", "online", "online"]
    for minute in range(1, 60):
        live.send(30 * DAY + minute * MINUTE, "sound", 1)
    assert live.changes == [
        ("dead", "lost", OVERDUE),
        ("dies", "lost", 30 * DAY + OVERDUE),
        ("dead", "dormant", 30 * DAY + OVERDUE + 50 * MINUTE),
    ]
    live.stored()


@pytest.mark.parametrize("down_for", [0, DAY])
def test_nothing_goes_dormant_for_want_of_a_broker(down_for):
    live = Watched()
    live.send(0, "dead", 1)
    for name in ("sound", "dies"):
        live.send(10 * MINUTE, name, 1)
    live.step(Disconnected())
    live.wait_until(DAY)
    live.restart(DAY + down_for)
    live.step(Disconnected())
    live.wait_until(3 * DAY)
    live.step(Reconnected())
    for minute in range(1, 90):
        live.send(3 * DAY + minute * MINUTE, "sound", 1)
    assert live.changes[3:] == [
        ("sound", "heard", 3 * DAY + MINUTE),
        ("dead", "dormant", 3 * DAY + OVERDUE + 50 * MINUTE),
        ("dies", "dormant", 3 * DAY + HOUR),
    ]
    live.stored()


def test_restarts_do_not_put_off_a_change():
    live = Watched()
    live.send(0, "dead", 1)
    for minute in range(70):
        live.send(minute * MINUTE, "sound", 1)
        live.restart()
    assert live.changes == [("dead", "lost", OVERDUE), ("dead", "dormant", OVERDUE + HOUR)]


@pytest.mark.parametrize("step", [30 * DAY, -30 * DAY])
def test_a_step_of_the_gateways_clock_loses_nobody(step):
    live = Watched()
    live.send(0, "a", 1)
    live.step_clock(step)
    live.wait_until(step + HOUR)
    assert live.changes == [("a", "lost", step + OVERDUE)]


def test_nothing_times_out_in_a_file():
    engine = Engine(Config().settings(live=False))
    for name in "ab":
        engine.step(0, Description(name, 60_000))
        engine.step(at(0), reading(0, name, 1))
    assert engine.step(at(1), Presence("a", False)) == [StageChanged("a", "heard", "lost", at(1))]
    assert engine.step(at(100 * DAY), Clock()) == []


@pytest.mark.parametrize("selection", ["*", "ANY 1 OF *"])
def test_dormant_sources_give_way_at_the_limit(monkeypatch, selection):
    monkeypatch.setattr(sources, "MAX_SOURCES", 3)
    live = Watched(f"SELECT AVG(x) FROM {selection} [RANGE 1 HOUR]")
    for minute in range(0, 70, 2):
        live.send(minute * MINUTE, "sound", 1)
        if minute in (2, 4):
            live.send(minute * MINUTE, f"dead{minute}", 1)
        if minute == 30:
            live.send(minute * MINUTE, "early", 1)
    assert live.engine.dropped["too many sources"] == 2
    live.send(69 * MINUTE, "new", 1)
    assert live.changes[-1] == ("dead2", "forgotten", 69 * MINUTE)
    live.restart()
    assert sorted(live.engine.sources) == ["dead4", "new", "sound"]
    live.send(70 * MINUTE, "dead2", 1)
    live.wait_until(3 * HOUR)
    assert sorted(live.engine.sources) == ["dead2", "new", "sound"]
    live.stored()


def test_a_bad_duration_is_named():
    with pytest.raises(UsageError, match=r"windows\.dormant_after: 'off' is not .* or 'never'"):
        Config(windows=WindowsConfig(dormant_after="off")).settings(live=True)


def test_a_sites_sources_are_lost_with_it_or_as_it_reports():
    windows = WindowsConfig(lost_after="5s", dormant_after="1m")
    query = "SELECT COUNT(x) FROM * [RANGE 20 SECONDS] GROUP BY source"
    region = Region(query, sites=["north"], windows=windows)

    def play(until, *names):
        while region.seconds < until:
            for name in names:
                region.send(f"north/{name}", 1)
            region.wait_until(region.seconds + 10)
        return [source.life.stage for source in region.top.engine.sources.values()]

    assert play(40, "a", "b") == ["heard", "heard"]
    assert play(100, "a") == ["heard", "lost"]
    assert play(160, "a") == ["heard", "dormant"]
    region.links["north"].passes = lambda: False
    assert play(400, "a") == ["dormant", "dormant"]
    region.links["north"].passes = lambda: True
    assert play(460, "a") == ["heard", "dormant"]
    region.wait_until(470)
    counts = [each.value for each in region.top.stored() if each.source == "north/a"]
    assert counts == [2] * 23

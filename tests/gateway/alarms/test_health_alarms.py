import shutil
from types import SimpleNamespace

import pytest

from bide.config import load_config
from bide.core.battery import battery_of
from bide.core.life import Stage
from bide.core.traits import Traits
from bide.errors import UsageError
from bide.events import Description, Presence, Reading, Retire
from bide.records import Source, SourceCounters
from bide.service.store.alarms import AlarmFilter
from support.http_sink import HttpSink
from support.processes import eventually

ON = "alarms.health = true\n"
FIFTY = {f"bay{number}": 60 for number in range(50)}


def troubled_sources(bench):
    return {each.name for alarm in bench.alarms.open() if alarm.sources for each in alarm.present}


def run(bench, periods, seconds, stride=10, **values):
    """Each source reports at its own period, given in seconds, and at its own phase."""
    for _ in range(0, seconds, stride):
        events = []
        for number, (name, period) in enumerate(periods.items()):
            if (bench.now_ms // 1000 + number * stride) % period < stride:
                if name not in bench.engine.sources:
                    events.append(Description(name, period * 1000, units={"temperature": "°C"}))
                events.append(Reading(name, bench.now_ms, values or {"temperature": 4}))
        bench.step(*events)
        bench.wait(stride, stride)


def test_a_lost_source_raises_one_alarm_which_outlasts_kills_and_dormancy(bench, caplog):
    bench.begin(ON + "alarms.remind = 'never'")
    run(bench, {"freezer": 10}, 40)
    for _ in range(7):
        bench.wait(20, stride=10)
        bench.crash()
    (lost,) = bench.news()
    assert (lost["title"], lost["kind"], lost["sources"]) == ("Lost: freezer", "lost", ["freezer"])
    assert "alarm 1: Lost: freezer. freezer: last heard at 08:00 on 5 Jan." in caplog.text
    bench.crash(down_seconds=86_400)
    bench.wait(7200, stride=1200)
    bench.crash()
    assert (bench.engine.sources["freezer"].life.stage, bench.states()) == (Stage.DORMANT, ["open"])
    bench.read("freezer", temperature=4)
    bench.crash()
    run(bench, {"freezer": 10}, 30)
    assert bench.titles() == ["Back: freezer"]


@pytest.mark.parametrize(
    "toml", ["", "alarms.health = ['battery']", ON + "alarms.ignore = ['free*']"]
)
def test_a_health_alarm_is_off_until_asked_for(bench, toml):
    bench.begin(toml)
    run(bench, {"freezer": 10}, 40)
    bench.wait(600, stride=60)
    assert (bench.news(), bench.states()) == ([], [])


def test_without_a_broker_one_alarm_names_it_and_only_a_source_that_stays_away_is_lost(bench):
    sound = {"freezer": 10, "shed": 600}
    bench.begin(ON + "alarms.remind = 'never'")
    run(bench, sound | {"dies": 60}, 1800, stride=60)
    bench.broker.is_connected = False
    bench.wait(3600, stride=60)
    bench.crash()
    bench.wait(120, stride=60)
    assert bench.titles() == ["Unreachable: the broker"]
    bench.broker.is_connected = True
    bench.crash()
    run(bench, sound, 1200, stride=60)
    assert bench.titles() == ["Reached again: the broker", "Lost: dies"]


def test_a_broker_that_keeps_dropping_out_briefly_hides_no_lost_source(bench):
    bench.begin(ON)
    run(bench, {"freezer": 10}, 40)
    for _ in range(3):
        for bench.broker.is_connected in (False, True):
            bench.wait(70, stride=10)
    assert bench.titles() == ["Lost: freezer"]


def test_with_no_alarm_for_the_broker_a_lost_sources_alarm_gives_it_as_the_cause(bench):
    bench.begin("alarms.health = ['lost']")
    run(bench, {"freezer": 10}, 40)
    bench.broker.is_connected = False
    bench.wait(300, stride=60)
    assert "the gateway cannot reach its broker" in bench.news()[0]["text"]


def test_a_source_that_is_back_at_once_leaves_no_trace(bench):
    bench.begin(ON)
    run(bench, {"freezer": 10}, 40)
    bench.wait(100, stride=10)
    assert bench.store.alarms.unclosed()
    run(bench, {"freezer": 10}, 60)
    assert (bench.news(), bench.store.alarms.history(AlarmFilter())) == ([], [])


@pytest.mark.parametrize("periods", [(60,), (60, 120, 300), (60, 900), (600,)])
def test_one_outage_of_fifty_sources_is_one_message_and_one_all_clear(bench, periods):
    fleet = {name: periods[number % len(periods)] for number, name in enumerate(FIFTY)}
    bench.begin(ON + "alarms.remind = 'never'")
    run(bench, fleet, 3 * max(periods), stride=60)
    bench.wait(3000, stride=60)
    (lost,), (alarm,) = bench.news(), bench.alarms.open()
    assert (lost["title"][:6], sorted(alarm.sources)) == ("Lost: ", sorted(fleet))
    run(bench, fleet, 2 * max(periods), stride=60)
    assert bench.titles() == ["Back: 50 sources"]


def test_a_source_that_stays_lost_after_an_outage_is_named_though_that_was_acknowledged(bench):
    bench.begin(ON)
    run(bench, FIFTY, 180, stride=60)
    bench.wait(600, stride=60)
    bench.alarms.acknowledge(1)
    run(bench, dict(list(FIFTY.items())[1:]), 600, stride=60)
    outage, rest = bench.news()
    assert (outage["title"], rest["title"]) == ("Lost: 50 sources", "Lost: bay0")
    assert "And 40 more." in outage["text"]
    assert "49 of 50 have recovered." in rest["text"]
    assert (bench.states(), troubled_sources(bench)) == (["open"], {"bay0"})


def test_a_later_death_is_not_hidden_in_an_open_outage(bench):
    bench.begin(ON)
    run(bench, {"a": 60, "b": 60, "c": 60, "freezer": 60}, 180, stride=60)
    run(bench, {"freezer": 60}, 600, stride=60)
    bench.wait(600, stride=60)
    assert bench.titles() == ["Lost: 3 sources", "Lost: freezer"]


def test_radio_ids_that_pass_by_raise_nothing(bench):
    bench.begin(ON)
    for number in range(30):
        # A transmitter repeats its packet, and a [[sources]] table may give a period.
        bench.step(Description(f"car{number}", 60_000 if number % 2 else None))
        bench.step(*[Reading(f"car{number}", bench.now_ms, {"battery_ok": 0})] * 3)
        bench.wait(20, stride=20)
    bench.step(Description("tyre", 15_000, tags={"model": "Toyota"}))
    run(bench, {"tyre": 20}, 120, stride=20)
    bench.step(Presence("gone-long-ago", online=False))
    bench.wait(7200, stride=600)
    assert all(each.is_lost for each in bench.engine.sources.values())
    assert bench.news() == []


def test_a_last_will_raises_an_alarm_for_a_device_that_seldom_reports(bench):
    bench.begin(ON)
    bench.step(Reading("door", bench.now_ms, {"contact": 1}), Presence("door", online=False))
    bench.wait(60, stride=10)
    assert bench.titles() == ["Lost: door"]


def test_a_probe_that_keeps_being_rejected_raises_one_alarm_however_it_wavers(bench):
    bench.begin(ON)
    for temperature, seconds in [(4, 30), (-999, 30), (4, 40), (-999, 90), (4, 20), (-999, 30)]:
        run(bench, {"probe": 10}, seconds, temperature=temperature, humidity=50)
        bench.crash()
    (bad,) = bench.news()
    assert "probe: temperature keeps being rejected (out of range); it read -999 °C." in bad["text"]
    run(bench, {"probe": 10}, 60)
    assert bench.titles() == ["Readings good again: probe"]


def test_a_low_battery_does_not_flap_and_stays_open_when_the_source_dies(bench):
    bench.begin(ON)
    for battery in (40, 7, 22, 19):
        run(bench, {"door": 10}, 50, battery=battery)
    bench.wait(7200, stride=1200)
    low, lost, *reminders = bench.news()
    assert (low["title"], low["reading"]["value"]) == ("Low battery: door", 7)
    assert "with a low battery (19 %)" in lost["text"]
    assert {each["kind"] for each in reminders} == {"lost"}
    run(bench, {"door": 10}, 20, battery=100)
    assert bench.titles() == ["Back: door", "Battery good again: door"]


PACK = Traits(battery_empty=2.0, battery_full=3.0)


@pytest.mark.parametrize(
    ("latest", "unit", "traits", "expected"),
    [
        ({"battery": 3.35}, "V", Traits(), ("3.35 V", True)),
        ({"battery": 3.9}, "V", Traits(), ("3.9 V", False)),
        ({"battery": 2.6}, "V", PACK, ("2.6 V", False)),
        ({"battery": 2.1}, "", PACK, ("2.1", True)),
        ({"battery": 12.5}, "%", Traits(), ("12.5 %", True)),
        ({"battery": 7}, "", Traits(), ("7 %", True)),
        ({"battery": 87}, "", Traits(), ("87 %", False)),
        ({"battery": 3.7}, "", Traits(), ("3.7", False)),
        ({"battery": 2900}, "", Traits(), ("2900", False)),
        ({"battery_voltage": 2.9}, "V", Traits(), ("2.9 V", False)),
        ({"battery_voltage": 2.9, "battery_low": 1}, "V", Traits(), ("2.9 V", True)),
        ({"battery_ok": 0}, "", Traits(), ("low", True)),
    ],
)
def test_a_battery_is_read_in_volts_or_percent(latest, unit, traits, expected):
    units, counters = dict.fromkeys(latest, unit), SourceCounters(latest=latest)
    battery = battery_of(Source("a", units=units, traits=traits, counters=counters))
    assert (str(battery), battery.is_low) == expected


def test_a_wrong_clock_raises_an_alarm_until_it_is_set(bench):
    bench.begin(ON)
    bench.step(Description("plug", 10_000))
    for slow_ms in [3_600_000] * 20 + [0] * 3:
        time_ms = bench.now_ms - slow_ms
        bench.step(Reading("plug", time_ms, {"power": 1}, identity=str(time_ms)))
        bench.wait(10, stride=10)
    wrong, right = bench.news()
    assert (wrong["title"], right["title"]) == ("Wrong clock: plug", "Clock right again: plug")
    assert "1 hour" in wrong["text"]


def test_an_output_that_keeps_failing_is_not_cleared_by_a_restart(bench):
    with HttpSink() as monitor:
        monitor.answer = lambda body: 503
        bench.begin(ON + f"outputs.heartbeat.url = '{monitor.url}'")
        eventually(lambda: bench.wait() or bench.outputs.failures())
        bench.wait(540, stride=180)
        assert bench.news() == []
        bench.wait(180, stride=60)
        bench.crash()
        bench.wait()
        (failing,) = bench.news()
        assert (failing["kind"], failing["sources"], bench.states()) == ("output", [], ["open"])
        assert "(HTTP 503)" in failing["text"]
        monitor.answer = lambda body: 200
        eventually(lambda: bench.wait(60, stride=60) or not bench.states())
        assert [each["transition"] for each in bench.news()] == ["cleared"]


def test_a_disk_that_is_nearly_full_raises_an_alarm_until_it_has_real_room(bench, monkeypatch):
    disk = SimpleNamespace(total=8e9, free=1e9)
    monkeypatch.setattr(shutil, "disk_usage", lambda folder: disk)
    bench.begin(ON)
    told = []
    for disk.free in (1e9, 7e8, 9e8, 2e9):
        bench.wait(60, stride=30)
        told.append([(each["transition"], each["reading"]["value"]) for each in bench.news()])
    assert told == [[], [("opened", 700)], [], [("cleared", 700)]]


def test_a_retired_sources_alarms_end_with_no_all_clear(bench):
    bench.begin(ON, frost="IF temperature < 1 GROUP BY source THEN 'frost'")
    run(bench, {"old": 10}, 80, temperature=-1, battery=5)
    bench.wait(300, stride=60)
    assert bench.titles() == ["frost: old", "Low battery: old", "Lost: old"]
    bench.step(Retire("old"))
    bench.crash()
    bench.wait(7200, stride=3600)
    states = [each.state for each in bench.store.alarms.history(AlarmFilter())]
    assert (bench.news(), states) == ([], ["ended"] * 3)


def test_an_alarm_ends_in_silence_when_its_source_is_no_longer_watched(bench):
    bench.begin(ON)
    run(bench, {"a": 10, "b": 10}, 40)
    bench.wait(300, stride=60)
    assert bench.titles() == ["Lost: 2 sources"]
    for ignored, left in (("a", {"b"}), ("*", set())):
        bench.begin(ON + f"alarms.ignore = ['{ignored}']")
        bench.wait()
        assert (troubled_sources(bench), bench.news()) == (left, [])


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("health = ['batery']", "there is no kind 'batery'; did you mean 'battery'"),
        ("remind = 'often'", "remind: 'often' is not a duration.*or 'never'"),
        ("remind = '1s'", "the shortest is '1m'"),
        ("gather = '-1s'", "gather: '-1s' is not a duration"),
    ],
)
def test_a_mistake_in_the_table_is_named(tmp_path, line, message):
    (tmp_path / "bide.toml").write_text(f"[alarms]\n{line}")
    with pytest.raises(UsageError, match=message):
        load_config(tmp_path / "bide.toml")


WARM = "IF temperature > 8 GROUP BY source THEN 'warm'"


@pytest.mark.parametrize("rest", [{"temperature": None}, {"rssi": -70}])
def test_a_device_that_reports_without_its_probe_raises_one_alarm(bench, rest):
    def report(minutes, **values):
        run(bench, {"fridge": 300}, minutes * 60, stride=300, **values)

    bench.begin(ON, warm=WARM)
    report(20)
    report(70, **rest)
    assert bench.news() == []
    report(20, **rest)
    (told,) = bench.news()
    assert told["title"] == "Readings missing: fridge"
    assert "it still reports, but with no temperature since 08:15" in told["text"]
    bench.crash()
    report(20, **rest)
    assert (bench.news(), bench.states()) == ([], ["open"])
    report(10)
    assert bench.titles() == ["Readings back: fridge"]


@pytest.mark.parametrize(
    ("rule", "minutes", "down_hours"),
    [(WARM, 60, 0), (WARM, 30, 5), ("IF button = 1 THEN 'pressed'", 180, 0)],
    ids=["sent hourly", "after an outage", "no rule needs a measurement"],
)
def test_a_field_that_is_merely_old_is_not_missing(bench, rule, minutes, down_hours):
    bench.begin(ON, q=rule)
    run(bench, {"fridge": 300}, 1200, stride=300, temperature=4, button=0)
    bench.crash(down_seconds=down_hours * 3600)
    run(bench, {"fridge": 300}, minutes * 60, stride=300, rssi=-70)
    assert bench.news() == []

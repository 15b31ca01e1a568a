"""The fleet of a real gateway, through `bide source` and the API."""

import re
import shlex
from pathlib import Path

import pytest

from support.processes import bide, eventually
from support.web import SENSORS, Sensor, ask, get

GUIDE = Path(__file__).parents[3] / "docs/guides/replace-a-sensor.md"
PROBES = SENSORS + 'sensors.temperature = "ds18b20"\n'


def names(gateway, parameters=""):
    return [each["name"] for each in get(gateway, f"/api/sources?{parameters}")["sources"]]


def detail(gateway, name):
    return get(gateway, f"/api/sources/show?name={name}")


def restart(gateway, change):
    gateway.stop()
    gateway.config.write_text(change(gateway.config.read_text()))
    gateway.start()


@pytest.mark.full
def test_the_guide_to_replacing_a_sensor(gateway, client):
    rule = "queries.warm = \"IF 'freezer'.temperature > -19 GROUP BY source THEN 'warm'\"\n"
    running = gateway(PROBES + rule + "outputs.homeassistant = {}\n")
    guide = GUIDE.read_text()
    examples = iter(re.findall(r"```console\n\$ bide (.*)\n((?:.*\n)*?)```", guide))

    def follow_the_guide():
        command, shown = next(examples)
        printed = bide(*shlex.split(command), "--config", running.config).stdout
        assert re.sub(r"\d+ seconds? ago", "1 second ago", printed).split() == shown.split(), (
            printed
        )

    def open_alarms():
        return [(each["id"], each["sources"]) for each in get(running, "/api/alarms")]

    old, new = Sensor(client, "freezer", 10), Sensor(client, "probe-7f", 10)
    for minute in range(7):
        old.report(minute, temperature=-18 if minute < 2 else -127)
        Sensor(client, "attic", 10).report(minute, temperature=20)
    eventually(lambda: get(running, "/api/status")["messages"] >= 14)
    follow_the_guide()
    assert "-127" in bide("source", "show", "freezer", "--config", running.config).stdout
    new.report(7, temperature=21)
    eventually(lambda: "probe-7f" in names(running))
    follow_the_guide()
    restart(running, lambda text: text + re.search(r"```toml\n(.*?)```", guide, re.DOTALL)[1])
    ((alarm_id, _),) = open_alarms()
    follow_the_guide()
    follow_the_guide()
    running.process.kill()
    running.process.wait()
    running.start()
    old.report(8, temperature=5)
    new.report(9, temperature=-17.7)
    eventually(lambda: detail(running, "freezer")["source"]["messages"] == 8)
    assert names(running) == ["cellar/freezer"]
    assert detail(running, "cellar/freezer")["source"]["latest"] == {"temperature": -18}
    assert open_alarms() == [(alarm_id, ["cellar/freezer"])]
    assert {each["source"] for each in running.export()} == {"cellar/freezer"}


@pytest.mark.full
def test_the_gateway_sorts_pages_and_filters(gateway, client):
    running = gateway(PROBES + 'tags."s1*".floor = "one"\ntags.s2.floor = "one more"\n')
    for number in range(12):
        battery = 7 if number == 9 else 100 - number
        for minute in range(3):
            temperature = -127 if number == 11 and minute else 20
            Sensor(client, f"s{number}").report(minute, temperature=temperature, battery=battery)
    eventually(lambda: get(running, "/api/status")["messages"] >= 36)
    eventually(lambda: names(running, "count=3") == ["s11", "s9", "s0"])
    assert names(running, "sort=name&offset=9&count=2") == ["s9", "s10"]
    assert names(running, "sort=name&offset=500&count=5") == ["s10", "s11"]
    assert names(running, "sort=battery&count=2") == ["s9", "s11"]
    assert names(running, "sort=battery&count=1&reverse=true") == ["s0"]
    assert names(running, "filter=FLOOR=one") == ["s11", "s1", "s10"]
    assert names(running, "filter=floor=one+more") == ["s2"]
    assert names(running, "filter=floor=one+rejected") == ["s11"]
    assert get(running, "/api/sources")["troubles"] == {"rejected": 1, "battery": 1}
    assert list(detail(running, "s11")["source"]["stale"]) == ["temperature"]
    few, whole = get(running, "/api/status?sources=few"), get(running, "/api/status")
    assert (len(few["sources"]), few["fleet"]["count"], len(whole["sources"])) == (10, 12, 12)
    assert ask(running.url, "GET", "/api/sources?sort=colour").status == 400
    assert ask(running.url, "GET", "/api/sources/show?name=s99").status == 404
    refused = ask(running.url, "POST", "/api/sources/rename", {"source": "s1", "to": "s2"})
    assert (refused.status, "already" in refused.text) == (400, True)


@pytest.mark.full
def test_a_change_of_aliases_renames_sources_and_leaves_none_lost(gateway, client):
    running = gateway(SENSORS + "aliases = {}\n")
    for name, value in (("a", 1), ("b", 2), ("c", 3)):
        Sensor(client, name).report(0, x=value)
    eventually(lambda: len(names(running)) == 3)

    def named_after(aliases):
        restart(running, lambda text: re.sub("aliases = .*", f"aliases = {aliases}", text))
        return {
            each["name"]: each["latest"]["x"] for each in get(running, "/api/status")["sources"]
        }

    assert named_after('{ a = "b", b = "a", c = "shed" }') == {"b": 1, "a": 2, "shed": 3}
    assert named_after('{ c = "a" }') == {"a": 1, "b": 2}

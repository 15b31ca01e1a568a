"""The guide, `bide alarms`, the API and the metrics, on a real gateway."""

import re
import shlex
from pathlib import Path

import pytest

from support.ntfy import Ntfy
from support.processes import bide, eventually
from support.web import SENSORS, Sensor, ask, get

GUIDE = (Path(__file__).parents[3] / "docs" / "guides" / "first-alarm.md").read_text("utf-8")


def blocks(language):
    return re.findall(rf"^```{language}\n(.*?)^```", GUIDE, re.DOTALL | re.MULTILINE)


def timeless(text):
    return re.sub(r"\d\d:\d\d on \d+ \w+|[\d-]{10} \d\d:\d\d", "TIME", text).strip()


def run_session(session, gateway):
    for command, shown in re.findall(r"\$ bide (.*)\n([^$]*)", session):
        done = bide(*shlex.split(command), "--config", gateway.config)
        assert timeless(done.stdout + done.stderr) == timeless(shown)


@pytest.mark.full
def test_the_guide_shows_what_the_phone_and_the_commands_do(gateway, client):
    warm, cold = re.findall(r"mosquitto_pub -t (\S+) -m '(.*)'", GUIDE)
    trial, answer = blocks("console")
    with Ntfy() as ntfy:
        toml, replaced = re.subn(r"ntfys://[^\"]+", ntfy.apprise_url(), blocks("toml")[0])
        assert replaced == 1
        running = gateway(toml)
        run_session(trial, running)
        client.publish(*warm)
        shown = eventually(lambda: ntfy.messages[1:])[0]
        assert timeless(f"{shown['title']}\n{shown['message']}") == timeless(blocks("text")[0])
        run_session(answer, running)
        client.publish(*cold)
        assert f"`{eventually(lambda: ntfy.messages[2:])[0]['title']}`" in GUIDE


@pytest.mark.full
def test_a_low_battery_is_logged_listed_snoozed_and_counted(gateway, client):
    plain = SENSORS.replace(', units.battery = "%"', "")
    running = gateway(plain + "alarms = { health = ['battery'], gather = '1ms' }")

    def command(*arguments):
        done = bide("alarms", "--config", running.config, *arguments)
        return done.returncode, done.stdout + done.stderr

    assert command() == (0, "No alarm is open.\n")
    Sensor(client, "door\\x").fill_window(battery=7)
    (alarm,) = eventually(lambda: get(running, "/api/alarms"))
    assert (alarm["title"], alarm["reading"]["unit"]) == ("Low battery: door\\x", "%")
    assert "alarm 1: Low battery" in running.log
    assert get(running, "/api/status")["sources"][0]["battery_low"]
    assert command()[1] in bide("status", "--config", running.config).stdout

    assert command("snooze", 1, "8h")[1].startswith("Snoozed alarm 1 until ")
    running.process.kill()
    running.process.wait()
    running.start()
    assert "snoozed until" in command("history", "--source", "door\\x")[1]
    assert command("history", "--rule", "frost") == (0, "No such alarm is stored.\n")
    metrics = ask(running.url, "GET", "/metrics").text
    assert 'bide_alarms{kind="battery",rule="",state="snoozed"} 1.0' in metrics
    assert 'bide_alarms{kind="battery",rule="",state="open"} 0.0' in metrics
    assert 'bide_source_battery{source="door\\\\x",unit="%"} 7.0' in metrics
    assert 'bide_source_battery_low{source="door\\\\x"} 1.0' in metrics

    status, said = command("snooze", 1, "soon")
    assert (status, "'soon' is not a duration" in said) == (2, True)
    for wrong in ("2", "x", "9" * 30):
        refusal = ask(running.url, "POST", f"/api/alarms/{wrong}/ack")
        assert (refusal.status, "there is no alarm" in refusal.text) == (404, True)
    assert ask(running.url, "GET", "/api/alarms/history?kind=fire").status == 400
    assert get(running, "/api/alarms/history?to_ms=1") == []

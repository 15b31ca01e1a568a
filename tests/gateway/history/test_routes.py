"""The past through the API and the commands, beside a running gateway."""

import csv
import io
import json
import time
from contextlib import closing
from functools import partial
from http.client import HTTPConnection
from select import select
from urllib.parse import urlsplit

import pytest

from bide import run_history
from bide.core.times import DAY_MS, HOUR_MS, format_time
from support.http_sink import HttpSink
from support.past import fill_store
from support.processes import bide, eventually, json_lines
from support.web import SENSORS, ask, get

TODAY_MS = int(time.time() * 1000) // DAY_MS * DAY_MS
START_MS = TODAY_MS - 3 * DAY_MS
DAILY = "SELECT MAX(temperature) FROM * [RANGE 1 DAY] GROUP BY source"
WARM = "IF temperature > 8 GROUP BY source THEN 'warm'"


def temperature(name, time_ms):
    """Over three whole days, the fridge is warm from 06:00 to 07:00, and warmer each day."""
    day, time_of_day_ms = divmod(time_ms - START_MS, DAY_MS)
    return 10 + day if name == "fridge" and time_of_day_ms // HOUR_MS == 6 else 4


@pytest.fixture
def start(gateway, tmp_path):
    names = ["fridge", "cellar"]
    fill_store(tmp_path / "bide.db", names, START_MS, TODAY_MS, 10 * 60_000, temperature)
    return lambda toml="": gateway(SENSORS + toml)


def post(running, path, status=200, **body):
    answer = ask(running.url, "POST", path, body)
    assert answer.status == status, answer.text
    return answer.json


def fridge_values(results):
    return [each["value"] for each in results if each["source"] == "fridge"]


@pytest.mark.full
def test_questions_about_the_past(start):
    running = start(f'queries.warm = "{WARM}"')
    span = {"from": START_MS + DAY_MS, "to": "today"}
    answer = post(running, "/api/history", text=DAILY, **span)
    assert (fridge_values(answer["results"]), answer["complete"]) == ([11, 12], True)
    options = "--config", running.config, "--from", format_time(span["from"]), "--to", "today"
    printed = bide("history", "-q", DAILY, *options, "--format", "jsonl")
    assert json_lines(printed.stdout) == answer["results"]
    in_python = run_history(running.config, DAILY, start=format_time(span["from"]), end="today")
    assert [each.value for each in in_python if each.source == "fridge"] == [11, 12]
    assert not post(running, "/api/history", text=DAILY, count=1)["complete"]

    trial = post(running, "/api/history/trial", text=WARM)
    assert trial["summary"] == "This would have fired 3 times in 7 days."
    assert trial["true_ms"] == 3 * HOUR_MS
    assert trial["firings"][0] == {
        "group": "fridge",
        "start": format_time(START_MS + 6 * HOUR_MS),
        "end": format_time(START_MS + 7 * HOUR_MS),
    }
    for where in (("--url", running.url), ("--config", running.config)):
        assert bide("query", "try", "warm", *where).stdout.startswith(trial["summary"])

    drafted = post(running, "/api/history/chart", text=DAILY, **span)
    assert [(each["group"], each["mean"]) for each in drafted["series"]] == [
        ("cellar", [4, 4]),
        ("fridge", [11, 12]),
    ]
    chart = get(running, "/api/readings/chart?source=fridge&from=30d&points=100")
    (series,) = chart["series"]
    assert (max(series["high"]), sum(series["count"]), series["unit"]) == (12, 432, "°C")

    report = ask(running.url, "GET", f"/api/report?from={START_MS}&to=today&format=csv")
    rows = csv.DictReader(io.StringIO(report.text))
    assert [(each["source"], each["out_of_range_seconds"]) for each in rows] == [
        ("cellar", "0"),
        ("fridge", "10800"),
    ]

    for path, body, status, message in [
        ("/api/history", {"text": DAILY.replace("temperature", "temp")}, 400, "did you mean"),
        ("/api/history", {"text": DAILY, "from": "last week"}, 400, "is not a time"),
        ("/api/history", {"text": DAILY, "from": "today", "to": "yesterday"}, 400, "is empty"),
        ("/api/history", {"name": "worm"}, 404, "did you mean 'warm'"),
        ("/api/history/trial", {"text": DAILY}, 400, "only a rule can be tried"),
        ("/api/queries", {"name": "q", "text": DAILY, "since": "2999-01-01"}, 400, "is empty"),
    ]:
        assert message in post(running, path, status, **body)["error"]["message"]
    assert "did you mean" in ask(running.url, "GET", "/api/readings/chart?source=fridg").text


@pytest.mark.full
def test_a_backfill_notifies_nobody(start, client):
    with HttpSink() as sink:
        running = start(f'outputs.webhooks = [{{ url = "{sink.url}" }}]')
        options = "--since", "7d", "--config", running.config
        assert "filled its past with" in bide("query", "add", "warm", WARM, *options).stderr
        assert fridge_values(running.export("--to", "today")) == [False, *[True, False] * 3]
        assert bide("query", "add", "daily", DAILY, *options).returncode == 0
        chart = get(running, "/api/queries/daily/chart?from=7d")
        assert fridge_values(chart["results"])[:3] == [10, 11, 12]
        running.stop()
        running.start()
        client.publish("sensors/cellar", {"temperature": 9})
        eventually(lambda: sink.posts)
        eventually(lambda: client.results("warm"))
    assert [each["source"] for each in client.results("warm")] == ["cellar"]
    assert len(sink.posts) == 1
    assert len(get(running, "/api/alarms/history?rule=warm")) == 1


@pytest.mark.full
def test_a_backfill_survives_a_kill(start):
    running, text = start(), "SELECT COUNT(*) FROM 'fridge' [RANGE 2 MINUTES]"
    added = post(running, "/api/queries", 201, name="q", text=text, since=START_MS)
    assert added["query"]["backfill"]["state"] == "running"
    running.process.kill()
    running.process.wait()
    running.start()
    eventually(lambda: get(running, "/api/queries/q")["backfill"]["state"] == "done")
    results = running.export("--query", "q", "--to", "today")
    assert (len(results), sum(each["value"] or 0 for each in results)) == (3 * 720, 432)
    assert json.dumps(get(running, "/api/results")["results"]) == "[]"


@pytest.mark.full
def test_an_alarm_does_not_wait_for_a_long_question(start, client):
    """The question would take many minutes. Its client leaves, and that frees its worker."""
    running = start(f'queries.warm = "{WARM}"')
    long = {"text": "SELECT AVG(temperature) FROM * [RANGE 100 MS SLIDE 100 MS]", "from": "30d"}
    with closing(HTTPConnection(urlsplit(running.url).netloc)) as connection:
        headers = {"Content-Type": "application/json"}
        connection.request("POST", "/api/history/chart", json.dumps(long), headers)
        assert get(running, "/api/readings/chart?source=cellar&from=30d")["series"]
        client.publish("sensors/cellar", {"temperature": 9})
        eventually(lambda: any(each["value"] for each in client.results("warm")))
        assert select([connection.sock], [], [], 0) == ([], [], [])
    assert post(running, "/api/history", text=DAILY)["complete"]


def test_the_filters_of_an_export(tmp_path):
    fill_store(tmp_path / "bide.db", ["fridge", "cellar"], START_MS, TODAY_MS, DAY_MS, temperature)
    (tmp_path / "bide.toml").write_text("")
    export = partial(bide, "export", "--config", tmp_path / "bide.toml")
    span = "--from", format_time(START_MS + DAY_MS), "--to", format_time(START_MS + 2 * DAY_MS)
    (row,) = json_lines(export("--readings", "--source", "f*", *span).stdout)
    assert (row["source"], row["time"]) == ("fridge", span[1])
    for option, message in [("--source", "no source matches"), ("--query", "there is no query")]:
        done = export(option, "absent")
        assert (done.returncode, message in done.stderr) == (2, True)

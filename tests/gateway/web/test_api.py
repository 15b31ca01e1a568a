"""The JSON API of a real gateway process."""

import time

import pytest

from bide_node.agent import Agent
from bide_node.channel import Channel
from bide_node.wire import UP_TOPIC
from support.processes import eventually
from support.web import (
    MISSPELT,
    PEAK,
    ROOMS,
    SENSORS,
    WITH_ROOMS,
    Sensor,
    ask,
    get,
    running_queries,
)


def test_status_counts_what_each_source_sent(gateway, client):
    running = gateway(WITH_ROOMS + 'sensors.temperature = "ds18b20"\nwindows.lost_after = "1h"')
    attic = Sensor(client, "attic")
    attic.fill_window(battery=15)
    attic.report(4, temperature=-127)
    Sensor(client, "porch").report(0, humidity=50, battery_ok=1)
    client.publish(UP_TOPIC + "noise", b"\xff")
    now_ms = int(time.time() * 1000)
    agent = Agent([Channel("light", "lx", 0)], 1000, boot=7, start_ms=now_ms - 9000)
    for _ in range(8):
        agent.step([300])
    agent.flush()
    client.publish(UP_TOPIC + "shed", agent.next_message(now_ms))
    agent.configure(eventually(lambda: client.payloads("bide/down/shed"))[0])
    client.publish(UP_TOPIC + "shed", agent.next_message(now_ms))
    eventually(lambda: get(running, "/api/status")["messages"] == 8)

    status = get(running, "/api/status")
    attic, porch, shed = status["sources"]
    assert status["broker_connected"] is True
    assert sum(status["dropped"].values()) == 1
    assert status["queries"] == [
        {
            "name": "rooms",
            "text": ROOMS,
            "kind": "select",
            "outputs": [{"name": "avg_temperature", "unit": "°C"}],
            "group_by": ["source"],
            "file_text": ROOMS,
        }
    ]
    assert (attic["name"], attic["kind"], attic["state"]) == ("attic", "device", "online")
    assert (attic["messages"], attic["messages_saved"]) == (4, None)
    assert attic["rejections"] == {"error_value": 1}
    assert attic["latest"] == {"temperature": 22, "battery": 15}
    assert (attic["battery"], attic["battery_low"]) == ("15 %", True)
    assert (porch["battery"], porch["battery_low"]) == ("ok", False)
    assert (shed["kind"], shed["state"], shed["readings"]) == ("node", "asleep", 8)
    assert (shed["messages"], shed["messages_saved"], shed["battery"]) == (2, 6, None)


@pytest.mark.full
def test_a_revision_follows_in_the_news_and_replaces_in_the_history(gateway, client):
    running = gateway(WITH_ROOMS)
    start = get(running, "/api/results")
    assert (start["complete"], start["results"]) == (False, [])

    def news():
        return get(running, f"/api/results?after={start['cursor']}")

    attic = Sensor(client, "attic")
    attic.fill_window()
    eventually(lambda: news()["results"])
    attic.report(2, temperature=25)
    eventually(lambda: len(news()["results"]) == 2)
    first, revised = news()["results"]
    assert [(each["value"], each["revision"]) for each in (first, revised)] == [(21, 0), (22, 1)]
    assert get(running, f"/api/results?after={news()['cursor']}")["results"] == []
    assert get(running, "/api/queries/rooms/results") == [revised]

    end_ms = (attic.start_seconds + 4 * 60) * 1000
    assert get(running, f"/api/queries/rooms/results?since_ms={end_ms}") == [revised]
    assert get(running, f"/api/queries/rooms/results?since_ms={end_ms + 1}") == []
    ask(running.url, "PUT", "/api/queries/rooms", {"text": PEAK})
    assert revised not in get(running, "/api/queries/rooms/results")


@pytest.mark.full
def test_changes_last_but_the_file_has_the_last_word(gateway):
    running = gateway(WITH_ROOMS)
    added = ask(running.url, "POST", "/api/queries", {"name": "Küche peak", "text": ROOMS})
    assert (added.status, added.json["warnings"]) == (201, [])
    revised = ask(running.url, "PUT", "/api/queries/K%C3%BCche%20peak", {"text": PEAK})
    assert revised.json["query"]["outputs"][0]["name"] == "max_temperature"
    (warning,) = ask(running.url, "PUT", "/api/queries/rooms", {"text": PEAK}).json["warnings"]
    assert "goes back to the file's text at the next start" in warning["message"]
    removed = ask(running.url, "DELETE", "/api/queries/rooms").json
    assert removed["query"] is None
    assert "comes back at the next start" in removed["warnings"][0]["message"]
    assert running_queries(running) == {"Küche peak": PEAK}

    cursor = get(running, "/api/results")["cursor"]
    assert running.stop() == 0
    running.start()
    assert running_queries(running) == {"Küche peak": PEAK, "rooms": ROOMS}
    assert get(running, f"/api/results?after={cursor}")["complete"] is False


def test_mistakes_are_named_and_change_nothing(gateway):
    running = gateway(WITH_ROOMS)
    json = {"Content-Type": "application/json"}
    for request, status, words in [
        (("POST", "/api/queries", {"name": "rooms", "text": PEAK}), 409, "exists"),
        (("POST", "/api/queries", {"name": "a/#", "text": PEAK}), 400, "cannot name a query"),
        (("POST", "/api/queries", {"name": "a", "text": ""}), 400, "expected IF or SELECT"),
        (("POST", "/api/queries", {"name": "a"}), 400, "`text`"),
        (("POST", "/api/queries", {"name": "a", "text": "\ud800"}), 400, "cannot read the body"),
        (("POST", "/api/queries", b"[" * 50_000, json), 400, "cannot read the body"),
        (("POST", "/api/queries", b'{"name": "\xff"}', json), 400, "cannot read the body"),
        (("PUT", "/api/queries/roms", {"text": PEAK}), 404, "did you mean 'rooms'?"),
        (("PUT", "/api/queries/rooms", {"text": None}), 400, "Expected `str`"),
        (("DELETE", "/api/queries/roms"), 404, "there is no query 'roms'"),
        (("GET", "/api/queries/roms"), 404, "there is no query 'roms'"),
        (("GET", "/api/queries/rooms/results?count=-1"), 400, "count"),
        (("GET", f"/api/queries/rooms/results?since_ms={10**30}"), 400, "since_ms"),
        (("POST", "/api/explain", {}), 400, "give a query's text"),
        (("POST", "/api/explain", {"text": PEAK, "beta": 0}), 400, "beta"),
        (("GET", "/api/nothing"), 404, "Not Found"),
        (("DELETE", "/api/status"), 405, "Method Not Allowed"),
    ]:
        answer = ask(running.url, *request)
        assert (answer.status, words in answer.json["error"]["message"]) == (status, True), answer

    error = ask(running.url, "PUT", "/api/queries/rooms", {"text": MISSPELT}).json["error"]
    assert (error["line"], error["column"]) == (2, 9)
    assert error["cause"].endswith("did you mean ENOUGH?")
    assert running_queries(running) == {"rooms": ROOMS}


def test_a_field_that_no_source_has_is_only_a_warning(gateway, client):
    running = gateway(SENSORS)
    Sensor(client, "attic").report(0, temperature=20)
    eventually(lambda: get(running, "/api/status")["sources"])
    text = PEAK.replace("temperature", "temprature")
    for path, body in [("explain", {"text": text}), ("queries", {"name": "peak", "text": text})]:
        (warning,) = ask(running.url, "POST", f"/api/{path}", body).json["warnings"]
        assert warning["column"] == 12
        assert warning["cause"].endswith("did you mean 'temperature'?")
    assert running_queries(running) == {"peak": text}

"""The routes, metrics and topics of the release, from a running gateway.

routes.json, metrics.json and topics.json are what `answers`, `metrics` and `topics` gave on commit
3a4ba2c. They are never made again.
"""

import json
import subprocess
import sys
import time
from contextlib import contextmanager
from http.client import HTTPConnection
from types import SimpleNamespace

import pytest
from prometheus_client.parser import text_string_to_metric_families

from support.additions import changes, released
from support.cameras import camera_node, jpeg, texture, with_patch
from support.processes import PATIENCE_SECONDS, GatewayProcess, eventually, free_port
from support.web import PEAK, ROOMS, Sensor, get

LEVEL = "SELECT AVG(level) FROM ANY 1 OF 'pond/*' [RANGE 1 SECOND] QUALITY accuracy <= "
CONFIG = f"""
sources = [{{ topic = "sensors/#", every = "1m", units.battery = "%" }}]
outputs.homeassistant = {{}}
sensors.temperature = "ds18b20"
tags."*" = {{ room = "lab" }}
traits."pond/*" = {{ accuracy = 2, type = "water", x = 1, y = 2, range = 3, energy = 1 }}
cameras.stages = ["stage.py:look"]
queries.rooms = "{ROOMS}"
queries.by_room = "SELECT MAX(temperature) FROM * [ENOUGH 2 READINGS] GROUP BY room"
queries.warm = "IF temperature > 21 GROUP BY source THEN 'warm'"
queries.met = "{LEVEL}3"
queries.unmet = "{LEVEL}1"
"""
NODE = """
import sys
from bide_node.channel import Channel
from bide_node.port.mqtt import Broker
from bide_node.port.node import Node
from bide_node.port.sensor import Sensor
sensors = [Sensor(Channel("level", "m"), lambda: 1.5)]
Node(sys.argv[1], sensors, 200, Broker("127.0.0.1", int(sys.argv[2]))).run()
"""
# It uses all that the manual says a frame has.
STAGE = """
def look(frame):
    frame.camera, frame.time_ms, frame.changes, frame.values, frame.found
    frame.fetch(box=frame.whole, detail=8)
    frame.keep(field="grey", picture=frame.rgb(box=frame.whole))
    return {"grey": frame.grey(box=frame.whole).mean(), "seen": frame.is_watched(box=frame.whole)}
"""
JSON_TYPES = {bool: "boolean", int: "number", float: "number", str: "string"}


@contextmanager
def node(name, broker):
    with subprocess.Popen([sys.executable, "-c", NODE, name, str(broker.address.port)]) as process:
        try:
            yield
        finally:
            process.kill()


@pytest.fixture
def site(gateway, broker, client, micropython, tmp_path):
    """A gateway with a device, two nodes, a camera and a gateway that forwards to it."""
    (tmp_path / "stage.py").write_text(STAGE)
    frames, north = tmp_path / "frames", tmp_path / "north"
    frames.mkdir()
    north.mkdir()
    (frames / "0.jpg").write_bytes(jpeg(texture()))
    (frames / "1.jpg").write_bytes(jpeg(with_patch(texture())))
    running = gateway(CONFIG)
    forwarding = (
        f'broker.listen = "127.0.0.1:{free_port()}"\n'
        f'forward = {{ site = "north", url = "mqtt://{broker.address}", every = "1s" }}\n'
    )
    with (
        node("pond/1", broker),
        node("pond/2", broker),
        camera_node(micropython, broker, "door", files=str(frames)),
        GatewayProcess(north, None, forwarding) as forwarder,
    ):
        sensor = Sensor(client, "lab")
        sensor.report(-1, temperature=-127)
        sensor.fill_window(battery=80)
        eventually(lambda: client.results("rooms") and client.results("met"))
        eventually(lambda: any("grey" in each["values"] for each in get(running, "/api/cameras")))
        yield SimpleNamespace(gateway=running, client=client)
        forwarder.stop()


def fields(value, path="."):
    """The path and type of all that a JSON value holds. A null may stand for any type."""
    found = {path: {}}
    if isinstance(value, dict):
        children = [(f"{path.rstrip('.')}.{key}", each) for key, each in value.items()]
    elif isinstance(value, list):
        children = [(f"{path}[]", each) for each in value]
    else:
        return found if value is None else {path: {JSON_TYPES[type(value)]: True}}
    for child_path, child in children:
        for key, types in fields(child, child_path).items():
            found[key] = found.get(key, {}) | types
    return found


def call(gateway, method, path, body=None):
    connection = HTTPConnection(gateway.url.removeprefix("http://"), timeout=PATIENCE_SECONDS)
    try:
        text = None if body is None else json.dumps(body)
        connection.request(method, path, text, {"Content-Type": "application/json"})
        response = connection.getresponse()
        return response, response.read()
    finally:
        connection.close()


def answers(site):
    found = {}

    def ask(method, path, body=None, label=None):
        response, content = call(site.gateway, method, path, body)
        kind = response.headers.get_content_type()
        value = json.loads(content) if kind == "application/json" else None
        found[f"{method} {label or path}"] = {
            "status": response.status,
            "type": kind,
            "headers": {key.lower(): True for key in response.headers if "bide" in key.lower()},
            "fields": fields(value),
        }
        return value

    for path in ("/", "/healthz", "/metrics", "/static/icon.svg", "/api/status", "/api/queries"):
        ask("GET", path)
    run = ask("GET", "/api/results")["cursor"]
    eventually(lambda: get(site.gateway, f"/api/results?after={run}")["results"])
    ask("GET", f"/api/results?after={run}", label="/api/results?after=CURSOR")
    ask("GET", "/api/queries/rooms")
    ask("GET", "/api/queries/absent")
    ask("GET", "/api/queries/rooms/results?count=5&since_ms=0")
    ask("GET", "/api/queries/by_room/results")
    question = {"text": PEAK, "name": "rooms", "every_ms": 1000, "beta": 0.5, "sources": 2}
    ask("POST", "/api/explain", question)
    ask("POST", "/api/queries", {"name": "new", "text": f"{LEVEL}1"})
    ask("POST", "/api/queries", {"name": "new", "text": PEAK}, "/api/queries, name taken")
    ask("POST", "/api/queries", {"name": "bad", "text": "SELECT ("}, "/api/queries, bad text")
    offers = {view["query"]: view["counteroffer"] for view in ask("GET", "/api/control")}
    ask("POST", "/api/queries/new/accept", {"text": offers["new"]["text"]})
    ask("PUT", "/api/queries/new", {"text": PEAK.replace("temperature", "temprature")})
    ask("DELETE", "/api/queries/new")
    ask("GET", "/api/control/decisions?count=50&query=met")
    ask("POST", "/api/control/preview", {"name": "draft", "text": f"{LEVEL}3"})
    for pinned in (True, False):
        ask("POST", "/api/control/pins", {"source": "pond/1", "pinned": pinned})
    for path in ("/api/cameras", "/api/cameras/door/picture", "/api/cameras/door/tiles"):
        ask("GET", path)
    stored = ask("POST", "/api/cameras/door/snapshot", {})["stored"]
    ask("GET", "/api/pictures?camera=door&count=5")
    ask("GET", f"/api/pictures/{stored}", label="/api/pictures/NAME")
    return found


def metrics(site):
    text = call(site.gateway, "GET", "/metrics")[1].decode()
    return {
        sample.name: {"type": family.type, "labels": sorted(sample.labels)}
        for family in text_string_to_metric_families(text)
        for sample in family.samples
    }


def topics(site):
    found = {}
    for message in list(site.client.messages):
        if not message.topic.startswith("sensors/"):
            facts = found.setdefault(message.topic, {"qos": message.qos, "fields": {}})
            if message.payload.startswith(b"{"):
                for path, types in fields(json.loads(message.payload)).items():
                    facts["fields"][path] = facts["fields"].get(path, {}) | types
    return found


def lasting_changes(name, observe, site):
    """Some fields and topics appear only once every source has been heard."""
    deadline = time.monotonic() + PATIENCE_SECONDS
    while (found := changes(released(name), observe(site))) and time.monotonic() < deadline:
        time.sleep(0.3)
    return found


def test_a_gateway_serves_the_released_routes_metrics_and_topics(site):
    assert lasting_changes("topics.json", topics, site) == []
    assert lasting_changes("metrics.json", metrics, site) == []
    assert lasting_changes("routes.json", answers, site) == []
    # The camera was given none of these settings, so they are its defaults.
    [camera] = get(site.gateway, "/api/cameras")
    assert (camera["every_ms"], camera["format"], camera["levels"]) == (500, "jpeg", 5)

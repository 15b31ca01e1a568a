"""JSON at QoS 1 into a running gateway, against a bare paho loop that gets the same messages."""

import json
import sys
import time

from bide_tools.bench.figures import compared
from bide_tools.bench.processes import Child
from bide_tools.bench.site import costs_of, in_turn, open_site
from bide_tools.bench.weather import Weather
from bide_tools.report.tables import Table

QUERIES = {
    "site": "SELECT AVG(temperature), MAX(humidity) FROM * [RANGE 1 MINUTE SLIDE 10 SECONDS]",
    "each": "SELECT AVG(temperature) FROM * [ENOUGH 30 READINGS EACH] GROUP BY source",
    "hot": "IF temperature > 30 HYSTERESIS 0.5 GROUP BY source THEN 'hot'",
}
SOURCES = '[[sources]]\ntopic = "sensors/+"\n'
_BARE_LOOP = """
import json, sys
from paho.mqtt.client import CallbackAPIVersion, Client

def on_message(client, _, message):
    if json.loads(message.payload) == "count":
        print("count", on_message.count, flush=True)
    on_message.count += 1

on_message.count = 0
client = Client(CallbackAPIVersion.VERSION2)
client.on_message = on_message
client.on_subscribe = lambda *_: print("subscribed", flush=True)
client.connect(sys.argv[1], int(sys.argv[2]))
client.subscribe("sensors/+", 1)
client.loop_forever()
"""


def measure(sources: int = 1000, warm_ticks: int = 75, ticks: int = 30) -> Table:
    """The first minute's windows are rebuilt once the periods are known, so it is left out."""
    weather = Weather(channels=2)
    with open_site(QUERIES, SOURCES) as site:

        def send(tick: int, source: int) -> None:
            payload = json.dumps({"seq": tick} | weather.take())
            last[:] = [site.client.publish(f"sensors/s{source}", payload, qos=1)]

        def backlog() -> None:
            with site.gateway.paused(), bare.paused():
                in_turn(sources, range(end, end + ticks), -end - ticks, send)
                last[0].wait_for_publish()

        last = [site.client.publish("bench/start", qos=1)]
        command = [sys.executable, "-c", _BARE_LOOP, *map(str, site.broker)]
        with Child("the bare loop", command, site.folder / "bare.log") as bare:
            bare.wait_to_say("subscribed")
            both, start, end = (site.gateway, bare), time.time(), warm_ticks + ticks
            in_turn(sources, range(warm_ticks), start, send)
            steady = costs_of(lambda: in_turn(sources, range(warm_ticks, end), start, send), both)
            at_once = costs_of(backlog, both)
            sent = sources * (end + ticks)
            site.check_received(sent)
            site.client.publish("sensors/end", '"count"', qos=1)
            bare.wait_to_say(f"count {sent}\n")
    rows = [
        compared("a message a second from each", steady[0], steady[1], sources * ticks),
        compared("as many, as a backlog", at_once[0], at_once[1], sources * ticks),
    ]
    title = (
        f"CPU a message: JSON at QoS 1 from {sources:,} sources, 3 queries, stored durably."
        " The baseline is a bare paho loop with json.loads. Target: a ratio of at most 2."
    )
    return Table("ingest", title, rows)

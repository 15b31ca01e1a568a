"""JSON at QoS 1 into a running gateway, against a bare paho loop that gets the same messages."""

import json
import sys
import time

from bide_tools.bench.figures import compared
from bide_tools.bench.processes import Child, Cost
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
    """In the warm-up, the gateway meets its sources, infers their periods and fills its windows."""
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
            warm_up = costs_of(
                lambda: in_turn(sources, range(warm_ticks), start, send), both, settle=False
            )
            steady = costs_of(lambda: in_turn(sources, range(warm_ticks, end), start, send), both)
            at_once = costs_of(backlog, both)
            sent = sources * (end + ticks)
            site.check_received(sent)
            site.client.publish("sensors/end", '"count"', qos=1)
            bare.wait_to_say(f"count {sent}\n")
    whole = [
        Cost(first.cpu_seconds + then.cpu_seconds, then.peak_mib)
        for first, then in zip(warm_up, steady, strict=True)
    ]
    rows = [
        compared(f"warm-up, {warm_ticks} s", warm_up[0], warm_up[1], sources * warm_ticks),
        compared("a message a second from each", steady[0], steady[1], sources * ticks),
        compared("both together", whole[0], whole[1], sources * end),
        compared("a backlog", at_once[0], at_once[1], sources * ticks),
    ]
    title = (
        f"CPU a message: JSON at QoS 1 from {sources:,} sources, 3 queries, stored durably."
        " The baseline is a bare paho loop with json.loads. Targets: a ratio of at most 2,"
        " and 100 MiB."
    )
    return Table("ingest", title, rows)

"""Four lossy channels and MQTT, as fast as a gateway acknowledges."""

import gc
import json
import random

from bide_node.agent import Agent
from bide_node.channel import Channel
from bide_node.port.clock import Clock
from bide_node.port.link import Link
from bide_node.port.mqtt import Broker
from bide_node.port.sensor import Sensor

PATIENCE_MS = 30_000
BACKLOG_FRAMES = 8


def main(port, ticks):
    random.seed(1)
    value, usable, free = None, 0, []
    sensors = [Sensor(Channel(name), lambda: value) for name in "abcd"]
    clock = Clock()
    agent = Agent([each.channel for each in sensors], 1, 1, clock.now_ms())
    link = Link("endurance", agent, Broker("127.0.0.1", port), clock)
    link.serve(clock.now_ms() + PATIENCE_MS, or_settled=True)
    for tick in range(1, ticks + 1):
        value = 20 + tick % 1000 / 100 if random.random() < 0.6 else None
        usable += value is not None
        agent.step([each.sample() for each in sensors])
        measure = tick % (ticks // 10) == 0
        # Once, the link is down for long enough to fill the outbox many times over.
        outage = 0.42 < tick / ticks < 0.48
        if measure or (len(agent.outbox.frames) >= BACKLOG_FRAMES and not outage):
            link.serve(clock.now_ms() + PATIENCE_MS, or_settled=True)
        if measure:
            gc.collect()
            free.append(gc.mem_free())
    agent.flush()
    # This is compiled as the firmware is, which drops asserts.
    if not link.deliver(PATIENCE_MS):
        raise OSError("the last frame was not acknowledged")
    counts = {"usable": usable, "messages": link.messages, "merges": agent.outbox.merges}
    print(json.dumps(dict(counts, free=free)))

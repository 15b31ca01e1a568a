"""Nodes and devices, each with a record of what it read and what it was promised."""

from bide.core.times import DAY_MS, HOUR_MS, MINUTE_MS
from bide.events import NodeFrame, Reading
from bide_node.agent import Agent
from bide_node.channel import MISSING, Channel
from bide_node.gateway_side import Delivery, decode
from bide_node.plan import decode_config
from support.faults.world import EVERY_MS

_FIRST_RETRY_MS, _LAST_RETRY_MS = 2000, 60_000


class Boot:
    def __init__(self):
        self.readings = {}
        self.frames = {}
        self.committed = 0

    def promised(self):
        ticks = (tick for seq in range(1, self.committed + 1) for tick in self.frames[seq])
        return [self.readings[tick] for tick in ticks if tick in self.readings]


class Node:
    def __init__(self, world, gateway, name):
        self.name = name
        self.boots = {}
        self.is_reading = True
        self._world, self._gateway = world, gateway
        self.beta = world.chance.choice([1, 0.8, 0.3])
        self._rate = 1 + world.chance.choice([0, 0, 50e-6, -0.02, 0.02])
        self.reboot()

    def reboot(self):
        """From cold: whatever was not acknowledged is gone, and the clock may be too."""
        world = self._world
        self._booted_ms = world.now_ms
        self._clock_ms = world.chance.choice([world.now_ms, world.now_ms, 946_684_800_000])
        self._tick = self._clock_ms // EVERY_MS + 1
        boot = world.chance.getrandbits(32) or 1
        self.boot = self.boots[boot] = Boot()
        traits = {"energy": world.chance.randint(1, 5), "accuracy": world.chance.randint(1, 3)}
        self.agent = Agent([Channel("x", "", 0)], EVERY_MS, boot, self._tick * EVERY_MS, traits)
        self._retry_ms, self._is_waiting = _FIRST_RETRY_MS, False
        self._await_tick()
        self._send()

    def promised(self):
        return [value for boot in self.boots.values() for value in boot.promised()]

    def note_commit(self, configuration):
        boot, acknowledged, _ = decode_config(configuration)
        if boot in self.boots:
            assert acknowledged >= self.boots[boot].committed, "an acknowledgement was taken back"
            self.boots[boot].committed = acknowledged

    def configure(self, configuration):
        before = self.agent.outbox.acknowledged
        self.agent.configure(configuration)
        if self.agent.outbox.acknowledged > before:
            self._retry_ms = _FIRST_RETRY_MS
        self._send()

    def stop(self):
        self.is_reading = False

    def _now_ms(self):
        return self._clock_ms + round((self._world.now_ms - self._booted_ms) * self._rate)

    def _await_tick(self):
        wait_ms = (self._tick * EVERY_MS - self._now_ms()) / self._rate + 1
        self._world.after(wait_ms, self._on_tick, self.agent)

    def _on_tick(self, agent):
        if agent is not self.agent:
            return
        chance, reading = self._world.chance, MISSING
        if self.is_reading and not agent.rest_ticks() and chance.random() < self.beta:
            reading = self.boot.readings[self._tick] = chance.randint(1, 100_000)
        agent.step([reading])
        self._tick += 1
        self._await_tick()
        self._send()

    def _send(self):
        while message := self.agent.next_message(self._now_ms()):
            if isinstance(sent := decode(message), Delivery):
                first = sent.frame.first_tick
                ticks = range(first, first + sent.frame.ticks)
                assert self.boot.frames.setdefault(sent.seq, ticks) == ticks, "a sent frame changed"
            self._world.carry(self.name, self._gateway.receive, NodeFrame(self.name, message))
        if not self.agent.settled() and not self._is_waiting:
            self._is_waiting = True
            self._world.after(self._retry_ms, self._retry, self.agent)

    def _retry(self, agent):
        if agent is self.agent:
            self._is_waiting = False
            if not agent.settled():
                self._retry_ms = min(2 * self._retry_ms, _LAST_RETRY_MS)
                agent.rewind()
                self._send()


class Device:
    """Another maker's, at QoS 1 with a `seq`: each reading is sent until it is acknowledged."""

    beta = 1

    def __init__(self, world, gateway, name):
        self.name = name
        self.is_reading = True
        self.unacknowledged = {}
        self._world, self._gateway = world, gateway
        self._values = []
        world.after(world.chance.randrange(EVERY_MS), self._on_tick)

    def promised(self):
        return self._values

    def stop(self):
        self.is_reading = False

    def _on_tick(self):
        if self.is_reading:
            self._values.append(self._world.chance.randint(1, 100_000))
            self.unacknowledged[len(self._values)] = self._values[-1]
        for seq, value in list(self.unacknowledged.items())[:8]:
            self._world.carry(self.name, self._arrive, seq, value)
        self._world.after(EVERY_MS, self._on_tick)

    def _arrive(self, seq, value):
        reading = Reading(self.name, self._gateway.now_ms, {"x": float(value)}, str(seq))
        self._gateway.receive(reading, lambda: self.unacknowledged.pop(seq, None))


class Thermometer:
    """A device at QoS 0 that stamps its own readings, by a clock that may be wrong."""

    def __init__(self, world, gateway, name, clock):
        self.name = name
        self.is_reading = True
        self.sent = 0
        self._world, self._gateway = world, gateway
        self._clock = clock
        self._t, self._door = 20.0, 0.0
        world.after(world.chance.randrange(EVERY_MS), self._on_tick)

    def stop(self):
        self.is_reading = False

    def _on_tick(self):
        if not self.is_reading:
            return
        world, chance = self._world, self._world.chance
        self._t = round(self._t + chance.choice([0, 0, 0.3, -0.3, (20 - self._t) / 2]), 2)
        values = {"x": float(chance.randint(1, 100_000)), "t": self._t}
        if chance.random() < 0.05:
            values["t"] = chance.choice([None, 35.0, 85.0])
        if chance.random() < 0.1:
            self._door = values["door"] = 1 - self._door
        self.sent += 1
        time_ms = self._clock(world.now_ms)
        reading = Reading(self.name, time_ms, values, str(self.sent), is_numbered=True)
        world.carry(self.name, self._gateway.receive, reading)
        world.after(EVERY_MS, self._on_tick)


# What a device's clock reads, given the true time.
CLOCKS = {
    "right": lambda now_ms: now_ms,
    "fast": lambda now_ms: now_ms + 40_000,
    "slow": lambda now_ms: now_ms - 10 * MINUTE_MS,
    "in another zone": lambda now_ms: now_ms + 2 * HOUR_MS,
    "years behind": lambda now_ms: now_ms - 1800 * DAY_MS,
    "stuck": lambda now_ms: 1_609_459_200_000,
}

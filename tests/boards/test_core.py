"""The C core in the MSP430 simulator, beside the Python agent. With -s it prints its figures."""

import gzip
import random
from statistics import mean, median

import pytest

from bide.engine import Configure
from bide.events import NodeFrame
from bide_node import batch
from bide_node.agent import Agent
from bide_node.channel import EXPIRED, FAILED, MISSING
from bide_node.distribution import ONE
from bide_node.gateway_side import Announcement, decode, encode_config, encode_plan
from bide_node.plan import Plan
from bide_node.stopping import POISSON, Policy
from bide_node.trigger import Trigger
from bide_tools.flash.telosb.build import sizes
from bide_tools.flash.telosb.config import parse_mote
from support.engines import Live
from support.motes.cable import down, messages_in, up
from support.motes.simulator import BOOT, Core, build_core

pytestmark = pytest.mark.full

MOTE = parse_mote("""
name = "lab/1"
[channels]
temperature = { low = -40, high = 125, unit = "°C" }
humidity = { low = 0, high = 100, unit = "%" }
light = { low = 0, high = 2000, unit = "lx", decimals = 1 }
voltage = { low = 0, high = 5, unit = "V", decimals = 3 }
""")
ALL = [0, 1, 2, 3]


def plan(policy=None, watched=ALL, **members):
    made = Plan(watched, policy)
    vars(made).update(members)
    return encode_plan(made)


PLANS = {
    "DQM, batches": plan(),
    "DQM, summaries": plan(summary_id=1),
    "DAQM, summaries": plan(Policy(10, round(0.95 * ONE), ONE // 2), summary_id=2),
    "triggers": plan(
        None,
        [],
        flush_ticks=20,
        triggers=[Trigger(0, 1, 2200, 2150, 3), Trigger(2, -1, -999, -1100, 0)],
    ),
}


@pytest.fixture(scope="module")
def elf(tmp_path_factory):
    return build_core(MOTE, tmp_path_factory.mktemp("core"))


@pytest.fixture
def core(elf):
    with Core(elf) as running:
        yield running


class Twins:
    """Gives the core and the agent the same input, and demands the same bytes on the line."""

    def __init__(self, core, plan, monkeypatch):
        monkeypatch.setattr(batch, "BATCH_BYTES", MOTE.batch_bytes)
        self.core, self.plan = core, plan
        self.agent = Agent(MOTE.channels, MOTE.every_ms, BOOT, 0)
        self.ticks = self.frames = self.bytes = 0
        self.step(None)

    def step(self, row):
        """Gives the cycles that it took, and whether it sent anything."""
        if row:
            self.agent.step(row)
            self.ticks += 1
        now_ms = (self.ticks - 1) * MOTE.every_ms
        messages = list(iter(lambda: self.agent.next_message(now_ms), None))
        sent = self.core.step(row) if row else self.core.step()
        cycles = self.core.last_cycles
        assert sent == b"".join(up(MOTE.name, each) for each in messages), self.ticks
        self.bytes += len(sent)
        if messages:
            self.frames = getattr(decode(messages[-1]), "seq", 0)
            self.answer()
        return cycles, bool(sent)

    def rush(self, rows):
        """Through ticks in which nothing is sent."""
        assert not any(map(self.agent.step, rows))
        for start in range(0, len(rows), 500):
            assert self.core.step(*rows[start : start + 500]) == b""
        self.ticks += len(rows)

    def answer(self):
        answer = encode_config(BOOT, self.frames, self.plan)
        self.agent.configure(answer)
        self.core.receive(down(MOTE.name, answer))


def recorded_rows(path, start, count):
    """A mote's readings by epoch, with its real losses and faults."""
    rows = {}
    with gzip.open(path, "rt") as file:
        for cells in map(str.split, file):
            pairs = zip(cells[4:], MOTE.channels, strict=False)
            row = [round(float(cell) * channel.scale) for cell, channel in pairs]
            rows.setdefault(int(cells[2]), row + [FAILED] * (4 - len(row)))
    return [rows.get(epoch, [MISSING] * 4) for epoch in range(start, start + count)]


@pytest.mark.parametrize("name", PLANS)
def test_the_same_bytes_on_real_readings_within_the_budget(name, core, elf, data, monkeypatch):
    twins = Twins(core, PLANS[name], monkeypatch)
    # A healthy mote, and one whose humidity is at times below 0.
    rows = recorded_rows(data / "intel_lab" / "Node22.txt.gz", 62_000, 1000)
    rows += recorded_rows(data / "intel_lab" / "Node01.txt.gz", 50_000, 1000)
    steps = [(twins.step(row), row) for row in rows]
    assert twins.frames > 80
    flash, variables = sizes(elf)
    assert flash <= 8192
    assert variables + core.stack_bytes() <= 1024
    plain = [cycles for (cycles, sent), row in steps if not sent and row[0] != MISSING]
    sending = [cycles for (cycles, sent), _ in steps if sent]
    print(
        f"\n{name}: {len(rows)} ticks, {twins.frames} frames, {twins.bytes} bytes; flash {flash}, "
        f"variables {variables}, stack {core.stack_bytes()}; cycles: reading {median(plain):.0f}, "
        f"sending {median(sending):.0f}, most {max(sending + plain)}, "
        f"mean {mean(cycles for (cycles, _), _ in steps):.0f}"
    )


def random_plan(draw):
    aging = draw.choice((0, ONE, draw.randrange(ONE // 2, ONE), ONE - draw.randrange(ONE // 30)))
    cost = draw.choice((0, draw.randrange(ONE), ONE))
    policy = Policy(draw.choice((1, 3, 10, 40)), aging, cost, 0, draw.choice((0, 1, 4, 32)))
    levels = [draw.randint(-3000, 3000) for _ in range(draw.randint(0, 4))]
    return plan(
        policy,
        sorted(draw.sample(ALL, draw.randint(0, 4))),
        deadline_ticks=draw.choice((1, 7, 60, 200)),
        summary_id=draw.choice((0, draw.randrange(0x10000))),
        flush_ticks=draw.choice((0, 0, 1, 13)),
        triggers=[
            Trigger(draw.randrange(4), draw.choice((1, -1)), each, each - 500, draw.randrange(4))
            for each in levels
        ],
    )


def random_row(draw, beta):
    def one(low, high):
        if draw.random() > beta:
            return draw.choice((MISSING, MISSING, draw.randint(FAILED, EXPIRED), low - 1, 1 << 30))
        return draw.choice((low, high, draw.randint(low, high)))

    if draw.random() > beta + 0.2:
        return [MISSING] * 4
    return [one(channel.low, channel.high) for channel in MOTE.channels]


@pytest.mark.parametrize("seed", range(2))
def test_the_same_bytes_as_plans_change_and_readings_jump(seed, core, elf, monkeypatch):
    draw = random.Random(seed)
    twins = Twins(core, plan(), monkeypatch)
    for _ in range(16):
        twins.plan, beta = random_plan(draw), draw.choice((0.05, 0.3, 0.6, 0.9, 1))
        twins.step(random_row(draw, beta))
        twins.answer()
        for _ in range(draw.randint(1, 120)):
            twins.step(random_row(draw, beta))
    assert twins.frames > 100
    assert sizes(elf).variable_bytes + core.stack_bytes() <= 1024


def test_the_longest_window_of_the_widest_swings_overflows_nothing(core, monkeypatch):
    twins = Twins(core, plan(watched=[], summary_id=1, deadline_ticks=16383), monkeypatch)
    rows = [
        [each.high if tick % 2 else each.low for each in MOTE.channels] for tick in range(16383)
    ]
    for tick, row in enumerate(rows):
        row[1:] = row[1:] if tick in (0, 8191, 16382) else [MISSING] * 3
    twins.rush(rows[:-1])
    twins.step(rows[-1])
    assert twins.frames == 1


def test_a_plan_that_it_cannot_follow_sends_every_tick(core):
    core.step()
    core.receive(down(MOTE.name, encode_config(BOOT, 0, plan(Policy(10, ONE // 2, 0, POISSON)))))
    frames = [decode(messages_in(core.step([tick, 1, 2, 3]))[-1]).frame for tick in range(3)]
    assert [list(each.rows()) for each in frames] == [[(0, [tick, 1, 2, 3])] for tick in range(3)]


def test_noise_and_others_packets_acknowledge_nothing(core):
    draw = random.Random(1)
    assert isinstance(decode(*messages_in(core.step())), Announcement)
    every_tick = plan(flush_ticks=1)
    core.receive(down(MOTE.name, encode_config(BOOT, 0, every_tick)))
    (first,) = messages_in(core.step([1, 2, 3, 4]))
    answer = encode_config(BOOT, 1, every_tick)
    good = down(MOTE.name, answer)
    for at in range(1, len(good) - 1):
        core.receive(good[:at] + bytes([good[at] ^ 1 << draw.randrange(8)]) + good[at + 1 :])
        core.receive(good[:at] + draw.randbytes(draw.randint(2, 100)))
    core.receive(down("lab/2", answer) + down("lab/11", answer) + up(MOTE.name, answer))
    again = [decode(each) for each in messages_in(core.step([1, 2, 3, 4]))]
    assert [each.seq for each in again] == [1, 2]
    assert again[0].frame.pack() == decode(first).frame.pack()
    core.receive(good)
    assert decode(messages_in(core.step([1, 2, 3, 4]))[0]).seq > 1


@pytest.mark.parametrize("window", ["ENOUGH 10 READINGS EACH", "RANGE 10 MINUTES"])
def test_an_outage_and_a_lossy_line_lose_and_double_no_reading(window, core):
    live = Live(f"SELECT SUM(voltage) FROM * [{window}] GROUP BY source", every=30)
    draw, total = random.Random(2), 0
    for tick in range(-1, 700):
        live.wait_until(30 * (tick + 1))
        value = draw.randrange(5000) if 0 <= tick < 500 else None
        total += value or 0
        row = [MISSING] * 3 + [MISSING if value is None else value]
        sent = core.step(row) if tick >= 0 else core.step()
        for message in messages_in(sent):
            if 100 < tick < 350 or draw.random() < 0.2:
                continue
            for effect in live.step(NodeFrame(MOTE.name, message)):
                if isinstance(effect, Configure) and draw.random() > 0.2:
                    core.receive(down(MOTE.name, effect.payload))
    live.wait_until(30 * 1000)
    results = live.stored()
    assert sum(each.used for each in results) == 500
    assert sum(each.value or 0 for each in results) == pytest.approx(total / 1000)
    assert any("merged" in each.flags for each in results)

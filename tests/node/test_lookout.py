"""A reading that a quick wake-up keeps back never leads to a frame, and most are kept back."""

import random
from collections import Counter

import pytest

from bide_node.agent import Agent
from bide_node.channel import FAILED, MISSING, Channel
from bide_node.distribution import ONE
from bide_node.duty import Serve, Standby
from bide_node.gateway_side import append_command, encode_config, encode_plan
from bide_node.lookout import can_wait
from bide_node.plan import Plan
from bide_node.stopping import Policy
from bide_node.sustain import SustainedTrigger
from bide_node.trigger import Trigger
from bide_tools.emulator.wakes import Wakes


def agent_on(encoded_plan):
    agent = Agent([Channel("x", low=-9, high=9), Channel("y")], 1000, 7, 0, {})
    agent.configure(encode_config(7, 0, encoded_plan))
    return agent


def deliver(agent, encoded_plan):
    while agent.next_message(0):
        agent.configure(encode_config(7, agent.outbox.acknowledged + 1, encoded_plan))


def any_plan(dice):
    aging = dice.choice([0, 0, ONE // 2, ONE * 95 // 100, ONE - 99])
    policy = Policy(dice.randint(1, 30), aging, dice.choice([0, ONE // 50, ONE // 3]))
    plan = Plan(dice.choice([[], [0], [1], [0, 1]]), policy)
    plan.deadline_ticks = dice.choice([7, 40, 5000])
    plan.flush_ticks, plan.summary_id = dice.choice([0, 0, 25, 400]), dice.choice([0, 0, 3])
    for _ in range(dice.choice([0, 0, 1, 3])):
        level, sign = dice.randint(-60, 60), dice.choice([1, -1])
        plan.triggers.append(Trigger(0, sign, level, level - 30, dice.choice([0, 3])))
    if dice.random() < 0.5:
        plan.check_in_ticks = dice.choice([11, 900])
        holds = (dice.choice([0, 1, 6]) for _ in plan.triggers)
        plan.triggers = [SustainedTrigger(t, n) if n else t for t, n in zip(plan.triggers, holds)]
    if dice.random() < 0.5:
        return encode_plan(plan)
    command = dice.choice([Serve, Serve, Serve, Standby])(dice.randint(1, 60), dice.randint(0, 3))
    command.rest, command.probes, command.loss_limit = dice.choice([0, 2, 9]), 2, 100
    command.bounds = dice.choice([{}, {0: 0}, {0: 0, 1: 0}, {0: 900}])
    return append_command(encode_plan(plan), command)[1]


def signal(dice):
    loss, x = dice.choice([0, 0.05, 0.5]), 0
    while True:
        x = max(-80, min(x + dice.randint(-9, 9), 80))
        row = x, dice.randint(-4_000_000, 4_000_000)
        yield [dice.choice([MISSING, FAILED, 901]) if dice.random() < loss else v for v in row]


def test_what_can_wait_makes_no_frame_and_keeps_the_stride():
    waited = 0
    for seed in range(300):
        dice = random.Random(seed)
        plan, readings, is_heard = any_plan(dice), signal(dice), dice.random() < 0.7
        agent = agent_on(plan)
        for _ in range(12):
            while agent.rest_ticks():
                agent.step([MISSING, MISSING])
            if is_heard:
                deliver(agent, plan)
            lookout, stride = agent.lookout(200)
            while can_wait(lookout, agent.channels, row := next(readings)):
                waited += 1
                for tick in range(stride):
                    assert (agent.rest_ticks() > 0) == (tick > 0), seed
                    assert not agent.step(row), seed
                assert not agent.rest_ticks(), seed
            agent.step(row)
    assert waited > 10_000


def wakes_of(plan, rows):
    encoded = encode_plan(plan)
    agent, kinds = agent_on(encoded), Counter()
    wakes = Wakes(agent, deep=True)
    for row in rows:
        kinds[wakes.step(row)] += 1
        deliver(agent, encoded)
    return kinds


@pytest.mark.parametrize("loss", [0, 0.4])
def test_only_the_reading_that_closes_a_window_loads_the_agent(loss):
    dice, plan = random.Random(1), Plan([0, 1])
    plan.summary_id = 1
    rows = [[MISSING if dice.random() < loss else 5 for _ in "xy"] for _ in range(1000)]
    kinds = wakes_of(plan, rows)
    assert kinds.keys() == {"quick", "send"}
    assert kinds["quick"] >= 9 * kinds["send"]


def test_a_threshold_is_watched_without_the_agent():
    plan = Plan([])
    plan.deadline_ticks, plan.flush_ticks = 5000, 60
    plan.triggers = [Trigger(0, -1, -200, -250, 0)]
    rows = [[x, 0] for x in [500] * 70 + [150] * 20 + [230] * 20 + [500] * 10]
    # Two hours end, and the frost comes and goes.
    assert wakes_of(plan, rows) == {"quick": 116, "send": 4}

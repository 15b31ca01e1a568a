"""An agent that is loaded from a snapshot is the agent that was saved."""

import random
from array import array

import pytest

from bide_node import snapshot
from bide_node.agent import Agent
from bide_node.channel import FAILED, MISSING, Channel
from bide_node.codec import Reader
from bide_node.distribution import ONE
from bide_node.duty import COMMANDS
from bide_node.gateway_side import append_command, encode_config, encode_plan
from bide_node.plan import Plan
from bide_node.stopping import Policy
from bide_node.sustain import SustainedTrigger
from bide_node.trigger import Trigger

# The outbox saves itself, and each step overwrites the other two.
NOT_SAVED = ("outbox", "_readings", "must_send")


def plans():
    summaries = Plan([0, 1], Policy(9, aging=ONE * 99 // 100, cost=ONE // 100))
    summaries.summary_id = 5
    batches = Plan([1], Policy(12))
    batches.flush_ticks, batches.triggers = 40, [Trigger(0, 1, 10, -40, 3)]
    yield pytest.param(encode_plan(summaries), id="summaries")
    yield pytest.param(encode_plan(batches), id="batches")
    batches.check_in_ticks = 25
    batches.triggers.append(SustainedTrigger(Trigger(1, 1, -30, -40, 3), 4))
    yield pytest.param(encode_plan(batches), id="extended")
    for kind in COMMANDS:
        command = kind(patience=50, safe_rest=1)
        command.rest, command.probes, command.bounds = 6, 3, {0: 400, 1: 0}
        command.loss_limit = 100
        yield pytest.param(append_command(encode_plan(batches), command)[1], id=kind.__name__)


def state(value):
    """Walks every attribute, so that it finds one that the snapshot has forgotten."""
    if isinstance(value, list | tuple | array):
        return [state(each) for each in value]
    if not hasattr(value, "__dict__"):
        return type(value), value
    found = {name: state(each) for name, each in vars(value).items() if name not in NOT_SAVED}
    if "_buffer" in found:
        found["_buffer"] = value._buffer[: value._length]
    return found


def new_agent(boot):
    return Agent([Channel("x"), Channel("y")], 1000, boot, 0, {})


@pytest.mark.parametrize("plan", list(plans()))
def test_nothing_that_a_step_changes_is_left_out(plan):
    dice, agent = random.Random(1), new_agent(7)
    agent.configure(encode_config(7, 0, plan))
    agent.configure(b"damaged")
    for tick in range(200):
        agent.step([dice.choice([MISSING, FAILED, *dice.sample(range(-50, 50), 6)]) for _ in "xy"])
        if tick == 180:
            agent.configure(encode_config(7, 0, encode_plan(Plan([0]))))
        saved, loaded = bytearray(), new_agent(8)
        snapshot.save(agent, saved)
        reader = Reader(bytes(saved))
        snapshot.load(loaded, reader)
        reader.finish()
        assert state(loaded) == state(agent)

"""Runs on a MicroPython with a board's integers: steps at every limit, with the heap locked."""

import micropython

from bide_node.agent import Agent
from bide_node.channel import FAILED, MISSING, Channel
from bide_node.distribution import ONE
from bide_node.duty import MAX_BOUND, MAX_EXCESS, ONE_MISS, Serve, Standby
from bide_node.gateway_side import append_command, encode_config, encode_plan
from bide_node.limits import MAX_VALUE, MAX_WINDOW_TICKS
from bide_node.plan import Plan
from bide_node.stopping import NEVER_FORGET, POISSON, Policy
from bide_node.trigger import Trigger

LONGEST = MAX_WINDOW_TICKS


def rows():
    """The widest swings, a constant at each end, the longest gaps, and swings of every size."""
    for tick in range(LONGEST + 100):
        swing = MAX_VALUE if tick % 2 else -MAX_VALUE
        far = {0: MAX_VALUE, 1: -MAX_VALUE, LONGEST - 1: MAX_VALUE}.get(tick, MISSING)
        bent = {0: -MAX_VALUE, LONGEST // 2: MAX_VALUE, LONGEST - 1: -MAX_VALUE}.get(tick, FAILED)
        yield [swing, MAX_VALUE, -MAX_VALUE, far, bent, swing >> tick * 7 % 23]


def plan_of(policy, summary_id=0xFFFF, watched=(0, 3), flush_ticks=0):
    plan = Plan(list(watched), policy)
    plan.deadline_ticks, plan.summary_id, plan.flush_ticks = LONGEST, summary_id, flush_ticks
    return plan


def commanded(bounds, rest=LONGEST, flush_ticks=LONGEST):
    command = Serve(4 * LONGEST, LONGEST)
    command.rest, command.bounds = rest, bounds
    command.loss_limit, command.loss_level = ONE_MISS // 2, MAX_EXCESS
    return append_command(encode_plan(plan_of(None, 1, (), flush_ticks)), command)[1]


def plans():
    batches = plan_of(Policy(LONGEST), summary_id=0)
    batches.triggers = [Trigger(1, -1, -MAX_VALUE - 1, MAX_VALUE + 1, LONGEST)]
    standby = Standby(4 * LONGEST, LONGEST)
    standby.rest, standby.probes = 1000, 1000
    yield "dqm", encode_plan(plan_of(Policy(LONGEST, memory_ticks=NEVER_FORGET)))
    yield "daqm", encode_plan(plan_of(Policy(LONGEST, ONE, ONE, POISSON, ONE)))
    yield "daqm, aging", encode_plan(plan_of(Policy(LONGEST, ONE - 1, 1)))
    yield "batches", encode_plan(batches)
    yield "standby", append_command(encode_plan(plan_of(None, 1, ())), standby)[1]
    yield "tightest pacers", commanded({0: 1, 1: 1, 5: 1})
    yield "loosest pacers", commanded({0: MAX_BOUND, 2: MAX_BOUND, 5: MAX_BOUND})
    yield "every bound's size", commanded({0: 1 << 16, 1: 1023, 5: 1 << 10}, rest=0)
    yield "calm pacer", commanded({1: MAX_BOUND})
    yield "pacer over gaps", commanded({3: 1}, rest=0)
    yield "short window", commanded({5: MAX_BOUND}, flush_ticks=40)


class Locked(Agent):
    """Its steps may allocate only once they have begun to make a frame."""

    def locked_step(self, row):
        micropython.heap_lock()
        try:
            return self.step(row)
        finally:
            unlock()

    def _close_frame(self, closed_by):
        unlock()
        Agent._close_frame(self, closed_by)
        self.outbox.frames.clear()


def unlock():
    # Unlocking gives the depth that is left, and must not go below 0.
    micropython.heap_lock()
    while micropython.heap_unlock():
        pass


def adding_allocates(number):
    micropython.heap_lock()
    try:
        return not number + 1
    except MemoryError:
        return True
    finally:
        unlock()


def main():
    assert not adding_allocates((1 << 30) - 2)
    assert adding_allocates((1 << 30) - 1), "integers are wider than 31 bits"
    table = list(rows())
    for name, plan in plans():
        agent = Locked([Channel(each) for each in "abcdef"], 1000, 0xFFFFFFFF, 4_102_444_800_000)
        agent.configure(encode_config(agent.boot, 0, plan))
        assert not agent.refused_configs
        print(name, end=": ")
        print(sum(not agent.locked_step(row) for row in table))


main()

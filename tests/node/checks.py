"""Checks that run unchanged on CPython and on MicroPython: checks.py NAME"""

import binascii
import sys

from bide_node import wire
from bide_node.agent import Agent
from bide_node.channel import EXPIRED, FAILED, MISSING, NOT_FINITE, OUT_OF_RANGE, Channel
from bide_node.codec import WireError
from bide_node.daqm import Daqm
from bide_node.distribution import ONE, times
from bide_node.duty import Serve
from bide_node.gateway_side import append_command, decode, encode_config, encode_plan
from bide_node.limits import MAX_VALUE, OUTBOX_BYTES, OUTBOX_FRAMES
from bide_node.plan import Plan
from bide_node.port.clock import unix_ms
from bide_node.port.sensor import Sensor
from bide_node.stopping import NEVER_FORGET, Dqm, Estimate, Policy, Stopper
from bide_node.sustain import SustainedTrigger
from bide_node.trigger import Trigger

HERE = __file__.rpartition("/")[0] or "."
BOOT = 0xB1DE0001


class Dice:
    """The same numbers on both interpreters, which their `random` modules do not give."""

    def __init__(self, seed):
        self.state = seed

    def below(self, bound):
        self.state = (self.state * 6364136223846793005 + 1442695040888963407) % (1 << 64)
        return (self.state >> 32) % bound

    def successes(self, trials, percent):
        return sum(self.below(100) < percent for _ in range(trials))


def fraction(value):
    return round(float(value) * ONE)


def vectors(name):
    with open(HERE + "/vectors/" + name) as file:
        return [line.strip().split(",") for line in file][1:]


def new_agent(channels=1, plan=None):
    agent = Agent([Channel("c" + str(n)) for n in range(channels)], 1000, BOOT, 1767225600000)
    if plan:
        agent.configure(encode_config(BOOT, 0, encode_plan(plan)))
    return agent


def summarising(plan):
    plan.summary_id = 7
    return plan


def sent(agent):
    return list(iter_messages(agent))


def iter_messages(agent):
    while message := agent.next_message(1767225600000):
        yield message


def check_dqm_vectors():
    rows = vectors("dqm.csv")
    assert len(rows) == 160
    for model, n, beta, stop_gap, margin in rows:
        n, stop_gap = int(n), int(stop_gap)
        rule = Dqm(n, fraction(beta), 10 * n, model == "binomial")
        allowed = max(int(float(margin) < 0.02), stop_gap // 1000 if n >= 2000 else 0)
        assert abs(rule.stop_gap - stop_gap) <= allowed, (model, n, beta, rule.stop_gap)
        assert rule.stops(10 * n - rule.stop_gap, 1, ONE)
        assert not rule.stops(10 * n - rule.stop_gap - 1, 1, ONE)


def check_daqm_vectors():
    rows = vectors("daqm.csv")
    assert len(rows) == 1000
    for row in rows:
        model, n, beta, target, a, c, t, z, now, later, stop = row
        n, target, t, aging = int(n), int(target), int(t), fraction(a)
        cost = fraction(float(c) / (n * float(beta)))
        rule = Daqm(n, fraction(beta), target, model == "binomial", aging, cost)
        aged = ONE
        for _ in range(t):
            aged = times(aged, aging)
        pays = rule.pays_to_stop(int(z), t, aged)
        assert rule.stops(int(z), t, aged) == (pays or int(z) == target)
        if pays != (stop == "1"):
            tie = 0.001 * (target * float(a) ** t + float(c) * t)
            assert abs(float(now) - float(later)) <= tie, row
            # Where both payoffs print as 0, that tolerance would excuse anything.
            assert float(now) or float(later), row


def check_daqm_for_many_streams():
    """With no aging or cost it stops once another tick, of 10,000 or so, may overshoot."""
    for binomial in (False, True):
        rule = Daqm(20_000, ONE // 2, 200_000, binomial, ONE, 0)
        assert not rule.stops(200_000 - 10_500, 19, ONE)
        assert rule.stops(200_000 - 10_000, 19, ONE)


def check_daqm_never_closes_an_empty_window():
    stopper = Stopper(Policy(10, aging=ONE // 2, cost=ONE))
    assert not any(stopper.tick(0) for _ in range(500))
    assert stopper.tick(1)


def check_the_papers_estimate_is_the_running_mean():
    estimate, forgetful = Estimate(NEVER_FORGET), Estimate()
    for usable in [9] * 3000 + [2] * 1000:
        estimate.update(usable, 10)
        forgetful.update(usable, 10)
    assert abs(estimate.beta / ONE - 0.725) < 1e-4
    assert abs(forgetful.beta / ONE - 0.2) < 1e-4


def window_totals(policy, streams, percents, dice):
    stopper, totals = Stopper(policy, streams), []
    for percent in percents:
        while not stopper.tick(dice.successes(streams, percent)):
            pass
        totals.append(stopper.usable)
        stopper.reopen(streams)
    return totals


def check_windows_recover_from_a_jump_in_beta():
    """On target is as near to T as a tick of the new beta allows."""
    percents = [90] * 60 + [20] * 12
    for streams in (1, 8, 54):
        for aging, slack in ((0, 0.2 * streams), (ONE, 0.45 * streams + 1)):
            totals = window_totals(Policy(10, aging), streams, percents, Dice(streams))
            assert all(abs(total - 10 * streams) <= slack + 1 for total in totals[64:]), totals
    stale = window_totals(Policy(10, ONE, memory_ticks=NEVER_FORGET), 54, percents, Dice(54))
    assert max(stale[64:]) < 540 - 25, "the check cannot tell a stale estimate from a fresh one"


def check_tables_are_rebuilt_only_when_beta_moves():
    built = []

    class Counting(Policy):
        def rule(self, streams, beta):
            built.append(beta)
            return Policy.rule(self, streams, beta)

    stopper = Stopper(Counting(10, ONE), 10)
    for _ in range(1000):
        if stopper.tick(5):
            stopper.reopen(10)
    assert built == [ONE, stopper.estimate.beta]


def check_sensors_name_why_a_reading_is_unusable():
    def broken():
        raise OSError(5)

    cases = [
        (lambda: 21.256, 2126),
        (lambda: -3, -300),
        (lambda: None, MISSING),
        (broken, FAILED),
        (lambda: "hot", FAILED),
        (lambda: float("nan"), NOT_FINITE),
        (lambda: float("-inf"), NOT_FINITE),
        (lambda: 1e30, OUT_OF_RANGE),
        (lambda: (20.0, 1000), 2000),
        (lambda: (20.0, 1001), EXPIRED),
    ]
    for read, expected in cases:
        assert Sensor(Channel("t"), read, expiry_ms=1000).sample() == expected


def check_a_deadline_closes_a_window_of_unusable_readings():
    agent = Agent([Channel("t", "C", 1, -40, 85)], 1000, BOOT, 0)
    made = [agent.step([851 if tick % 2 else FAILED]) for tick in range(200)]
    assert made == [False] * 199 + [True]
    (frame,) = map(wire.unpack, agent.outbox.frames)
    assert frame.closed_by == wire.DEADLINE
    assert next(frame.summaries()).rejected == [100, 0, 100, 0]


def check_a_new_plan_starts_with_the_next_window():
    agent = new_agent()
    agent.step([1])
    agent.configure(encode_config(BOOT, 0, encode_plan(summarising(Plan([0], Policy(3))))))
    for _ in range(12):
        agent.step([1])
    frames = [(frame.kind, frame.ticks) for frame in map(wire.unpack, agent.outbox.frames)]
    assert frames == [(wire.BATCH, 10), (wire.SUMMARY, 3)]


def check_a_trigger_reports_once_at_a_noisy_threshold():
    plan = Plan([])
    plan.triggers = [Trigger(0, 1, 3001, 2940, 10)]
    agent = new_agent(plan=plan)
    readings = [2900, 3010, 2990, 3010, MISSING, 2995, 3005, 2900, 2990]
    assert [at for at, each in enumerate(readings) if agent.step([each])] == [1, 7]


def check_frames_stay_until_acknowledged():
    plan = Plan([0], Policy(1))
    agent = new_agent(plan=plan)
    for value in range(3):
        agent.step([value])
    first = sent(agent)
    assert [decode(each).seq for each in first] == [1, 2, 3]
    for boot, seq in ((BOOT + 1, 3), (BOOT, 99), (BOOT, 1)):
        agent.configure(encode_config(boot, seq, encode_plan(plan)))
    agent.configure(b"not a configuration")
    agent.rewind()
    assert sent(agent) == first[1:]
    assert agent.refused_configs == 1


def check_a_full_outbox_merges_only_what_was_never_sent():
    agent = new_agent(4, Plan([0]))
    for tick in range(20):
        agent.step([tick] * 4)
    in_flight = sent(agent)
    for tick in range(20, 5000):
        agent.step([tick] * 4)
        assert len(agent.outbox.frames) <= OUTBOX_FRAMES
        assert sum(map(len, agent.outbox.frames)) <= OUTBOX_BYTES
    agent.rewind()
    assert sent(agent)[:2] == in_flight
    summaries = [list(frame.summaries())[3] for frame in map(wire.unpack, agent.outbox.frames)]
    assert sum(each.count for each in summaries) == 5000
    assert sum(each.sums[0] for each in summaries) == sum(range(5000))


def check_merged_frames_keep_their_idle_ticks():
    plan, command = Plan([]), Serve(patience=10_000, safe_rest=3)
    plan.flush_ticks, command.rest = 10, 3
    agent = new_agent()
    agent.configure(encode_config(BOOT, 0, append_command(encode_plan(plan), command)[1]))
    for _ in range(1000):
        agent.step([1])
    frames = list(map(wire.unpack, agent.outbox.frames))
    assert agent.outbox.merges
    assert sum(frame.idle_ticks for frame in frames) == 750


def check_damaged_frames_are_refused():
    agent = new_agent(2, Plan([0], Policy(1)))
    agent.step([5, 6])
    (whole,) = sent(agent)
    for damaged in [whole[:length] for length in range(len(whole))] + [b"\x23" + whole[1:]]:
        try:
            decode(damaged)
        except WireError:
            continue
        raise AssertionError(damaged)


def check_a_boards_epoch():
    assert unix_ms(820454400_000, 2000) == unix_ms(1767139200_000, 1970) == 1767139200_000


def plans():
    triggered = Plan([0, 1], Policy(40))
    triggered.triggers = [Trigger(1, -1, 5, -5, 10)]
    sustained = Plan([])
    sustained.triggers = [SustainedTrigger(Trigger(1, -1, 5, -5, 10), 3)]
    sustained.check_in_ticks = 50
    triggered.flush_ticks = 60
    daqm = Policy(40, fraction(0.99), fraction(0.1))
    counted = summarising(Plan([0, 1, 2, 3], Policy(40)))
    return [triggered, sustained, counted, summarising(Plan([2], daqm))]


def readings(dice, ticks):
    pool = [MISSING, MISSING, FAILED, MAX_VALUE, -MAX_VALUE]
    for _ in range(ticks):
        yield [pool[n] if (n := dice.below(12)) < 5 else dice.below(4000) - 100 for _ in range(4)]


def print_frames():
    for plan in plans():
        agent = new_agent(4)
        for row in readings(Dice(1), 2000):
            agent.step(row)
            messages = sent(agent)
            for message in messages:
                print(binascii.hexlify(message).decode())
            done = agent.outbox.acknowledged + len(messages) * agent.known_to_gateway
            agent.configure(encode_config(BOOT, done, encode_plan(plan)))


def step_under_heap_lock():
    """A twin that is free to allocate tells which steps make a frame."""
    import micropython

    for plan in plans():
        agent, twin, locked = new_agent(4, plan), new_agent(4, plan), 0
        for row in readings(Dice(2), 1000):
            if twin.step(row):
                agent.step(row)
                continue
            micropython.heap_lock()
            agent.step(row)
            micropython.heap_unlock()
            locked += 1
        assert locked > 500


if __name__ == "__main__":
    globals()[sys.argv[1]]()

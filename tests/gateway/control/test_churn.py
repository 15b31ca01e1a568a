"""Random comings and goings, after which the controller must still keep to its limits."""

import random
from collections import Counter

import pytest

from bide.control.selection.strategies import STRATEGIES
from bide.events import Pin, Presence
from support.fleets import Fleet
from support.sizes import sizes

WINDOWS = ("[RANGE 1 MINUTE]", "[ENOUGH 4 READINGS]", "[RANGE 1 MINUTE] GROUP BY source")
CLAUSES = (
    "",
    "QUALITY loss <= 10%",
    "QUALITY accuracy <= 2 AND loss <= 30%",
    "QUALITY interval <= 30 SECONDS",
    "COVERING (30, 0)",
    "COVERING (90, 0) QUALITY loss <= 20%",
    "COVERING (x, 0) QUALITY accuracy <= 1 WHEN x > 50 ELSE 3",
    "QUALITY accuracy <= 1 WHEN 's0'.x > 50 ELSE 3",
    "FOR 3 MINUTES",
)


class Churn:
    def __init__(self, seed, strategy):
        self.chance = random.Random(seed)
        self.fleet = Fleet(control={"strategy": strategy, "check_in": "1m"})
        self.boots, self.is_calm = 0, False

    def join(self):
        chance, number = self.chance, self.chance.randrange(7)
        loss, name = chance.choice([0, 0, 0.1, 0.6]), f"s{number}"
        traits = {"x": chance.randrange(100), "y": 0, "range": chance.choice([30, 200])}
        traits |= {"energy": chance.randint(1, 9), "accuracy": chance.randint(1, 3)}
        traits |= {"capacity": chance.randint(1, 2)} if number % 2 else {}

        def signal(seconds):
            return None if not self.is_calm and chance.random() < loss else seconds / 20 % 100

        if number < 5:
            self.boots += 1
            self.fleet.node(name, signal, boot=self.boots, **traits)
        else:
            self.fleet.device(name, signal, **traits)

    def ask(self):
        chance = self.chance
        count, window = chance.choice(["ANY 1 OF", "ANY 2 OF", ""]), chance.choice(WINDOWS)
        text = f"SELECT AVG(x) FROM {count} * {window} {chance.choice(CLAUSES)}"
        if count and "GROUP" not in window and chance.random() < 0.2:
            text += " MONITOR SEQUENTIAL"
        text = None if chance.random() < 0.15 else f"{text} PRIORITY {chance.randrange(3)}"
        self.fleet.set_query(f"q{chance.randrange(4)}", text)

    def upset(self):
        fleet, chance = self.fleet, self.chance
        name = chance.choice([*fleet.signals, None])
        match name and chance.randrange(5):
            case 0:
                fleet.kill(name)
            case 1:
                fleet.unreachable ^= {name}
            case 2:
                fleet.step(Pin(name, chance.random() < 0.5))
            case 3 if name not in fleet.nodes:
                fleet.step(Presence(name, False))
            case _:
                fleet.restart()

    def run(self):
        for _ in range(40):
            self.chance.choice([self.join, self.ask, self.upset])()
            self.fleet.run_until(int(self.fleet.seconds) + self.chance.choice([1, 10, 60]))
        self.is_calm = True
        self.fleet.unreachable.clear()
        self.fleet.run_until(int(self.fleet.seconds) + 600)


def check(seed, strategy):
    churn = Churn(seed, strategy)
    churn.run()
    fleet, loads = churn.fleet, Counter()
    fleet.stored()
    for view in fleet.engine.control():
        (group,) = view.groups or [None]
        candidates = group.candidates if group else []
        serving = [each.source for each in candidates if each.role in ("serving", "joining")]
        loads.update(serving)
        for name in set(serving) & set(fleet.nodes):
            assert fleet.engine.sources[name].node.duty != "standby"
        if view.state == "unmet" and STRATEGIES[strategy].heeds_policies:
            idle = [
                each.source for each in candidates if each.role == "spare" and not each.objection
            ]
            assert all(fleet.engine.sources[name].traits.capacity for name in idle)
    for name, load in loads.items():
        assert load <= (fleet.engine.sources[name].traits.capacity or load)


@sizes("seed", 0, 1)
def test_capacities_hold_and_no_good_source_idles_while_a_query_is_unmet(seed):
    check(seed, "bide")


@pytest.mark.full
@pytest.mark.parametrize("strategy", STRATEGIES)
@pytest.mark.parametrize("seed", range(3, 5))
def test_the_same_for_every_strategy(seed, strategy):
    check(seed, strategy)

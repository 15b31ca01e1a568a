"""One seed's run: faults, then calm, then silence; and what must hold at the end of it.

PYTHONPATH=tests python -m support.faults.story FIRST_SEED LAST_SEED
"""

import sys
import traceback
from collections import Counter, defaultdict
from itertools import pairwise, zip_longest

from bide.core.times import HOUR_MS, MINUTE_MS
from bide.service.journal import replay_journal
from bide_node.plan import DEADLINE_TICKS_PER_READING, DEFAULT_READINGS
from support.faults.gateway import Gateway
from support.faults.queries import draw
from support.faults.sources import CLOCKS, Device, Node, Thermometer
from support.faults.world import EVERY_MS, World

_FAULTY_MS, _CALM_MS, _SILENT_MS = 9 * MINUTE_MS, 9 * MINUTE_MS, 5 * MINUTE_MS
_SETTLED_MS = 4 * MINUTE_MS
_SUM = "SELECT SUM(x) FROM 'node*', 'device' "
# Each of these must count every reading. Nodes summarise while the first runs alone.
_COUNTING = {
    "each": _SUM + "[ENOUGH 4 READINGS EACH WITHIN 2 MINUTES] GROUP BY source",
    "pooled": _SUM + "[ENOUGH 3 READINGS WITHIN 2 MINUTES] GROUP BY source",
    "clock": _SUM + "[RANGE 1 MINUTE] GROUP BY source",
}
_POLICIES = [
    "SELECT SUM(x) FROM ANY 1 OF 'node*', 'device' [RANGE 1 MINUTE] " + each
    for each in ("", "QUALITY loss <= 30%", "QUALITY accuracy <= 1", "MONITOR SEQUENTIAL")
]
_DRAWN = ("drawn1", "drawn2")
_RESTARTS = 2


class Story:
    def __init__(self, seed):
        self.world = world = World(seed)
        chance = world.chance
        names = chance.sample(sorted(_COUNTING), chance.choice([0, 1, 1, 1, 2]))
        self.counting = {name: _COUNTING[name] for name in names}
        self.dormant_after_ms = chance.choice([None, None, 30_000])
        self.gateway = gateway = Gateway(world, dict(self.counting), self.dormant_after_ms)
        if not names or chance.random() < 0.3:
            gateway.set_query("chosen", chance.choice(_POLICIES))
        self.nodes = [Node(world, gateway, f"node{n}") for n in range(chance.randint(1, 3))]
        self.devices = [Device(world, gateway, "device") for _ in range(chance.randint(0, 1))]
        self.sources = [*self.nodes, *self.devices]
        gateway.nodes = {node.name: node for node in self.nodes}
        self.thermometers = []
        for name in _DRAWN[: chance.choice([0, 1, 2, 2, 2])]:
            gateway.set_query(name, draw(chance))
        for name in ("room/a", "room/b") if gateway.queries.keys() & _DRAWN else ():
            self._add_thermometer(name, chance)
        self.faults = []
        kinds = [self._partition, self._crash, self._reboot, self._set_clock]
        kinds += [self._change_queries, self._visit]
        for fault in chance.choices(chance.sample(kinds, chance.randint(1, len(kinds))), k=6):
            world.after(chance.randrange(_FAULTY_MS), self._bring_about, fault)
        for _ in range(_RESTARTS):
            world.after(
                chance.randrange(_FAULTY_MS - MINUTE_MS), gateway.restart, chance.random() < 0.5
            )

    def run(self):
        world, gateway = self.world, self.gateway
        world.run_for(_FAULTY_MS)
        world.heal()
        gateway.start()
        world.run_for(MINUTE_MS)
        self._check_restarts()
        # The calm is for the counting queries, and is cheaper without the rest.
        for each in self.thermometers:
            each.stop()
        for name in sorted(gateway.queries.keys() & _DRAWN):
            gateway.set_query(name, None)
        world.run_for(_CALM_MS - _SETTLED_MS - MINUTE_MS)
        # A plan starts with the next window, and one on a node's own plan may last this long.
        for _ in range(DEADLINE_TICKS_PER_READING * DEFAULT_READINGS):
            if any(node.agent._next_plan for node in self.nodes):
                world.run_for(EVERY_MS)
        world.run_for(_SETTLED_MS)
        self._check_settled()
        for source in self.sources:
            source.stop()
        world.run_for(_SILENT_MS // 5)
        for node in self.nodes:
            node.agent.flush()
        world.run_for(_SILENT_MS)
        self._check_counts()
        self._check_tiling()
        self._check_slots()
        self._check_thermometers()

    def check_journal(self):
        self.gateway.crash()
        assert list(replay_journal(self.gateway.store)) == self.gateway.published

    def _bring_about(self, fault):
        self.faults.append((self.world.now_ms, fault.__name__, fault(self.world.chance)))

    def _partition(self, chance):
        name, length_ms = chance.choice(self.sources).name, chance.randrange(5 * MINUTE_MS)
        self.world.cut_off.add(name)
        self.world.after(length_ms, self.world.cut_off.discard, name)
        return name, length_ms

    def _crash(self, chance):
        """Just after a tick, when there is most likely work that has not been committed."""
        wait_ms = -self.world.now_ms % EVERY_MS + chance.randrange(100)
        down_ms = chance.choice([100, 20_000, 200_000])
        self.world.after(wait_ms, self.gateway.crash)
        self.world.after(wait_ms + down_ms, self.gateway.start)
        return wait_ms, down_ms

    def _reboot(self, chance):
        node = chance.choice(self.nodes)
        node.reboot()
        return node.name

    def _set_clock(self, chance):
        by_ms = chance.choice([-1, 1]) * chance.choice([3000, 40_000, 200_000, HOUR_MS])
        self.gateway.set_clock(by_ms)
        return by_ms

    def _change_queries(self, chance):
        name = chance.choice(["chosen", *_DRAWN])
        texts = _POLICIES if name == "chosen" else [None, draw(chance), draw(chance)]
        self.gateway.set_query(name, chance.choice(texts))
        return name, self.gateway.queries[name]

    def _visit(self, chance):
        """A source appears, and leaves for good."""
        visitor = self._add_thermometer(f"visitor/{len(self.thermometers)}", chance)
        self.world.after(chance.randrange(3 * MINUTE_MS), visitor.stop)
        return visitor.name

    def _add_thermometer(self, name, chance):
        clock = CLOCKS["right" if chance.random() < 0.7 else chance.choice(sorted(CLOCKS))]
        self.thermometers.append(Thermometer(self.world, self.gateway, name, clock))
        return self.thermometers[-1]

    def _results(self, query):
        return list(self.gateway.store.all_results(query))

    def _check_settled(self):
        now_ms, sources = self.gateway.now_ms, self.gateway.engine.sources
        for each in self.sources:
            assert sources[each.name].state(now_ms, MINUTE_MS) != "lost", f"{each.name} is lost"
        recent = {
            (each.query, each.source)
            for each in self.gateway.published
            if now_ms - _SETTLED_MS < each.end_ms < now_ms + MINUTE_MS
        }
        for query in self.counting:
            for each in self.sources:
                assert (query, each.name) in recent, f"{query} has nothing recent for {each.name}"
        for view in (each for each in self.gateway.engine.control() if each.query == "chosen"):
            roles = [each.role for each in view.groups[0].candidates]
            assert "serving" in roles or "leaving" in roles, "nothing serves the controlled query"
            assert (view.query, None) in recent, "the controlled query has nothing recent"

    def _check_counts(self):
        for node in self.nodes:
            assert len(node.boot.promised()) == len(node.boot.readings), f"{node.name} is not done"
        assert not any(device.unacknowledged for device in self.devices)
        promised = {
            each.name: (len(each.promised()), sum(each.promised())) for each in self.sources
        }
        for query in self.counting:
            used, total = Counter(), Counter()
            for each in self._results(query):
                used[each.source] += each.used
                total[each.source] += each.value or 0
            counted = {name: (used[name], total[name]) for name in promised}
            assert counted == promised, f"{query} counted {counted} of {promised}"

    def _check_tiling(self):
        """Windows never overlap. Only a dormant source or an earlier clock step leaves a hole."""
        has_stepped = any(kind == "_set_clock" for _, kind, _ in self.faults)
        spans = defaultdict(set)
        for each in self.gateway.store.all_windows():
            if each.query in self.counting:
                spans[each.query, each.group].add((each.start_ms, each.end_ms))
        spans["chosen"] = {(each.start_ms, each.end_ms) for each in self._results("chosen")}
        for group, found in spans.items():
            for (_, end_ms), (start_ms, _) in pairwise(sorted(found)):
                assert end_ms <= start_ms, f"the windows of {group} overlap"
                is_recent = self.gateway.now_ms - _CALM_MS < end_ms < start_ms < self.gateway.now_ms
                is_excused = (has_stepped and not is_recent) or self.dormant_after_ms
                assert end_ms == start_ms or is_excused, f"the windows of {group} leave a hole"

    def _check_slots(self):
        """No reading goes to a controlled query twice, nor one that was never acknowledged."""
        samples = self.gateway.store.samples("chosen").between("#1", 0, 1 << 62)
        given = Counter(round(each.values["x"]) for each in samples if each.values)
        assert not given - Counter(value for each in self.sources for value in each.promised())

    def _check_thermometers(self):
        """Whatever a device's clock says, none of its readings is stored twice."""
        samples = self.gateway.store.samples()
        for each in self.thermometers:
            stored = sum(1 for _ in samples.between(each.name, 0, 1 << 62))
            assert stored <= each.sent, f"{each.name} sent {each.sent}, and {stored} are stored"

    def _check_restarts(self):
        """Every effect counts: results with their revisions, and what the nodes are told."""
        for got, expected in zip_longest(self.gateway.effects, self.gateway.run_without_restarts()):
            assert got == expected, f"after restarts, {got} came in place of {expected}"


def main(first, last):
    failed = 0
    for seed in range(first, last + 1):
        try:
            Story(seed).run()
        except Exception as error:
            failed += 1
            print(f"seed {seed}: {traceback.format_exception_only(error)[-1].strip()}", flush=True)
    print(f"{failed} of the seeds {first} to {last} failed", flush=True)
    return failed


if __name__ == "__main__":
    sys.exit(bool(main(*map(int, sys.argv[1:]))))

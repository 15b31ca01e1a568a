"""One seed's run: faults, then calm, then silence; and what must hold at the end of it.

PYTHONPATH=tests python -m support.faults.story FIRST_SEED LAST_SEED
"""

import sys
import traceback
from collections import Counter, defaultdict
from itertools import pairwise

from bide.core.times import HOUR_MS, MINUTE_MS
from bide.service.journal import replay_journal
from bide_node.plan import DEADLINE_TICKS_PER_READING, DEFAULT_READINGS
from support.faults.gateway import Gateway
from support.faults.sources import Device, Node
from support.faults.world import EVERY_MS, World

_FAULTY_MS, _CALM_MS, _SILENT_MS = 12 * MINUTE_MS, 9 * MINUTE_MS, 5 * MINUTE_MS
_SETTLED_MS = 4 * MINUTE_MS
_SUM = "SELECT SUM(x) FROM * "
# Each of these must count every reading. Nodes summarise while the first runs alone.
_COUNTING = {
    "each": _SUM + "[ENOUGH 4 READINGS EACH WITHIN 2 MINUTES] GROUP BY source",
    "pooled": _SUM + "[ENOUGH 3 READINGS WITHIN 2 MINUTES] GROUP BY source",
    "clock": _SUM + "[RANGE 1 MINUTE] GROUP BY source",
}
_POLICIES = [
    "SELECT SUM(x) FROM ANY 1 OF * [RANGE 1 MINUTE] " + each
    for each in ("", "QUALITY loss <= 30%", "QUALITY accuracy <= 1", "MONITOR SEQUENTIAL")
]
_EXTRAS = [None, "IF x > 90000 THEN 'high'", "SELECT MEDIAN(x) FROM * [LAST 3 READINGS]"]


class Story:
    def __init__(self, seed):
        self.world = world = World(seed)
        chance = world.chance
        names = chance.sample(sorted(_COUNTING), chance.choice([0, 1, 1, 1, 2]))
        self.counting = {name: _COUNTING[name] for name in names}
        self.gateway = gateway = Gateway(world, dict(self.counting))
        if not names or chance.random() < 0.3:
            gateway.set_query("chosen", chance.choice(_POLICIES))
        self.nodes = [Node(world, gateway, f"node{n}") for n in range(chance.randint(1, 3))]
        self.devices = [Device(world, gateway, "device") for _ in range(chance.randint(0, 1))]
        self.sources = [*self.nodes, *self.devices]
        gateway.nodes = {node.name: node for node in self.nodes}
        self.faults = []
        kinds = [self._partition, self._crash, self._reboot, self._set_clock, self._change_queries]
        for fault in chance.choices(chance.sample(kinds, chance.randint(1, 5)), k=6):
            world.after(chance.randrange(_FAULTY_MS), self._bring_about, fault)

    def run(self):
        world, gateway = self.world, self.gateway
        world.run_for(_FAULTY_MS)
        world.heal()
        gateway.start()
        world.run_for(_CALM_MS - _SETTLED_MS)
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
        self._check_seats()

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
        name, texts = chance.choice([("chosen", _POLICIES), ("extra", _EXTRAS)])
        self.gateway.set_query(name, chance.choice(texts))
        return name, self.gateway.queries[name]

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
        for view in self.gateway.engine.control():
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
        """Windows never overlap. Only a step of the clock leaves a hole, and none of late."""
        has_stepped = any(kind == "_set_clock" for _, kind, _ in self.faults)
        spans = defaultdict(set)
        for each in self.gateway.store.all_windows():
            if each.query in self.counting:
                spans[each.query, each.group].add((each.start_ms, each.end_ms))
        spans["chosen"] = {(each.start_ms, each.end_ms) for each in self._results("chosen")}
        for scope, found in spans.items():
            for (_, end_ms), (start_ms, _) in pairwise(sorted(found)):
                assert end_ms <= start_ms, f"the windows of {scope} overlap"
                is_recent = self.gateway.now_ms - _CALM_MS < end_ms < start_ms < self.gateway.now_ms
                is_excused = has_stepped and not is_recent
                assert end_ms == start_ms or is_excused, f"the windows of {scope} leave a hole"

    def _check_seats(self):
        """No reading goes to a controlled query twice, nor one that was never acknowledged."""
        samples = self.gateway.store.samples("chosen").between("#1", 0, 1 << 62)
        given = Counter(round(each.values["x"]) for each in samples if each.values)
        assert not given - Counter(value for each in self.sources for value in each.promised())


def main(first, last):
    failed = 0
    for seed in range(first, last + 1):
        try:
            Story(seed).run()
        except Exception as error:
            failed += 1
            print(f"seed {seed}: {traceback.format_exception_only(error)[-1].strip()}", flush=True)
    return failed


if __name__ == "__main__":
    sys.exit(bool(main(*map(int, sys.argv[1:]))))

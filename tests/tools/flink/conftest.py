import random

import pytest

from bide.events import Reconnected
from bide.service.journal_files import export_journal
from support.engines import Live

QUERIES = (
    "SELECT AVG(x), MEDIAN(x) FROM * [RANGE 4 MINUTES SLIDE 2 MINUTES] GROUP BY source",
    "SELECT TIME_AVG(x) FROM * [ENOUGH 8 READINGS EACH] GROUP BY source",
    "SELECT MAX(x) FROM * [LAST 10 READINGS SLIDE 5 READINGS] GROUP BY source",
    "IF x > 26 GROUP BY source THEN 'warm'",
)


class Story:
    """A gateway with devices and nodes, loss, late and repeated readings, and a restart."""

    def __init__(self, folder, site="", seed=1, start=0, devices=4, **config):
        self.live = Live(*QUERIES, sensors={"d0": {"x": "ds18b20"}}, **config)
        self.folder, self.site = folder, site
        self.chance = random.Random(seed)
        self.seconds = start
        self._devices = [f"d{number}" for number in range(devices)]
        self.live.wait_until(start)
        for name in ("n0", "n1"):
            self.live.add_node(name)

    def play(self, ticks):
        live, chance = self.live, self.chance
        for _ in range(ticks):
            now = self.seconds
            for name in self._devices:
                odd = [float("nan"), -127]
                value = chance.choice(odd) if chance.random() < 0.05 else chance.gauss(20, 3)
                late = 305 if chance.random() < 0.03 and now > 305 else 0
                for _ in range(chance.choice([0, 1, 1, 1, 1, 2])):
                    live.send(now - late, name, value, arrives=now, identity=str(now))
            for name in live.nodes:
                value = chance.gauss(20, 3) if chance.random() < 0.8 else None
                live.tick(now, name, value, connected=chance.random() < 0.9)
            self.seconds += 10

    def export(self):
        return export_journal(self.live.store, self.folder, self.site, self.live.engine.settings)

    def tell(self, files=12):
        for number in range(files):
            self.play(15)
            if number == 2:
                self.seconds += 60
                self.live.restart(self.seconds)
                self.live.step(Reconnected())
            self.export()
        return self


@pytest.fixture
def story():
    return Story


@pytest.fixture
def queries():
    return {f"q{number}": text for number, text in enumerate(QUERIES, 1)}

"""Sites, the gateway above them, and one gateway with all of their sources, on a virtual clock."""

from dataclasses import dataclass

import pytest

from bide.config.forward import ForwardConfig
from bide.engine import AnswerSite
from bide.events import Description, SiteParcel
from bide.forwarding.messages import decode_message
from bide.service.forwarding.sender import Sender
from support.engines import Live, at


@dataclass
class Link:
    """`passes` says of each message, in either direction, whether it arrives."""

    name: str
    site: Live
    above: Live
    options: dict
    passes = staticmethod(lambda: True)

    def __post_init__(self):
        self.messages = []
        self.start()

    def start(self):
        config = ForwardConfig(self.name, "mqtt://127.0.0.1:1", **self.options)
        site, self._told = self.site, None
        self.sender = Sender(config, site.store, site.engine, lambda event, _: site.step(event))
        self.sender.start(site.now_ms)

    def restart_site(self):
        self.site.restart()
        self.start()

    def talk(self):
        for news in self.above.engine.site_news():
            if news.site == self.name and news != self._told and self.passes():
                self._told = news
                self.sender.receive(news.payload, self.site.now_ms)
        while message := self.sender.next_message(self.site.now_ms):
            self.site.store.commit()
            self.messages.append(message)
            if self.passes():
                for effect in self.above.step(SiteParcel(self.name, message)):
                    if isinstance(effect, AnswerSite) and self.passes():
                        self.sender.receive(effect.payload, self.site.now_ms)

    @property
    def samples(self):
        batches = (decode_message(each).batch for each in self.messages)
        return [sample for batch in batches if batch for sample in batch.samples]


class Region:
    def __init__(self, *queries, sites=("north", "south"), every=10, forward=None, **config):
        self.top = Live(*queries, every=every, **config)
        self.single = Live(*queries, every=every, **config)
        self.links = {
            name: Link(name, Live(every=every, **config), self.top, forward or {}) for name in sites
        }
        self.seconds = 0
        self._every_ms = every * 1000
        self._talk()

    def wait_until(self, seconds):
        while self.seconds < seconds:
            self.seconds += 1
            for each in (self.top, self.single, *(link.site for link in self.links.values())):
                each.wait_until(self.seconds)
            self._talk()

    def send(self, name, value, at_seconds=None):
        """A device's reading, now."""
        site, _, source = name.partition("/")
        seconds = self.seconds if at_seconds is None else at_seconds
        if name not in self.single.engine.sources:
            self.single.step(Description(name, self._every_ms, tags={"site": site}))
        self.single.send(seconds, name, value, arrives=self.seconds)
        self.links[site].site.send(seconds, source, value, arrives=self.seconds)

    def add_node(self, name):
        site, _, source = name.partition("/")
        self.single.add_node(name, traits={"site": site})
        self.links[site].site.add_node(source)

    def tick(self, name, value):
        site, _, source = name.partition("/")
        self.single.tick(self.seconds, name, value)
        self.links[site].site.tick(self.seconds, source, value)

    def _talk(self):
        for link in self.links.values():
            assert link.site.now_ms == at(self.seconds)
            link.talk()


def assert_same(results, expected, *but):
    """Of lists of results as dictionaries. Sums differ in their last digits with their order."""

    def keyed(rows):
        ignored = ("query", "revision", *but)
        return {
            tuple(
                str(row.get(key)) for key in ("query", "source", "tags", "name", "start", "end")
            ): {
                key: sorted(value) if key == "flags" else value
                for key, value in row.items()
                if key not in ignored
            }
            for row in rows
        }

    results, expected = keyed(results), keyed(expected)
    assert expected
    assert results.keys() == expected.keys(), sorted(results.keys() ^ expected.keys())
    for key, row in expected.items():
        close = {name: pytest.approx(it, rel=1e-9) for name, it in row.items() if type(it) is float}
        assert results[key] == row | close, (key, results[key], row)

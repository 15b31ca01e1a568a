import json

import pytest

from support.bench import Bench
from support.http_sink import HttpSink
from support.processes import eventually


class AlarmBench(Bench):
    """A bench with a webhook that takes every message."""

    def __init__(self, folder, sink):
        super().__init__(folder)
        self.sink = sink
        self._seen = 0

    def begin(self, toml="", **queries):
        hook = f"url = '{self.sink.url}'\nall_clears = true\nreminders = true"
        self._started_with = f"{toml}\n[[outputs.webhooks]]\n{hook}", queries
        self.start(self._started_with[0], **queries)

    def crash(self, down_seconds=0):
        """Deliveries are recorded first, since one that is in flight may be repeated."""
        self.settle()
        self.kill()
        self.now_ms += 1000 * down_seconds
        self.start(self._started_with[0], **self._started_with[1])

    def settle(self):
        eventually(lambda: not self.counters()["webhook_waiting"])
        self.step()
        self.step()

    def news(self):
        """The messages since the last call."""
        self.settle()
        posts, self._seen = self.sink.posts[self._seen :], len(self.sink.posts)
        return [json.loads(post.body)["alarm"] for post in posts]

    def titles(self):
        return [each["title"] for each in self.news()]

    def states(self):
        return [each.state for each in self.alarms.open()]


@pytest.fixture
def bench(tmp_path):
    with HttpSink() as sink:
        bench = AlarmBench(tmp_path, sink)
        yield bench
        bench.kill()

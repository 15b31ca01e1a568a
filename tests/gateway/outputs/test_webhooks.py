import json
from base64 import b64decode

import pytest

from support.processes import eventually

HOT = "IF AVG(temperature) > 30 WITHIN 10 SECONDS THEN 'hot' GROUP BY source"


@pytest.fixture
def hook(sink):
    return f"[[outputs.webhooks]]\nurl = '{sink.url}/hook'\nheaders = {{ X-Key = 'k' }}\n"


@pytest.fixture
def calls(bench, sink):
    def calls():
        eventually(lambda: not bench.counters()["webhook_waiting"])
        return [json.loads(post.body) for post in sink.posts]

    return calls


def feed(bench, *temperatures, source="lab"):
    """One for each window. None is a window with no reading."""
    for temperature in temperatures:
        if temperature is not None:
            bench.read(source, temperature=temperature)
        bench.wait(10, stride=2)


def test_a_rule_calls_when_it_becomes_true_and_not_for_each_window(bench, sink, hook, calls):
    plain = "SELECT AVG(temperature) > 0 FROM * [RANGE 10 SECONDS]"
    bench.start(hook, hot=HOT, plain=plain)
    feed(bench, 20, 35, 36, None, 37, 20, 38, 38)
    assert [(each["query"], each["source"], each["start"][11:19]) for each in calls()] == [
        ("hot", "lab", "08:00:10"),
        ("hot", "lab", "08:01:00"),
    ]
    assert sink.posts[0].headers["Content-Type"] == "application/json"
    assert sink.posts[0].headers["X-Key"] == "k"


@pytest.mark.parametrize("rule", [HOT, "IF temperature > 30 THEN 'hot'"])
def test_a_restart_does_not_call_again(bench, hook, calls, rule):
    bench.start(hook, hot=rule)
    feed(bench, 35, 35)
    bench.stop()
    bench.now_ms += 300_000
    bench.start(hook, hot=rule)
    feed(bench, 35, 35, 35)
    assert len(calls()) == 1
    feed(bench, 20, 35, 35)
    assert len(calls()) == 2


def test_a_rule_that_becomes_true_as_the_gateway_starts_calls(bench, hook, calls):
    bench.start(hook, hot=HOT)
    bench.read("lab", temperature=35)
    bench.stop()
    bench.now_ms += 60_000
    bench.start(hook, hot=HOT)
    bench.wait(60, stride=5)
    assert len(calls()) == 1


def test_an_hour_of_silence_ends_an_alarm(bench, hook, calls):
    bench.start(hook, hot=HOT)
    feed(bench, 35)
    bench.wait(3700, stride=100)
    feed(bench, 35, 35)
    assert len(calls()) == 2


def test_each_group_has_an_alarm_of_its_own(bench, hook, calls):
    bench.start(hook, hot=HOT)
    feed(bench, 35, 35, source="a")
    feed(bench, 35, 35, source="b")
    assert [each["source"] for each in calls()] == ["a", "b"]


def test_late_data_for_an_old_window_neither_raises_nor_ends_an_alarm(bench, hook, calls):
    bench.start(hook, hot=HOT)
    feed(bench, 29, 20, 20)
    bench.read("lab", ago=29, temperature=60)
    feed(bench, 20)
    assert calls() == []
    feed(bench, 31, 31, 31)
    bench.read("lab", ago=29, temperature=0)
    feed(bench, 31, 31)
    assert len(calls()) == 1


def test_a_pattern_calls_for_each_match(bench, hook, calls):
    bench.start(hook, p="IF door > 0 FOLLOWED BY motion > 0 WITHIN 1 MINUTE THEN 'entry'")
    for door, motion in [(1, 0), (1, 1), (0, 0)] * 2:
        bench.read("hall", door=door, motion=motion)
        bench.wait()
    assert [each["name"] for each in calls()] == ["entry", "entry"]


def test_a_webhook_gets_only_its_rules_and_a_wrong_name_is_logged(bench, hook, calls, caplog):
    bench.start(hook + "rules = ['hot', 'wram']", hot=HOT, warm=HOT)
    feed(bench, 35, 35)
    assert [each["query"] for each in calls()] == ["hot"]
    assert "waits for 'wram', which is no rule; did you mean 'warm'?" in caplog.text


def test_only_a_webhook_that_asks_gets_the_picture(bench, sink, hook, calls):
    bench.picture_of = lambda result: b"\xff\xd8\n" + result.source.encode()
    bench.start(hook + hook.replace("/hook", "/seeing") + "picture = true", hot=HOT)
    feed(bench, 35, 35)
    by_path = {post.path: call for call, post in zip(calls(), sink.posts, strict=True)}
    assert b64decode(by_path["/seeing"].pop("picture")) == b"\xff\xd8\nlab"
    assert by_path["/seeing"] == by_path["/hook"]

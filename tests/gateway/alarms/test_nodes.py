"""Health alarms about a real agent, which sends only what its rule needs."""

import pytest

from bide_node.channel import FAILED
from support.bench_node import EVERY_SECONDS, Node

ON = "alarms = { health = true, remind = 'never' }"
FROST = "IF temperature < 1 THEN 'frost'"
HOURLY = "SELECT AVG(temperature) FROM * [RANGE 1 HOUR] GROUP BY source"


@pytest.mark.parametrize("query", [FROST, HOURLY])
def test_a_failing_probe_a_flat_battery_and_a_lost_node_are_told_and_logged(bench, caplog, query):
    bench.begin(ON, q=query)
    node = Node(bench)
    node.run(1)
    node.run(2, FAILED)
    node.run(1)
    node.run(2, 5, 3300)
    bench.wait(3 * 3600, stride=1200)
    titles = bench.titles()
    assert titles == [
        "Bad readings: bench",
        "Readings good again: bench",
        "Low battery: bench",
        "Lost: bench",
    ]
    for line in ("temperature keeps being rejected (failed)", "at 3.3 V", "last heard at"):
        assert line in caplog.text


def test_two_boards_with_one_name_raise_one_alarm_until_one_is_left(bench):
    bench.begin(ON, q="SELECT AVG(temperature) FROM * [ENOUGH 1 READINGS]")
    first, second = Node(bench), Node(bench, boot=2)
    for _ in range(6):
        first.read()
        second.read()
        bench.wait(EVERY_SECONDS, stride=EVERY_SECONDS)
        bench.crash()
    assert bench.titles() == ["Two boards with one name: bench"]
    first.run(3)
    assert bench.titles() == ["One board again: bench"]

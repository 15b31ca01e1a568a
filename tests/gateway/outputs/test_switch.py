import re
from pathlib import Path

import pytest

from bide.events import Rename
from bide.service.broker.subscriptions import MARKER_TOPIC
from support.bench_node import Node
from support.processes import eventually

FAN = "[[outputs.mqtt]]\nrule = 'q'\ntopic = 'fan'\non_true = 'ON'\non_false = 'OFF'\n"
SAFE = "on_unknown = 'SAFE'\n"
HIGH = "IF x > 0 THEN 'high' GROUP BY source"
MEAN = "IF AVG(x) > 0 WITHIN 10 SECONDS THEN 'high'"


def start(bench, keys="", rule=HIGH):
    bench.start(FAN + keys, q=rule)
    connect(bench)


def connect(bench, has_backlog=False):
    bench.broker.is_connected = True
    for output in bench.outputs:
        output.on_connect()
    if not has_backlog:
        echo(bench, bench.broker.retained[MARKER_TOPIC])


def echo(bench, marker):
    for output in bench.outputs:
        output.on_message(MARKER_TOPIC, marker)
    bench.wait(3)


def commands(bench):
    return [payload for topic, payload in bench.broker.unretained if topic == "fan"]


@pytest.mark.parametrize(
    ("keys", "expected"), [(SAFE, ["SAFE", "ON", "OFF", "SAFE"]), ("", ["ON", "OFF"])]
)
def test_a_switch_follows_its_rule_and_falls_back_when_the_sensor_dies(bench, keys, expected):
    start(bench, keys, MEAN)
    for x in (1, 1, 0):
        bench.read("lab", x=x)
        bench.wait(10)
    bench.wait(30)
    assert commands(bench) == expected


def test_the_least_time_holds_across_a_restart_and_the_final_state_is_sent(bench):
    start(bench, "min_interval = '20s'")
    bench.feed(1, 0, 1, 0)
    bench.kill()
    start(bench, "min_interval = '20s'")
    bench.wait(12)
    assert commands(bench) == ["ON"]
    bench.wait(1)
    assert commands(bench) == ["ON", "OFF"]


def test_after_a_restart_or_an_outage_only_the_present_state_is_sent(bench):
    start(bench)
    bench.feed(1)
    start(bench)
    assert commands(bench) == ["ON", "ON"]
    bench.broker.is_connected = False
    bench.feed(0, 1, 0, 1, 0)
    connect(bench)
    assert commands(bench) == ["ON", "ON", "OFF"]


def test_an_early_result_holds_the_relay_across_a_restart(bench):
    rule = "IF MAX(x) > 0 WITHIN 1 HOUR THEN 'high'"
    start(bench, SAFE, rule)
    bench.feed(1)
    bench.wait(300, stride=20)
    start(bench, SAFE, rule)
    assert commands(bench)[-2:] == ["ON", "ON"]


def test_no_old_state_moves_the_relay_however_long_the_backlog_takes(bench):
    bench.start(FAN, q=HIGH)
    connect(bench, has_backlog=True)
    earlier = bench.broker.retained[MARKER_TOPIC]
    connect(bench, has_backlog=True)
    echo(bench, earlier)
    bench.feed(*[1, 0] * 10)
    assert commands(bench) == []
    echo(bench, bench.broker.retained[MARKER_TOPIC])
    assert (commands(bench), bench.broker.retained) == (["OFF"], {})


@pytest.mark.parametrize(("blocked", "seconds"), [({MARKER_TOPIC}, 20), (set(), 320)])
def test_a_switch_works_on_a_broker_that_returns_no_marker(bench, caplog, blocked, seconds):
    bench.start(FAN, q=HIGH)
    bench.broker.blocked = blocked
    connect(bench, has_backlog=True)
    bench.wait(seconds, stride=20)
    bench.feed(1)
    assert commands(bench) == ["ON"]
    assert "let Bide read and write 'bide/marker'" in caplog.text


def test_a_result_from_before_a_long_stop_is_no_present_state(bench):
    start(bench, SAFE, MEAN)
    bench.read("lab", x=1)
    bench.wait(10)
    bench.stop()
    bench.now_ms += 3_600_000
    start(bench, SAFE, MEAN)
    assert commands(bench) == ["SAFE", "ON", "SAFE"]


@pytest.mark.parametrize(("down_minutes", "expected"), [(10, "OFF"), (30, "SAFE")])
def test_a_quiet_nodes_last_result_holds_across_a_restart_until_its_check_in(
    bench, down_minutes, expected
):
    rule = "IF MIN(temperature) < 1 WITHIN 10 MINUTES THEN 'frost'"
    start(bench, SAFE, rule)
    # Its last frame comes after 15 minutes, so the next is due after 75.
    Node(bench).run(1)
    assert commands(bench)[-1] == "OFF"
    bench.stop()
    bench.now_ms += down_minutes * 60_000
    bench.broker.unretained.clear()
    start(bench, SAFE, rule)
    assert commands(bench) == [expected]


def test_a_source_that_is_renamed_out_of_the_rule_does_not_hold_the_relay(bench):
    start(bench, SAFE, "IF x > 0 FROM 'lab*' GROUP BY source THEN 'high'")
    bench.feed(1)
    bench.step(Rename("lab", "attic"))
    for output in bench.outputs:
        output.on_source_renamed("lab", "attic")
    bench.wait()
    assert commands(bench) == ["SAFE", "ON", "SAFE"]


@pytest.mark.parametrize(("keys", "expected"), [("", ["ON", "OFF"]), ("source = 'b'", ["OFF"])])
def test_any_group_switches_it_on_unless_it_names_a_source(bench, keys, expected):
    start(bench, keys)
    bench.feed(1, source="a")
    bench.feed(0, source="b")
    bench.feed(0, source="a")
    assert commands(bench) == expected


def test_a_command_is_repeated_and_a_removed_rule_is_unknown(bench, caplog):
    start(bench, SAFE + "repeat = '5s'")
    bench.feed(*[1] * 6)
    bench.set_queries(q=None)
    bench.wait()
    assert commands(bench) == ["SAFE", "ON", "ON", "SAFE"]
    assert "the switch on fan follows 'q', which is no rule" in caplog.text


def test_repeats_go_on_while_a_switch_is_held_back(bench):
    start(bench, "min_interval = '12s'\nrepeat = '5s'")
    bench.feed(1, *[0] * 12)
    assert commands(bench) == ["ON", "ON", "ON", "OFF"]


def test_commands_do_not_pile_up_behind_one_that_the_broker_refuses(bench):
    start(bench)
    bench.broker.blocked = {"fan"}
    bench.feed(1, 0, 1)
    assert [each.output for each in bench.outputs.failures()] == ["the switch on fan"]
    bench.broker.blocked = set()
    bench.wait()
    assert (commands(bench), bench.outputs.failures()) == (["ON"], [])


@pytest.mark.full
def test_the_guides_fan_switches(gateway, client):
    page = (Path(__file__).parents[3] / "docs" / "guides" / "switch-a-fan.md").read_text("utf-8")
    toml = re.search(r"```toml\n(.*?)```", page, re.DOTALL)[1]
    readings = re.findall(r"mosquitto_pub -t (\S+) -m '(.*)'", page)
    running = gateway(toml.replace('min_interval = "2m"', 'min_interval = "1s"'))

    def heard():
        return [each.decode() for each in client.payloads("cmnd/fan/POWER")]

    eventually(lambda: heard() == ["OFF"])
    client.publish(readings[0][0], readings[0][1].encode())
    eventually(lambda: heard() == ["OFF", "ON"])
    running.process.kill()
    running.process.wait()
    for topic, payload in [readings[1], readings[0], readings[1]]:
        client.publish(topic, payload.encode())
    running.start()
    eventually(lambda: len(heard()) > 2)
    assert heard() == ["OFF", "ON", "OFF"]

"""`bide run` on brokers that are stricter or older than Bide's own."""

import urllib.request

import pytest

from bide_tools.client import ApiClient
from support.processes import Client, GatewayProcess, bide, eventually
from support.relay import MosquittoWith, Relay

TOML = """
queries.q = "SELECT LAST(x) FROM * [LAST 1 READINGS] GROUP BY source"
[[sources]]
topic = "sensors/+"
"""


def metrics(running):
    with urllib.request.urlopen(running.url + "/metrics") as response:
        return response.read().decode()


def values(client):
    return [each["value"] for each in client.results("q")]


def test_a_small_receive_maximum_is_honoured(tmp_path):
    with (
        MosquittoWith("max_inflight_messages 3") as broker,
        Relay(broker) as relay,
        GatewayProcess(tmp_path, relay.address, TOML) as running,
        Client(broker.address) as client,
    ):
        # The backlog gives many results in one commit.
        running.stop()
        for number in range(100):
            client.publish(f"sensors/s{number}", {"x": number})
        running.start()
        eventually(lambda: sorted(values(client)) == list(range(100)))
        assert 1 < relay.most_in_flight <= 3
        assert "lost the broker" not in running.log


def test_a_read_only_acl_is_reported_and_the_results_are_kept(tmp_path):
    acl = tmp_path / "acl"
    acl.write_text("topic read #\ntopic write sensors/#\n")
    with (
        MosquittoWith(f"acl_file {acl}") as broker,
        GatewayProcess(tmp_path, broker.address, TOML) as running,
        Client(broker.address) as client,
    ):
        client.publish("sensors/a", {"x": 1})
        eventually(lambda: "refuses a publish on 'bide/results/q': Not authorized" in running.log)
        assert "refuses a publish on 'bide/status': Not authorized" in running.log
        assert ApiClient(running.url, None).status().outputs["mqtt_refused"] >= 2
        assert 'bide_output{counter="mqtt_refused"} 0' not in metrics(running)
        assert 'bide_output{counter="mqtt_refused"}' in metrics(running)
        assert running.stop() == 0
        assert values(client) == []
        acl.write_text("topic #\n")
        broker.reload()
        running.start()
        assert eventually(lambda: values(client)) == [1]


@pytest.mark.parametrize("v5", ["refuse", "hang up"])
def test_a_broker_that_speaks_only_3_1_1(tmp_path, broker, client, v5):
    toml = 'store.commit_every = "1m"\n' + TOML.replace("sensors/+", "#")
    with Relay(broker, v5) as relay, GatewayProcess(tmp_path, relay.address, toml) as running:
        assert "speaks only MQTT 3.1.1, so the broker cannot report a publish" in running.log
        assert "mqtts" not in running.log
        client.publish("a", {"x": 0})
        eventually(lambda: values(client))
        assert running.stop() == 0
        for number in range(1, 60):
            client.publish(f"s{number}", {"x": number})
        running.start()
        eventually(lambda: sorted(values(client)) == list(range(60)))
        status = ApiClient(running.url, None).status()
        # The gateway hears its own messages, and must not take them for a device's.
        assert (len(status.sources), status.dropped) == (60, {})


@pytest.mark.parametrize("v5", ["pass", "refuse"])
def test_a_refused_subscription_is_reported(tmp_path, broker, v5):
    with (
        Relay(broker, v5, refused_filter=b"sensors/+") as relay,
        GatewayProcess(tmp_path, relay.address, TOML) as running,
    ):
        assert "the broker refuses the subscription to 'sensors/+'" in running.log
        assert 'bide_output{counter="mqtt_refused_subscriptions"} 1' in metrics(running)


def test_a_3_1_1_broker_that_hangs_up_at_a_forbidden_publish(tmp_path, broker, client):
    with (
        Relay(broker, "refuse", fatal_topic=b"bide/results/q") as relay,
        GatewayProcess(tmp_path, relay.address, TOML) as running,
    ):
        client.publish("sensors/a", {"x": 1})
        eventually(lambda: "it hung up at a publish on 'bide/results/q'" in running.log)


def test_init_over_3_1_1(tmp_path, broker, client):
    client.publish("sensors/a", {"temperature": 21.5}, retain=True)
    config = tmp_path / "bide.toml"
    with Relay(broker, "refuse") as relay:
        done = bide("init", config, "--broker", f"mqtt://{relay.address}", "--listen", "1s")
    assert done.returncode == 0, done.stderr
    assert "speaks only MQTT 3.1.1. Bide works, but the broker cannot report" in done.stderr
    assert "AVG(temperature)" in config.read_text()

"""/healthz and /metrics."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from prometheus_client.parser import text_string_to_metric_families

from bide.config import Config, StoreConfig, WebConfig
from bide.config.broker import BrokerConfig
from bide.service.running import open_service
from bide.service.web import link
from support.processes import eventually
from support.web import HOSTILE_NAME, PEAK, WITH_ROOMS, Sensor, ask, get


@pytest.fixture
def config(broker, tmp_path):
    """For a gateway in this process, whose loop turns only when the test says so."""
    return Config(
        broker=BrokerConfig(f"mqtt://{broker.address}"),
        store=StoreConfig(str(tmp_path / "bide.db")),
        web=WebConfig("127.0.0.1:0"),
    )


def scrape(gateway):
    families = text_string_to_metric_families(ask(gateway.url, "GET", "/metrics").text)
    samples = (sample for family in families for sample in family.samples)
    return {(s.name, *(s.labels[key] for key in sorted(s.labels))): s.value for s in samples}


@pytest.mark.full
def test_health_follows_the_broker(gateway, broker):
    running = gateway("")
    broker.stop()
    eventually(lambda: running.health() == 503)
    assert scrape(running)["bide_broker_connected",] == 0
    broker.start()
    eventually(lambda: running.health() == 200)


def test_a_stuck_loop_is_unhealthy_and_makes_no_change_later(config, monkeypatch):
    monkeypatch.setattr(link, "TIMEOUT_SECONDS", 0.2)
    with open_service(config) as service:
        eventually(service.gateway.connection.is_ready.is_set)
        health = ask(service.url, "GET", "/healthz")
        assert (health.status, "loop has not answered" in health.text) == (503, True)
        assert ask(service.url, "POST", "/api/queries", {"name": "a", "text": PEAK}).status == 503
        ask(service.url, "GET", "/")
        service.turn()
        assert service.gateway.engine.plans == {}


def test_a_request_that_waits_is_answered_when_the_gateway_stops(config, monkeypatch):
    monkeypatch.setattr(link, "TIMEOUT_SECONDS", 60)
    with ThreadPoolExecutor() as pool:
        with open_service(config) as service:
            calls, call = [], service.gateway.call
            monkeypatch.setattr(service.gateway, "call", lambda work: calls.append(1) or call(work))
            waiting = pool.submit(ask, service.url, "GET", "/api/status")
            eventually(lambda: calls)
        assert waiting.result().json == {"error": {"message": "the gateway is stopping"}}


@pytest.mark.full
def test_metrics_give_counts_and_latest_results(gateway, client):
    rule = "queries.hot = \"IF temperature > 21 THEN 'hot'\"\n"
    running = gateway(WITH_ROOMS + rule + 'sensors.temperature = "ds18b20"')
    client.publish("sensors/broken", "{")
    sensor = Sensor(client, HOSTILE_NAME)
    sensor.fill_window()
    sensor.report(4, temperature=-127)
    eventually(lambda: get(running, "/api/status")["messages"] == 5)
    (result,) = eventually(lambda: get(running, "/api/queries/rooms/results"))

    metrics = scrape(running)
    series = (HOSTILE_NAME, "avg_temperature", "rooms")
    assert metrics["bide_messages_total",] == 5
    assert metrics["bide_dropped_messages_total", "queue full"] == 0
    assert sum(n for key, n in metrics.items() if key[0] == "bide_dropped_messages_total") == 1
    assert metrics["bide_output", "mqtt_dropped"] == 0
    assert metrics["bide_source_messages_total", HOSTILE_NAME] == 4
    assert metrics["bide_source_readings_total", HOSTILE_NAME] == 3
    assert metrics["bide_source_rejections_total", "error_value", HOSTILE_NAME] == 1
    assert metrics["bide_source_state", HOSTILE_NAME, "online"] == 1
    assert metrics["bide_source_state", HOSTILE_NAME, "lost"] == 0
    assert metrics["bide_result_value", *series] == 21
    assert metrics["bide_result_margin", *series] == result["margin"]
    assert metrics["bide_result_expected", *series] == 4
    assert metrics["bide_result_end_timestamp_seconds", *series] == sensor.start_seconds + 240
    assert ("bide_result_used", "", "hot", "hot") in metrics

    ask(running.url, "DELETE", "/api/queries/rooms")
    assert ("bide_result_value", *series) not in scrape(running)

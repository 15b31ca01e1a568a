"""What the service does for its store between the gateway's turns."""

import time

import pytest

from bide.config import Config, WebConfig
from bide.config.broker import BrokerConfig
from bide.config.store import StoreConfig
from bide.core.times import MINUTE_MS
from bide.records import Sample
from bide.service import upkeep
from bide.service.running import open_service
from bide.service.store.reader import StoreReader
from bide.service.store.writer import Store
from support.processes import Client, eventually

CONFIG = """
sources = [{ topic = "sensors/+", every = "100ms" }]
queries.q = "SELECT COUNT(x) FROM * [RANGE 1 SECOND]"
"""


@pytest.mark.full
def test_a_running_gateway_prunes_to_its_cap(broker, tmp_path, monkeypatch):
    monkeypatch.setattr(upkeep, "SETTLING_MS", 0)
    path, now_ms = tmp_path / "bide.db", round(time.time() * 1000)
    with Store(path) as store:
        for time_ms in range(now_ms - 20_000 * MINUTE_MS, now_ms, MINUTE_MS):
            store.samples().save(Sample("a", time_ms, {"x": 1}), time_ms)
        store.commit()
        assert store.used_bytes() > 1_500_000

    def used_after_a_turn():
        service.turn()
        with StoreReader.open(path) as reader:
            return reader.used_bytes()

    config = Config(
        broker=BrokerConfig(url=f"mqtt://{broker.address}"),
        web=WebConfig("127.0.0.1:0"),
        store=StoreConfig(str(path), max_size="1MB"),
    )
    with open_service(config) as service:
        eventually(lambda: used_after_a_turn() <= 900_000)
    with StoreReader.open(path) as reader:
        times_ms = [each.time_ms for each in reader.all_samples()]
    assert len(times_ms) > 7000
    assert times_ms == list(range(now_ms - len(times_ms) * MINUTE_MS, now_ms, MINUTE_MS))


@pytest.mark.full
def test_a_result_that_a_crash_kept_from_the_broker_is_published_later(gateway, broker):
    running = gateway(CONFIG)
    with Client(broker.address) as client:
        client.publish("sensors/a", {"x": 1})
        eventually(lambda: client.results("q"))
    broker.stop()
    sent = len(running.export())
    eventually(lambda: len(running.export()) > sent)
    running.process.kill()
    running.process.wait()
    unsent = running.export()[sent:]
    broker.start()
    with Client(broker.address) as client:
        running.start()
        eventually(lambda: all(each in client.results("q") for each in unsent))
    running.stop()
    with Store(running.store) as store:
        assert store.outbox.texts("results") == []


@pytest.mark.full
def test_a_latch_and_a_count_window_outlast_a_kill_and_a_stop(gateway, client):
    running = gateway("""
        sources = [{ topic = "sensors/+" }]
        queries.hot = "IF x > 30 HYSTERESIS 2 THEN 'hot'"
        queries.sum = "SELECT SUM(x) FROM * [LAST 10 READINGS SLIDE 10 READINGS]"
    """)
    readings = [31] + [29] * 38 + [31]

    def stored(read):
        with StoreReader.open(running.store) as store:
            return list(read(store))

    def send_until(count):
        for seq in range(len(stored(StoreReader.all_samples)), count):
            client.publish("sensors/a", {"x": readings[seq], "seq": seq})
        eventually(lambda: len(stored(StoreReader.all_samples)) == count)

    send_until(25)
    running.process.kill()
    running.process.wait()
    running.start()
    send_until(33)
    assert running.stop() == 0
    with Store(running.store) as store:
        assert store.checkpoints.position() == store.journal_span()[1]
    running.start()
    send_until(40)
    results = stored(StoreReader.all_results)
    assert [each.value for each in results if each.query == "hot"] == [True]
    assert [each.value for each in results if each.query == "sum"] == [292, 290, 290, 292]
    assert "rebuilding" not in running.log

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from bide.service.journal import replay_journal
from bide.service.store.reader import StoreReader
from bide.service.store.writer import Store
from support.engines import Live
from support.processes import bide, eventually

CONFIG = """
sources = [{ topic = "sensors/+", every = "1m" }]
queries.q = "SELECT SUM(x) FROM * [LAST 3 READINGS]"
"""


@pytest.mark.full
def test_a_backup_of_a_running_gateway_restores_its_open_window(gateway, client, tmp_path):
    running = gateway(CONFIG)
    for x in (1, 2):
        client.publish("sensors/a", {"x": x})
    eventually(lambda: len(client.results("q")) == 2)
    (tmp_path / "backups").mkdir()
    done = bide("backup", tmp_path / "backups", "--config", running.config)
    copy = Path(done.stdout.strip())
    assert list(copy.parent.iterdir()) == [copy]
    with StoreReader.open(copy) as store:
        assert [each.value for each in replay_journal(store)] == [1, 3]
    client.publish("sensors/a", {"x": 100})
    eventually(lambda: client.results("q")[-1]["value"] == 103)
    running.stop()

    shutil.copy(copy, running.store)
    running.start()
    client.publish("sensors/a", {"x": 4})
    eventually(lambda: client.results("q")[-1]["value"] == 7)


def test_a_node_carries_on_with_a_store_that_has_gone_back():
    live = Live("SELECT SUM(x) FROM * [ENOUGH 2 READINGS EACH] GROUP BY source")
    agent = live.add_node("n")
    with closing(sqlite3.connect(":memory:")) as copy:
        for tick in range(1, 13):
            if tick == 5:
                live.store.connection.backup(copy)
            elif tick == 9:
                live.restore(copy)
            live.tick(10 * tick, "n", tick)
            agent.rewind()
            live.exchange("n")
    assert agent.settled()
    assert [each.value for each in live.store.all_results() if each.used] == [3, 7, 19, 23]


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (["bide.toml"], "add --force"),
        (["bide.db", "--force"], "belongs to a gateway's store"),
        (["bide.db-wal", "--force"], "belongs to a gateway's store"),
        (["nowhere/copy.db"], "there is no folder"),
    ],
)
def test_a_backup_overwrites_nothing_by_mistake(tmp_path, arguments, complaint):
    config = tmp_path / "bide.toml"
    config.touch()
    with Store(tmp_path / "bide.db"):
        done = bide("backup", tmp_path / arguments[0], *arguments[1:], "--config", config)
    assert (done.returncode, complaint in done.stderr) == (2, True)
    assert config.read_bytes() == b""

"""Each failure of a store, met by `bide run`: what it says, and that the data is unharmed."""

import os
import shutil
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

import pytest

from bide.errors import BideError
from bide.records import Sample
from bide.service.store.failures import explain
from bide.service.store.writer import Store
from support.processes import BIDE, bide, eventually, free_port, json_lines
from support.web import get

SENSORS = 'sources = [{ topic = "sensors/+", every = "1m" }]\n'


def stored(running):
    return [each["x"] for each in running.export("--readings")]


def fill(store, count):
    for x in range(count):
        store.samples().save(Sample("a", x, {"x": x}), x)
    store.commit()


@pytest.fixture
def config(tmp_path):
    """Of a store with 2,000 readings, on which a gateway must not start."""
    with Store(tmp_path / "bide.db") as store:
        fill(store, 2000)
    path = tmp_path / "bide.toml"
    path.write_text('broker.listen = "127.0.0.1:0"\nweb.listen = "127.0.0.1:0"')
    return path


@pytest.mark.parametrize(
    ("spoil", "complaint"),
    [
        (lambda data: data[:-20_000] + bytes(8192) + data[-11_808:], "is damaged"),
        (lambda data: data[: len(data) // 2], "is damaged"),
        (lambda data: bytes(100) + data[100:], "its start is damaged"),
        (lambda data: data[:60] + (99).to_bytes(4) + data[64:], "is from a newer release"),
        (lambda data: data[:68] + b"ELSE" + data[72:], "is not a Bide store"),
    ],
)
def test_a_file_that_cannot_be_used_is_left_as_it_is(config, spoil, complaint):
    path = config.with_name("bide.db")
    path.write_bytes(spoilt := spoil(path.read_bytes()))
    copy = config.with_name("copy.db")
    for call in (["run"], ["export", "--readings", "--config"], ["backup", copy, "--config"]):
        done = bide(*call, config)
        assert (done.returncode, complaint in done.stderr) == (2, True), done.stderr
    assert path.read_bytes() == spoilt
    assert not list(config.parent.glob("*copy*"))


@pytest.mark.parametrize("garbage", [b'"x"?19', b'"\xff":19'])
def test_damage_inside_a_record_is_called_damage(config, garbage):
    path = config.with_name("bide.db")
    path.write_bytes(path.read_bytes().replace(b'"x":19', garbage))
    done = bide("export", "--readings", "--config", config)
    assert (done.returncode, "is damaged" in done.stderr) == (2, True)


def test_a_second_gateway_is_refused_under_another_name_for_the_file(tmp_path):
    (tmp_path / "link.db").symlink_to("bide.db")
    with Store(tmp_path / "bide.db"), pytest.raises(BideError, match="another gateway"):
        Store(tmp_path / "link.db")


def test_a_commit_that_finds_no_room_is_undone_whole(tmp_path):
    with Store(tmp_path / "bide.db") as store:
        fill(store, 10)
        store.connection.execute("PRAGMA max_page_count = 1")
        with pytest.raises(sqlite3.Error) as caught:
            fill(store, 1000)
    assert "is full" in str(explain(caught.value, tmp_path / "bide.db"))
    with Store(tmp_path / "bide.db") as store:
        assert len(list(store.all_samples())) == 10


@pytest.mark.full
def test_a_locked_store_stops_the_gateway_and_the_broker_keeps_the_reading(gateway, client):
    running = gateway(SENSORS)
    with closing(sqlite3.connect(running.store)) as other:
        other.execute("BEGIN IMMEDIATE")
        client.publish("sensors/a", {"x": 1})
        assert running.process.wait(30) == 1
    assert "is locked by another program" in running.log
    running.start()
    assert eventually(lambda: stored(running)) == [1]


@pytest.fixture
def small_disk(tmp_path):
    """A real file system of 2 MB, which only a command with this prefix can see."""
    folder = tmp_path / "disk"
    folder.mkdir()
    mount = f"mount -t tmpfs -o size=2m disk {folder} && echo mounted && exec cat"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    if not (shutil.which("unshare") and shutil.which("nsenter")):
        pytest.skip("a small disk needs unshare and nsenter")
    with subprocess.Popen(["unshare", "-rm", "sh", "-c", mount], **pipes) as holder:
        if not holder.stdout.readline():
            pytest.skip("this system lets no user mount a tmpfs")
        prefix = ["nsenter", "-t", str(holder.pid), "-U", "-m", "--preserve-credentials"]
        yield prefix, Path(f"/proc/{holder.pid}/root{folder}")


@pytest.mark.full
def test_a_full_disk_stops_the_gateway_and_costs_no_reading(small_disk, broker, client, tmp_path):
    inside, disk = small_disk
    config, ballast = tmp_path / "bide.toml", disk / "ballast"
    config.write_text(
        f'{SENSORS}broker.url = "mqtt://{broker.address}"\nstore.path = "disk/bide.db"\n'
        f'web.listen = "127.0.0.1:{free_port()}"\n'
        'queries.q = "SELECT MAX(x) FROM * [LAST 1 READINGS]"'
    )
    run = [*inside, *BIDE, "run", config]

    def exported():
        command = [*inside, *BIDE, "export", "--readings", "--config", config]
        done = subprocess.run(command, capture_output=True, text=True, check=True)
        return [each["x"] for each in json_lines(done.stdout)]

    def await_result(value):
        eventually(lambda: any(each["value"] == value for each in client.results("q")))

    def send(values):
        for x in values:
            client.publish("sensors/a", {"x": x})

    with subprocess.Popen(run, stderr=subprocess.PIPE, text=True) as running:
        try:
            eventually(lambda: client.payloads("bide/status"))
            send(range(50))
            await_result(49)
            ballast.write_bytes(bytes(shutil.disk_usage(disk).free))
            send(range(50, 100))
            log = running.communicate(timeout=30)[1]
        finally:
            running.kill()
    again = subprocess.run(run, capture_output=True, text=True, timeout=30)
    for status, text in ((running.returncode, log), (again.returncode, again.stderr)):
        assert (status, "is full" in text, "Traceback" in text) == (1, True, False), text
    assert exported()[:50] == list(range(50))

    os.truncate(ballast, 0)
    with subprocess.Popen(run) as running:
        try:
            await_result(99)
        finally:
            running.terminate()
    assert exported() == list(range(100))


@pytest.mark.full
def test_readings_wait_for_commit_every_but_results_calls_and_a_stop_do_not(gateway, client):
    rule = "queries.high = \"IF x > 100 THEN 'high'\"\n"
    running = gateway(f'{SENSORS}{rule}store.commit_every = "1m"')
    client.publish("sensors/a", {"x": 1})
    eventually(lambda: client.results("high"))
    client.publish("sensors/a", {"x": 2})
    for _ in range(3):
        assert stored(running) == [1]
    eventually(lambda: get(running, "/api/status")["sources"][0]["readings"] == 2)
    assert stored(running) == [1, 2]
    client.publish("sensors/a", {"x": 3})
    assert running.stop() == 0
    running.start()
    eventually(lambda: get(running, "/api/status") and stored(running) == [1, 2, 3])

"""What release 3a4ba2c stored opens whole, and goes on. These fixtures are never made again.

fixtures/store was written by that release's `JournalledEngine`, under a virtual clock, and copied
143 s into a run with three nodes and two devices. held.json is what its `bide export` printed.
sequel.json has the events of the next 160 s, and the results of a run that was never interrupted.

fixtures/spool is what that release's `bide run` left at a clean stop. A rule had become true for
two devices while the webhook, InfluxDB, the mail server and the gateway above were all away.
"""

import json
import time
from email import message_from_bytes
from hashlib import blake2b

import pytest
from aiosmtpd.controller import Controller

from bide.service.journal import replay_journal
from bide.service.store.writer import Store
from release.recordings import FIXTURES, Playback, as_json, assert_match, copy_store, latest, load
from support.http_sink import HttpSink
from support.processes import GatewayProcess, bide, eventually, free_port, json_lines

HELD, SEQUEL = load("store/held.json"), load("store/sequel.json")
SPOOL = FIXTURES / "spool"
HOT = """
sources = [{ topic = "sensors/+" }]
queries.hot = "IF temperature > 30 GROUP BY source THEN 'hot'"
"""


def export(folder, *options):
    config = folder / "bide.toml"
    config.write_text("")
    done = bide("export", "--config", config, *options)
    assert done.returncode == 0, done.stderr
    return json_lines(done.stdout)


@pytest.mark.parametrize("is_opened_first", [False, True])
def test_all_that_was_stored_is_exported(is_opened_first, tmp_path):
    path = copy_store("store", tmp_path)
    if is_opened_first:
        with Store(path) as store:
            assert store.queries() == HELD["queries"]
    results = export(tmp_path)
    assert len(results) == len(HELD["results"])
    assert_match(latest(results), latest(HELD["results"]))
    assert_match(export(tmp_path, "--readings"), HELD["readings"])


def test_the_journal_replays_to_the_stored_results(tmp_path):
    with Store(copy_store("store", tmp_path)) as store:
        replayed = as_json(replay_journal(store))
    held = [{key: each[key] for key in each if key != "margin"} for each in HELD["results"]]
    assert_match(latest(replayed), latest(held))


@pytest.fixture(scope="module")
def sequel(tmp_path_factory):
    with Store(copy_store("store", tmp_path_factory.mktemp("sequel"))) as store:
        return Playback(store, SEQUEL["start_ms"]).play(SEQUEL["events"]).results


def of(query, results):
    return latest(each for each in results if each["query"] == query)


@pytest.mark.parametrize("query", HELD["queries"])
def test_open_windows_close_as_if_nothing_had_happened(query, sequel):
    assert_match(of(query, sequel), of(query, SEQUEL["results"]))


def test_a_latched_rule_stays_true_until_its_hysteresis_is_passed(sequel):
    """The oven was at 31 and 29 before the copy. It goes on with 29, 31 and, at 190 s, 27."""
    changes = [(each["start"], each["value"]) for each in sequel if each["query"] == "latched"]
    assert changes == [("2026-01-05T00:03:10+00:00", False)]


def test_the_policy_still_replaces_a_failing_source(sequel):
    """The cheaper pond reads 1 until its sensor dies at 200 s. The spare reads 2."""
    minutes = [(each["value"], each["flags"]) for each in of("policy", sequel)]
    assert minutes == [(1, []), (1, []), (2, ["handover"])]


class Inbox(list):
    async def handle_DATA(self, server, session, envelope):  # noqa: N802
        self.append(message_from_bytes(envelope.content))
        return "250 OK"


@pytest.fixture
def mail_server():
    server = Controller(Inbox(), hostname="127.0.0.1", port=free_port())
    server.start()
    yield server
    server.stop()


def test_the_spools_are_delivered(gateway, mail_server, tmp_path):
    store = copy_store("spool", tmp_path)
    calls, points = ((SPOOL / name).read_text() for name in ("webhook", "influx"))
    letters = json_lines((SPOOL / "email").read_text())
    with HttpSink() as hook, HttpSink() as influx:
        # The release named a webhook's spool after its URL, and gave up mail that was a day old.
        digest = blake2b(hook.url.encode(), digest_size=8).hexdigest()
        fresh = (json.dumps(each | {"written_seconds": time.time()}) + "\n" for each in letters)
        spools = {f"webhook-{digest}": calls, "influx": points, "email": "".join(fresh)}
        for suffix, text in spools.items():
            store.with_name(f"bide.db-{suffix}").write_text(text)
        running = gateway(f"""{HOT}
            outputs.webhooks = [{{ url = "{hook.url}" }}]
            outputs.influx = {{ url = "{influx.url}", database = "bide" }}
            [outputs.email]
            host = "127.0.0.1"
            port = {mail_server.port}
            security = "none"
            from = "bide@example.org"
            to = ["me@example.org"]
        """)
        inbox = mail_server.handler
        eventually(lambda: min(len(hook.posts), len(influx.lines()), len(inbox)) >= 2)
        assert running.stop() == 0
    assert_match([json.loads(post.body) for post in hook.posts], json_lines(calls))
    assert influx.lines() == points.splitlines()
    assert [(each["Subject"], each["Message-ID"]) for each in inbox] == [
        (f"[Bide] hot: {source}", f"<{letter['id']}@example.org>")
        for source, letter in zip(("oven", "kiln"), letters, strict=True)
    ]


def test_the_backlog_is_forwarded(gateway, tmp_path):
    copy_store("spool", tmp_path)
    folder, address = tmp_path / "above", f"127.0.0.1:{free_port()}"
    folder.mkdir()
    with GatewayProcess(folder, None, f'broker.listen = "{address}"') as above:
        try:
            gateway(f'{HOT}forward = {{ site = "north", url = "mqtt://{address}" }}')
            eventually(lambda: len(above.export("--readings")) >= 2)
            readings = above.export("--readings")
        finally:
            above.stop()
    assert [(each["source"], each["temperature"]) for each in readings] == [
        ("north/oven", 31),
        ("north/kiln", 45),
    ]

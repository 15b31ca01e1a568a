"""Whatever was committed is delivered, through crashes, and a dead output costs bounded room."""

import gzip
import json
import random
from hashlib import blake2b
from pathlib import Path

import pytest

from bide.events import Reading
from bide.service.outputs import limits
from bide.service.store import outbox
from bide.service.store.writer import Store
from support.processes import eventually

HIGH = "IF x > 0 THEN 'high' GROUP BY source"
DOOR = "IF door = 1 THEN 'open'"


def hook(sink):
    return f"[[outputs.webhooks]]\nurl = '{sink.url}'\n"


def called_for(sink):
    return [json.loads(line)["source"] for line in sink.lines()]


def test_a_call_that_waits_for_its_webhook_outlasts_kill_9(gateway, client, sink):
    sink.answer = lambda body: 503
    running = gateway(f"""sources = [{{ topic = "s/+" }}]\nqueries.q = "{HIGH}"\n{hook(sink)}""")
    client.publish("s/lab", {"x": 1})
    eventually(lambda: sink.posts)
    running.process.kill()
    running.process.wait()
    sink.answer = lambda body: 204
    running.start()
    client.publish("s/lab", {"x": 2})
    client.publish("s/shed", {"x": 1})
    eventually(lambda: "shed" in called_for(sink))
    assert called_for(sink) == ["lab", "shed"]


def test_a_door_that_moved_while_the_gateway_was_down_keeps_every_result(gateway, client):
    running = gateway(f"""sources = [{{ topic = "s/+" }}]\nqueries.q = "{DOOR}" """)
    client.publish("s/hall", {"door": 0})
    eventually(lambda: client.results("q"))
    running.stop()
    for door in [1, 0] * 10:
        client.publish("s/hall", {"door": door})
    running.start()
    eventually(lambda: len(client.results("q")) == 21)
    assert [each["value"] for each in running.export()] == [False, *[True, False] * 10]


def test_results_of_one_millisecond_keep_their_order_through_a_restart(bench, sink):
    bench.start(hook(sink), q=DOOR)
    bench.step(*(Reading("hall", bench.now_ms, {"door": door}) for door in (0, 1, 0, 1)))
    eventually(lambda: bench.counters()["webhook_sent"] == 2)
    bench.start(hook(sink), q=DOOR)
    bench.wait()
    bench.read("hall", door=1)
    assert [each.value for each in bench.store.latest_results("q", 9)] == [False, True, False, True]
    assert bench.counters()["webhook_waiting"] == bench.counters()["webhook_sent"] == 0


def test_a_delivered_call_is_not_repeated_after_a_kill(bench, sink):
    bench.start(hook(sink), q=HIGH)
    bench.read("a", x=1)
    eventually(lambda: not bench.counters()["webhook_waiting"])
    bench.outputs.turn()
    bench.step()
    bench.kill()
    bench.start(hook(sink), q=HIGH)
    bench.read("b", x=1)
    eventually(lambda: "b" in called_for(sink))
    assert called_for(sink) == ["a", "b"]


def test_a_dead_output_keeps_its_bound_and_says_why_it_fails(bench, sink, monkeypatch):
    monkeypatch.setattr(limits, "QUEUED_MESSAGES", 5)
    monkeypatch.setattr(limits, "READ_AHEAD", 2)
    sink.answer = lambda body: 503
    bench.start(hook(sink), q=HIGH)
    for number in range(20):
        bench.read(f"s{number}", x=1)
    (failure,) = eventually(lambda: bench.counters() and bench.outputs.failures())
    assert failure == (f"the webhook at {sink.url[7:]}", bench.now_ms, "HTTP 503", 7)
    kept = bench.store.connection.execute(
        "SELECT sum(count) FROM outbox WHERE stream != 'results'"
    ).fetchone()
    assert (kept, bench.counters()["webhook_dropped"]) == ((5,), 13)
    sink.answer = lambda body: 204
    eventually(lambda: not bench.counters()["webhook_waiting"])
    assert called_for(sink) == [f"s{number}" for number in (0, 1, *range(15, 20))]
    bench.step()
    assert bench.outputs.failures() == []


def test_a_removed_output_leaves_nothing_behind(bench, sink, caplog):
    sink.answer = lambda body: 503
    bench.start(hook(sink), q=HIGH)
    bench.read("a", x=1)
    bench.start("", q=HIGH)
    execute = bench.store.connection.execute
    assert execute("SELECT * FROM outbox").fetchall() == []
    assert execute("SELECT output FROM outbox_cursors").fetchall() == [("broker",)]
    assert "dropping 1 undelivered" in caplog.text


def test_a_spool_file_is_taken_over_but_for_damaged_lines(bench, sink, tmp_path, caplog):
    spool = Path(__file__).parents[2] / "release" / "fixtures" / "spool" / "webhook"
    calls = [json.loads(line) | {"picture": "/9gK"} for line in spool.read_text().splitlines()]
    file = tmp_path / f"bide.db-webhook-{blake2b(sink.url.encode(), digest_size=8).hexdigest()}"
    file.write_text("junk\n" + "".join(json.dumps(each) + "\n" for each in calls) + "cut sho")
    sink.answer = lambda body: 503
    bench.start(hook(sink))
    assert not file.exists()
    bench.kill()
    sink.answer = lambda body: 204
    bench.start(hook(sink))
    eventually(lambda: not bench.counters()["webhook_waiting"])
    assert [json.loads(line) for line in sink.lines()][-len(calls) :] == calls
    assert "line 1 is damaged" in caplog.text


def test_the_brokers_backlog_in_a_version_1_store_goes_to_the_broker_alone(bench, sink, tmp_path):
    formats = Path(__file__).parents[1] / "store" / "formats"
    store, held = (
        gzip.decompress((formats / f"store-1.{kind}.gz").read_bytes())
        for kind in ("sqlite", "json")
    )
    (tmp_path / "bide.db").write_bytes(store)
    bench.start(f"outputs.influx = {{ url = '{sink.url}', bucket = 'b' }}")
    assert [json.loads(text) for _, text in bench.broker.unretained] == json.loads(held)["outbox"]
    assert bench.counters()["influx_waiting"] == bench.counters()["influx_sent"] == 0


def test_a_stream_is_bounded_in_bytes_too(monkeypatch):
    monkeypatch.setattr(outbox, "STREAM_BYTES", 13)
    with Store(None) as store:
        cursor = store.outbox.open_cursor("a", {"a": 100})
        for text in ("aaaa", "bbbb", "cccc"):
            store.outbox.add("a", [text])
        store.commit()
        assert ([each.text for each in cursor.read(9)], cursor.dropped) == (["bbbb", "cccc"], 1)


def test_outputs_that_keep_up_never_write_their_cursors():
    with Store(None) as store:
        cursors = [store.outbox.open_cursor(name, {"s": 100}) for name in "ab"]
        statements = []
        store.connection.set_trace_callback(statements.append)
        for _ in range(5):
            store.outbox.add("s", ["x"])
            store.commit()
            for cursor in cursors:
                cursor.delivered = cursor.read(1)[-1].position
        assert store.outbox.texts("s") == ["x"]
        assert [each for each in statements if "outbox_cursors" in each] == []


@pytest.mark.parametrize("seed", range(20))
def test_each_cursor_resumes_exactly_where_it_was_at_the_last_commit(seed):
    rng = random.Random(seed)
    streams = {"a": ["shared"], "b": ["shared", "b"], "c": ["c"]}
    # What each output has yet to deliver: now, and as of the last commit.
    owed, committed = {name: [] for name in streams}, {name: [] for name in streams}
    with Store(None) as store:
        for run in range(8):
            box = store.outbox = outbox.Outbox(store.connection)
            cursors = {
                name: box.open_cursor(name, dict.fromkeys(each, 10_000))
                for name, each in streams.items()
            }
            store.commit()
            owed = {name: list(texts) for name, texts in committed.items()}
            ahead = {name: [] for name in streams}
            for step in range(20):
                name = rng.choice(list(streams))
                ahead[name] += cursors[name].read(rng.randint(0, 150))
                assert len(ahead[name]) + cursors[name].unread == len(owed[name])
                for _ in range(rng.randint(0, len(ahead[name]))):
                    entry = ahead[name].pop(0)
                    assert entry.text == owed[name].pop(0)
                    cursors[name].delivered = entry.position
                if rng.random() < 0.5:
                    stream = rng.choice(["shared", "b", "c"])
                    texts = [f"{run} {step} {n}" for n in range(rng.choice([1, 3, 130]))]
                    box.add(stream, texts)
                    store.commit()
                    for reader in streams:
                        owed[reader] += texts * (stream in streams[reader])
                    committed = {name: list(texts) for name, texts in owed.items()}

import re

import pytest

from support.processes import bide, eventually

LAST = "SELECT LAST(x) FROM * [LAST 1 READINGS] GROUP BY source"


def values(lines):
    return [re.search(r" (?:value|x)=([^, ]+)", line)[1] for line in lines]


@pytest.mark.parametrize(
    ("keys", "path", "authorization"),
    [
        ("bucket = 'a&b'\ntoken = 't0'", "/api/v2/write?bucket=a%26b", "Token t0"),
        ("bucket = 'b'\norg = 'my org'", "/api/v2/write?org=my+org&bucket=b", None),
        ("database = 'd'\nusername = 'u'\npassword = 'p'", "/write?db=d", "Basic dTpw"),
        ("database = 'd'\nretention_policy = 'week'", "/write?db=d&rp=week", None),
    ],
)
def test_both_write_endpoints(bench, sink, keys, path, authorization):
    bench.start(f"[outputs.influx]\nurl = '{sink.url}/proxy/'\n{keys}", q=LAST)
    for x in (18, 18.25):
        bench.read("lab", x=x)
        bench.wait()
    eventually(lambda: bench.counters()["influx_sent"] == 2)
    assert values(sink.lines()) == ["18.0", "18.25"]
    assert sink.posts[0].path == "/proxy" + path
    assert sink.posts[0].headers["Authorization"] == authorization


@pytest.mark.full
def test_servers_that_hang_hold_up_neither_ingest_nor_a_stop(gateway, client, sink):
    sink.awake.clear()
    running = gateway(f"""
        outputs.influx = {{ url = "{sink.url}", bucket = "b", token = "hunter2" }}
        outputs.webhooks = [{{ url = "{sink.url}/hunter2" }}]
        sources = [{{ topic = "sensors/+" }}]
        queries = {{ q = "{LAST}", high = "IF x > 0 THEN 'high'" }}
    """)
    client.publish("sensors/lab", {"x": 1, "time": 1_767_600_000})
    assert sink.was_called.wait(30)
    client.publish("sensors/lab", {"x": 2, "time": 1_767_600_001})
    eventually(lambda: len(client.results("q")) == 2)
    assert running.stop() == 0
    assert sink.posts == []
    assert "hunter2" not in running.log

    export = ("export", "--config", running.config, "--format", "influx")
    exported = bide(*export).stdout.splitlines()
    assert sorted(values(exported)) == ["1.0", "1.0", "2.0"]
    assert bide(*export, "--readings").stdout.splitlines() == [
        "bide_readings,source=lab x=1.0 1767600000000000000",
        "bide_readings,source=lab x=2.0 1767600001000000000",
    ]
    sink.awake.set()
    eventually(lambda: sink.posts)
    running.start()
    eventually(lambda: set(exported) <= set(sink.lines()))


def test_readings_are_sent_if_asked_for_and_outlast_a_kill(bench, sink):
    table = f"[outputs.influx]\nurl = '{sink.url}'\nbucket = 'b'\n"
    bench.start(table)
    bench.read("lab", x=1)
    bench.wait()
    sink.answer = lambda body: 503
    bench.start(table + "readings = true")
    bench.read("lab", x=2)
    eventually(lambda: bench.counters()["influx_retries"])
    bench.kill()
    sink.answer = lambda body: 204
    bench.start(table + "readings = true")
    eventually(lambda: bench.counters()["influx_sent"])
    assert set(sink.lines()) == {"bide_readings,source=lab x=2.0 1767600001000000000"}

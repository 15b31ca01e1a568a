"""The Grafana guide and the dashboard's queries, against Debian's InfluxDB."""

import json
import os
import re
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import pytest
import urllib3

from support.processes import bide, eventually, free_port

pytestmark = pytest.mark.full

DOCS = Path(__file__).parents[3] / "docs"
GUIDE = (DOCS / "guides" / "grafana.md").read_text("utf-8")
DASHBOARD = json.loads((DOCS / "grafana-dashboard.json").read_text("utf-8"))
ODD_NAME = 'cold store, "b"=2'
QUERIES = """
sources = [{ topic = "sensors/+", every = "1s" }]
sensors.temperature = "ds18b20"
[queries]
mean = "SELECT AVG(temperature) FROM * [LAST 4 READINGS SLIDE 4 READINGS] GROUP BY source"
frost = "IF temperature < 1 THEN 'frost'"
"""


class InfluxDb:
    def __init__(self, folder):
        self.address = f"127.0.0.1:{free_port()}"
        self._folder = folder

    @contextmanager
    def running(self):
        config = self._folder / "influxdb.conf"
        config.write_text(f"""
            reporting-enabled = false
            bind-address = "127.0.0.1:{free_port()}"
            [meta]
            dir = "{self._folder}/meta"
            [data]
            dir = "{self._folder}/data"
            wal-dir = "{self._folder}/wal"
            [monitor]
            store-enabled = false
            [http]
            bind-address = "{self.address}"
        """)
        with subprocess.Popen(["influxd", "-config", config], stderr=subprocess.DEVNULL) as server:
            try:
                eventually(self._is_up)
                yield
            finally:
                server.terminate()

    def in_place_of_the_guides(self, example):
        assert re.findall(r"http://([^/\"]+)", example) == ["127.0.0.1:8086"]
        return example.replace("127.0.0.1:8086", self.address)

    def ask(self, query):
        answer = urllib3.request(
            "POST", f"http://{self.address}/query", fields={"db": "bide", "q": query}, retries=False
        ).json()
        (result,) = answer["results"]
        assert "error" not in result, result
        return result.get("series", [])

    def _is_up(self):
        try:
            return urllib3.request("GET", f"http://{self.address}/ping", retries=False)
        except urllib3.exceptions.HTTPError:
            return None


def panel(influx, title, **chosen):
    """Fills in the variables as Grafana does, and gives each source's values."""
    (found,) = (each for each in DASHBOARD["panels"] if each["title"] == title)
    variables = {"timeFilter": "time >= now() - 1h", "__interval": "1s", "source": ".*"} | chosen
    query = re.sub(r"\$(\w+)", lambda name: variables[name[1]], found["targets"][0]["query"])
    return {
        each.get("tags", {}).get("source", ""): [row[1:] for row in each["values"]]
        for each in influx.ask(query)
    }


def check_the_dashboard(influx):
    menus = {
        each["name"]: {
            row[each["name"] != "field"]
            for series in influx.ask(each["query"])
            for row in series["values"]
        }
        for each in DASHBOARD["templating"]["list"]
        if each["type"] == "query"
    }
    assert menus == {
        "query": {"mean", "frost"},
        "source": {"lab", ODD_NAME},
        "field": {"temperature", "rejected"},
    }
    assert len(DASHBOARD["panels"]) == 5
    assert panel(influx, "$query", query="mean") == {"lab": [[20.5]], ODD_NAME: [[0.5]]}
    assert panel(influx, "$query", query="mean", source="lab") == {"lab": [[20.5]]}
    assert panel(influx, "$query", query="frost") == {"": [[0], [1]]}
    assert panel(influx, "Coverage", query="mean")["lab"] == [[1]]
    assert panel(influx, "Margin", query="mean")["lab"][0][0] >= 0
    readings = panel(influx, "Readings of $field", field="temperature")
    assert readings["lab"] == [[20], [20.5], [20.5], [21]]
    ((source, reason),) = panel(influx, "Rejected readings")[""]
    assert (source, reason.startswith("temperature: ")) == ("lab", True)


def test_the_guide_fills_the_dashboard_through_an_outage_and_a_kill(gateway, client, tmp_path):
    influx = InfluxDb(tmp_path)
    table = re.search(r"```toml\n(.*?)```", GUIDE, re.DOTALL)[1]
    running = gateway(QUERIES + influx.in_place_of_the_guides(table))
    start = int(time.time()) - 20
    for second, value in enumerate([20, 20.5, 20.5, 21, -127]):
        client.publish("sensors/lab", {"temperature": value, "time": start + second})
    for second in range(10, 14):
        client.publish(f"sensors/{ODD_NAME}", {"temperature": 0.5, "time": start + second})
    eventually(lambda: len(client.results("mean")) == 2)
    running.process.kill()
    running.process.wait()

    with influx.running():
        trial = ("alarms", "test", "--config", running.config)
        assert "FAILED (HTTP 404" in (text := bide(*trial).stdout)
        assert "database not found" in text
        influx.ask("CREATE DATABASE bide")
        assert bide(*trial).stdout in GUIDE
        running.start()
        eventually(lambda: len(panel(influx, "$query", query="mean")) == 2)
        assert running.stop() == 0
        check_the_dashboard(influx)

        influx.ask("DROP DATABASE bide")
        influx.ask("CREATE DATABASE bide")
        (copy,) = re.findall(r"```sh\n(\{ bide export.*?)```", GUIDE, re.DOTALL)
        path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        command = influx.in_place_of_the_guides(copy)
        subprocess.run(
            ["bash", "-c", command], cwd=tmp_path, env=os.environ | {"PATH": path}, check=True
        )
        check_the_dashboard(influx)

"""Real gateways, each with a Mosquitto of its own."""

import time
import tomllib
from contextlib import ExitStack

import pytest

from bide.config.addresses import Address
from bide.service.broker.logins import Logins
from bide.service.broker.mosquitto import Mosquitto
from support.certificates import Authority
from support.processes import Client, GatewayProcess, bide, eventually, free_port
from support.sites import assert_same
from support.web import ask, get

OWNER = 'broker.username = "gateway"\nbroker.password = "swordfish"\n'
SOURCES = '[[sources]]\ntopic = "sensors/#"\nevery = "100ms"\n'
QUERIES = """[queries]
sums = "SELECT SUM(x), MAX(x) FROM * [RANGE 2 SECONDS] GROUP BY source"
middle = "SELECT MEDIAN(x) FROM '*/b' [RANGE 2 SECONDS]"
"""


@pytest.fixture
def start(tmp_path):
    with ExitStack() as stack:

        def start(name, broker_address, toml):
            (tmp_path / name).mkdir()
            return stack.enter_context(GatewayProcess(tmp_path / name, broker_address, toml))

        yield start


def kill(gateway):
    gateway.process.kill()
    gateway.process.wait()


@pytest.mark.full
def test_kills_of_either_side_lose_and_double_nothing(tmp_path, start, broker, client):
    authority = Authority(tmp_path)
    certificate, key = authority.issue()
    listeners = (
        f'broker.listen = "127.0.0.1:{free_port()}"\n'
        f'broker.tls_listen = "127.0.0.1:{free_port()}"\n'
        f'broker.certificate_file = "{certificate}"\nbroker.key_file = "{key}"\n'
    )
    above = start("above", None, OWNER + listeners + QUERIES)
    table = bide("site", "add", "north", "--config", above.config).stdout
    assert tomllib.loads(table)["forward"]["url"].startswith("mqtts://127.0.0.1:")
    site = start("site", broker.address, f'{SOURCES}{table}ca_file = "{authority.file}"\n')
    with Mosquitto(Address("127.0.0.1", 0)) as other, Client(other.address) as direct:
        single = start("single", other.address, SOURCES + QUERIES)
        first = time.time() // 2 * 2 - 60

        def publish(ticks):
            for tick in ticks:
                for name in "ab":
                    payload = {"x": tick * tick % 17, "time": first + tick / 10, "seq": tick}
                    client.publish(f"sensors/{name}", payload)
                    direct.publish(f"sensors/north/{name}", payload)

        def counted(gateway):
            rows = gateway.export("--readings")
            return sum(row.get("x_count", "x" in row) for row in rows)

        publish(range(40))
        eventually(lambda: counted(above))
        kill(above)
        publish(range(40, 120))
        kill(site)
        publish(range(120, 160))
        site.start()
        above.start()
        publish(range(160, 200))
        eventually(lambda: counted(above) >= 400)

        def agree():
            results = ([row for row in each.export() if row["used"]] for each in (above, single))
            expected = [row for row in single.export() if row["used"]]
            try:
                assert_same(*results)
            except AssertionError:
                return False
            return sum(row["used"] for row in expected) == 1000

        eventually(agree)
    assert counted(above) == 400
    summarised = {row["source"] for row in above.export("--readings") if "x_count" in row}
    assert summarised == {"north/a"}


@pytest.mark.full
def test_a_site_forwards_with_a_login_that_opens_only_its_own_topics(start, broker, client):
    above = start("above", None, f'{OWNER}broker.listen = "127.0.0.1:{free_port()}"\n')
    table = bide("site", "add", "north", "--config", above.config).stdout
    eventually(lambda: "took up a change" in above.log)
    start("north", broker.address, SOURCES + table)
    start("south", broker.address, SOURCES + table.replace('site = "north"', 'site = "south"'))
    client.publish("sensors/a", {"x": 1})
    eventually(lambda: above.export("--readings"))
    client.publish("sensors/b", {"x": 2})
    eventually(lambda: len(above.export("--readings")) >= 2)
    assert [row["source"] for row in above.export("--readings")] == ["north/a", "north/b"]
    assert bide("site", "remove", "north", "--config", above.config).returncode == 0
    assert Logins(str(above.store)).read() == {}


def test_a_site_forwards_through_any_broker(start, broker, client):
    with Mosquitto(Address("127.0.0.1", 0)) as other:
        above = start("above", other.address, QUERIES)
        table = f'[forward]\nsite = "north"\nurl = "mqtt://{other.address}"'
        start("north", broker.address, SOURCES + table)
        client.publish("sensors/a", {"x": 1})
        (row,) = eventually(lambda: above.export("--readings"))
        (source,) = get(above, "/api/status")["sources"]
        explained = ask(above.url, "POST", "/api/explain", {"name": "sums"}).text
        metrics = ask(above.url, "GET", "/metrics").text
    assert (source["kind"], source["duty"], source["messages_saved"]) == ("forwarded", None, None)
    assert "1 source of 1 site" in explained
    assert "Bide node" not in explained
    assert "bide_source_duty{" not in metrics
    assert (row["source"], row["x"]) == ("north/a", 1)


def test_a_login_needs_bides_own_broker(tmp_path):
    (tmp_path / "bide.toml").write_text('broker.url = "mqtt://127.0.0.1:1"')
    done = bide("site", "add", "north", "--config", tmp_path / "bide.toml")
    assert (done.returncode, done.stdout) == (2, "")
    assert "let the site write bide/site/up/north" in done.stderr


def test_an_unknown_site_is_named_as_it_was_given(tmp_path):
    (tmp_path / "bide.toml").write_text(OWNER)
    done = bide("site", "remove", "south", "--config", tmp_path / "bide.toml")
    assert done.returncode == 2
    assert done.stderr.endswith("has no login for the site 'south'\n")

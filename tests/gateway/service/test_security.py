"""Passwords, each node's own topics and TLS, against real Mosquitto."""

import socket
import ssl
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest
from cryptography import x509

from bide.config import load_config
from bide.config.addresses import Address
from bide.config.broker import BrokerConfig
from bide.errors import UsageError
from bide.service.broker.client import make_client
from bide.service.broker.logins import Logins
from bide.service.broker.mosquitto import Mosquitto
from bide.service.inbox import Inbox
from bide.service.mqtt import Connection
from bide.service.tls import OWN_NAME, TlsListener, own_certificate, tls_listener
from support.certificates import Authority
from support.processes import GatewayProcess, eventually, free_port

ANY_PORT = Address("127.0.0.1", 0)
OWNER = ("gateway", " swordfish: ü\n")


class Guest:
    """A client that gives the broker's answer to each thing that it does."""

    def __init__(self, address, username=None, password=None):
        self.heard = []
        self._answers = []
        self._client = make_client(BrokerConfig(f"mqtt://{address}", "", username, password))
        self._client.on_connect = self._client.on_publish = self._answered
        self._client.on_subscribe = self._answered
        self._client.on_message = lambda _, __, message: self.heard.append(message.topic)
        self._client.connect(*address)
        self.verdict = self._answer()

    def close(self):
        self._client.disconnect()
        self._client.loop(0.01)

    def publish(self, topic):
        self._client.publish(topic, b"x", qos=1)
        return self._answer()

    def subscribe(self, topic):
        self._client.subscribe(topic)
        return self._answer()

    def is_cut_off(self):
        return self._client.loop(0.01) or not self._client.is_connected()

    def _answered(self, client, _, __, reason, ___):
        reason = reason[0] if isinstance(reason, list) else reason
        self._answers.append(str(reason) if reason.is_failure else "yes")

    def _answer(self):
        eventually(lambda: (self._client.loop(0.05), self._answers)[1])
        return self._answers.pop()


def as_node(address, login):
    return Guest(address, login.username, login.password)


@pytest.fixture
def logins(tmp_path):
    return Logins(str(tmp_path / "bide.db"))


def test_a_wrong_password_is_refused(logins):
    seven, eight = logins.grant("lab/7"), logins.grant("lab/8")
    with Mosquitto(ANY_PORT, OWNER, logins) as broker:
        assert as_node(broker.address, seven).verdict == "yes"
        assert Guest(broker.address, *OWNER).verdict == "yes"
        for login in ((seven.username, eight.password), (OWNER[0], seven.password), ()):
            assert Guest(broker.address, *login).verdict == "Not authorized"


@pytest.mark.parametrize("name", ["lab/7", "Küche: 50% feucht", "%u", "read x"])
def test_a_node_has_only_its_own_topics(logins, name):
    login = logins.grant(name)
    logins.grant("lab/8")
    with Mosquitto(ANY_PORT, OWNER, logins) as broker:
        node, gateway = as_node(broker.address, login), Guest(broker.address, *OWNER)
        assert (gateway.subscribe("bide/up/#"), node.subscribe("#")) == ("yes", "yes")
        barred = [
            "bide/up/lab/8",
            f"bide/up/{name}/more",
            "bide/down/lab/8",
            f"bide/down/{name}",
            f"bide/camera/up/{name}",
            "bide/results/q",
            "bide/status",
        ]
        assert {node.publish(topic) for topic in barred} == {"Not authorized"}
        for topic in ("bide/down/lab/8", "bide/results/q", f"bide/down/{name}"):
            assert gateway.publish(topic) == "yes"
        assert node.publish(f"bide/up/{name}") == "yes"
        # A round trip, after which all that was sent before has come.
        gateway.subscribe("nothing")
        node.subscribe("nothing")
    assert gateway.heard == [f"bide/up/{name}"]
    assert node.heard == [f"bide/down/{name}", f"bide/up/{name}"]


def test_a_camera_has_its_own_topics_too(logins):
    login = logins.grant("door", camera=True)
    with Mosquitto(ANY_PORT, OWNER, logins) as broker:
        camera = as_node(broker.address, login)
        assert camera.publish("bide/camera/up/door") == "yes"
        assert camera.publish("bide/camera/up/yard") == "Not authorized"
        assert camera.publish("bide/camera/down/door") == "Not authorized"


@pytest.mark.full
def test_a_running_gateway_follows_the_logins(tmp_path, logins):
    address = Address("127.0.0.1", free_port())
    toml = f"[broker]\nlisten = '{address}'\nusername = 'gateway'\npassword = 'swordfish'"
    with GatewayProcess(tmp_path, None, toml) as gateway:
        first = logins.grant("first")
        eventually(lambda: as_node(address, first).verdict == "yes")
        stays = as_node(address, first)
        second = logins.grant("second")
        eventually(lambda: as_node(address, second).verdict == "yes")
        leaves = as_node(address, second)
        logins.revoke("second")
        eventually(leaves.is_cut_off)
        assert as_node(address, second).verdict == "Not authorized"
        logins.path.write_text("{")
        eventually(lambda: "logins stay as they were" in gateway.log)
        assert stays.publish("bide/up/first") == "yes"
        pid = gateway.process.pid
        children = Path(f"/proc/{pid}/task/{pid}/children")
        processes = children.read_text().split() if children.exists() else []
        arguments = [Path(f"/proc/{each}/cmdline").read_text() for each in processes]
        assert gateway.stop() == 0
    assert "lost the broker" not in gateway.log
    for secret in ("swordfish", first.password, second.password):
        assert secret not in gateway.log + "".join(arguments)


def test_the_brokers_files_hold_no_password(logins):
    login = logins.grant("lab/7")
    with Mosquitto(ANY_PORT, OWNER, logins) as broker:
        written = "".join(each.read_text() for each in broker._folder.iterdir())
    assert login.username in written
    assert login.password not in written
    assert "swordfish" not in written + repr(BrokerConfig(None, "127.0.0.1:1", *OWNER))


def test_logins_last_and_are_private(logins):
    names = [f"node {number}" for number in range(8)]
    with ThreadPoolExecutor(4) as pool:
        granted = list(pool.map(logins.grant, names))
    assert len({each.password for each in granted}) == 8
    assert [logins.grant(name) for name in names] == granted
    assert logins.path.stat().st_mode & 0o777 == 0o600
    logins.revoke("node 0")
    with pytest.raises(UsageError, match="has no login for 'node 0'"):
        logins.revoke("node 0")
    assert logins.grant("node 0") != granted[0]


@pytest.mark.parametrize(
    "text",
    [
        '{"version": 2, "nodes": []}',
        '{"version": 1, "nodes": [{"name": "#", "password": "x"}]}',
        '{"version": 1, "nodes": [{"name": "a\\nb", "password": "x"}]}',
        '{"version": 1, "nodes": [{"name": "a", "password": ""}]}',
        "",
    ],
)
def test_damaged_logins_are_not_overwritten(logins, text):
    logins.path.write_text(text)
    with pytest.raises(UsageError, match="is damaged"):
        logins.grant("lab/7")
    assert logins.path.read_text() == text


def test_bides_own_certificate(tmp_path):
    store = str(tmp_path / "bide.db")
    listener = tls_listener(BrokerConfig(tls_listen=str(ANY_PORT)), store)
    made = listener.key_file.read_bytes()
    assert own_certificate(store).read_bytes() == made
    assert listener.key_file.stat().st_mode & 0o777 == 0o600
    context = ssl.create_default_context(cafile=listener.certificate_file)
    with (
        Mosquitto(ANY_PORT, OWNER, tls=listener) as broker,
        closing(socket.create_connection(broker.tls.address)) as plain,
        context.wrap_socket(plain, server_hostname=OWN_NAME) as secured,
    ):
        assert secured.getpeercert()["notBefore"] == "Jan  1 00:00:00 1970 GMT"


@pytest.mark.parametrize(
    ("issued", "trusted", "scheme", "logged"),
    [
        ({}, "ca", "mqtts", "connected to the broker"),
        ({}, "other", "mqtts", "cannot trust the certificate (unable to get local issuer"),
        ({}, None, "mqtts", "cannot trust the certificate (unable to get local issuer"),
        ({"host": x509.DNSName("elsewhere.test")}, "ca", "mqtts", "(IP address mismatch"),
        ({"days": -1}, "ca", "mqtts", "(certificate has expired)"),
        ({}, None, "mqtt", "does that port need mqtts://?"),
    ],
)
def test_the_gateway_verifies_its_broker(tmp_path, caplog, issued, trusted, scheme, logged):
    caplog.set_level("INFO")
    Authority(tmp_path, "other")
    listener = TlsListener(ANY_PORT, *Authority(tmp_path).issue(**issued))
    with Mosquitto(ANY_PORT, OWNER, tls=listener) as broker:
        ca_file = trusted and f"{trusted}.crt"
        config = BrokerConfig(f"{scheme}://{broker.tls.address}", "", *OWNER, ca_file)
        connection = Connection(config.within(tmp_path), "gateway", Inbox(int), lambda: None)
        connection.start(["bide/up/#"])
        eventually(lambda: caplog.text)
        connection.stop()
    assert logged in caplog.text


def test_files_that_are_no_certificate_and_key(tmp_path):
    def refusal(certificate, key):
        config = BrokerConfig(tls_listen=str(ANY_PORT), certificate_file=certificate, key_file=key)
        with pytest.raises(UsageError) as caught:
            tls_listener(config.within(tmp_path), "")
        return str(caught.value)

    authority = Authority(tmp_path)
    authority.issue()
    assert "are not a certificate and its key" in refusal("ca.crt", "broker.key")
    assert f"cannot read {tmp_path / 'none.key'}" in refusal("broker.crt", "none.key")
    with pytest.raises(UsageError, match="holds no certificate"):
        make_client(BrokerConfig("mqtts://127.0.0.1:1", ca_file=str(tmp_path / "broker.key")))
    authority.issue(passphrase=b"secret")
    assert "has a passphrase" in refusal("broker.crt", "broker.key")


@pytest.mark.parametrize(
    ("toml", "words"),
    [
        ("tls_listen = '0.0.0.0:8883'", "needs a username and a password"),
        ("tls_listen = '8883'", "broker: tls_listen: expected a host and a port"),
        ("tls_listen = '127.0.0.1:1883'", "need different ports"),
        ("tls_listen = '127.0.0.1:1'\nurl = 'mqtts://hub'", "leave out url"),
        ("url = 'mqtt://hub'\nca_file = 'ca.crt'", "starts with mqtts://"),
        ("certificate_file = 'a'", "go together"),
        ("certificate_file = 'a'\nkey_file = 'b'", "needs tls_listen"),
        ("password = 'swordfish'", "a password needs a username"),
        ("username = 'me'", "a username needs a password"),
        ("username = 'node/me'\npassword = 'swordfish'", "are for nodes"),
        ("username = 'a b'\npassword = 'swordfish'", "no colon or space"),
    ],
)
def test_a_mistake_is_named(tmp_path, toml, words):
    (tmp_path / "bide.toml").write_text(f"[broker]\n{toml}")
    with pytest.raises(UsageError) as caught:
        load_config(tmp_path / "bide.toml")
    assert words in str(caught.value)
    assert "swordfish" not in str(caught.value)

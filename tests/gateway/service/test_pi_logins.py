"""The Pi guide's Mosquitto, set up by its own commands, and the flashing guide's first node."""

import re
import shlex
import socket
import subprocess
from pathlib import Path

import pytest
from msgspec.structs import replace

from bide.config.validation import load_toml
from bide.service.broker.client import connect
from bide_node.agent import Agent
from bide_node.channel import Channel
from bide_tools.flash.broker_access import arrange_access
from bide_tools.flash.node_file import NodeFile
from support.processes import GatewayProcess, bide, eventually, free_port
from support.web import get

pytestmark = pytest.mark.full

GUIDES = Path(__file__).parents[3] / "docs/guides"
PASSWORD = "a long secret"


@pytest.fixture
def pi_broker(tmp_path):
    guide, port = (GUIDES / "raspberry-pi.md").read_text(), free_port()
    (plugin,) = Path("/usr/lib").glob("*/mosquitto_dynamic_security.so")
    guide = guide.replace("/var/lib/mosquitto", str(tmp_path))
    conf = re.search(r"```\n(listener.*?)```", guide, re.DOTALL)[1]
    conf = re.sub(r"plugin /.*", f"plugin {plugin}", conf).replace("1883", f"{port} 127.0.0.1")
    (tmp_path / "mosquitto.conf").write_text(conf + "user root\n")
    init, *others = map(shlex.split, re.findall(r"mosquitto_ctrl (.*dynsec .*)", guide))
    subprocess.run(["/usr/bin/mosquitto_ctrl", *init, PASSWORD], check=True)

    def is_listening():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    with subprocess.Popen(["/usr/sbin/mosquitto", "-c", tmp_path / "mosquitto.conf"]) as broker:
        try:
            eventually(is_listening)
            for words in others:
                subprocess.run(
                    [
                        "/usr/bin/mosquitto_ctrl",
                        "-h",
                        "127.0.0.1",
                        "-p",
                        str(port),
                        "-P",
                        PASSWORD,
                        *words,
                    ],
                    input=f"{PASSWORD}\n" * 2,
                    text=True,
                    check=True,
                )
            yield f"127.0.0.1:{port}"
        finally:
            broker.terminate()


def is_admitted(login):
    client, reason, _ = connect(login, lambda client: None)
    client.disconnect()
    return not reason.is_failure


def test_a_node_gets_a_login_of_its_own_and_loses_it_when_retired(pi_broker, tmp_path):
    example = re.search(
        r"```toml node\n(.*?)```", (GUIDES / "flash-a-node.md").read_text(), re.DOTALL
    )
    node = tmp_path / "node.toml"
    node.write_text(example[1].replace("192.168.1.20", pi_broker))
    login = f'broker.username = "bide"\nbroker.password = "{PASSWORD}"\n'
    with GatewayProcess(tmp_path, pi_broker, login) as gateway:
        bide("flash", "--board", "esp32", "--config", node, "--out", tmp_path / "bundle")
        own = arrange_access("pond/1", load_toml(node, NodeFile).broker, tmp_path, False).from_here
        assert own.username == "node/pond/1"
        assert is_admitted(replace(own, username="sensors", password=PASSWORD))

        agent = Agent([Channel("x")], 1000, 1, 0, {})
        client, _, _ = connect(own, lambda client: None)
        client.on_message = lambda _, __, message: agent.configure(message.payload)
        client.subscribe("bide/down/pond/1")
        announcement = agent.next_message(0)
        for name in ("pond/2", "pond/1"):
            client.publish(f"bide/up/{name}", announcement)
        eventually(lambda: client.loop(0.05) == 0 and agent.known_to_gateway)
        client.disconnect()
        assert [each["name"] for each in get(gateway, "/api/status")["sources"]] == ["pond/1"]

        assert "revoked" in bide("source", "retire", "pond/1", "--config", gateway.config).stderr
        eventually(lambda: not is_admitted(own))

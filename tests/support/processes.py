"""The product as users run it: the command, a gateway process, and an MQTT client beside it."""

import json
import socket
import subprocess
import sys
import time
import urllib.error
import urllib.request
from pathlib import Path
from tempfile import TemporaryDirectory

import paho.mqtt.client as mqtt

from bide.service.broker.client import send_at_once
from support.forks import Fork

BIDE = [sys.executable, "-m", "bide_tools"]
PATIENCE_SECONDS = 30


def bide(*arguments, **options):
    """With any of subprocess.run's options it starts a new interpreter, which is much slower."""
    if options:
        command = [*BIDE, *map(str, arguments)]
        done = subprocess.run(command, capture_output=True, text=True, **options)
    else:
        done = _run_fork(arguments)
    assert "Traceback" not in done.stderr, done.stderr
    return done


def _run_fork(arguments):
    with TemporaryDirectory() as folder:
        outputs = Path(folder, "stdout"), Path(folder, "stderr")
        fork = Fork(arguments, *outputs)
        try:
            status = fork.wait()
        finally:
            fork.kill()
        texts = (path.read_text(encoding="utf-8") for path in outputs)
        return subprocess.CompletedProcess(fork.args, status, *texts)


def json_lines(text):
    return [json.loads(line) for line in text.splitlines()]


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def eventually(condition, seconds=PATIENCE_SECONDS):
    deadline = time.monotonic() + seconds
    while not (outcome := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.03)
    return outcome


class Client:
    def __init__(self, address):
        self.messages = []
        self._subscribed = []
        self._client = mqtt.Client(mqtt.CallbackAPIVersion.VERSION2)
        self._client.reconnect_delay_set(1, 1)
        self._client.on_message = lambda _, __, message: self.messages.append(message)
        self._client.on_connect = lambda client, *_: client.subscribe("#", 1)
        self._client.on_subscribe = lambda *_: self._subscribed.append(True)
        self._client.on_socket_open = send_at_once
        self._client.connect(*address)

    def __enter__(self):
        self._client.loop_start()
        eventually(lambda: self._subscribed)
        return self

    def __exit__(self, *_):
        self._client.disconnect()
        self._client.loop_stop()

    def publish(self, topic, payload, retain=False):
        encoded = payload if isinstance(payload, bytes | str) else json.dumps(payload)
        self._client.publish(topic, encoded, 1, retain).wait_for_publish(PATIENCE_SECONDS)

    def payloads(self, topic):
        return [each.payload for each in list(self.messages) if each.topic == topic]

    def results(self, query):
        return [json.loads(payload) for payload in self.payloads(f"bide/results/{query}")]


class GatewayProcess:
    """`toml` is all of the configuration but the addresses, which it may add to as `web.token`."""

    def __init__(self, folder, broker_address, toml):
        port = free_port()
        self.url = f"http://127.0.0.1:{port}"
        self.config = folder / "bide.toml"
        self.store = folder / "bide.db"
        self._log = folder / "gateway.log"
        broker = f'broker.url = "mqtt://{broker_address}"\n' if broker_address else ""
        self.config.write_text(f'{broker}web.listen = "127.0.0.1:{port}"\n{toml}')

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        assert "Traceback" not in self.log, self.log

    @property
    def log(self):
        return self._log.read_text()

    def start(self):
        self.process = Fork(["run", self.config], self._log, self._log)
        eventually(lambda: self.process.poll() is not None or self.health() == 200)
        assert self.process.poll() is None, self.log

    def stop(self):
        self.process.terminate()
        return self.process.wait(PATIENCE_SECONDS)

    def health(self):
        try:
            with urllib.request.urlopen(self.url + "/healthz", timeout=5) as response:
                return response.status
        except urllib.error.HTTPError as error:
            return error.code
        except OSError:
            return None

    def export(self, *options):
        return json_lines(bide("export", "--config", self.config, *options).stdout)

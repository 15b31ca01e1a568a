"""A real gateway under a cap on its memory, and devices that go past the limits."""

import gzip
import json
import resource
import socket
import sys
from contextlib import suppress
from functools import partial

import pytest

from bide.errors import BideError
from bide.inputs.limits import MAX_FIELDS, MAX_PAYLOAD_BYTES, MAX_SAMPLES
from bide.service.inbox import BROKER_BACKLOG, TOPIC_BACKLOG
from bide_tools.bench.processes import memory_mib
from bide_tools.client import ApiClient
from support.processes import bide, eventually
from support.relay import encode_publish

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="prlimit and /proc are Linux's")

TOML = """
queries.q = "SELECT AVG(t) FROM * [ENOUGH 10 READINGS]"
[[sources]]
topic = "sensors/+"
"""
# MQTT 5, a clean start, no keep-alive and no name.
CONNECT = b"\x10\x0d\0\x04MQTT\x05\x02\0\0\0\0\0"


def capped(gateway, spare_mib):
    running = gateway(TOML)
    api = ApiClient(running.url, None)
    api.status()
    cap = round(memory_mib(running.process.pid, "VmSize") + spare_mib) << 20
    resource.prlimit(running.process.pid, resource.RLIMIT_AS, (cap, cap))
    return running, api


def pour(address, messages):
    """At QoS 1, as fast as the broker takes them, which paho cannot do."""
    with socket.create_connection(address) as link, link.makefile("rb") as answers:
        link.sendall(CONNECT)
        answers.read(answers.read(2)[1])
        for first in range(0, len(messages), 1000):
            batch = enumerate(messages[first : first + 1000], 1)
            packets = [encode_publish(topic, body, number) for number, (topic, body) in batch]
            link.sendall(b"".join(packets))
            for _ in packets:
                answers.read(answers.read(2)[1])


def status(api):
    """The API waits its turn behind a backlog, and gives up if that takes too long."""

    def ask():
        with suppress(BideError):
            return api.status()

    return eventually(ask, 120)


def readings(api, source):
    return sum(each.readings for each in status(api).sources if each.name == source)


@pytest.mark.full
def test_each_limit_is_named_and_none_takes_memory(gateway, broker):
    running, api = capped(gateway, spare_mib=48)
    before_mib = memory_mib(running.process.pid)
    payloads = {
        "too large": bytes(1 << 20),
        "nested too deeply": b"[" * 100 + b"]" * 100,
        "malformed JSON": b"[" * MAX_PAYLOAD_BYTES,
        "too many fields": json.dumps({f"f{n}": n for n in range(MAX_FIELDS + 1)}).encode(),
        "too many readings": json.dumps([{"t": 1}] * (MAX_SAMPLES + 1)).encode(),
        "name too long": json.dumps({"t" * 60_000: 1}).encode(),
    }
    messages = [("sensors/bad", payload) for payload in payloads.values()]
    # The broker discards this one, since it is over the gateway's Maximum Packet Size.
    messages.insert(0, ("sensors/bad", bytes(100 << 20)))
    pour(broker.address, [*messages, ("bide/up/n", bytes(1 << 20)), ("sensors/good", b'{"t":1}')])
    eventually(lambda: readings(api, "good"))
    assert api.status().dropped == dict.fromkeys([*payloads, "oversized frame"], 1)
    assert memory_mib(running.process.pid) < before_mib + 16


@pytest.mark.full
def test_a_flood_does_not_cost_another_device_a_reading(gateway, broker):
    running, api = capped(gateway, spare_mib=200)
    noise, rounds = (
        [("sensors/noisy", b'{"t":1}')] * 999,
        (BROKER_BACKLOG + 2 * TOPIC_BACKLOG) // 1000,
    )
    for number in range(rounds):
        pour(broker.address, [*noise, ("sensors/quiet", b'{"t":2}')])
        # The broker's own queue is shared, and must not be what drops them.
        if number % 50 == 49:
            eventually(lambda least=number - 40: readings(api, "quiet") >= least, 120)
    eventually(lambda: readings(api, "quiet") == rounds, 120)
    assert readings(api, "noisy") + status(api).dropped["queue full"] == 999 * rounds
    assert "'sensors/noisy', which come faster" in running.log


@pytest.mark.full
def test_20_000_live_sources(gateway, broker):
    _, api = capped(gateway, spare_mib=500)
    pour(broker.address, [(f"sensors/s{n % 20_000}", b'{"t":1}') for n in range(40_000)])
    eventually(lambda: status(api).messages == 40_000, 120)
    found = status(api)
    assert ([each.readings for each in found.sources], found.dropped) == ([2] * 20_000, {})


@pytest.mark.full
def test_a_line_too_long_for_memory_is_refused(tmp_path):
    path = tmp_path / "long.csv.gz"
    with gzip.open(path, "wb", 1) as file:
        file.writelines([b"time,t\n1767225600,1\n", *[b"1," * (1 << 20)] * 200])
    cap = partial(resource.setrlimit, resource.RLIMIT_AS, (300 << 20, 300 << 20))
    done = bide("replay", path, "-q", "SELECT AVG(t) FROM * [RANGE 1 DAY]", preexec_fn=cap)
    assert (done.returncode, "does not fit in memory" in done.stderr) == (2, True)

"""A real Mosquitto and a real `bide run` on loopback, and a client that plays their sources."""

import json
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion

from bide.config.addresses import Address
from bide.errors import BideError
from bide.service.broker.mosquitto import Mosquitto
from bide_tools.bench.processes import BIDE, Child, Cost, settled_cpu_seconds
from bide_tools.client import ApiClient

_LOOPBACK = "127.0.0.1"


@dataclass(frozen=True)
class Site:
    """A running broker and gateway, and a client that publishes to them."""

    folder: Path
    broker: Address
    gateway: Child
    api: ApiClient
    client: Client

    def check_received(self, sent: int) -> None:
        status = self.api.status()
        if status.messages != sent or any(status.dropped.values()):
            raise BideError(
                f"the gateway took {status.messages:,} of {sent:,} messages,"
                f" and dropped {status.dropped}"
            )


@contextmanager
def open_site(queries: Mapping[str, str], more_toml: str = "") -> Iterator[Site]:
    """The gateway has its default settings: a durable store, and results published at QoS 1."""
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="bide-bench-")))
        broker = stack.enter_context(Mosquitto(Address(_LOOPBACK, 0))).address
        lines = [f'broker.url = "mqtt://{broker}"', f'web.listen = "{_LOOPBACK}:0"']
        lines += [f"queries.{name} = {json.dumps(text)}" for name, text in queries.items()]
        config = folder / "bide.toml"
        config.write_text("\n".join([*lines, more_toml]))
        gateway = stack.enter_context(Child("bide", [*BIDE, "run", config], folder / "bide.log"))
        url = gateway.wait_to_say(r"http://\S+/")[0]
        gateway.wait_to_say("connected to the broker")
        client = Client(CallbackAPIVersion.VERSION2)
        client.connect(*broker)
        client.loop_start()
        stack.callback(client.loop_stop)
        stack.callback(client.disconnect)
        yield Site(folder, broker, gateway, ApiClient(url, None), client)


def in_turn(sources: int, ticks: range, start: float, send: Callable[[int, int], None]) -> None:
    """Call `send(tick, source)` for each source once a second, spread evenly over the second."""
    for tick in ticks:
        for source in range(sources):
            time.sleep(max(0, start + tick + source / sources - time.time()))
            send(tick, source)


def costs_of(
    work: Callable[[], None], children: Sequence[Child], *, settle: bool = True
) -> list[Cost]:
    """Measure what this work costs each process. `settle` includes what it does afterwards."""
    before = [child.cpu_seconds() for child in children]
    work()
    after = settled_cpu_seconds(*children) if settle else [c.cpu_seconds() for c in children]
    return [
        Cost(end - begin, child.peak_mib())
        for child, begin, end in zip(children, before, after, strict=True)
    ]

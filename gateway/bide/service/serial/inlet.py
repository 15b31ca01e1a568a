"""Connects serial ports to the gateway's loop."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from cachetools import LRUCache

from bide.engine import Configure
from bide.events import NodeFrame
from bide.inputs.serial.config import SerialConfig
from bide.inputs.serial.limits import MAX_NODES
from bide.inputs.serial.motes import MoteDecoder
from bide.inputs.serial.reader import Heard, Misfit, Report
from bide.service.inlet import Host, Inlet
from bide.service.serial.port import Port

_CLOSE_SECONDS = 2


@dataclass(slots=True)
class _Route:
    port: Port
    boot: int
    awaits_answer: bool = True


class _Routes(LRUCache[str, _Route]):
    """The port that each node is on. When a node is evicted, its port forgets it too."""

    def popitem(self) -> tuple[str, _Route]:
        node, route = super().popitem()
        route.port.forget(node)
        return node, route


class SerialBridge(Inlet):
    """Passes on what the ports hear, and sends each node's configuration to its port."""

    def __init__(self, host: Host) -> None:
        self._host = host
        self._routes = _Routes(MAX_NODES)
        self._ports = [self._make_port(each) for each in host.config.serial]

    def start(self) -> None:
        for port in self._ports:
            port.start()

    def carries(self, source: str) -> bool:
        """Whether the node is on a port. One that has moved to MQTT has another boot id."""
        route = self._routes.get(source)
        if route is None:
            return False
        known = self._host.engine.source_of(source, is_node=True)
        return route.awaits_answer or bool(known and known.node and known.node.boot == route.boot)

    def configure(self, configurations: Sequence[Configure]) -> None:
        for each in configurations:
            route = self._routes[each.source]
            route.awaits_answer = False
            route.port.send(each.source, each.payload)

    def send_update(self, source: str, message: bytes) -> None:
        self._routes[source].port.send(source, message)

    def counters(self) -> dict[str, int]:
        names = dict.fromkeys(name for port in self._ports for name in port.counts)
        return {f"serial_{name}": sum(port.counts[name] for port in self._ports) for name in names}

    def close(self) -> None:
        for port in self._ports:
            port.stop()
        for port in self._ports:
            port.join(_CLOSE_SECONDS)

    def _make_port(self, config: SerialConfig) -> Port:
        motes = MoteDecoder(config, self._host.config.aliases)

        def deliver(heard: list[Heard]) -> None:
            for each in heard:
                self._host.submit(partial(self._take, port, motes, each))

        port = Port(config, deliver)
        return port

    def _take(self, port: Port, motes: MoteDecoder, heard: Heard, now_ms: int) -> None:
        if isinstance(heard, NodeFrame):
            self._remember(heard.source, _Route(port, int.from_bytes(heard.payload[1:5])))
            self._host.updates.hear(heard, now_ms)
        elif isinstance(heard, Report | Misfit):
            for event in motes.take(heard, now_ms):
                self._host.step(event, now_ms)

    def _remember(self, node: str, route: _Route) -> None:
        before = self._routes.get(node)
        if before and before.port is not route.port:
            before.port.forget(node)
        self._routes[node] = route

"""Two ways to play a script: with real programs, or with the same code in this process."""

import json
import secrets
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from bide.config import Config, StoreConfig, WebConfig, WindowsConfig
from bide.config.broker import BrokerConfig
from bide.engine import Configure, Engine
from bide.errors import BideError
from bide.events import Clock, NodeFrame, SetQuery
from bide.records import Result
from bide.service.cameras.shapes import CameraStatus
from bide.service.journal import JournalledEngine
from bide.service.outputs.base import Output
from bide.service.running import Service, open_service
from bide.service.store.writer import Store
from bide.service.wall_clock import WallClock
from bide.settings import Settings
from bide_node.agent import Agent
from bide_node.channel import Channel
from bide_tools.demo import footage, player, takeover
from bide_tools.demo.footage import Footage
from bide_tools.demo.nodes import Launcher
from bide_tools.demo.script import Part, Script
from bide_tools.demo.takeover import TakeoverReport

_ANY_PORT = "127.0.0.1:0"
_CONNECT_SECONDS = 10
# The default of a minute is longer than the demo, so the killed node would never show as lost.
_LOST_AFTER = "3s"


@dataclass(frozen=True)
class Extras:
    """The takeover and the camera, which run beside the script when the nodes are real."""

    play_ms: int
    masts: list[Part]
    footage: Footage | None


@dataclass(frozen=True)
class CameraReport:
    origin: str
    frames: int
    bytes_sent: int
    bytes_jpeg: int
    bytes_gated: int


@dataclass
class NodeCounts:
    """What the nodes themselves counted."""

    runtime: str
    messages: int
    takeover: TakeoverReport | None = None
    camera: CameraReport | None = None


class Stage(Protocol):
    """A way to run a script."""

    engine: Engine
    url: str | None

    def play(self) -> Iterator[Sequence[Result]]:
        """Yield the new results at short intervals, until the tapes end."""

    def news(self) -> list[str]:
        """Describe the state of the takeover and the camera, in sentences."""

    def tally(self) -> NodeCounts:
        """What the nodes themselves counted."""


class _Listener(Output):
    def __init__(self) -> None:
        self.heard: list[Result] = []

    def send(self, results: Sequence[Result]) -> None:
        self.heard += results


class RealStage:
    """Each node is a MicroPython process, and talks to the gateway through Mosquitto."""

    def __init__(
        self, script: Script, extras: Extras, service: Service, launcher: Launcher
    ) -> None:
        gateway = service.gateway
        self.engine = gateway.engine
        self.url: str | None = service.url
        self._service = service
        self._listener = _Listener()
        gateway.outputs.append(self._listener)
        if not gateway.connection.is_ready.wait(_CONNECT_SECONDS):
            raise BideError("the gateway could not connect to its own Mosquitto")
        self._nodes = [launcher.play(part, script.every_ms) for part in script.parts]
        masts = [launcher.play(part, takeover.EVERY_MS) for part in extras.masts]
        self._takeover = takeover.Takeover(gateway, masts, extras.play_ms) if masts else None
        self._footage = film = extras.footage
        self._camera = film and launcher.film(film.camera, film.frames, film.every_ms)

    def play(self) -> Iterator[Sequence[Result]]:
        while self._is_playing():
            self._service.turn()
            heard, self._listener.heard = self._listener.heard, []
            if self._takeover:
                self._takeover.follow(heard)
            if self._camera:
                self._camera.check()
            yield heard

    def news(self) -> list[str]:
        lines = [self._takeover.news] if self._takeover else []
        if camera := self._camera_report():
            lines.append(
                f"The camera films {camera.origin}: {camera.frames:,} frames in"
                f" {camera.bytes_sent / 1000:,.0f} kB, against {camera.bytes_jpeg / 1000:,.0f} kB"
                " as plain JPEG."
            )
        return lines

    def tally(self) -> NodeCounts:
        for node in self._nodes:
            node.check()
        reports = [json.loads(node.log.read_text().splitlines()[-1]) for node in self._nodes]
        return NodeCounts(
            reports[0]["runtime"],
            sum(report["messages"] for report in reports),
            self._takeover.report if self._takeover else None,
            self._camera_report(),
        )

    def _is_playing(self) -> bool:
        awaits_takeover = self._takeover is not None and not self._takeover.is_over
        return awaits_takeover or any(node.child.poll() is None for node in self._nodes)

    def _camera_report(self) -> CameraReport | None:
        if not self._footage:
            return None
        statuses = self._service.gateway.cameras.statuses()
        status = statuses[0] if statuses else CameraStatus(self._footage.camera)
        sent = status.bytes_up + status.bytes_down
        return CameraReport(
            self._footage.origin, status.frames, sent, status.bytes_jpeg, status.bytes_gated
        )


@contextmanager
def real_stage(script: Script, extras: Extras, store: Path, micropython: Path) -> Iterator[Stage]:
    queries = dict(script.queries)
    if extras.masts:
        queries[takeover.QUERY_NAME] = takeover.QUERY
    if extras.footage:
        queries[footage.QUERY_NAME] = extras.footage.query
    config = Config(
        broker=BrokerConfig(listen=_ANY_PORT),
        store=StoreConfig(str(store)),
        web=WebConfig(_ANY_PORT),
        windows=WindowsConfig(lost_after=_LOST_AFTER) if extras.masts else WindowsConfig(),
        control=takeover.CONTROL,
        queries=queries,
    )
    with open_service(config) as service, ExitStack() as stack:
        launcher = Launcher(store.parent, micropython, service.gateway.config.broker.address, stack)
        yield RealStage(script, extras, service, launcher)


class InProcessStage:
    """The agents hand their bytes straight to the engine."""

    def __init__(self, script: Script, store: Store) -> None:
        self.url: str | None = None
        self._script = script
        self._clock = WallClock()
        self._now_ms = self._clock.time_ms()
        self._journalled = JournalledEngine(store, Settings(live=True), self._now_ms)
        self.engine = self._journalled.engine
        for name, text in script.queries.items():
            self._journalled.step(self._now_ms, SetQuery(name, text))
        self._agents: dict[str, Agent] = {}
        self._tapes: dict[str, player.Tape] = {}
        for part in script.parts:
            channels = [Channel(*arguments) for arguments in part.channels]
            self._agents[part.name] = Agent(
                channels, script.every_ms, secrets.randbits(31) + 1, self._now_ms
            )
            self._tapes[part.name] = player.Tape(channels)
        self._messages = 0

    def play(self) -> Iterator[Sequence[Result]]:
        yield self._exchange()
        for tick in range(max(len(part.tape) for part in self._script.parts)):
            time.sleep(max(0, self._now_ms - self._clock.time_ms()) / 1000)
            for part in self._script.parts:
                agent, tape = self._agents[part.name], self._tapes[part.name]
                if tick < len(part.tape):
                    tape.move_to(part.tape[tick])
                    agent.step([sensor.sample() for sensor in tape.sensors])
                if tick == len(part.tape) - 1:
                    agent.flush()
            yield self._exchange()
            self._now_ms += self._script.every_ms

    def news(self) -> list[str]:
        return []

    def tally(self) -> NodeCounts:
        return NodeCounts(sys.implementation.name, self._messages)

    def _exchange(self) -> list[Result]:
        self._journalled.step(self._now_ms, Clock())
        for name, agent in self._agents.items():
            while message := agent.next_message(self._now_ms):
                self._messages += 1
                self._journalled.step(self._now_ms, NodeFrame(name, message))
        effects = self._journalled.commit()
        for effect in effects:
            if isinstance(effect, Configure):
                self._agents[effect.source].configure(effect.payload)
        return [effect for effect in effects if isinstance(effect, Result)]


@contextmanager
def in_process_stage(script: Script, store: Path) -> Iterator[Stage]:
    with Store(store) as opened:
        yield InProcessStage(script, opened)

"""The interface between the gateway and its inlets, such as cameras, serial ports and sites."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

from bide.config import Config
from bide.engine import Configure, Effect, Engine
from bide.events import Event
from bide.service.updates import Updates
from bide.service.wall_clock import WallClock


class Publisher(Protocol):
    """The sending side of the connection to the broker. Any thread may use it."""

    is_connected: bool

    def publish(self, topic: str, payload: bytes | str, *, retain: bool = False) -> bool:
        """Queue a message at QoS 1. Returns False if the queue is full."""


class Step(Protocol):
    def __call__(self, event: Event, now_ms: int | None = None) -> None: ...


@dataclass(frozen=True)
class Host:
    """All that an inlet may use of the gateway.

    An inlet's own threads may use only `submit`, `connection` and `clock.instant_ms`.
    """

    config: Config
    clock: WallClock
    # For reading. Changes go through `step`, so that they are journalled.
    engine: Engine
    connection: Publisher
    step: Step
    # Runs work on the loop, and passes it the time of the call. False if the queue is full.
    submit: Callable[[Callable[[int], None]], bool]
    # Runs work once all that has been stepped so far is on disk.
    after_commit: Callable[[Callable[[], object]], None]
    # Nodes' messages go through this to the engine.
    updates: Updates


class Inlet:
    """A way into the engine. The loop calls these methods, and only `close` may block."""

    # Messages that match these topic filters go to `on_message`, and nowhere else.
    subscriptions: tuple[str, ...] = ()

    def start(self) -> None:
        """Called once, after the queries are set and before the broker is connected."""

    def on_connect(self) -> None:
        """Called each time the broker has been connected."""

    def on_message(self, topic: str, payload: bytes, now_ms: int, retained: bool) -> None:
        """Called for each message that matches `subscriptions`."""

    def on_commit(self, effects: Sequence[Effect]) -> None:
        """Called with the engine's effects, once their causes are on disk."""

    def on_clock_step(self, step_ms: int, last_sample_id: int) -> None:
        """Called after the engine has followed a clock step, with the last id stored before it."""

    def carries(self, source: str) -> bool:
        """Whether this inlet, and not the broker, is the way to reach this node."""
        return False

    def configure(self, configurations: Sequence[Configure]) -> None:
        """Send these committed configurations to the nodes that this inlet carries."""

    def send_update(self, source: str, message: bytes) -> None:
        """Send a message of an update to a node that this inlet carries."""

    def on_second(self, now_ms: int) -> None:
        """Called about once a second."""

    def counters(self) -> dict[str, int]:
        """Counts for the status and metrics. No other inlet or output may use the same names."""
        return {}

    def close(self) -> None:
        """Called once when the gateway stops. It may block for a few seconds."""

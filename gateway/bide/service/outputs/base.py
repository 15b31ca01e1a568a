"""The interface between the gateway and its outputs."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from bide.engine.view import EngineView
from bide.records import Result
from bide.service.mqtt import Connection
from bide.service.outputs.destination import Answer
from bide.service.store.writer import Store

if TYPE_CHECKING:
    from bide.vision.analysis import View


@dataclass(frozen=True)
class OutputHost:
    """All that an output may use of the gateway, and only on the loop's thread."""

    engine: EngineView
    connection: Connection
    store: Store
    store_path: Path
    # Returns the JPEG that belongs to a new result, if a camera took one.
    picture_of: Callable[[Result], bytes | None]
    time_ms: Callable[[], int]
    # Returns the newest picture of each camera.
    camera_views: "Callable[[], Mapping[str, View]]" = dict


class Failure(NamedTuple):
    """An output whose attempts have all failed since some time. No field holds a secret."""

    output: str
    since_ms: int
    cause: str
    waiting: int


class Output:
    """Somewhere that results go. The loop calls these methods, and only `close` may block.

    An output that sends to a server implements `Destination` instead.
    """

    # Messages that match these topic filters go to `on_message`.
    subscriptions: tuple[str, ...] = ()

    @classmethod
    def send_trial(cls, config: Any) -> Answer | None:
        """Send something harmless, for `bide alarms test`. None if there is no such thing."""
        return None

    def before_commit(self, results: Sequence[Result]) -> None:
        """Called with the results of each commit, while it can still take more writes."""

    def send(self, results: Sequence[Result]) -> None:
        """Called with the results of each commit, once they are on disk."""

    def on_connect(self) -> None:
        """Called each time the broker has been connected."""

    def on_message(self, topic: str, payload: bytes) -> None:
        """Called for each message that matches `subscriptions`."""

    def on_queries_changed(self) -> None:
        """Called at the start, and after a query is added, revised or removed."""

    def on_source_renamed(self, old: str, new: str) -> None:
        """Called before the commit. Queries that named the source have their new texts."""

    def on_second(self, now_ms: int) -> None:
        """Called about once a second."""

    def on_turn(self) -> None:
        """Called after each turn of the loop."""

    def failure(self) -> Failure | None:
        return None

    def counters(self) -> dict[str, int]:
        """Counts for the status and metrics. Those with the same name are added up."""
        return {}

    def hurry(self) -> bool:
        """Called repeatedly before a clean stop. Return True to ask for a little more time."""
        return False

    def close(self) -> None:
        """Called once when the gateway stops. It may block for a few seconds."""

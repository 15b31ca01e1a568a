"""What an output that sends to a server implements. `RunningOutput` does all the rest."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from enum import Enum, auto
from typing import NamedTuple

from bide.core.notifications import Notification
from bide.records import Result, Sample


class Outcome(Enum):
    DELIVERED = auto()
    # The server will never take this item.
    REFUSED = auto()
    # Either the item or the server is at fault.
    IN_DOUBT = auto()
    # The server is at fault, or the login is. A later try may work.
    FAILED = auto()


class Answer(NamedTuple):
    outcome: Outcome
    # It is logged and shown, so it must hold no secret.
    explanation: str = ""
    retry_after_seconds: float = 0


# Text is an entry of the destination's own stream.
Item = Result | Sample | str


class Destination(ABC):
    """A server that takes batches. It is made from its table and the store's folder.

    `send` runs on a thread of its own, and may block.
    """

    # Identifies its cursor, so it must be unique and stay the same across restarts.
    name: str
    # What the log calls it. It must hold no secret.
    label: str
    # Its counters are named after this, as in influx_sent.
    counter_prefix: str

    reads_results = True
    reads_readings = False
    # The most items that `send` takes, and how long to wait for that many.
    batch_size = 1
    gather_seconds = 0.0

    @abstractmethod
    def send(self, items: Sequence[Item]) -> Answer: ...

    def send_trial(self, notification: Notification) -> Answer | None:
        """Send something harmless, for `bide alarms test`. None if there is no such thing."""
        return None

    def from_spool(self, line: str) -> str:
        """Turn a line of a spool file of version 0.1 into an entry of the destination's stream."""
        return line

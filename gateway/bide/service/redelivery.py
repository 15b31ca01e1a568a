"""Makes sure that each stored result reaches the broker, even across a crash."""

from collections import deque

from bide.core.limits import QUEUED_MESSAGES
from bide.service.mqtt import Connection
from bide.service.outputs.results_topic import ResultsTopic
from bide.service.store.writer import Store


class Redelivery:
    """Sends the outbox again at a start, and removes results once the broker accepts them."""

    def __init__(self, store: Store, connection: Connection) -> None:
        """Create this before the gateway starts, so that old results go out before new ones."""
        self._store, self._outbox, self._connection = store, store.outbox, connection
        # Pairs of a message number and the outbox position that is delivered with that message.
        self._awaited: deque[tuple[int, int]] = deque(maxlen=QUEUED_MESSAGES)
        self._noted = 0
        self._outbox.is_used = True
        ResultsTopic(connection).send(self._outbox.waiting())

    def turn(self) -> None:
        """Call this once the whole outbox has been handed to the connection."""
        sent, acknowledged = self._connection.progress()
        if self._outbox.last > self._noted:
            self._noted = self._outbox.last
            self._awaited.append((sent, self._noted))
        while self._awaited and self._awaited[0][0] <= acknowledged:
            self._outbox.delivered = self._awaited.popleft()[1]

    def finish(self) -> None:
        """Record what was delivered, so that nothing is sent twice after a clean stop."""
        self.turn()
        self._outbox.remove_delivered()
        self._store.commit()

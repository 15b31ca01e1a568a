"""Sees to it that a result which was stored reaches the broker, though the gateway may crash."""

from collections import deque

from bide.core.limits import QUEUED_MESSAGES
from bide.service.mqtt import Connection
from bide.service.outputs.results_topic import ResultsTopic
from bide.service.store.writer import Store


class Redelivery:
    def __init__(self, store: Store, connection: Connection) -> None:
        """Make it before the gateway starts, so that the results go out in their order."""
        self._store, self._outbox, self._connection = store, store.outbox, connection
        # The outbox is delivered up to the second once the broker has this many messages.
        self._awaited: deque[tuple[int, int]] = deque(maxlen=QUEUED_MESSAGES)
        self._noted = 0
        self._outbox.is_used = True
        ResultsTopic(connection).send(self._outbox.waiting())

    def turn(self) -> None:
        """Call it when all that is in the outbox has been handed to the connection."""
        sent, acknowledged = self._connection.progress()
        if self._outbox.last > self._noted:
            self._noted = self._outbox.last
            self._awaited.append((sent, self._noted))
        while self._awaited and self._awaited[0][0] <= acknowledged:
            self._outbox.delivered = self._awaited.popleft()[1]

    def finish(self) -> None:
        """After a clean stop, nothing is sent twice."""
        self.turn()
        self._outbox.remove_delivered()
        self._store.commit()

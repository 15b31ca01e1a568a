"""Results that are stored, and that the broker may not have yet."""

import sqlite3

import msgspec

from bide.core.limits import QUEUED_MESSAGES
from bide.records import Result
from bide.service.store.failures import checked
from bide.service.store.reader import decode_result

_decode = checked(msgspec.msgpack.Decoder(list[str]).decode)


class Outbox:
    """A position is a count of results. Nothing is added until `is_used` is set."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self.is_used = False
        self.last: int = connection.execute("SELECT max(id) FROM outbox").fetchone()[0] or 0
        self.delivered = self._removed = 0
        self._connection = connection

    def add(self, texts: list[str]) -> None:
        if texts:
            self.last += len(texts)
            packed = msgspec.msgpack.encode(texts)
            self._connection.execute("INSERT INTO outbox VALUES (?, ?)", (self.last, packed))

    def remove_delivered(self) -> None:
        """Also removes the oldest results if more are waiting than the send queue can hold."""
        if (until := max(self.delivered, self.last - QUEUED_MESSAGES)) > self._removed:
            self._connection.execute("DELETE FROM outbox WHERE id <= ?", (until,))
            self._removed = until

    def waiting(self) -> list[Result]:
        rows = self._connection.execute("SELECT results FROM outbox ORDER BY id")
        texts = [text for (packed,) in rows for text in _decode(packed)]
        return [decode_result(text) for text in texts[-QUEUED_MESSAGES:]]

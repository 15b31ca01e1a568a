"""Publishes each result as JSON on bide/results/<query>, at least once."""

from collections import deque

import msgspec

from bide.service.outputs import limits
from bide.service.outputs.base import Output, OutputHost
from bide.service.store.failures import checked
from bide.service.store.outbox import RESULTS


class _Addressed(msgspec.Struct):
    query: str


_decode = checked(msgspec.json.Decoder(_Addressed).decode)


class ResultsTopic(Output):
    """The broker's cursor on the outbox. The connection does the retrying."""

    def __init__(self, host: OutputHost) -> None:
        self._connection = host.connection
        self._cursor = host.store.outbox.open_cursor("broker", {RESULTS: limits.QUEUED_RESULTS})
        # A message's number, and the position that is delivered once the broker has that message.
        self._awaited: deque[tuple[int, int]] = deque(maxlen=limits.BROKER_READ_AHEAD)
        self._dropped = 0

    def on_turn(self) -> None:
        connection, cursor = self._connection, self._cursor
        if entries := cursor.read(limits.BROKER_READ_AHEAD - connection.queued):
            with connection.gathering():
                for entry in entries:
                    topic = f"bide/results/{_decode(entry.text).query}"
                    # There is room, unless the broker has long been refusing this topic.
                    self._dropped += not connection.publish(topic, entry.text)
            self._awaited.append((connection.progress()[0], entries[-1].position))
        _, accepted = connection.progress()
        while self._awaited and self._awaited[0][0] <= accepted:
            cursor.delivered = self._awaited.popleft()[1]

    def counters(self) -> dict[str, int]:
        return {"mqtt_dropped": self._dropped + self._cursor.dropped}

"""Frames that the gateway has not yet acknowledged, in bounded memory."""

from bide_node.limits import FRAMES_IN_FLIGHT, OUTBOX_BYTES, OUTBOX_FRAMES
from bide_node.wire import MERGED, SUMMARY, Frame, encode_summaries, unpack


class Outbox:
    """Queues frames for sending, and merges those that were never sent when it is full.

    A frame gets its sequence number when it is first sent, and from then on never changes.
    """

    def __init__(self, channels: int) -> None:
        self._capacity_bytes = OUTBOX_BYTES * ((channels + 3) // 4)
        self.acknowledged = 0
        # Packed frames take a third of the memory of Frame objects.
        self.frames: list[bytes] = []
        self.merges = 0
        self._numbered = 0
        self._sent = 0

    def add(self, frame: Frame) -> None:
        self.frames.append(frame.pack())
        while self._full() and len(self.frames) - self._numbered > 1:
            self._merge_shortest_pair()

    def next_to_send(self) -> "tuple[int, bytes] | None":
        """The next frame and its sequence number, unless too much awaits acknowledgement."""
        sent = self._sent
        if sent == min(len(self.frames), FRAMES_IN_FLIGHT):
            return None
        # Leave room for frames that can still be merged.
        if sent and _size(self.frames[: sent + 1]) > self._capacity_bytes // 2:
            return None
        self._sent += 1
        self._numbered = max(self._numbered, self._sent)
        return self.acknowledged + self._sent, self.frames[sent]

    def rewind(self) -> None:
        """Send again whatever is not acknowledged."""
        self._sent = 0

    def acknowledge(self, seq: int) -> None:
        done = seq - self.acknowledged
        if 0 < done <= self._numbered:
            del self.frames[:done]
            self.acknowledged = seq
            self._numbered -= done
            self._sent = max(0, self._sent - done)

    def _full(self) -> bool:
        return len(self.frames) > OUTBOX_FRAMES or _size(self.frames) > self._capacity_bytes

    def _merge_shortest_pair(self) -> None:
        """Make room without losing a reading. An outage then loses time resolution evenly."""
        frames = self.frames
        ticks = [unpack(frame).ticks for frame in frames]
        at = min(range(self._numbered, len(frames) - 1), key=lambda at: ticks[at] + ticks[at + 1])
        earlier, later = unpack(frames[at]), unpack(frames[at + 1])
        # A power cut may lie between the two.
        offset = later.first_tick - earlier.first_tick
        pairs = zip(earlier.summaries(), later.summaries())
        earlier.payload = encode_summaries(one.merge(other, offset) for one, other in pairs)
        earlier.kind = SUMMARY
        earlier.ticks = offset + later.ticks
        earlier.idle_ticks += later.idle_ticks
        earlier.duty_id = later.duty_id
        earlier.closed_by = MERGED
        earlier.plan_id = later.plan_id
        earlier.beta_percent = later.beta_percent
        frames[at : at + 2] = [earlier.pack()]
        self.merges += 1


def _size(frames: "list[bytes]") -> int:
    return sum(map(len, frames))

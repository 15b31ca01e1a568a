"""What a node sends: its announcement, and a frame for each window.

See docs/reference/protocol.md.
"""

from bide_node.batch import read_batch
from bide_node.channel import REASONS, Channel
from bide_node.codec import Reader, malformed, put, seal, zigzag
from bide_node.limits import MAX_CHANNELS, MAX_COUNTER, MAX_VALUE, MAX_WINDOW_TICKS, const
from bide_node.summary import SUMS, Summariser, Summary

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator

UP_TOPIC = "bide/up/"
DOWN_TOPIC = "bide/down/"

ANNOUNCEMENT, SUMMARY, BATCH, CONFIG = 1, 2, 3, 4
# Why a frame ends where it does. Only the first two end the node's window as well.
ENOUGH, DEADLINE, FLUSHED, MERGED = 0, 1, 2, 3
_ON_DUTY = const(4)


class Frame:
    """A run of ticks, as summaries or as a batch."""

    def __init__(self, kind: int, first_tick: int, ticks: int, channels: int) -> None:
        self.kind = kind
        self.first_tick = first_tick
        self.ticks = ticks
        self.channels = channels
        self.closed_by = FLUSHED
        self.plan_id = 0
        self.beta_percent = 0
        # The duty id of the command in force, or 0, and the ticks that the command skipped.
        self.duty_id = self.idle_ticks = 0
        self.payload = b""

    def pack(self) -> bytes:
        out = bytearray()
        put(out, self.kind, self.first_tick, self.ticks, self.channels)
        duty = (self.duty_id, self.idle_ticks) if self.duty_id or self.idle_ticks else ()
        put(out, self.closed_by + _ON_DUTY * bool(duty), self.plan_id, self.beta_percent, *duty)
        return bytes(out) + self.payload

    def rows(self) -> "Iterator[tuple[int, list[int]]]":
        return read_batch(Reader(self.payload), self.channels, self.ticks)

    def summaries(self) -> "Iterator[Summary]":
        """Give one channel's summary at a time, as a full outbox merges with little free heap."""
        if self.kind == SUMMARY:
            reader = Reader(self.payload)
            for _ in range(self.channels):
                yield _read_summary(reader, self.ticks)
            reader.finish()
            return
        summariser = Summariser()
        for channel in range(self.channels):
            for tick, row in self.rows():
                summariser.add(tick, row[channel])
            yield summariser.take()


def unpack(packed: bytes) -> Frame:
    reader = Reader(packed)
    number = reader.number
    kind, first_tick = number(SUMMARY, BATCH), number(0, MAX_COUNTER)
    ticks = number(1, MAX_WINDOW_TICKS if kind == BATCH else MAX_COUNTER)
    frame = Frame(kind, first_tick, ticks, number(1, MAX_CHANNELS))
    on_duty, frame.closed_by = divmod(number(0, MERGED + _ON_DUTY), _ON_DUTY)
    frame.plan_id = number(0, 0xFFFF)
    frame.beta_percent = number(0, 100)
    if on_duty:
        frame.duty_id, frame.idle_ticks = number(0, 0xFFFF), number(0, ticks)
    frame.payload = reader.take()
    return frame


def encode_delivery(boot: int, seq: int, age_ms: int, packed: bytes) -> bytes:
    """`age_ms` is the time since the frame's last tick began. It corrects for a wrong clock."""
    return seal(packed[0], boot, (seq, age_ms), packed[1:])


def encode_announcement(
    boot: int, acknowledged: int, every_ms: int, channels: "list[Channel]", traits: bytes
) -> bytes:
    body = bytearray()
    for channel in channels:
        for text in (channel.name.encode(), channel.unit.encode()):
            put(body, len(text))
            body.extend(text)
        put(body, channel.decimals)
    return seal(ANNOUNCEMENT, boot, (acknowledged, every_ms, len(channels)), body + traits)


def encode_summaries(summaries: "Iterable[Summary]") -> bytes:
    out = bytearray()
    for summary in summaries:
        any_rejected = any(summary.rejected)
        put(out, summary.count << 1 | any_rejected)
        if any_rejected:
            put(out, *summary.rejected)
        if summary.count:
            # Counted from the lowest reading, every number is small and none is negative.
            low = summary.low
            summary.shift(-low)
            put(out, zigzag(low), summary.high, summary.first, summary.last)
            put(out, summary.first_tick, summary.last_tick, *summary.sums)
            summary.shift(low)
    return bytes(out)


def _read_summary(reader: Reader, ticks: int) -> Summary:
    summary = Summary()
    head = reader.number(0, 2 * ticks + 1)
    summary.count = head >> 1
    if head & 1:
        summary.rejected = [reader.number(0, ticks) for _ in REASONS]
    if summary.count:
        low = reader.signed()
        if abs(low) > MAX_VALUE:
            raise malformed("a reading is out of bounds")
        summary.high = reader.number(0, MAX_VALUE - low)
        summary.first = reader.number(0, summary.high)
        summary.last = reader.number(0, summary.high)
        summary.first_tick = reader.number(0, ticks - 1)
        summary.last_tick = reader.number(summary.first_tick + summary.count - 1, ticks - 1)
        summary.sums = [reader.number() for _ in range(SUMS)]
        summary.shift(low)
    return summary

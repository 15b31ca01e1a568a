"""The other half of the wire format: what only a gateway reads and writes. No node loads it."""

from binascii import crc32

from bide_node.channel import MAX_DECIMALS, Channel
from bide_node.codec import Reader, malformed, put, seal, unseal, zigzag
from bide_node.duty import Command
from bide_node.limits import (
    MAX_CHANNELS,
    MAX_COUNTER,
    MAX_EVERY_MS,
    MAX_TEXT_BYTES,
    MAX_TRAITS,
)
from bide_node.plan import Plan
from bide_node.wire import ANNOUNCEMENT, BATCH, CONFIG, SUMMARY, Frame, unpack

UNKNOWN_BOOT = 0


class Announcement:
    """A node's description of itself, which it sends until the gateway answers."""

    def __init__(
        self,
        boot: int,
        acknowledged: int,
        every_ms: int,
        channels: "list[Channel]",
        traits: "dict[str, str] | None",
    ) -> None:
        self.boot = boot
        self.acknowledged = acknowledged
        self.every_ms = every_ms
        self.channels = channels
        # None if the node takes no commands.
        self.traits = traits


class Delivery:
    """A frame as it arrived, with its rows or summaries decoded."""

    def __init__(self, boot: int, seq: int, age_ms: int, frame: Frame) -> None:
        self.boot = boot
        self.seq = seq
        self.age_ms = age_ms
        self.frame = frame
        self.rows = list(frame.rows()) if frame.kind == BATCH else []
        self.summaries = [] if frame.kind == BATCH else list(frame.summaries())


def decode(message: bytes) -> "Announcement | Delivery":
    """Decode all of a message, or raise WireError."""
    kind, boot, reader = unseal(message)
    if kind == ANNOUNCEMENT:
        return _read_announcement(boot, reader)
    if kind not in (SUMMARY, BATCH):
        raise malformed(f"kind {kind} is not one that a node sends")
    seq, age_ms = reader.number(1, MAX_COUNTER), reader.number(0, MAX_COUNTER)
    frame = unpack(bytes((kind,)) + reader.take())
    return Delivery(boot, seq, age_ms, frame)


def encode_config(boot: int, acknowledged: int, plan: bytes) -> bytes:
    return seal(CONFIG, boot, (acknowledged,), plan)


def encode_plan(plan: Plan) -> bytes:
    out = bytearray()
    policy = plan.policy
    put(out, policy.readings, policy.aging, policy.cost, policy.model, policy.memory_ticks)
    put(out, len(plan.watched), *plan.watched)
    put(out, plan.deadline_ticks, plan.summary_id, plan.flush_ticks, len(plan.triggers))
    for trigger in plan.triggers:
        put(out, trigger.channel, int(trigger.sign < 0))
        put(out, zigzag(trigger.level), zigzag(trigger.release), trigger.latch.patience)
    if plan.check_in_ticks:
        put(out, 0, plan.check_in_ticks, *(trigger.hold_ticks for trigger in plan.triggers))
    return bytes(out)


def append_command(plan: bytes, command: Command) -> "tuple[int, bytes]":
    """Give the duty id, by which frames confirm the command, and the plan with the command added.

    The duty id is a checksum of the content, so it survives a restart of either side.
    """
    out = bytearray()
    put(out, command.ID)
    for name, _, _ in command.FIELDS:
        put(out, getattr(command, name))
    put(out, len(command.bounds))
    for channel in sorted(command.bounds):
        put(out, channel, command.bounds[channel])
    duty_id = crc32(plan + out) % 0xFFFF + 1
    head = bytearray(plan)
    put(head, duty_id)
    return duty_id, bytes(head + out)


def _read_announcement(boot: int, reader: Reader) -> Announcement:
    acknowledged, every_ms = reader.number(0, MAX_COUNTER), reader.number(1, MAX_EVERY_MS)
    channels = []
    for _ in range(reader.number(1, MAX_CHANNELS)):
        name, unit, decimals = (
            _read_text(reader),
            _read_text(reader),
            reader.number(0, MAX_DECIMALS),
        )
        if not name:
            raise malformed("a channel has no name")
        channels.append(Channel(name, unit, decimals))
    traits = None
    if reader.more():
        count = reader.number(0, MAX_TRAITS)
        traits = {}
        for _ in range(count):
            name = _read_text(reader)
            traits[name] = _read_text(reader)
    reader.finish()
    if len({channel.name.lower() for channel in channels}) < len(channels):
        raise malformed("two channels share a name")
    return Announcement(boot, acknowledged, every_ms, channels, traits)


def _read_text(reader: Reader) -> str:
    try:
        return reader.take(reader.number(0, MAX_TEXT_BYTES)).decode()
    except UnicodeError:
        raise malformed("a text is not UTF-8")

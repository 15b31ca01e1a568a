"""The engine's whole state as one versioned record. `core.state` says how its parts save theirs."""

import zlib

import msgspec
from msgspec import Struct

from bide.records import Source
from bide.settings import Settings

# A record may gain a field that has a default. Any other change to a released record raises this
# number, and the first start of the new release then rebuilds its state from the samples.
VERSION = 1


class Checkpoint(Struct):
    settings: Settings
    # The time of the last step.
    now_ms: int
    # Each part's record, by the part's name.
    parts: dict[str, bytes]


class _Envelope(Struct, array_like=True):
    """SQLite has no checksums, and one wrong bit in here could spoil results for a long time."""

    version: int
    checksum: int
    checkpoint: bytes


def encode(checkpoint: Checkpoint) -> bytes:
    packed = msgspec.msgpack.encode(checkpoint)
    # It may be large, so no more than two copies should exist at once.
    del checkpoint
    return msgspec.msgpack.encode(_Envelope(VERSION, zlib.crc32(packed), packed))


def decode(encoded: bytes) -> Checkpoint:
    """Raises ValueError for one that is damaged or has another version."""
    envelope = msgspec.msgpack.decode(encoded, type=_Envelope)
    if envelope.version != VERSION:
        raise ValueError(f"it has version {envelope.version}, and this Bide reads {VERSION}")
    if zlib.crc32(envelope.checkpoint) != envelope.checksum:
        raise ValueError("its checksum is wrong")
    return msgspec.msgpack.decode(envelope.checkpoint, type=Checkpoint)


def breaking_changes(old: Settings, new: Settings) -> list[str]:
    """The changed settings that give all state another meaning, as the configuration names them."""
    pairs = {
        "timezone": (old.zone, new.zone),
        "live or replayed": (old.live, new.live),
        "grace": (old.grace_ms, new.grace_ms),
        "lateness": (old.lateness_ms, new.lateness_ms),
        "strategy": (old.control.strategy, new.control.strategy),
    }
    return [name for name, (before, after) in pairs.items() if before != after]


def is_reconfigured(source: Source, old: Settings, new: Settings) -> bool:
    name, own, former = source.name, source.own_traits, source.names.former
    before, after = (
        (
            each.tags_of(name, former),
            each.presets_of(name, former),
            each.traits_of(name, own, former),
        )
        for each in (old, new)
    )
    return before != after

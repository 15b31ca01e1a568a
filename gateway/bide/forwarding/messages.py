"""What a site and the gateway above it say to each other, in MessagePack."""

import re
import zlib
from binascii import crc32
from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Struct

from bide.core.limits import NODE_GRACE_MS
from bide.events import Description, UpstreamQuery
from bide.forwarding.limits import LONGEST_SILENCE_MS, MAX_MESSAGE_BYTES
from bide.records import Sample

UP_TOPIC = "bide/site/up/"
DOWN_TOPIC = "bide/site/down/"

# Up to the year 6429, so that every time can be printed.
Time = Annotated[int, Meta(ge=-(1 << 45), le=1 << 47)]
Count = Annotated[int, Meta(ge=0, le=1 << 62)]
# The id of a sample in the site's store, and when it arrived there.
Position = tuple[Count, Time]
START: Position = (0, 0)


class State(Struct, frozen=True, array_like=True):
    """How a source stands at its site."""

    online: bool
    first_ms: Time | None
    heard_ms: Time | None
    beta: Annotated[float, Meta(ge=0, le=1e6)] | None
    # A node's `complete_ms` and `due_ms`.
    frames: tuple[Time, Time] | None


class SiteBatch(Struct, frozen=True, omit_defaults=True):
    """All of a site's samples between two positions. Names are without the site's prefix."""

    after: Count
    until: Position
    # The checksum of the queries that it was summarised for.
    digest: int
    # The site had nothing else by this time.
    clock_ms: Time
    grace_ms: Annotated[int, Meta(ge=0, le=1 << 40)]
    next_in_ms: Annotated[int, Meta(ge=0, le=LONGEST_SILENCE_MS)]
    is_backlog: bool = False
    # Descriptions and states are sent only when they have changed.
    descriptions: list[Description] = []
    states: dict[str, State] = {}
    samples: list[Sample] = []


class SiteMessage(Struct, frozen=True):
    """Without a batch, it only asks for an answer."""

    version: Literal[1]
    # Names the site's store, whose positions mean nothing in another.
    store: Count
    number: Count
    batch: SiteBatch | None = msgspec.field(default=None, name="load")


class Answer(Struct, frozen=True):
    """Sent once the batch is committed, and without a number when the queries change."""

    version: Literal[1]
    asked: tuple[UpstreamQuery, ...]
    # The names under which this gateway and those above it forward.
    above: tuple[str, ...]
    number: Count | None = None
    position: Position = START
    is_taken: bool = False


def frames_reach_ms(complete_ms: int, due_ms: int, now_ms: int) -> int:
    """How far windows may go without a node's next frame."""
    overdue_ms = now_ms - NODE_GRACE_MS
    return max(complete_ms, overdue_ms) if due_ms <= overdue_ms else complete_ms


def encode_message(message: SiteMessage) -> bytes:
    """Messages are compressed, because most of a sample's bytes are names."""
    return zlib.compress(encode(message))


def decode_message(payload: bytes) -> SiteMessage:
    inflater = zlib.decompressobj()
    try:
        packed = inflater.decompress(payload, MAX_MESSAGE_BYTES)
    except zlib.error as error:
        raise ValueError(str(error)) from None
    if not inflater.eof:
        raise ValueError(f"it is cut short, or has more than {MAX_MESSAGE_BYTES:,} bytes")
    return _decode_message(packed)


def digest_of(asked: tuple[UpstreamQuery, ...]) -> int:
    return crc32(encode(asked))


encode = msgspec.msgpack.Encoder().encode
_decode_message = msgspec.msgpack.Decoder(SiteMessage).decode
decode_answer = msgspec.msgpack.Decoder(Answer).decode


def check_site_name(name: str) -> None:
    """A site's name is a level of a topic, and the start of its sources' names."""
    if not re.fullmatch(r"\w[\w.-]{0,39}", name):
        raise ValueError(
            f"{name[:80]!r} cannot name a site: use up to 40 letters, digits and _ - ."
        )

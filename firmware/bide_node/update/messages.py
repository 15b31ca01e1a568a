"""The messages of an update, and their encryption. See docs/reference/protocol.md.

MicroPython has SHA-256 on every board, but no HMAC and no authenticated cipher. So a piece is
locked by the SIV construction: its HMAC is both its signature and the nonce of its key stream.
"""

from hashlib import sha256

from bide_node.codec import malformed, seal, unseal
from bide_node.limits import ON_HOST, const
from bide_node.update import UPDATE

# With its header and tag, a piece is shorter than MAX_CONFIG_BYTES.
PIECE_BYTES = 896
# Piece 0 of an update.
OFFER = 0
# The stages that a node reports. The last of all is RUNNING.
RECEIVING = 0
ON_TRIAL = 1
INSTALLED = 2
FAILED = 3

_TAG_BYTES = const(16)
_DIGEST_BYTES = const(32)
_BLOCK_BYTES = const(64)


def hmac(key: bytes, message: bytes) -> bytes:
    """HMAC-SHA-256, as in RFC 2104, for a key of at most 64 bytes."""
    key += bytes(_BLOCK_BYTES - len(key))
    for pad in (0x36, 0x5C):
        message = sha256(bytes(byte ^ pad for byte in key) + message).digest()
    return message


def unlock(key: bytes, message: bytes) -> "tuple[int, int, bytes | None]":
    """Give the update's number, the piece's index, and its content if that is authentic."""
    reader = unseal(message)[2]
    number, index, tag = reader.number(), reader.number(), reader.take(_TAG_BYTES)
    content = _apply_key_stream(key, tag, reader.take())
    # Comparing hashes keeps the time that this takes from telling how much of a tag was right.
    is_authentic = sha256(tag).digest() == sha256(_tag(key, number, index, content)).digest()
    return number, index, content if is_authentic else None


def offer_id(offer: bytes) -> int:
    """A report names the offer that it answers by that message's checksum."""
    return int.from_bytes(offer[-4:], "big")


def encode_report(boot: int, offer: int, stage: int, wanted: int = 0, text: str = "") -> bytes:
    return seal(UPDATE, boot, (offer, stage, wanted), text.encode())


def _tag(key: bytes, number: int, index: int, content: bytes) -> bytes:
    return hmac(key, f"tag {number} {index} ".encode() + content)[:_TAG_BYTES]


def _apply_key_stream(key: bytes, tag: bytes, data: bytes) -> bytes:
    seed = hmac(key, b"stream " + tag)
    blocks = range(len(data) // _DIGEST_BYTES + 1)
    stream = b"".join(sha256(seed + block.to_bytes(2, "big")).digest() for block in blocks)
    return bytes(byte ^ mask for byte, mask in zip(data, stream))


if ON_HOST:
    from bide_node.update import RUNNING

    def lock(key: bytes, number: int, index: int, content: bytes) -> bytes:
        tag = _tag(key, number, index, content)
        return seal(UPDATE, 0, (number, index), tag + _apply_key_stream(key, tag, content))

    class Report:
        """A node's report as the gateway reads it. Raises WireError if it is malformed."""

        def __init__(self, message: bytes) -> None:
            kind, self.boot, reader = unseal(message)
            if kind != UPDATE:
                raise malformed(f"kind {kind} is not an update's")
            self.offer = reader.number()
            self.stage = reader.number(0, RUNNING)
            # The index of the piece that the node asks for.
            self.wanted = reader.number()
            # Why the update failed, or the version that is running.
            self.text = reader.take().decode(errors="replace")

"""The numbers, texts and checksum that messages are made of."""

from binascii import crc32

from bide_node.limits import MAX_FRAME_BYTES, const

# Protocol version 2 only adds to version 1, so its messages still begin with 1.
VERSION = 1
_MAX_NUMBER_BITS = const(112)


class WireError(ValueError):
    """A message cannot be read. Its arguments are a reason, which is counted, and a detail."""


def malformed(detail: str) -> WireError:
    return WireError("malformed frame", detail)


def zigzag(number: int) -> int:
    return number << 1 if number >= 0 else (-number << 1) - 1


def unzigzag(number: int) -> int:
    return -(number + 1 >> 1) if number & 1 else number >> 1


def put(out: bytearray, *numbers: int) -> None:
    """Append numbers, none negative, as LEB128 varints: seven bits a byte, the lowest first."""
    for number in numbers:
        while number > 0x7F:
            out.append(number & 0x7F | 0x80)
            number >>= 7
        out.append(number)


def seal(kind: int, boot: int, numbers: "tuple[int, ...]", body: "bytes | bytearray") -> bytes:
    """Make a message: version and kind, boot id, numbers, body and checksum."""
    out = bytearray((VERSION << 4 | kind,))
    out.extend(boot.to_bytes(4, "big"))
    put(out, *numbers)
    out.extend(body)
    out.extend(crc32(out).to_bytes(4, "big"))
    return bytes(out)


def unseal(message: bytes) -> "tuple[int, int, Reader]":
    """Check a message; give its kind, its boot id and a reader of the rest."""
    if len(message) > MAX_FRAME_BYTES:
        raise WireError("oversized frame", f"more than {MAX_FRAME_BYTES} bytes")
    if len(message) < 9:
        raise malformed(f"only {len(message)} bytes")
    if message[0] >> 4 != VERSION:
        raise WireError("unknown frame version", f"{message[0] >> 4}; this side speaks {VERSION}")
    if crc32(message[:-4]).to_bytes(4, "big") != message[-4:]:
        raise malformed("the checksum fails: it was cut short or damaged")
    return message[0] & 0xF, int.from_bytes(message[1:5], "big"), Reader(message[5:-4])


class Reader:
    """Reads a message's body from the front, and raises WireError for whatever is wrong in it."""

    def __init__(self, data: bytes) -> None:
        self._data = data
        self._at = 0

    def more(self) -> bool:
        return self._at < len(self._data)

    def take(self, length: "int | None" = None) -> bytes:
        """Read `length` bytes, or all that are left."""
        start = self._at
        self._at = len(self._data) if length is None else start + length
        if self._at > len(self._data):
            raise malformed("it ends early")
        return self._data[start : self._at]

    def finish(self) -> None:
        if self.more():
            raise malformed("bytes are left over")

    def number(self, least: int = 0, most: "int | None" = None) -> int:
        number = shift = 0
        while shift < _MAX_NUMBER_BITS:
            try:
                byte = self._data[self._at]
            except IndexError:
                raise malformed("it ends early")
            self._at += 1
            number |= (byte & 0x7F) << shift
            shift += 7
            if byte < 0x80:
                if number < least or (most is not None and number > most):
                    raise malformed(f"the number {number} is out of bounds")
                return number
        raise malformed("a number is too long")

    def signed(self) -> int:
        return unzigzag(self.number())

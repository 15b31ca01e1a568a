"""Readings as a stream of small numbers: one for each channel of each tick that has any."""

from array import array

from bide_node.channel import EXPIRED, MISSING
from bide_node.codec import Reader, malformed, unzigzag, zigzag
from bide_node.limits import BATCH_BYTES, MAX_VALUE, const

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator, Sequence

# Numbers below _SKIP are the codes of unusable readings; those above it are changes of value.
_SKIP = EXPIRED - MISSING + 1
_CHANGE = _SKIP + 1
_MAX_NUMBER_BYTES = const(4)


class BatchWriter:
    """Encodes the open frame's readings into a buffer that is allocated once."""

    def __init__(self, channels: int) -> None:
        self._row_bytes = (channels + 1) * _MAX_NUMBER_BYTES
        self._buffer = bytearray(max(BATCH_BYTES, 4 * self._row_bytes))
        self._previous = array("i", [0] * channels)
        self._length = 0
        self._skipped = 0

    def add(self, readings: "Sequence[int]") -> bool:
        """Append a tick; say whether the next might not fit."""
        if min(readings) == MISSING == max(readings):
            self._skipped += 1
            return False
        if self._skipped:
            self._put(_SKIP)
            self._put(self._skipped)
            self._skipped = 0
        for channel in range(len(readings)):
            reading = readings[channel]
            if reading >= MISSING:
                self._put(reading - MISSING)
            else:
                self._put(_CHANGE + zigzag(reading - self._previous[channel]))
                self._previous[channel] = reading
        return self._length + self._row_bytes > len(self._buffer)

    def spare_rows(self) -> int:
        """How many more ticks with readings are sure not to fill the buffer."""
        return (len(self._buffer) - self._length) // self._row_bytes - 1

    def take(self) -> bytes:
        data = bytes(memoryview(self._buffer)[: self._length])
        self._length = self._skipped = 0
        for channel in range(len(self._previous)):
            self._previous[channel] = 0
        return data

    def _put(self, number: int) -> None:
        while number > 0x7F:
            self._buffer[self._length] = number & 0x7F | 0x80
            self._length += 1
            number >>= 7
        self._buffer[self._length] = number
        self._length += 1


def read_batch(reader: Reader, channels: int, ticks: int) -> "Iterator[tuple[int, list[int]]]":
    """Decode a batch into ticks and their readings. Ticks with no reading are left out."""
    previous = [0] * channels
    tick = 0
    while reader.more():
        number = reader.number()
        if number == _SKIP:
            tick += reader.number(1)
            number = reader.number()
        if tick >= ticks:
            raise malformed("a reading lies past the end of its batch")
        row = []
        for channel in range(channels):
            if channel:
                number = reader.number()
            if number < _SKIP:
                row.append(MISSING + number)
                continue
            previous[channel] += unzigzag(number - _CHANGE)
            if number == _SKIP or abs(previous[channel]) > MAX_VALUE:
                raise malformed("a reading is out of bounds")
            row.append(previous[channel])
        yield tick, row
        tick += 1

"""Decodes a camera's bit streams: from a block's bits to its values, and from values to pixels.

A node codes its blocks as JPEG does, or as a quadtree if its sensor gives raw grey pixels.
"""

from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from bide_node.camera.huffman import END_OF_BLOCK, lookup
from bide_node.camera.wire import DIFFERENCE_ORDER, REMAINDER_ORDER, Layout
from bide_node.codec import malformed, unzigzag

# A reader may run past the end by one block before it is checked.
_SPARE_BYTES = 384


class Bits:
    """A position in a bit stream, with a look-ahead of 16 bits."""

    def __init__(self, data: bytes) -> None:
        self.at = 0
        self._end = 8 * len(data)
        padded = np.frombuffer(data + bytes(_SPARE_BYTES), np.uint8).astype(np.uint32)
        words = padded[:-2] << 16 | padded[1:-1] << 8 | padded[2:]
        # The 16 bits that start at each bit.
        self.ahead: list[int] = (words[:, None] >> np.arange(8, 0, -1) & 0xFFFF).ravel().tolist()

    def number(self, order: int) -> int:
        """An Exp-Golomb code."""
        zeros = 16 - self.ahead[self.at].bit_length()
        length = zeros + 1 + order
        if length > 16:
            raise malformed("a code is too long, or the bits end early")
        self.at += zeros + length
        return (self.ahead[self.at - length] >> 16 - length) - (1 << order)

    def signed(self, order: int) -> int:
        return unzigzag(self.number(order))

    def check(self) -> None:
        if self.at > self._end:
            raise malformed("the bits end early")

    def finish(self) -> None:
        self.check()
        if self._end - self.at >= 8:
            raise malformed("bits are left over")


class Coding(Protocol):
    """How blocks are coded. A block's first value is its mean, counted from mid grey."""

    def read(self, bits: Bits, plane: int, values: list[int], position: int, high: int) -> int:
        """Fill in values from this position on, and return the position reached."""

    def pixels(self, plane: int, values: NDArray[np.int32], detail: int) -> NDArray[np.uint8]: ...


def coding_of(layout: Layout) -> Coding:
    return _Jpeg(layout) if layout.planes else _Quadtree()


class _Jpeg:
    def __init__(self, layout: Layout) -> None:
        self._quantisers = [quantiser for quantiser, _ in layout.planes]
        try:
            self._tables = [lookup(table, False).tolist() for _, table in layout.planes]
        except ValueError as error:
            raise malformed(str(error)) from None

    def read(self, bits: Bits, plane: int, values: list[int], position: int, high: int) -> int:
        table, ahead, at = self._tables[plane], bits.ahead, bits.at
        while position < high:
            entry = table[ahead[at] >> 6]
            if not entry & 31:
                entry = table[entry + (ahead[at] & 63)]
            at += entry & 31
            position += entry >> 9
            if not entry or 64 < position <= END_OF_BLOCK:
                raise malformed("a block is damaged")
            if size := entry >> 5 & 15:
                value = ahead[at - size] >> 16 - size
                values[position - 1] = value if value >> size - 1 else value + 1 - (1 << size)
        bits.at = at
        return position

    def pixels(self, plane: int, values: NDArray[np.int32], detail: int) -> NDArray[np.uint8]:
        return inverse_dct(values, self._quantisers[plane])


class _Quadtree:
    def read(self, bits: Bits, plane: int, values: list[int], position: int, high: int) -> int:
        for first in range(position, high, 4):
            parent = values[first >> 2]
            three = [parent + bits.signed(DIFFERENCE_ORDER) for _ in range(3)]
            fourth = 4 * parent - sum(three) + bits.signed(REMAINDER_ORDER)
            values[first : first + 4] = [*three, fourth]
            bits.check()
        return high

    def pixels(self, plane: int, values: NDArray[np.int32], detail: int) -> NDArray[np.uint8]:
        nodes = np.zeros((1, 1), np.intp)
        while len(nodes) < detail:
            nodes = np.kron(4 * nodes, np.ones((2, 2), np.intp))
            nodes += np.tile([[1, 2], [3, 4]], (len(nodes) // 2, len(nodes) // 2))
        nodes = nodes.repeat(8 // detail, 0).repeat(8 // detail, 1)
        return (values[:, nodes] + 128).clip(0, 255).astype(np.uint8)


# For each of a block's coefficients in the order of the scan, its place row by row.
_ZIGZAG = sorted(
    range(64),
    key=lambda at: (at // 8 + at % 8, at // 8 if (at // 8 + at % 8) % 2 else at % 8),
)
_ROW_BY_ROW = np.argsort(_ZIGZAG)
# Loeffler's flow graph rounds only at its end, so its 13-bit constants fold into one matrix. These
# are the first four outputs; the other four mirror them, with the odd inputs negated.
_HALF = np.array(
    [
        [8192, 11363, 10703, 9633, 8192, 6437, 4433, 2260],
        [8192, 9633, 4433, -2259, -8192, -11362, -10704, -6436],
        [8192, 6437, -4433, -11362, -8192, 2261, 10704, 9633],
        [8192, 2260, -10703, -6436, 8192, 9633, -4433, -11363],
    ],
    dtype=np.float64,
)
_PASS = np.vstack([_HALF, _HALF[::-1] * [1, -1, 1, -1, 1, -1, 1, -1]])


def inverse_dct(coefficients: NDArray[np.int32], quantiser: bytes) -> NDArray[np.uint8]:
    """The inverse DCT, from rows of 64 coefficients to 8×8 blocks.

    It repeats the integer arithmetic of libjpeg's default, so that the pixels match libjpeg's.
    Doubles hold all of these integers exactly.
    """
    scaled = coefficients * np.frombuffer(quantiser, np.uint8).astype(np.float64)
    blocks = scaled[:, _ROW_BY_ROW].reshape(-1, 8, 8)
    columns = np.floor(_PASS @ blocks / 2**11 + 0.5)
    pixels: NDArray[np.float64] = np.floor(columns @ _PASS.T / 2**18 + 128.5)
    return pixels.clip(0, 255).astype(np.uint8)

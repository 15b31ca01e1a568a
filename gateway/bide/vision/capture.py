"""The parts of one frame that the gateway has received. Tiles of different frames never mix."""

from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np
from numpy.typing import NDArray

from bide.vision.arrays import Pixels, Thumbnail, Tiles
from bide.vision.codings import Bits, Coding
from bide_node.camera import wire

Blocks = NDArray[np.intp]


@dataclass(frozen=True)
class Stream:
    """What a camera has announced."""

    boot: int
    every_ms: int
    levels: int
    is_independent: bool
    layout: wire.Layout
    coding: Coding

    def detail_at(self, level: int) -> int:
        return wire.DETAILS[self.levels][level]

    def level_for(self, detail: float) -> int:
        """The lowest level that gives `detail` samples across a tile, or else the highest."""
        levels = range(1, self.levels)
        return next((each for each in levels if self.detail_at(each) >= detail), self.levels)


@dataclass
class Capture:
    """One frame: its thumbnail, and the detail that has been fetched for each block so far."""

    stream: Stream
    frame: int
    time_ms: int
    # The size of the sensor's own frame.
    whole_bytes: int
    # In grey levels: the thumbnail may be off by this much.
    deadband: float
    # In the layout's steps from mid grey.
    means: NDArray[np.int32]

    @cached_property
    def thumbnail(self) -> Thumbnail:
        return self._grey(self.means)

    @property
    def exact_thumbnail(self) -> Thumbnail:
        """The thumbnail, with the exact means of the tiles that were fetched."""
        return self._grey(self._values[: self.stream.layout.tiles, 0])

    @cached_property
    def levels(self) -> NDArray[np.int8]:
        """The level of each block. Chroma has no thumbnail, and starts at 0."""
        levels = np.zeros(self.stream.layout.blocks, np.int8)
        levels[: self.stream.layout.tiles] = 1
        return levels

    @cached_property
    def _values(self) -> NDArray[np.int32]:
        layout = self.stream.layout
        values = np.zeros((layout.blocks, layout.values_at(wire.FULL_DETAIL)), np.int32)
        values[: layout.tiles, 0] = self.means
        return values

    @cached_property
    def _positions(self) -> NDArray[np.int16]:
        """The next coefficient of each block. A code may reach past the end of its level."""
        return np.ones(self.stream.layout.blocks, np.int16)

    def chroma_of(self, tiles: Blocks) -> Blocks:
        """A row for Cb and one for Cr, with each tile's block. There are no rows without colour."""
        layout = self.stream.layout
        rows, columns = np.divmod(tiles, layout.columns)
        groups = rows // layout.down * (layout.columns // layout.across) + columns // layout.across
        planes = np.arange(2 if layout.has_colour else 0)[:, None]
        return np.asarray(layout.tiles + planes * layout.groups + groups, np.intp)

    def refine(self, blocks: Blocks, have: int, want: int, colour: int, data: bytes) -> None:
        """Raise these blocks from level `have` to `want`. Damaged data is a WireError."""
        stream, layout, bits = self.stream, self.stream.layout, Bits(data)
        counts = [layout.values_at(detail) for detail in wire.DETAILS[stream.levels]]
        rows, positions = self._values[blocks].tolist(), self._positions[blocks].tolist()
        mean = 0
        for at, (block, values) in enumerate(zip(blocks.tolist(), rows, strict=True)):
            plane = 0 if block < layout.tiles else 1 + (block - layout.tiles) // layout.groups
            if plane or not have:
                values[0] = mean = mean + bits.signed(wire.DIFFERENCE_ORDER)
                positions[at] = 1
            elif have == 1:
                values[0] += bits.signed(wire.REMAINDER_ORDER)
            high = counts[colour if plane else want]
            positions[at] = stream.coding.read(bits, plane, values, positions[at], high)
            bits.check()
        bits.finish()
        self._values[blocks], self._positions[blocks] = rows, positions
        # Chroma is shared, and a neighbour may have had more of it fetched.
        of_colour = np.maximum(colour, self.levels[blocks])
        self.levels[blocks] = np.where(blocks < layout.tiles, want, of_colour)

    def pixels(self, tiles: Tiles, level: int) -> Pixels:
        """Y, Cr and Cb of these tiles, which are all at this level, row by row."""
        layout, coding, blocks = self.stream.layout, self.stream.coding, np.flatnonzero(tiles)
        detail = self.stream.detail_at(level)
        out = np.full((len(blocks), 8, 8, 3), 128, np.uint8)
        out[..., 0] = coding.pixels(0, self._values[blocks], detail)
        if layout.has_colour:
            rows, columns = np.divmod(blocks, layout.columns)
            down = _stretching(layout.down)[rows % layout.down]
            across = _stretching(layout.across)[columns % layout.across].swapaxes(1, 2)
            for plane, of_tiles in enumerate(self.chroma_of(blocks), 1):
                chroma = coding.pixels(plane, self._values[of_tiles], detail)
                out[..., 3 - plane] = down @ chroma @ across + 0.5
        return out

    def _grey(self, means: NDArray[np.int32]) -> Thumbnail:
        layout = self.stream.layout
        grey = means.reshape(layout.rows, layout.columns) * (layout.step / 8) + 128
        return np.asarray(grey.clip(0, 255), np.float64)


@cache
def _stretching(times: int) -> NDArray[np.float64]:
    """For each tile along a chroma block, the weights that interpolate its 8 samples linearly."""
    places = ((np.arange(8 * times) + 0.5) / times - 0.5).clip(0, 7)
    weights = np.maximum(0, 1 - abs(places[:, None] - np.arange(8)))
    return np.asarray(weights.reshape(times, 8, 8), np.float64)

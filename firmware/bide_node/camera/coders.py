"""A frame in the ring, and the two ways to index it and cut it into levels."""

import sys
from array import array

from bide_node.camera.header import Header
from bide_node.camera.huffman import lookup
from bide_node.camera.limits import MAX_JPEG_BYTES, MAX_TILES, SLACK_BYTES
from bide_node.camera.wire import Layout

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    Numbers = array[int]


def choose_loops(viper: bool = True) -> "Any":
    if viper and sys.implementation.name == "micropython":
        try:
            from bide_node.camera import viper as loops

            return loops
        except (ImportError, SyntaxError, ValueError):
            # viper.py is absent, this build has no native code, or the .mpy is for another chip.
            pass
    from bide_node.camera import plain

    return plain


class Slot:
    """One frame of the ring. Its buffers are reused, and grow only when a frame does not fit."""

    def __init__(self) -> None:
        # None until the frame's thumbnail has gone out.
        self.frame: int | None = None
        self.data = bytearray()
        self.starts = array("i")
        self.means = array("H")
        # The thumbnail as the gateway had it after this frame.
        self.known = array("H")

    def fit(self, layout: Layout, data_bytes: int, spare_bytes: int) -> None:
        if len(self.data) < data_bytes:
            self.data = bytearray()
            self.data = bytearray(data_bytes + spare_bytes)
        if len(self.means) < layout.blocks:
            self.means = array("H", bytes(2 * layout.blocks))
        if len(self.known) != layout.tiles:
            self.known = array("H", bytes(2 * layout.tiles))
        if layout.planes and len(self.starts) < layout.blocks:
            self.starts = array("i", bytes(4 * layout.blocks))


class JpegCoder:
    """Finds each block in a JPEG's scan, and copies out the coefficients that a level needs."""

    def __init__(self, header: Header, loops: "Any") -> None:
        self.header = header
        self.layout = layout = header.layout
        self._loops = loops
        self._tables = array("H")
        self._places_of_tables: dict[tuple[bytes, bool], int] = {}
        self._ac = [self._add(table, False) for _, table in layout.planes]
        planes = [0] * (layout.across * layout.down) + ([1, 2] if layout.has_colour else [])
        plan = [layout.groups, len(planes), header.restart_groups or layout.groups, 0, 0, 0]
        for plane in planes:
            plan += [plane, self._add(header.dc_tables[plane], True), self._ac[plane]]
        self._plan = array("i", plan)
        self._places = _places(layout)

    def index(self, frame: memoryview, header: Header, slot: Slot) -> None:
        if len(frame) > MAX_JPEG_BYTES:
            raise ValueError("it is larger than 1 MB")
        slot.fit(self.layout, len(frame) + SLACK_BYTES, len(frame) // 2)
        length = self._loops.unstuff(header.scan_at, 0, frame, len(frame), slot.data)
        if length < 0:
            raise ValueError("it is cut short")
        tables = self._tables, self._plan, self._places
        if not self._loops.scan(0, 0, slot.data, *tables, slot.starts, slot.means, 8 * length):
            raise ValueError("its scan is damaged")

    def cut(self, slot: Slot, first: int, end: int, band: "tuple[int, int]", *cursor: "Any") -> int:
        layout = self.layout
        ac = self._ac[0 if first < layout.tiles else 1 + (first - layout.tiles) // layout.groups]
        source = slot.data, self._tables, ac, slot.starts, slot.means, slot.known
        return int(self._loops.cut_blocks(first, end, *band, *source, *cursor))

    def _add(self, table: bytes, is_dc: bool) -> int:
        if (table, is_dc) not in self._places_of_tables:
            self._places_of_tables[table, is_dc] = len(self._tables)
            self._tables.extend(lookup(table, is_dc))
        return self._places_of_tables[table, is_dc]


class GreyCoder:
    """Codes each tile of a raw grey frame as a quadtree of means, one depth for each level."""

    def __init__(self, width: int, height: int, loops: "Any") -> None:
        self.layout = Layout(width, height, 1, 1, [])
        if width % 8 or height % 8 or min(width, height) < 8 or self.layout.tiles > MAX_TILES:
            raise ValueError("a grey frame's sides must be multiples of 8, up to 1920x1080")
        self._loops = loops
        self._tree = array("H", range(self.layout.values_at(8)))

    def index(self, frame: memoryview, slot: Slot) -> None:
        layout = self.layout
        if len(frame) != 64 * layout.tiles:
            raise ValueError("its length does not fit its size")
        slot.fit(layout, len(frame), 0)
        slot.data[: len(frame)] = frame
        self._loops.average(slot.data, layout.columns, layout.tiles, slot.means)

    def cut(self, slot: Slot, first: int, end: int, band: "tuple[int, int]", *cursor: "Any") -> int:
        source = slot.data, self.layout.columns, self._tree, slot.known
        return int(self._loops.cut_trees(first, end, *band, *source, *cursor))


def _places(layout: Layout) -> "Numbers":
    """Each block's number, in the order in which the scan meets them."""
    across, down, columns = layout.across, layout.down, layout.columns
    within = [row * columns + column for row in range(down) for column in range(across)]
    places = array("i", bytes(4 * layout.blocks))
    at = 0
    for group in range(layout.groups):
        row, column = divmod(group * across, columns)
        blocks = [row * down * columns + column + each for each in within]
        if layout.has_colour:
            blocks += [layout.tiles + group, layout.tiles + layout.groups + group]
        for block in blocks:
            places[at] = block
            at += 1
    return places

"""What both sides know of a camera's messages. See docs/reference/cameras.md."""

from bide_node.camera.limits import MAX_TILES
from bide_node.codec import Reader, malformed, put

UP_TOPIC = "bide/camera/up/"
DOWN_TOPIC = "bide/camera/down/"

LAYOUT, CHANGES, TILES, EXPIRED, REFUSED = 5, 6, 7, 8, 9
REQUEST, RESTART, CAPTURE = 10, 11, 12

# Added to a tile's mean, which is counted from mid grey, so that it is never negative.
MID_GREY = 2048
FULL_DETAIL = 8
# For each number of levels, the samples across a tile's 8 pixels at each level. Level 0 has none.
DETAILS = {
    2: (0, 1, 8),
    3: (0, 1, 4, 8),
    4: (0, 1, 2, 4, 8),
    5: (0, 1, 2, 4, 6, 8),
    6: (0, 1, 2, 3, 4, 6, 8),
    7: (0, 1, 2, 3, 4, 5, 6, 8),
    8: (0, 1, 2, 3, 4, 5, 6, 7, 8),
}
MAX_GREY_LEVELS = 4
# The orders of the Exp-Golomb codes.
SKIP_ORDER, REMAINDER_ORDER, DIFFERENCE_ORDER = 0, 0, 2


class Layout:
    """A frame's shape. `planes` holds a JPEG's quantiser and AC table for each; raw grey has none.

    Blocks are numbered row by row: the luma's, which are the tiles, and then each chroma plane's.
    """

    def __init__(
        self, width: int, height: int, across: int, down: int, planes: "list[tuple[bytes, bytes]]"
    ) -> None:
        self.width, self.height = width, height
        # `across` times `down` tiles share one block of each chroma plane.
        self.across, self.down = across, down
        self.planes = planes
        self.columns = -(-width // (8 * across)) * across
        self.rows = -(-height // (8 * down)) * down
        self.tiles = self.columns * self.rows
        self.groups = self.tiles // (across * down)
        self.has_colour = len(planes) > 1
        self.blocks = self.tiles + (2 * self.groups if self.has_colour else 0)
        # A unit of a tile's mean, in eighths of a grey level.
        self.step = planes[0][0][0] if planes else 8

    def values_at(self, detail: int) -> int:
        """How many JPEG coefficients, or nodes of a raw tile's quadtree, this detail needs."""
        if not self.planes:
            return (4 * detail * detail - 1) // 3 if detail else 0
        return 64 if detail == FULL_DETAIL else detail * (detail + 1) // 2

    def pack(self) -> bytes:
        out = bytearray()
        put(out, self.width, self.height, self.across, self.down)
        for quantiser, table in self.planes:
            put(out, len(table))
            out.extend(quantiser + table)
        return bytes(out)

    @classmethod
    def unpack(cls, reader: Reader) -> "Layout":
        width, height = reader.number(1), reader.number(1)
        across, down = reader.number(1, 2), reader.number(1, 2)
        planes = []
        while reader.more():
            length = reader.number()
            planes.append((reader.take(64), reader.take(length)))
        layout = cls(width, height, across, down, planes)
        if layout.tiles > MAX_TILES or len(planes) not in (0, 1, 3) or not layout.step:
            raise malformed("no camera has this layout")
        return layout

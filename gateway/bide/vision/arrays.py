"""The arrays that the analysis passes about, and boxes in a picture."""

from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

# One value for each 8×8 tile, in rows and columns.
Tiles = NDArray[np.bool_]
Thumbnail = NDArray[np.float64]
Pixels = NDArray[np.uint8]


class Box(NamedTuple):
    """In pixels of the whole picture."""

    x: int
    y: int
    width: int
    height: int

    @property
    def area(self) -> int:
        return self.width * self.height

    @property
    def pixels(self) -> tuple[slice, slice]:
        return slice(self.y, self.y + self.height), slice(self.x, self.x + self.width)

    @property
    def tiles(self) -> tuple[slice, slice]:
        rows, columns = (slice(each.start // 8, -(-each.stop // 8)) for each in self.pixels)
        return rows, columns

    def moved(self, x: int, y: int) -> "Box":
        return Box(self.x + x, self.y + y, self.width, self.height)

    def grown(self, x: int, y: int) -> "Box":
        """A box that is larger by this much on each side."""
        return Box(self.x - x, self.y - y, self.width + 2 * x, self.height + 2 * y)

    def within(self, other: "Box") -> "Box":
        x, y = max(self.x, other.x), max(self.y, other.y)
        right = min(self.x + self.width, other.x + other.width)
        bottom = min(self.y + self.height, other.y + other.height)
        return Box(x, y, max(0, right - x), max(0, bottom - y))

    def around(self, other: "Box") -> "Box":
        x, y = min(self.x, other.x), min(self.y, other.y)
        right = max(self.x + self.width, other.x + other.width)
        bottom = max(self.y + self.height, other.y + other.height)
        return Box(x, y, right - x, bottom - y)

    def overlap(self, other: "Box") -> float:
        """Intersection over union."""
        shared = self.within(other).area
        return shared / (self.area + other.area - shared)


def merged(boxes: list[Box]) -> list[Box]:
    """Join overlapping boxes until none overlaps another."""
    apart: list[Box] = []
    for box in boxes:
        while touched := next((each for each in apart if each.within(box).area), None):
            apart.remove(touched)
            box = box.around(touched)
        apart.append(box)
    return apart


def patches(tiles: Tiles, holding: Tiles) -> list[Box]:
    """A box around each connected patch of `tiles` that includes a tile of `holding`."""
    _, labels, stats, _ = cv2.connectedComponentsWithStats(tiles.astype(np.uint8))
    return [Box(*(8 * stats[label, :4]).tolist()) for label in np.unique(labels[holding & tiles])]


def taller(tiles: Tiles, pixels: int) -> Tiles:
    """The tiles that lie in a connected patch of more than this height."""
    _, labels, stats, _ = cv2.connectedComponentsWithStats(tiles.astype(np.uint8))
    return tiles & np.isin(labels, np.flatnonzero(8 * stats[:, cv2.CC_STAT_HEIGHT] > pixels))


def around(tiles: Tiles, reach: int) -> Tiles:
    """These tiles, and every tile within `reach` tiles of one of them."""
    return np.asarray(cv2.dilate(tiles.astype(np.uint8), np.ones((2 * reach + 1,) * 2)) > 0)


def neighbours(tiles: Tiles) -> NDArray[np.uint8]:
    """How many are set in the 3×3 tiles around each, itself included."""
    counts = cv2.boxFilter(
        tiles.astype(np.uint8), -1, (3, 3), normalize=False, borderType=cv2.BORDER_CONSTANT
    )
    return np.asarray(counts, np.uint8)


def to_jpeg(rgb: Pixels) -> bytes:
    bgr = cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR) if rgb.ndim == 3 else rgb
    return cv2.imencode(".jpg", bgr, (cv2.IMWRITE_JPEG_QUALITY, 90))[1].tobytes()

"""The gateway's copy of a camera's picture, and which of its tiles a new thumbnail makes stale.

The canvas also keeps the scene's background. When a person walks on, the tiles that they uncover
are restored from the background and need not be fetched again.
"""

import math
from collections.abc import Mapping

import cv2
import numpy as np

from bide.core.globs import matches
from bide.vision.arrays import Pixels, Thumbnail, Tiles, neighbours
from bide.vision.capture import Capture
from bide.vision.change import Light, differing
from bide.vision.config import Area
from bide_node.camera.wire import FULL_DETAIL, Layout

# A tile that has not changed for this many frames becomes background.
_SETTLED_FRAMES = 15
# In grey levels. A smaller change of light is left until it has added up.
_LEAST_RELIGHTING = 2
# Each adjustment for light adds noise and rounding error, or "wear". Past this, fetch a tile again.
_MOST_WEAR = 0.6
_WEAR_OF_ROUNDING = 0.01


class _Layer:
    def __init__(self, rows: int, columns: int) -> None:
        self.image = np.full((8 * rows, 8 * columns, 3), (0, 128, 128), np.uint8)
        self.tiles = self.image.reshape(rows, 8, columns, 8, 3).swapaxes(1, 2)
        self.means = np.zeros((rows, columns))
        self.detail = np.zeros((rows, columns), np.int8)
        self.wear = np.zeros((rows, columns))

    def copy(self, other: "_Layer", tiles: Tiles) -> None:
        for name in ("tiles", "means", "detail", "wear"):
            getattr(self, name)[tiles] = getattr(other, name)[tiles]

    def relight(self, light: Light) -> None:
        table = light.on(np.arange(256.0)).round().astype(np.uint8)
        self.image[..., 0] = table[self.image[..., 0]]
        self.tiles[self.detail == 0] = (0, 128, 128)
        self.means = light.on(self.means)
        self.wear += abs(math.log(light.gain)) + _WEAR_OF_ROUNDING

    def lacks(self, detail: int) -> Tiles:
        return (self.detail < detail) | (self.wear > _MOST_WEAR)


class Canvas:
    """The picture as it is now known, and the background behind whatever moves in it."""

    def __init__(self, layout: Layout, masked: Tiles, private: Tiles) -> None:
        self.width, self.height = layout.width, layout.height
        self.visible = ~private
        self.watched = ~masked & ~private
        # Tiles that are not as in the background, or lie beside such a one.
        self.foreground = np.zeros_like(masked)
        # Tiles that look different from when the stages last saw them.
        self.unseen = np.zeros_like(masked)
        self._shown = _Layer(layout.rows, layout.columns)
        self._background = _Layer(layout.rows, layout.columns)
        self._covers_background = np.zeros_like(masked)
        self._still_frames = np.zeros(masked.shape, np.int64)

    def follow(self, thumbnail: Thumbnail, threshold: float, detail: int) -> Tiles:
        """Update the tiles that need no fetching, and return those that do."""
        shown, background = self._shown, self._background
        self._relight(thumbnail)
        stale = self._near(differing(shown.means, thumbnail, threshold))
        self._still_frames = np.where(stale, 0, self._still_frames + 1)
        background.copy(shown, self._covers_background & (self._still_frames == _SETTLED_FRAMES))
        self._covers_background &= self._still_frames < _SETTLED_FRAMES
        self.foreground = self._near(differing(background.means, thumbnail, threshold))
        uncovered = (stale | self._covers_background) & ~self.foreground & ~background.lacks(detail)
        shown.copy(background, uncovered)
        self._covers_background &= ~uncovered
        self.unseen |= uncovered
        return (stale & ~uncovered | shown.lacks(detail)) & self.visible

    def paint(self, capture: Capture, tiles: Tiles) -> None:
        """Show these tiles as the capture has them, whatever level that is."""
        shown, layout = self._shown, capture.stream.layout
        levels = capture.levels[: layout.tiles].reshape(tiles.shape)
        is_new = tiles & (self._background.detail <= 1)
        self.unseen |= is_new | tiles & (self._still_frames == 0)
        for level in np.unique(levels[tiles]).tolist():
            alike = tiles & (levels == level)
            shown.tiles[alike] = capture.pixels(alike, level)
            shown.detail[alike] = capture.stream.detail_at(level)
        shown.means[tiles], shown.wear[tiles] = capture.exact_thumbnail[tiles], 0
        is_background = is_new | tiles & ~self.foreground & (self._still_frames > 0)
        self._background.copy(shown, is_background)
        self._covers_background[tiles] = ~is_background[tiles]
        self._still_frames[self._covers_background] %= _SETTLED_FRAMES

    def sketch(self, capture: Capture, tiles: Tiles) -> None:
        """Show the thumbnail in place of tiles that did not come. They stay wanted."""
        grey = capture.thumbnail[tiles]
        self._shown.tiles[tiles, :, :, 0] = grey.round()[:, None, None]
        self._shown.means[tiles], self._shown.detail[tiles] = grey, 1
        self._covers_background |= tiles
        self.unseen |= tiles

    @property
    def coarse_ground(self) -> Tiles:
        """Tiles that show the background, and in less than full detail."""
        return ~self.foreground & (self._still_frames > 0) & self._shown.lacks(FULL_DETAIL)

    @property
    def is_known(self) -> Tiles:
        """Tiles whose background is known, so that a new object there can be detected."""
        return self._background.detail > 1

    @property
    def image(self) -> Pixels:
        """Y, Cr and Cb. It changes with the next paint."""
        return self._shown.image[: self.height, : self.width]

    def _near(self, tiles: Tiles) -> Tiles:
        """Add the neighbours, since an object's edge enters a tile before its mean changes."""
        return (neighbours(tiles & self.watched) > 0) & self.watched

    def _relight(self, thumbnail: Thumbnail) -> None:
        known = self.watched & (self._shown.detail > 0)
        means = self._shown.means[known]
        light = Light.between(means, thumbnail[known])
        if known.any() and abs(light.on(means) - means).mean() >= _LEAST_RELIGHTING:
            self._shown.relight(light)
            self._background.relight(light)


def to_rgb(image: Pixels) -> Pixels:
    return np.asarray(cv2.cvtColor(image, cv2.COLOR_YCrCb2RGB), np.uint8)


def covered(areas: Mapping[str, tuple[Area, ...]], camera: str, layout: Layout) -> Tiles:
    """Every tile that one of this camera's configured areas touches."""
    pixels = np.zeros((8 * layout.rows, 8 * layout.columns), np.uint8)
    size = np.array([layout.width, layout.height])
    for area in (area for glob in areas if matches(camera, glob) for area in areas[glob]):
        corners = np.reshape(area, (-1, 2)) * size
        if len(corners) == 2:
            (left, top), (right, bottom) = np.floor(corners[0]), np.ceil(corners[1])
            pixels[int(top) : int(bottom), int(left) : int(right)] = 1
        else:
            cv2.fillPoly(pixels, [corners.round().astype(np.int32)], (1,))
    return np.asarray(pixels.reshape(layout.rows, 8, layout.columns, 8).any(axis=(1, 3)))

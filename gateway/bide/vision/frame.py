"""What a stage sees of a frame, and how it asks for more. Users' stages rely on this."""

from collections.abc import Callable, Mapping

import numpy as np

from bide.vision.arrays import Box, Pixels, Tiles, patches
from bide.vision.canvas import Canvas, to_rgb
from bide.vision.capture import Capture
from bide.vision.fetcher import Fetcher
from bide_node.camera.wire import FULL_DETAIL

Stage = Callable[["Frame"], Mapping[str, float | None] | None]

# A person fills about a third of a detector's box.
_OCCUPIED_SHARE = 0.25


class Frame:
    def __init__(self, camera: str, capture: Capture, canvas: Canvas, fetcher: Fetcher) -> None:
        self.camera = camera
        self.time_ms = capture.time_ms
        self.whole = Box(0, 0, canvas.width, canvas.height)
        # Boxes around whatever looks different from the last frame that the stages saw.
        self.changes: list[Box] = []
        # What the stages before have found and reported, by field.
        self.found: dict[str, list[Box]] = {}
        self.values: dict[str, float | None] = {}
        self.kept: dict[str, Pixels] = {}
        self._capture = capture
        self._canvas = canvas
        self._fetcher = fetcher

    def fetch(self, box: Box | None = None, detail: float = FULL_DETAIL) -> bool:
        """Fetch a box at `detail` eighths of the resolution. False if some did not come in time."""
        tiles = np.zeros_like(self._canvas.visible)
        tiles[self._inside(box).tiles] = True
        # Colour needs less detail than brightness, so its means suffice below the last level.
        stream = self._capture.stream
        colour = stream.levels if stream.level_for(detail) == stream.levels else 1
        return not self.fetch_tiles(tiles, detail, colour).any()

    def grey(self, box: Box | None = None) -> Pixels:
        return self._canvas.image[self._inside(box).pixels][..., 0].copy()

    def rgb(self, box: Box | None = None) -> Pixels:
        return to_rgb(self._canvas.image[self._inside(box).pixels])

    def is_watched(self, box: Box) -> bool:
        """Whether its middle lies outside the masks."""
        x, y, width, height = self._inside(box)
        return bool(
            width * height and self._canvas.watched[y + height // 2 >> 3, x + width // 2 >> 3]
        )

    def is_occupied(self, box: Box) -> bool:
        """Whether much of the box differs from the background that the gateway knows."""
        tiles = self._canvas.foreground[self._inside(box).tiles]
        return bool(tiles.size and tiles.mean() >= _OCCUPIED_SHARE)

    def keep(self, field: str, picture: Pixels) -> None:
        """Store this RGB or grey picture, and send it with the alarms of rules on that field."""
        if picture.dtype != np.uint8 or not picture.size or picture.shape[2:] not in ((), (3,)):
            raise ValueError("keep takes a picture as rgb or grey give it")
        self.kept[field] = picture

    def fetch_tiles(self, tiles: Tiles, detail: float, colour: int = 1) -> Tiles:
        """Fetch these tiles, and return those that did not come."""
        tiles = tiles & self._canvas.visible
        if not tiles.any():
            return tiles
        level = self._capture.stream.level_for(detail)
        arrived = self._fetcher.fetch(self._capture, tiles, level, colour)
        self._canvas.paint(self._capture, arrived)
        return tiles & ~arrived

    def note_changes(self) -> None:
        canvas = self._canvas
        unseen, canvas.unseen = canvas.unseen & canvas.watched, np.zeros_like(canvas.unseen)
        boxes = map(self._inside, patches(unseen | canvas.foreground, unseen))
        self.changes = [box for box in boxes if box.area]

    def _inside(self, box: Box | None) -> Box:
        return self.whole if box is None else Box(*map(int, box)).within(self.whole)

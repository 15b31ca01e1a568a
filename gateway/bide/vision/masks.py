"""The areas of a camera's picture that the configuration sets apart, as tiles."""

from collections.abc import Mapping

import cv2
import numpy as np

from bide.core.globs import matches
from bide.vision.arrays import Tiles
from bide.vision.config import Area
from bide_node.camera.wire import Layout


def covered(areas: Mapping[str, tuple[Area, ...]], camera: str, layout: Layout) -> Tiles:
    """Every tile that an area touches."""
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

"""Finds upright people with OpenCV's HOG detector, around what has changed only."""

from functools import cache

import cv2
import numpy as np

from bide.vision.arrays import Box, Pixels, merged
from bide.vision.frame import Frame
from bide.vision.persons.tracker import Detection

_WINDOW_WIDTH, _WINDOW_HEIGHT = 64, 128
# The window fits a person about 100 pixels tall, so a small patch is enlarged before the search.
_ENLARGEMENT = 2
# The heights of a small patch. A lower one cannot hold a person even when it is enlarged.
_SMALL_PATCH = range(40, 200)
# HOG's weight is the distance from its decision boundary, and 1 is the classifier's margin.
_SURE_ABOVE_LEAST = 1.0
# In grey levels. HOG ignores contrast, so it also finds figures in the noise of a plain surface.
_LEAST_CONTRAST = 6


@cache
def _detector() -> cv2.HOGDescriptor:
    detector = cv2.HOGDescriptor()
    detector.setSVMDetector(np.asarray(cv2.HOGDescriptor.getDefaultPeopleDetector()))
    return detector


def find_persons(picture: Pixels) -> list[tuple[float, Box]]:
    """Each detection with its weight, the surest first."""
    # OpenCV reads beyond a picture that is smaller than its window.
    if picture.shape[0] < _WINDOW_HEIGHT or picture.shape[1] < _WINDOW_WIDTH:
        return []
    boxes, weights = _detector().detectMultiScale(
        picture, winStride=(8, 8), padding=(8, 8), scale=1.05
    )
    found = zip(np.ravel(weights).tolist(), boxes, strict=True)
    return sorted(((weight, Box(*map(int, box))) for weight, box in found), reverse=True)


class Hog:
    """The detector that needs no download."""

    def __init__(self, least_weight: float) -> None:
        self._least_weight = least_weight

    def __call__(self, frame: Frame, patches: list[Box]) -> list[Detection]:
        large = [patch for patch in patches if patch.height >= _SMALL_PATCH.stop]
        small = [patch for patch in patches if patch.height in _SMALL_PATCH]
        found = _search(frame, small, _ENLARGEMENT) + _search(frame, large, 1)
        return [
            Detection(box, is_sure=weight >= self._least_weight + _SURE_ABOVE_LEAST)
            for weight, box in sorted(found, reverse=True)
            if weight >= self._least_weight and frame.grey(box).std() >= _LEAST_CONTRAST
        ]


def _search(frame: Frame, patches: list[Box], enlargement: int) -> list[tuple[float, Box]]:
    found = []
    for region in merged([_with_room(patch, frame.whole, enlargement) for patch in patches]):
        size = region.width * enlargement, region.height * enlargement
        picture = np.asarray(cv2.resize(frame.grey(region), size), np.uint8)
        for weight, enlarged in find_persons(picture):
            box = Box(*(each // enlargement for each in enlarged))
            found.append((weight, box.moved(region.x, region.y)))
    return found


def _with_room(box: Box, whole: Box, enlargement: int) -> Box:
    """The detector's window has a margin around the person, and is half as wide as it is high."""
    height = max(_WINDOW_HEIGHT // enlargement, box.height) * 4 // 3
    width = max(box.width + _WINDOW_WIDTH // 2 // enlargement, height * 5 // 8)
    room = box.grown((width - box.width) // 2, (height - box.height) // 2)
    x = max(0, min(room.x, whole.width - room.width))
    y = max(0, min(room.y, whole.height - room.height))
    return Box(x, y, room.width, room.height).within(whole)

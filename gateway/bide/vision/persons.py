"""Counts upright people with OpenCV's HOG detector, around what has changed only."""

from functools import cache

import cv2
import numpy as np

from bide.vision.arrays import Box, Pixels, merged
from bide.vision.frame import Frame

_WINDOW_WIDTH, _WINDOW_HEIGHT = 64, 128
# Two boxes that share this much of the smaller are one person.
_SAME_PERSON = 0.65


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


class Persons:
    def __init__(self, confidence: float) -> None:
        self._confidence = confidence
        self._boxes: list[Box] = []

    def __call__(self, frame: Frame) -> dict[str, float]:
        # A person found earlier is still there if that part of the picture has not changed.
        boxes = [box for box in self._boxes if not _touches(box, frame.changes)]
        moved = [box for box in self._boxes if box not in boxes]
        for region in merged([_with_room(box, frame.whole) for box in frame.changes + moved]):
            for weight, inside in find_persons(frame.grey(region)):
                box = inside.moved(region.x, region.y)
                is_new = not any(_are_one(box, other) for other in boxes)
                if weight >= self._confidence and is_new and frame.is_watched(box):
                    boxes.append(box)
        if len(boxes) > len(self._boxes):
            newest = min(boxes, key=lambda box: _touches(box, self._boxes))
            frame.keep("persons", frame.rgb(newest))
        self._boxes = frame.found["persons"] = boxes
        return {"persons": len(boxes)}


def _with_room(box: Box, whole: Box) -> Box:
    """The detector's window has a margin around the person, and is half as wide as it is high."""
    height = max(_WINDOW_HEIGHT, box.height) * 4 // 3
    width = max(box.width + _WINDOW_WIDTH // 2, height * 5 // 8)
    room = box.grown((width - box.width) // 2, (height - box.height) // 2)
    x = max(0, min(room.x, whole.width - room.width))
    y = max(0, min(room.y, whole.height - room.height))
    return Box(x, y, room.width, room.height).within(whole)


def _touches(box: Box, others: list[Box]) -> bool:
    return any(box.within(other).area for other in others)


def _are_one(box: Box, other: Box) -> bool:
    return box.within(other).area >= _SAME_PERSON * min(box.area, other.area)

"""Plays a video through a camera node and the gateway's analysis, and counts what it costs."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import cv2
from msgspec import Struct

from bide.errors import BideError, UsageError
from bide.vision.analysis import View
from bide.vision.arrays import Box, Pixels
from bide.vision.config import CamerasConfig
from bide.vision.persons.hog import find_persons
from bide.vision.stages import load_stages
from bide_tools.simulate.pair import Pair
from bide_tools.simulate.video import as_sensor, luma_of

# HOG's weight is the distance from its decision boundary, and 1 is the classifier's margin.
CONFIDENT = 1.0
_SAME_PLACE = 0.5


class Recall(Struct):
    """HOG's detections in the sensor's frames, and how many it also finds in the gateway's."""

    weight: float
    detections: int = 0
    found_again: int = 0


class CameraCosts(Struct, omit_defaults=True):
    """The bytes, frames and detections of one simulated run."""

    frames: int
    bytes_sent: int
    bytes_up: int
    bytes_down: int
    bytes_jpeg: int
    bytes_gated: int
    # The frames in which each field was above 0.
    frames_with: dict[str, int]
    recall: list[Recall] = []


def simulate(
    frames: Iterable[Pixels],
    settings: dict[str, Any],
    config: CamerasConfig,
    folder: Path,
    *,
    least_width: int | None = None,
    save: Path | None = None,
    recall_every: int = 0,
) -> CameraCosts:
    """The user's stages and faces are looked for from `folder`."""
    stages = load_stages(config, folder)
    try:
        pair = Pair(settings, config, stages)
    except ValueError as error:
        raise UsageError(str(error)) from None
    tally = CameraCosts(0, 0, 0, 0, 0, 0, {})
    tally.recall = [Recall(CONFIDENT), Recall(CONFIDENT / 2)] if recall_every else []
    for number, rgb in enumerate(frames):
        jpeg = as_sensor(rgb)
        if settings.get("format") == "grey":
            grey = luma_of(jpeg)
            outcome = pair.step(grey.tobytes(), (grey.shape[1], grey.shape[0]), least_width)
        else:
            outcome = pair.step(jpeg, None, least_width)
        if not (outcome and outcome.view):
            raise UsageError(f"the node refused frame {number}: {pair.node.last_refusal}")
        if outcome.problems:
            raise BideError(f"frame {number}: {outcome.problems[0]}")
        tally.frames += 1
        tally.bytes_jpeg += len(jpeg)
        tally.bytes_gated += len(jpeg) if outcome.values["motion"] else 0
        for field, value in outcome.values.items():
            tally.frames_with[field] = tally.frames_with.get(field, 0) + ((value or 0) > 0)
        if save:
            _write(outcome.view, save / f"{number:06d}.png")
        if recall_every and not number % recall_every:
            _compare(luma_of(jpeg), outcome.view, tally.recall)
    tally.bytes_up, tally.bytes_down = pair.bytes_up, pair.bytes_down
    tally.bytes_sent = pair.bytes_up + pair.bytes_down
    return tally


def _write(view: View, path: Path) -> None:
    try:
        path.write_bytes(cv2.imencode(".png", view.rgb[..., ::-1])[1].tobytes())
    except OSError as error:
        raise UsageError(f"--save: cannot write {path}: {error.strerror}") from None


def _compare(luma: Pixels, view: View, recalls: list[Recall]) -> None:
    truth = find_persons(luma)
    seen: list[Box] = [box for _, box in find_persons(view.image[..., 0].copy())] if truth else []
    for weight, box in truth:
        for recall in recalls:
            if weight > recall.weight:
                recall.detections += 1
                recall.found_again += any(box.overlap(other) >= _SAME_PLACE for other in seen)

"""Analyses one camera's frames: detects changes, fetches the changed tiles, and runs each stage."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from bide.vision.arrays import Box, Pixels, Tiles, around, taller, to_jpeg
from bide.vision.canvas import Canvas, covered, to_rgb
from bide.vision.capture import Capture
from bide.vision.change import Motion
from bide.vision.config import CamerasConfig
from bide.vision.fetcher import Fetcher, Line
from bide.vision.frame import Frame, Stage
from bide.vision.stages import Maker, describe
from bide_node.camera.wire import FULL_DETAIL

# The detail, in eighths, of the still scene and of a large moving object. Small ones come in full.
_SCENE_DETAIL, _LARGE_DETAIL = 4, 6
# An object taller than this is large. Detectors scale it down, so it needs no full detail.
_LARGE_PIXELS = 192
# A detector's window takes in this many tiles of the background around a small figure.
_GROUND_TILES = 4
_FIELD = re.compile(r"[a-z][a-z0-9_]{0,63}")


@dataclass(frozen=True)
class View:
    """The picture as it was known after a frame. It never changes, so any thread may read it."""

    time_ms: int
    # Y, Cr and Cb.
    image: Pixels
    # The level of each tile in this frame: 1 is the thumbnail alone.
    levels: NDArray[np.int8]
    found: dict[str, list[Box]]

    @property
    def rgb(self) -> Pixels:
        return to_rgb(self.image)

    @cached_property
    def jpeg(self) -> bytes:
        return to_jpeg(self.rgb)


@dataclass
class FrameResult:
    """What the analysis found in one frame."""

    time_ms: int
    values: dict[str, float | None]
    # Whether the frame needed more than its thumbnail, and did not get it.
    is_shed: bool = False
    view: View | None = None
    # JPEGs, by field.
    pictures: dict[str, bytes] = field(default_factory=dict)
    problems: list[str] = field(default_factory=list)


class Analysis:
    """One camera's canvas, motion detector and stages, which last from frame to frame."""

    def __init__(
        self, camera: str, config: CamerasConfig, makers: Mapping[str, Maker], line: Line
    ) -> None:
        self.fetcher = Fetcher(line)
        # The stage that is running now, and the stages to skip.
        self.running: str | None = None
        self.paused: set[str] = set()
        self._camera = camera
        self._config = config
        self._makers = makers
        self._stages: dict[str, Stage] = {}
        self._shape: tuple[int, ...] = ()

    def detect_motion(self, capture: Capture) -> FrameResult:
        """Look at the thumbnail alone. Under overload, this is all that a frame gets."""
        self._fit(capture)
        moved = bool(self._motion.look(capture.thumbnail, self._threshold(capture)).any())
        return FrameResult(capture.time_ms, {"motion": int(moved)}, is_shed=moved)

    def analyse(self, capture: Capture, least_width: int | None = None) -> FrameResult:
        """Fetch what changed and run the stages. `least_width` asks for all of the frame."""
        result, stream = self.detect_motion(capture), capture.stream
        canvas = self._canvas
        frame = Frame(self._camera, capture, canvas, self.fetcher)
        scene_level = stream.level_for(_SCENE_DETAIL)
        whole_level = stream.level_for(FULL_DETAIL * (least_width or 0) / canvas.width)
        least_level = min(scene_level, whole_level) if whole_level > 1 else scene_level
        threshold = self._threshold(capture)
        wanted = canvas.follow(capture.thumbnail, threshold, stream.detail_at(least_level))
        is_whole = whole_level == 1 or frame.fetch(None, stream.detail_at(whole_level))
        missing = self._refresh(frame, wanted)
        result.is_shed = bool(missing.any()) or not is_whole
        if missing.any():
            canvas.sketch(capture, missing)
        else:
            frame.note_changes()
            for name in self._makers:
                if name not in self.paused:
                    self.running = name
                    self._run(name, frame, result)
            self.running = None
        result.pictures = {name: to_jpeg(picture) for name, picture in frame.kept.items()}
        levels = capture.levels[: stream.layout.tiles].reshape(wanted.shape)
        result.view = View(capture.time_ms, canvas.image.copy(), levels, frame.found)
        return result

    def _refresh(self, frame: Frame, wanted: Tiles) -> Tiles:
        """Fetch each tile in the detail that it needs, and return those that did not come."""
        canvas = self._canvas
        moving = wanted & canvas.is_known
        large = moving & taller(moving | canvas.foreground, _LARGE_PIXELS)
        small = moving & ~large
        # These tiles stay in the background, so each is fetched in full only once.
        ground = around(small, _GROUND_TILES) & canvas.coarse_ground & ~wanted
        missing = frame.fetch_tiles(small | ground, FULL_DETAIL) & small
        missing |= frame.fetch_tiles(large, _LARGE_DETAIL)
        return missing | frame.fetch_tiles(wanted & ~moving, _SCENE_DETAIL)

    def _fit(self, capture: Capture) -> None:
        """A camera that restarts keeps its picture, unless its size has changed."""
        layout = capture.stream.layout
        shape = layout.width, layout.height, layout.columns, layout.rows
        if shape != self._shape:
            self._shape = shape
            masked = covered(self._config.masks, self._camera, layout)
            private = covered(self._config.private, self._camera, layout)
            self._canvas = Canvas(layout, masked, private)
            self._motion = Motion(capture.thumbnail, self._canvas.watched)
            self._stages.clear()

    def _threshold(self, capture: Capture) -> float:
        """The least change that counts. Each of two thumbnails may be off by the deadband."""
        return max(self._config.threshold, 2 * capture.deadband)

    def _run(self, name: str, frame: Frame, result: FrameResult) -> None:
        frame.values, kept = dict(result.values), dict(frame.kept)
        try:
            if name not in self._stages:
                self._stages[name] = self._makers[name]()
            values = self._stages[name](frame)
            if not isinstance(values, Mapping | None):
                raise TypeError(f"expected a dictionary of fields or None, got {values!r:.40}")
            for key in (*(values or ()), *frame.kept):
                _check_field(key)
            result.values |= {key: _number(key, value) for key, value in (values or {}).items()}
        except (Exception, SystemExit) as error:
            frame.kept = kept
            result.problems.append(f"the stage {name!r} failed: {describe(error)}")


def _check_field(key: object) -> None:
    if not (isinstance(key, str) and _FIELD.fullmatch(key)):
        raise ValueError(f"the field {key!r} must be lower-case letters, digits and _")
    if key in ("motion", "snapshot"):
        raise ValueError(f"the name {key!r} is Bide's own")


def _number(key: str, value: float | None) -> float | None:
    if value is not None and not math.isfinite(value := float(value)):
        raise ValueError(f"the field {key!r} is {value}; give None where there is no value")
    return value

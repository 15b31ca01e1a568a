"""The [cameras] table of the configuration. It needs nothing from the vision extra."""

import re
from math import hypot, isclose

from msgspec import Struct

from bide.core.globs import matches
from bide.core.times import table_duration
from bide.errors import suggest
from bide.vision.faces.config import FacesConfig

# Left, top, right and bottom, or a polygon's x and y in turn, as shares of the picture.
Area = tuple[float, ...]

OWN_STAGES = ("persons", "faces")
_RANGES = {
    "threshold": (1, 128),
    "person_confidence": (0, 5),
    "stranger_looks": (1, 20),
    "workers": (1, 64),
    "keep_megabytes": (1, 1_000_000),
}


class CamerasConfig(Struct, frozen=True):
    stages: tuple[str, ...] | None = None
    threshold: float = 6
    person_confidence: float = 0.5
    stranger_looks: int = 2
    workers: int = 2
    max_delay: str = "2s"
    keep_for: str = "7d"
    keep_megabytes: int = 500
    # Both by a glob of camera names.
    masks: dict[str, tuple[Area, ...]] = {}
    private: dict[str, tuple[Area, ...]] = {}
    faces: FacesConfig | None = None
    # An ONNX detector for `persons`: a folder, or a repository on Hugging Face. By default, HOG.
    person_model: str | None = None

    def __post_init__(self) -> None:
        for key, (least, most) in _RANGES.items():
            if not least <= getattr(self, key) <= most:
                raise ValueError(f"{key}: expected {least} to {most:,}")
        for key in ("max_delay", "keep_for"):
            table_duration(key, getattr(self, key))
        for key in ("masks", "private"):
            for glob, areas in getattr(self, key).items():
                for area in areas:
                    _check_area(f"{key}.{glob}", area)
        for stage in self.chain:
            if stage not in OWN_STAGES and not re.fullmatch(r".+:[A-Za-z_]\w*", stage):
                raise ValueError(
                    f"stages: {stage!r} is not Bide's own, and yours is written as"
                    f" 'file.py:name'; {suggest(stage, OWN_STAGES)}"
                )
        if len(set(self.chain)) < len(self.chain):
            raise ValueError("stages: one is listed twice")

    @property
    def chain(self) -> tuple[str, ...]:
        """The stages after change detection. Faces need a model, so they must be asked for."""
        if self.stages is not None:
            return self.stages
        return OWN_STAGES if self.faces else ("persons",)

    def privacy_note(self, camera: str) -> str | None:
        """A misspelt name under `private` would otherwise hide nothing, and say nothing."""
        if not self.private or any(matches(camera, glob) for glob in self.private):
            return None
        globs = ", ".join(map(repr, self.private))
        return f"the camera {camera!r} has no private area; [cameras] private is for {globs}"


def _check_area(place: str, area: Area) -> None:
    if len(area) < 4 or len(area) % 2:
        raise ValueError(f"{place}: expected [left, top, right, bottom] or [x1, y1, x2, y2, x3, …]")
    if not all(0 <= share <= 1 for share in area):
        raise ValueError(f"{place}: give shares of the picture, from 0 to 1, and not pixels")
    if len(area) == 4 and (area[0] >= area[2] or area[1] >= area[3]):
        raise ValueError(f"{place}: expected left before right, and top before bottom")
    if len(area) > 4 and _is_a_line(area):
        raise ValueError(f"{place}: the polygon's corners lie on one line, so it covers nothing")


def _is_a_line(polygon: Area) -> bool:
    steps = [
        (x - polygon[0], y - polygon[1]) for x, y in zip(polygon[::2], polygon[1::2], strict=True)
    ]
    far_x, far_y = max(steps, key=lambda step: hypot(*step))
    return all(isclose(x * far_y, y * far_x, abs_tol=1e-9) for x, y in steps)

"""The frames that the demo's camera node plays."""

import logging
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from bide.errors import UsageError
from bide.vision.extra import require_vision

log = logging.getLogger("bide.demo")

QUERY_NAME = "motion"

_SIZE = 640, 480
_EVERY_MS = 250
# The node returns to the first frame after the last.
_MAX_FRAMES = 240


@dataclass(frozen=True)
class Footage:
    """A folder of frames, ready for a camera node."""

    camera: str
    origin: str
    frames: Path
    every_ms: int

    @property
    def query(self) -> str:
        return f"IF motion = 1 FROM '{self.camera}' THEN 'moving'"


def shoot(video: Path | None, folder: Path) -> Footage | None:
    """Write the frames. Without the vision extra, refuse a video and skip the generated scene."""
    try:
        require_vision()
    except UsageError as error:
        if video:
            raise
        log.warning("going on without the camera, as %s", error)
        return None
    from bide_tools.simulate.scene import scene
    from bide_tools.simulate.video import read_video, write_frames

    if video is None:
        write_frames(scene(_SIZE), folder)
        return Footage("camera/generated", "a generated scene", folder, _EVERY_MS)
    frames, period_ms = read_video(video, _SIZE)
    # Frames are left out, so that the video plays at its own speed.
    step = max(1, round(_EVERY_MS / period_ms))
    write_frames(islice(frames, 0, step * _MAX_FRAMES, step), folder)
    return Footage("camera/video", video.name, folder, step * period_ms)

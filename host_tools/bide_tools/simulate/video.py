"""A video's frames, as a camera's sensor would make them."""

import io
import logging
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from bide.errors import UsageError
from bide.vision.arrays import Pixels

log = logging.getLogger(__name__)

SENSOR_QUALITY = 80
_USUAL_PERIOD_MS = 100
# Some containers only estimate their number of frames.
_LEAST_SHARE_READ = 0.9


def read_video(path: Path, size: tuple[int, int]) -> tuple[Iterator[Pixels], int]:
    """Its frames in RGB at this width and height, and the milliseconds between them."""
    try:
        path.open("rb").close()
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from None
    video = cv2.VideoCapture(str(path.absolute()))
    rate = video.get(cv2.CAP_PROP_FPS)
    frames = _frames(video, size, path)
    first = next(frames, None)
    if first is None:
        raise UsageError(f"{path}: it has no frame that OpenCV can read; is it a video?")
    return chain([first], frames), round(1000 / rate) if 0.01 <= rate <= 100 else _USUAL_PERIOD_MS


def _frames(video: cv2.VideoCapture, size: tuple[int, int], path: Path) -> Iterator[Pixels]:
    promised, count = int(video.get(cv2.CAP_PROP_FRAME_COUNT)), 0
    try:
        while (read := video.read())[0]:
            count += 1
            resized = cv2.resize(read[1], size, interpolation=cv2.INTER_AREA)
            yield np.asarray(cv2.cvtColor(resized, cv2.COLOR_BGR2RGB), np.uint8)
    finally:
        video.release()
    if 0 < count < _LEAST_SHARE_READ * promised:
        log.warning("%s: only %d of its %d frames can be read", path, count, promised)


def as_sensor(rgb: Pixels) -> bytes:
    """Baseline JPEG with 4:2:2 chroma, as the OV2640 makes."""
    out = io.BytesIO()
    Image.fromarray(rgb).save(out, "JPEG", quality=SENSOR_QUALITY, subsampling="4:2:2")
    return out.getvalue()


def luma_of(jpeg: bytes) -> Pixels:
    """Decode a JPEG's luma as libjpeg does, without converting through RGB."""
    with Image.open(io.BytesIO(jpeg)) as image:
        image.draft("L", None)
        return np.array(image)


def write_frames(frames: Iterable[Pixels], folder: Path) -> int:
    """Write JPEG files for a node whose `files` setting names this folder; count them."""
    folder.mkdir(parents=True, exist_ok=True)
    count = 0
    for count, rgb in enumerate(frames, 1):
        (folder / f"{count - 1:06d}.jpg").write_bytes(as_sensor(rgb))
    return count

"""OpenCV's networks: YuNet finds faces, and SFace describes them."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from bide.errors import UsageError
from bide.vision.faces.model import Face, Picture, Signature
from bide.vision.hub import from_hub

_MIN_SCORE = 0.8
_TRIAL = np.zeros((112, 112, 3), np.uint8)


class Weights(NamedTuple):
    repository: str
    file: str


YUNET = Weights("opencv/face_detection_yunet", "face_detection_yunet_2023mar.onnx")
SFACE = Weights("opencv/face_recognition_sface", "face_recognition_sface_2021dec.onnx")
_WITHOUT_THE_HUB = (
    f"Under [cameras.faces], set model_folder to a folder with {YUNET.file} and {SFACE.file}, "
    "or model = 'classical', which needs no files and is far weaker"
)


class Networks:
    # The threshold that OpenCV uses with SFace.
    min_similarity = 0.363

    def __init__(self, folder: Path | None) -> None:
        """Each network is run once, since a wrong file may load and only then fail."""
        with _opening(YUNET, folder) as path:
            self._detector = cv2.FaceDetectorYN.create(path, "", _TRIAL.shape[:2], _MIN_SCORE)
            self._detector.detect(_TRIAL)
        with _opening(SFACE, folder) as path:
            self._recogniser = cv2.FaceRecognizerSF.create(path, "")
            self._recogniser.feature(_TRIAL)

    def find(self, picture: Picture) -> list[Face]:
        if not picture.size:
            return []
        height, width = picture.shape[:2]
        self._detector.setInputSize((width, height))
        _, rows = self._detector.detect(_as_bgr(picture))
        faces = []
        # A row is the box, five landmarks and the score. A box may reach past the picture.
        for x, y, across, down, *landmarks, score in [] if rows is None else rows.tolist():
            left, right = max(0, round(x)), min(width, round(x + across))
            top, bottom = max(0, round(y)), min(height, round(y + down))
            if left < right and top < bottom:
                faces.append(Face((left, top, right - left, bottom - top), score, tuple(landmarks)))
        return faces

    def describe(self, picture: Picture, face: Face) -> Signature:
        row = np.array([[*face.box, *face.landmarks, face.score]], np.float32)
        features = self._recogniser.feature(self._recogniser.alignCrop(_as_bgr(picture), row))
        return features.ravel() / (np.linalg.norm(features) or 1)


def _as_bgr(picture: Picture) -> Picture:
    return cv2.cvtColor(picture, cv2.COLOR_GRAY2BGR if picture.ndim == 2 else cv2.COLOR_RGB2BGR)


@contextmanager
def _opening(weights: Weights, folder: Path | None) -> Iterator[str]:
    path = folder / weights.file if folder else from_hub(*weights, _WITHOUT_THE_HUB)
    source = f"get it from {weights.repository} on Hugging Face"
    if not path.is_file():
        raise UsageError(f"cameras.faces.model_folder: there is no {path}; {source}")
    try:
        yield str(path)
    except cv2.error:
        raise UsageError(
            f"OpenCV cannot run {path} ({path.stat().st_size} bytes): it is cut short, a Git LFS "
            f"pointer or another model; {source}"
        ) from None

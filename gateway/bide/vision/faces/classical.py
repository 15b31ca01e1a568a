"""A Haar cascade finds faces, and histograms of local binary patterns describe them."""

from pathlib import Path

import cv2
import cv2.data
import numpy as np

from bide.errors import UsageError
from bide.vision.faces.model import Face, Picture, Signature

_CASCADE = "haarcascade_frontalface_alt2.xml"
_SMALLEST_PIXELS = 32
_MIN_VOTES = 3
_CELLS = 6
_CELL_PIXELS = 8
_SIDE = _CELLS * _CELL_PIXELS
_RADIUS = 2
# A box's rim is hair and background.
_RIM = 0.1
_NEIGHBOURS = ((-1, -1), (-1, 0), (-1, 1), (0, 1), (1, 1), (1, 0), (1, -1), (0, -1))


def _is_uniform(pattern: int) -> bool:
    """Edges, corners and spots have at most two changes round their circle."""
    return (pattern ^ (pattern >> 1 | (pattern & 1) << 7)).bit_count() <= 2


# Each uniform pattern has a bin, and the others, mostly noise, share bin 0.
_UNIFORM = np.array([_is_uniform(pattern) for pattern in range(256)])
_BIN_OF = np.cumsum(_UNIFORM) * _UNIFORM
_BINS = int(_BIN_OF.max()) + 1
_BAND = np.arange(_SIDE) // _CELL_PIXELS
_FIRST_BIN_OF_PIXEL = (_BAND[:, None] * _CELLS + _BAND) * _BINS


class Classical:
    # Midway between the same person and others, on the clips named in docs/reference/faces.md.
    min_similarity = 0.6

    def __init__(self) -> None:
        path = Path(cv2.data.haarcascades) / _CASCADE
        if not path.is_file():
            raise UsageError(f"this OpenCV lacks {path}; install opencv-python-headless<5")
        self._cascade = cv2.CascadeClassifier(str(path))

    def find(self, picture: Picture) -> list[Face]:
        if min(picture.shape[:2]) < _SMALLEST_PIXELS:
            return []
        boxes, votes = self._cascade.detectMultiScale2(
            _as_grey(picture), 1.1, _MIN_VOTES, minSize=(_SMALLEST_PIXELS, _SMALLEST_PIXELS)
        )
        return [
            Face((int(x), int(y), int(width), int(height)), float(count / (count + _MIN_VOTES)))
            for (x, y, width, height), count in zip(boxes, votes, strict=True)
        ]

    def describe(self, picture: Picture, face: Face) -> Signature:
        x, y, width, height = face.box
        across, down = round(width * _RIM), round(height * _RIM)
        inner = _as_grey(picture[y + down : y + height - down, x + across : x + width - across])
        size = _SIDE + 2 * _RADIUS
        scaled = cv2.resize(inner.astype(np.float32), (size, size), interpolation=cv2.INTER_AREA)
        smooth = cv2.GaussianBlur(scaled, (0, 0), 1)

        def shifted(down: int, across: int) -> Picture:
            return smooth[(1 + down) * _RADIUS :, (1 + across) * _RADIUS :][:_SIDE, :_SIDE]

        patterns = sum(
            (shifted(*step) >= shifted(0, 0)) << bit for bit, step in enumerate(_NEIGHBOURS)
        )
        bins = _FIRST_BIN_OF_PIXEL + _BIN_OF[patterns]
        counts = np.bincount(bins.ravel(), minlength=_CELLS**2 * _BINS)
        # With square roots, the product of two signatures is their Bhattacharyya coefficient.
        signature: Signature = np.sqrt(counts / bins.size)
        return signature


def _as_grey(picture: Picture) -> Picture:
    return picture if picture.ndim == 2 else cv2.cvtColor(picture, cv2.COLOR_RGB2GRAY)

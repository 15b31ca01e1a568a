"""Finds people with an ONNX object detector in Hugging Face's layout, such as DETR or RT-DETR.

Such a model takes `pixel_values`, and gives `logits` and `pred_boxes` for a fixed number of
objects. Two JSON files beside it name its classes, and say how to prepare a picture.
"""

from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import cv2
import msgspec
import numpy as np
from numpy.typing import NDArray

from bide.errors import UsageError
from bide.vision.arrays import Box, Pixels
from bide.vision.frame import Frame
from bide.vision.hub import from_hub
from bide.vision.persons.tracker import Detection

_T = TypeVar("_T")

_WEIGHTS = "onnx/model.onnx"
_LEAST_SCORE, _SURE_SCORE = 0.5, 0.9
_TRIAL = np.zeros((48, 64, 3), np.uint8)


class _Classes(msgspec.Struct):
    """The part of config.json that is needed."""

    id2label: dict[int, str]


class _Size(msgspec.Struct):
    """The size that the model was trained on: a fixed one, or one that keeps the proportions."""

    width: int | None = None
    height: int | None = None
    shortest_edge: int | None = None
    longest_edge: int | None = None

    def fit(self, width: int, height: int) -> tuple[int, int]:
        if self.width and self.height:
            return self.width, self.height
        scale = self.shortest_edge / min(width, height) if self.shortest_edge else 1
        if self.longest_edge:
            scale = min(scale, self.longest_edge / max(width, height))
        return round(width * scale), round(height * scale)


class _Preparation(msgspec.Struct):
    """The part of preprocessor_config.json that is needed."""

    # Older files give the shortest edge as a plain number.
    size: _Size | int = msgspec.field(default_factory=_Size)
    do_normalize: bool = True
    image_mean: tuple[float, float, float] = (0.485, 0.456, 0.406)
    image_std: tuple[float, float, float] = (0.229, 0.224, 0.225)


class Network:
    """Searches the whole frame whenever anything has changed. All cameras may share one."""

    def __init__(self, model: str, folder: Path) -> None:
        """`model` is a folder, which counts from `folder`, or else a repository on the hub."""
        locate = _locator(model, folder)
        labels = _read(locate("config.json"), _Classes).id2label
        self._preparation = _read(locate("preprocessor_config.json"), _Preparation)
        self._person = next((at for at in labels if labels[at].lower() == "person"), -1)
        if self._person < 0:
            raise UsageError(f"person_model: {model} has no class called 'person'")
        self._class_count = max(labels) + 1
        try:
            import onnxruntime
        except ImportError:
            raise UsageError(
                "person_model needs the detector extra: run pip install '.[detector]' in a clone"
            ) from None
        weights = locate(_WEIGHTS)
        try:
            self._session = onnxruntime.InferenceSession(
                weights, providers=["CPUExecutionProvider"]
            )
            # A wrong model may load, and only fail when it is run.
            self.find(_TRIAL)
        except Exception as error:  # ONNX Runtime's errors share no base class of their own.
            reason = str(error).partition("\n")[0]
            raise UsageError(
                f"person_model: cannot run {weights} as a detector that takes pixel_values and"
                f" gives logits and pred_boxes: {reason}"
            ) from None

    def __call__(self, frame: Frame, patches: list[Box]) -> list[Detection]:
        found = self.find(frame.rgb())
        return [Detection(box, is_sure=score >= _SURE_SCORE) for score, box in found]

    def find(self, rgb: Pixels) -> list[tuple[float, Box]]:
        """Each person in a picture with their score, the surest first."""
        pixels = self._prepare(rgb)
        inputs: dict[str, NDArray[np.generic]] = {"pixel_values": pixels}
        for each in self._session.get_inputs():
            if each.name == "pixel_mask":
                # Nothing is padded, so the mask is all ones at whatever size the model wants.
                sides = zip(each.shape[1:], pixels.shape[2:], strict=True)
                shape = [wanted if isinstance(wanted, int) else side for wanted, side in sides]
                inputs[each.name] = np.ones((1, *shape), np.int64)
        (logits,), (boxes,) = self._session.run(["logits", "pred_boxes"], inputs)
        scores, whole = self._scores(logits), Box(0, 0, rgb.shape[1], rgb.shape[0])
        found = []
        for at in np.flatnonzero(scores >= _LEAST_SCORE):
            # A box is its middle and its size, as shares of the picture.
            x, y, width, height = boxes[at] * np.tile((whole.width, whole.height), 2)
            box = Box(*map(round, (x - width / 2, y - height / 2, width, height))).within(whole)
            if box.area:
                found.append((float(scores[at]), box))
        return sorted(found, reverse=True)

    def _prepare(self, rgb: Pixels) -> NDArray[np.float32]:
        how = self._preparation
        size = how.size if isinstance(how.size, _Size) else _Size(shortest_edge=how.size)
        pixels = cv2.resize(rgb, size.fit(rgb.shape[1], rgb.shape[0])) / 255
        if how.do_normalize:
            pixels = (pixels - how.image_mean) / how.image_std
        return pixels.transpose(2, 0, 1)[None].astype(np.float32)

    def _scores(self, logits: NDArray[np.float32]) -> NDArray[np.float32]:
        """DETR and YOLOS add a class for "no object". RT-DETR scores each class by itself."""
        if logits.shape[1] <= self._class_count:
            return np.asarray(1 / (1 + np.exp(-logits[:, self._person])))
        weights = np.exp(logits - logits.max(axis=1, keepdims=True))
        return np.asarray(weights[:, self._person] / weights.sum(axis=1))


def _locator(model: str, folder: Path) -> Callable[[str], Path]:
    place = folder / Path(model).expanduser()
    if not place.is_dir():
        advice = f"There is no folder {place} either; set person_model to one that has the model"
        return lambda file: from_hub(model, file, advice)

    def in_folder(file: str) -> Path:
        # The hub keeps the weights in onnx/, and an export puts them at the top.
        for path in (place / file, place / Path(file).name):
            if path.is_file():
                return path
        raise UsageError(f"person_model: there is no {Path(file).name} in {place}")

    return in_folder


def _read(path: Path, kind: type[_T]) -> _T:
    try:
        return msgspec.json.decode(path.read_bytes(), type=kind)
    except (OSError, msgspec.DecodeError) as error:
        raise UsageError(f"person_model: cannot read {path}: {error}") from None

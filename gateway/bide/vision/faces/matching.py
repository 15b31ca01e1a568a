"""Compares the faces in a picture with the registered ones."""

import logging
import threading

from bide.errors import UsageError
from bide.vision.faces.model import Face, FaceModel, Picture, Signature
from bide.vision.faces.registry import Portrait, Registry

log = logging.getLogger(__name__)


class Faces:
    """Safe to share between threads, which take turns at the model."""

    def __init__(self, model: FaceModel, registry: Registry, min_similarity: float | None) -> None:
        self._model = model
        self._registry = registry
        self._min_similarity = min_similarity or model.min_similarity
        # None for an unusable portrait, so that it is reported once.
        self._signatures: dict[Portrait, Signature | None] = {}
        self._lock = threading.Lock()

    def find(self, picture: Picture) -> list[Face]:
        """The surest first."""
        with self._lock:
            return sorted(self._model.find(picture), key=lambda face: -face.score)

    def identify(self, picture: Picture, face: Face) -> str | None:
        """None for a stranger."""
        name, similarity = self.nearest(picture, face)
        return name if similarity >= self._min_similarity else None

    def nearest(self, picture: Picture, face: Face) -> tuple[str | None, float]:
        """The registered person who is most like this face, and how much, up to 1."""
        with self._lock:
            known = self._known()
            if not known:
                return None, 0.0
            seen = self._model.describe(picture, face)
        return max(((name, float(seen @ each)) for name, each in known), key=lambda pair: pair[1])

    def portrait_of(self, picture: Picture, face: Face) -> bytes:
        """The portrait to register. It is a picture, not a signature, so any model can use it."""
        from bide.vision.faces import photos

        portrait = photos.around(picture, face)
        if not _subject(portrait, self.find(portrait)):
            raise UsageError("its face is too unclear to be found again; use a sharper photo")
        return photos.as_png(portrait)

    def _known(self) -> list[tuple[str, Signature]]:
        """Listing the folder costs far less than describing a face, so it is done each time."""
        self._signatures = {
            each: self._signatures[each] if each in self._signatures else self._describe(each)
            for each in self._registry.portraits()
        }
        return [(key.name, each) for key, each in self._signatures.items() if each is not None]

    def _describe(self, portrait: Portrait) -> "Signature | None":
        from bide.vision.faces import photos

        try:
            picture = photos.read(portrait.path)
        except UsageError as error:
            log.warning("a registered face is left out: %s", error)
            return None
        if face := _subject(picture, self._model.find(picture)):
            return self._model.describe(picture, face)
        log.warning("a registered face is left out: %s has no face in its middle", portrait.path)
        return None


def _subject(portrait: Picture, faces: list[Face]) -> Face | None:
    """A portrait's edge may show someone else, so its face is the one in the middle."""
    height, width = portrait.shape[:2]
    for face in faces:
        x, y, face_width, face_height = face.box
        if x <= width / 2 <= x + face_width and y <= height / 2 <= y + face_height:
            return face
    return None

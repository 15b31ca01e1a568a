"""Reads the user's photos, and cuts portraits from them."""

from io import BytesIO
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from bide.errors import UsageError
from bide.vision.faces.model import Face, Picture

# Both detectors lose a face that is many hundred pixels wide, and are slow on a phone's photo.
_PHOTO_PIXELS = 1024
_PORTRAIT_PIXELS = 320


def read(path: Path) -> Picture:
    """As RGB, and upright."""
    try:
        with Image.open(path) as stored:
            image = _as_rgb(ImageOps.exif_transpose(stored))
    except UnidentifiedImageError:
        raise UsageError(
            f"{path} is not a picture that Bide reads; save it as JPEG or PNG"
        ) from None
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
        reason = getattr(error, "strerror", None) or error
        raise UsageError(f"cannot read {path}: {reason}") from None
    image.thumbnail((_PHOTO_PIXELS, _PHOTO_PIXELS))
    return np.asarray(image)


def around(picture: Picture, face: Face) -> Picture:
    """A square with the face in its middle, at half its width. Past the picture it is black."""
    x, y, width, height = face.box
    middle_x, middle_y, reach = x + width // 2, y + height // 2, max(width, height)
    box = (middle_x - reach, middle_y - reach, middle_x + reach, middle_y + reach)
    portrait = Image.fromarray(picture).crop(box)
    portrait.thumbnail((_PORTRAIT_PIXELS, _PORTRAIT_PIXELS))
    return np.asarray(portrait)


def place_of(picture: Picture, face: Face) -> str:
    """Where the face is, in percentages, since a photo is scaled as it is read."""
    x, y, width, height = face.box
    across, down = (x + width / 2) / picture.shape[1], (y + height / 2) / picture.shape[0]
    return f"{across:.0%} across and {down:.0%} down"


def as_png(picture: Picture) -> bytes:
    file = BytesIO()
    Image.fromarray(picture).save(file, "PNG")
    return file.getvalue()


def _as_rgb(image: Image.Image) -> Image.Image:
    # Pillow would clip 16-bit grey to white.
    if image.mode.startswith("I"):
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    return image.convert("RGB")

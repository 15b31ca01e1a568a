"""Checks that the optional libraries for cameras are installed, without importing them."""

from importlib.util import find_spec

from bide.errors import UsageError


def require_vision() -> None:
    if not (find_spec("cv2") and find_spec("PIL")):
        raise UsageError("cameras need the vision extra: run pip install '.[vision]' in a clone")

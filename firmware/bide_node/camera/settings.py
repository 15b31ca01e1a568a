"""A camera node's settings. docs/reference/cameras.md describes them."""

from bide_node.camera.limits import MAX_RING_FRAMES
from bide_node.camera.wire import DETAILS, MAX_GREY_LEVELS
from bide_node.limits import MAX_EVERY_MS

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_DEFAULTS: "dict[str, Any]" = {
    "every_ms": 500,
    "size": "VGA",
    "format": "jpeg",
    "quality": 80,
    "levels": 5,
    "division": "additive",
    "ring": 8,
    "deadband": 2,
    "viper": True,
    "files": "",
    "driver": {},
}
_RANGES = {
    "every_ms": (10, MAX_EVERY_MS),
    "quality": (1, 100),
    "levels": (min(DETAILS), max(DETAILS)),
    "ring": (1, MAX_RING_FRAMES),
    "deadband": (0, 32),
}
_CHOICES = {"format": ("jpeg", "grey"), "division": ("additive", "independent")}


def complete(given: "dict[str, Any]") -> "dict[str, Any]":
    """Check the settings, and fill in the defaults."""
    settings: dict[str, Any] = dict(_DEFAULTS)
    for key, value in given.items():
        if problem := _problem(key, value):
            raise ValueError(f"camera setting '{key}': {problem}")
        settings[key] = value
    if settings["format"] == "grey":
        settings["levels"] = given.get("levels", MAX_GREY_LEVELS)
        if settings["levels"] > MAX_GREY_LEVELS:
            raise ValueError(f"camera setting 'levels': grey frames have at most {MAX_GREY_LEVELS}")
    return settings


def _problem(key: str, value: "Any") -> str:
    if key not in _DEFAULTS:
        return "unknown; choose from " + ", ".join(sorted(_DEFAULTS))
    if type(value) is not type(_DEFAULTS[key]):
        return f"expected a value like {_DEFAULTS[key]!r}"
    if key in _RANGES and not _RANGES[key][0] <= value <= _RANGES[key][1]:
        return f"expected {_RANGES[key][0]} to {_RANGES[key][1]}"
    if key in _CHOICES and value not in _CHOICES[key]:
        return "expected " + " or ".join(_CHOICES[key])
    return ""

"""ESPHome: one value a message, on NODE/sensor/NAME/state."""

from collections.abc import Iterator

from bide.inputs.devices.message import Message, Sample, Status, read_status
from bide.inputs.units import COMMON_UNITS

_SENSORS = ("sensor", "binary_sensor")
_COMPONENTS = (*_SENSORS, "switch", "light", "number", "select", "button", "fan", "cover", "text")


def status_filters(pattern: list[str]) -> list[list[str]]:
    fits = len(pattern) >= 4 and pattern[-1] == "state" and pattern[-3] in (*_SENSORS, "+")
    return [[*pattern[:-3], "status"]] if fits else []


def recognises(message: Message) -> bool:
    levels = message.levels
    if len(levels) >= 4 and levels[-3] in _COMPONENTS and levels[-1] in ("state", "command"):
        return levels[-3] not in _SENSORS or not isinstance(message.body, dict)
    if levels[-1:] == ["status"]:
        return message.body in ("online", "offline")
    is_log = len(levels) == 2 and levels[1] == "debug" and isinstance(message.body, str)
    return is_log or levels[:2] == ["esphome", "discover"]


def read(message: Message) -> Iterator[Sample | Status]:
    levels = message.levels
    if levels[-1:] == ["status"]:
        yield from read_status(message.name("/".join(levels[:-1])), message.body)
    elif len(levels) >= 4 and levels[-3] in _SENSORS and levels[-1] == "state":
        node = message.name("/".join(levels[:-3]))
        probe, name = _split(levels[-2])
        sample = Sample(f"{node}/{probe}" if probe else node, device=node)
        if levels[-3] == "binary_sensor":
            # It reports only on change, unlike the node's sensors, so it is a source of its own.
            sample.source, name, sample.on_change = f"{node}/{levels[-2]}", "state", True
        sample.add(name, message.body)
        yield sample


def _split(entity: str) -> tuple[str, str]:
    """Split attic_temperature, so that one query covers the temperatures of every node."""
    for name in COMMON_UNITS:
        if entity.lower().endswith((f"_{name}", f"-{name}")):
            return entity[: -len(name) - 1], name
    return "", entity

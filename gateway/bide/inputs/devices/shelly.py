"""Shelly devices. Each component, such as switch:0 or temperature:0, is a source.

From the second generation on, a component's status is JSON on DEVICE/status/COMPONENT, or part of
a notification on DEVICE/events/rpc (shelly-api-docs.shelly.cloud/gen2/General/Notifications). The
first generation sends bare numbers under shellies/DEVICE/.
"""

import re
from collections.abc import Iterator

from bide.inputs.devices import plain
from bide.inputs.devices.message import Message, Sample, Status, fingerprint, read_status
from bide.inputs.json_text import follow

_COMPONENT = re.compile(r"[a-z][a-z0-9]*:\d+")
_NOTIFICATIONS = ("NotifyStatus", "NotifyFullStatus")
# A device on batteries goes offline whenever it sleeps, so only these follow the `online` topic.
_ON_MAINS = re.compile(r"switch|cover|light|pm1|em|relay|roller")
_FIELDS: dict[tuple[str, ...], tuple[str, str]] = {
    ("tC",): ("temperature", "°C"),
    ("rh",): ("humidity", "%"),
    ("lux",): ("illuminance", "lx"),
    ("temperature", "tC"): ("device_temperature", "°C"),
    ("output",): ("state", ""),
    ("voltage",): ("voltage", "V"),
    ("current",): ("current", "A"),
    ("battery", "percent"): ("battery", "%"),
    ("battery", "V"): ("battery_voltage", "V"),
    **dict.fromkeys([("apower",), ("act_power",), ("total_act_power",)], ("power", "W")),
    **dict.fromkeys(
        [("aenergy", "total"), ("total_act",), ("total_act_energy",)], ("energy", "Wh")
    ),
}
_MAPPED_KEYS = {"id", "tF", *(path[0] for path in _FIELDS)}
_FIRST_GENERATION_FIELDS = {
    "power": ("power", "W"),
    "energy": ("energy", "Wmin"),
    "lux": ("illuminance", "lx"),
    "battery": ("battery", "%"),
}


def status_filters(pattern: list[str]) -> list[list[str]]:
    if pattern[0] == "shellies" and len(pattern) > 2 and pattern[2] != "#":
        device = pattern[:-2] if pattern[-2] in ("status", "events") else pattern[:2]
        return [[*device, "online"]]
    return [[*pattern[:-2], "online"]] if pattern[-2:-1] in (["status"], ["events"]) else []


def recognises(message: Message) -> bool:
    levels = message.levels
    if levels[-1:] == ["online"]:
        return levels[0].startswith("shell")
    return _is_status(message) or _is_notification(message) or levels[:1] == ["shellies"]


def read(message: Message) -> Iterator[Sample | Status]:
    levels = message.levels
    if levels[-1:] == ["online"]:
        yield from read_status("/".join(levels[:-1]), message.body)
    if _is_status(message):
        sample = plain.start_sample(message, "/".join(levels[:-2]))
        if message.is_format_set:
            sample.source += f"/{levels[-1]}"
        yield _add_status(sample, message, levels[-1], message.body)
    elif _is_notification(message):
        yield from _read_notification(message)
    elif not message.is_format_set:
        yield from plain.read(message)
    elif levels[:1] == ["shellies"] and len(levels) > 2 and isinstance(message.body, str):
        yield from _read_first_generation(message)


def _is_status(message: Message) -> bool:
    levels = message.levels
    is_component = levels[-2:-1] == ["status"] and _COMPONENT.fullmatch(levels[-1])
    return bool(is_component) and isinstance(message.body, dict)


def _is_notification(message: Message) -> bool:
    body = message.body
    return isinstance(body, dict) and "src" in body and str(body.get("method")).startswith("Notify")


def _read_notification(message: Message) -> Iterator[Sample]:
    body, params = message.body, follow(message.body, "params")
    if not message.is_format_set:
        yield plain.start_sample(message, str(follow(body, "src")))
    if follow(body, "method") not in _NOTIFICATIONS or not isinstance(params, dict):
        return
    # A component gets the name that its status topic would give it, since both may be read.
    if message.is_format_set or not message.levels:
        prefix = message.name("/".join(message.levels[:-2]) or str(follow(body, "src")))
    else:
        prefix = re.sub("events/rpc$", "status", message.name())
    for component, status in params.items():
        if _COMPONENT.fullmatch(component):
            sample = Sample(f"{prefix}/{component}", message.read_time(params.get("ts") or None))
            _add_status(sample, message, component, status)
            sample.on_change = True
            if sample.time_ms is not None:
                sample.identity = fingerprint(sample.values, sample.time_ms)
            yield sample


def _add_status(sample: Sample, message: Message, component: str, status: object) -> Sample:
    if not isinstance(status, dict):
        return sample
    for key, raw in status.items():
        if key not in _MAPPED_KEYS and isinstance(raw, int | float):
            sample.add(key, raw)
    for path, (name, unit) in _FIELDS.items():
        parent = follow(status, *path[:-1])
        if isinstance(parent, dict) and path[-1] in parent:
            sample.add(name, parent[path[-1]], unit)
    if message.is_format_set:
        sample.on_change = True
    if _ON_MAINS.match(component):
        sample.device = "/".join(message.levels[:-2])
    return sample


def _read_first_generation(message: Message) -> Iterator[Sample]:
    _, device, *path = message.levels
    if path[-1] in ("online", "command", "set"):
        return
    if path[-1].isdigit():  # As in relay/0 and ext_temperature/0.
        key = path[0].removeprefix("ext_") if path[0].startswith("ext_") else "state"
    else:
        key = path.pop()
    if key == "temperature" and not path:
        key = "device_temperature"
    sample = Sample("/".join((message.name(device), *path)))
    name, unit = _FIRST_GENERATION_FIELDS.get(key, (key, ""))
    sample.add(name, message.body, unit)
    if path and _ON_MAINS.match(path[0]):
        sample.device = f"shellies/{device}"
    yield sample

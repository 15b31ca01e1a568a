"""The Homie convention, versions 3 to 5: a value on homie/[5/]DEVICE/NODE/PROPERTY.

A unit comes apart from its values, in a retained message: on PROPERTY/$unit before version 5, and
then in the JSON of DEVICE/$description. See convention.md in homieiot/convention.
"""

from collections.abc import Iterator

from bide.inputs.devices.message import Message, Sample, Status, fingerprint, label
from bide.inputs.devices.plain import name_bare_number
from bide.inputs.json_text import follow
from bide.inputs.names import field_name, printable
from bide.inputs.units import conversion

# A device that is starting, asleep or asking for attention is left as it was.
_IS_ONLINE = {"ready": True, "disconnected": False, "lost": False}


def status_filters(pattern: list[str]) -> list[list[str]]:
    device = pattern[: _device_level(pattern) + 1]
    if "#" in pattern[: len(device) + 1]:
        return []
    return [[*device, "$state"], [*device, "$description"], [*device, "+", "+", "$unit"]]


def recognises(message: Message) -> bool:
    levels = message.levels
    if levels[:1] != ["homie"]:
        return False
    is_attribute = any(level.startswith("$") for level in levels)
    is_value = len(levels) >= _device_level(levels) + 3 and not isinstance(message.body, dict)
    return is_attribute or is_value


def read(message: Message) -> Iterator[Sample | Status]:
    body = message.body
    match message.levels[_device_level(message.levels) :]:
        case [device, "$state"] if isinstance(body, str) and body in _IS_ONLINE:
            yield Status(f"homie/{device}", _IS_ONLINE[body])
        case [device, "$description"]:
            for node, described in _members(body, "nodes"):
                for name, attributes in _members(described, "properties"):
                    _remember_unit(message, [device, node, name], follow(attributes, "unit"))
        case [device, node, name, "$unit"]:
            _remember_unit(message, [device, node, name], body)
        case [device, node, name] if node == "$stats" or "$" not in device + node + name:
            yield _read_value(message, device, node, name)


def _read_value(message: Message, device: str, node: str, name: str) -> Sample:
    if message.is_format_set:
        source, field = f"{message.name(device)}/{node}", name
    else:
        source, field = name_bare_number(message)
    sample = Sample(source, device=f"homie/{device}")
    # After a restart, the values that waited in the broker come before the retained units. So a
    # unit that needs converting is also kept in the store, as a tag.
    tag = f"{field_name(field)}_unit"
    stored = message.stored_tags(source).get(tag, "")
    unit = message.memory.get(fingerprint(device, node, name), stored)
    if stored or conversion(field_name(field), unit).unit != unit:
        sample.tags[tag] = unit
    sample.add(field, message.body, unit)
    return sample


def _device_level(levels: list[str]) -> int:
    base = levels.index("homie") + 1 if "homie" in levels else 1
    return base + (levels[base : base + 1] == ["5"])


def _members(body: object, key: str) -> list[tuple[str, object]]:
    members = follow(body, key)
    return list(members.items()) if isinstance(members, dict) else []


def _remember_unit(message: Message, path: list[str], unit: object) -> None:
    message.memory[fingerprint(*path)] = printable(label(unit) or "")

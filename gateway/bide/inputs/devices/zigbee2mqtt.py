"""Zigbee2MQTT: a device's whole cached state on zigbee2mqtt/NAME, where NAME may hold slashes."""

from collections.abc import Iterator

from bide.core.times import HOUR_MS, SECOND_MS
from bide.inputs.devices.message import Message, Sample, Status, fingerprint, read_status
from bide.inputs.units import COMMON_UNITS

# A device reports its attributes one by one, and each report publishes the whole state again.
_BURST_MS = 2 * SECOND_MS
# Zigbee2MQTT calls a battery device offline after 25 hours, if its availability feature is on. It
# sets climate sensors to report at least hourly, so those have missed three reports much sooner.
_SILENCE_MS, _CLIMATE_SILENCE_MS = 25 * HOUR_MS, 3 * HOUR_MS
_NOT_MEASURED = ("last_seen", "elapsed", "update", "update_available", "device", "action")
_UNITS = COMMON_UNITS | {
    "battery": "%",
    "soil_moisture": "%",
    "local_temperature": "°C",
    "device_temperature": "°C",
    "illuminance_lux": "lx",
    "pm25": "µg/m³",
}


def status_filters(pattern: list[str]) -> list[list[str]]:
    return [] if pattern[-1] in ("#", "availability") else [[*pattern, "availability"]]


def recognises(message: Message) -> bool:
    body = message.body
    by_body = isinstance(body, dict) and "linkquality" in body and "last_seen" in body
    return by_body or base_length(message.levels) > 0


def base_length(levels: list[str]) -> int:
    """How many levels the base topic has, if it is named in the usual way."""
    return next((n for n, level in enumerate(levels, 1) if level.startswith("zigbee2mqtt")), 0)


def read(message: Message) -> Iterator[Sample | Status]:
    levels, body = message.levels, message.body
    path = levels[base_length(levels) :] if base_length(levels) else message.captured or levels[1:]
    if path[:1] == ["bridge"] or {"set", "get"} & set(path[1:]):
        return
    if levels[-1:] == ["availability"]:
        name = path[:-1] if path[-1:] == ["availability"] else path
        yield from read_status(message.name("/".join(name)), body)
    elif isinstance(body, dict):  # Anything else repeats one attribute of the JSON.
        yield _read_state(message, message.name("/".join(path)), body)


def _read_state(message: Message, source: str, state: dict[str, object]) -> Sample:
    last_seen = state.get("last_seen")
    sample = Sample(source, message.read_time(last_seen), on_change=True)
    units = _UNITS
    voltage = state.get("voltage")
    if isinstance(voltage, int | float) and (voltage > 1000 or "battery" in state):
        units = units | {"voltage": "mV" if voltage > 100 else "V"}
    if "illuminance_lux" in state:  # Before version 2, illuminance itself was a raw count.
        state = state | {"illuminance": state["illuminance_lux"]}
    for key, raw in state.items():
        if key not in _NOT_MEASURED:
            sample.add(key, raw, units.get(key, ""))
    is_climate = "temperature" in state or "humidity" in state
    sample.silence_ms = _CLIMATE_SILENCE_MS if is_climate else _SILENCE_MS
    if isinstance(last_seen, str | int | float):
        sample.identity, sample.is_numbered = fingerprint(last_seen), True
    else:
        measured = {name: value for name, value in sample.values.items() if name != "linkquality"}
        sample.identity, sample.repeat_ms = fingerprint(measured), _BURST_MS
    return sample

"""Tasmota: tele/DEVICE/SENSOR holds an object for each probe, which becomes DEVICE/PROBE."""

import re
from collections.abc import Iterator

from bide.inputs.devices.message import (
    Message,
    Sample,
    Status,
    fingerprint,
    label,
    read_status,
    require_object,
)
from bide.inputs.units import COMMON_UNITS

_PREFIXES = ("tele", "stat", "cmnd")
_SENSOR_TOPICS = ("SENSOR", "STATUS8", "STATUS10")
# ZbState, ZbInfo and the like: a Zigbee bridge's own status, and values that it has cached.
_BRIDGE_REPORT = re.compile(r"Zb[A-Z]")
# Such as 0500<00: a Zigbee cluster's command, whose hexadecimal bytes may look like a number.
_RAW_COMMAND = re.compile(r"[0-9A-F]{4}[<!?_][0-9A-F]{2}")
_NOT_MEASURED = ("Id", "Device", "Name", "Endpoint", "TotalStartTime", "Time", "mac")
_NAMES = {
    "DewPoint": "dew_point",
    "CarbonDioxide": "co2",
    "SeaPressure": "sea_pressure",
    "ApparentPower": "apparent_power",
    "ReactivePower": "reactive_power",
}
_ENERGY_NAMES = {
    "Total": "energy",
    "Today": "energy_today",
    "Yesterday": "energy_yesterday",
    "Period": "energy_period",
    "Factor": "power_factor",
}
# To a Zigbee device, Power is a switch's position.
_ZIGBEE_NAMES = {
    "Power": "state",
    "BatteryPercentage": "battery",
    "BatteryVoltage": "battery_voltage",
}
_ZIGBEE_UNITS = COMMON_UNITS | {"battery": "%"}
_UNITS = {
    **{name: COMMON_UNITS[name] for name in ("humidity", "illuminance", "co2", "energy")},
    **{name: COMMON_UNITS[name] for name in ("voltage", "current", "power")},
    "energy_today": "kWh",
    "energy_yesterday": "kWh",
    "energy_period": "Wh",
    "apparent_power": "VA",
    "reactive_power": "var",
    "frequency": "Hz",
}


def status_filters(pattern: list[str]) -> list[list[str]]:
    return [[*pattern[:-1], "LWT"]] if pattern[-1] == "SENSOR" else []


def recognises(message: Message) -> bool:
    levels, body = message.levels, message.body
    if levels[:2] == ["tasmota", "discovery"] or levels[-1:] == ["LWT"]:
        return True
    if len(levels) > 2 and levels[-1].isupper() and any(level in _PREFIXES for level in levels):
        return True
    if not isinstance(body, dict):
        return False
    has_probe = any(isinstance(value, dict) and key[:1].isupper() for key, value in body.items())
    return "StatusSNS" in body or ("Time" in body and has_probe)


def read(message: Message) -> Iterator[Sample | Status]:
    levels = message.levels
    standard = len(levels) > 1 and levels[-1].isupper()
    own_name = "/".join(level for level in levels[:-1] if level not in _PREFIXES)
    device = message.name(own_name if standard else None)
    if levels[-1:] == ["LWT"]:
        yield from read_status(device, message.body)
    elif levels[:2] != ["tasmota", "discovery"] and (not standard or levels[-1] in _SENSOR_TOPICS):
        body = require_object(message.body)
        yield from _read_probes(message, device, require_object(body.get("StatusSNS", body)))


def _read_probes(message: Message, device: str, body: dict[str, object]) -> Iterator[Sample]:
    stamp = body.get("Time")
    time_ms = message.read_time(stamp, local=True)
    degrees = "°F" if body.get("TempUnit") == "F" else "°C"
    pressure = label(body.get("PressureUnit")) or "hPa"
    units = _UNITS | dict.fromkeys(("temperature", "dew_point"), degrees)
    units |= dict.fromkeys(("pressure", "sea_pressure"), pressure)

    for probe, members in _probes(body):
        sample = Sample(f"{device}/{probe}" if probe else device, time_ms, device)
        names = _NAMES | _ENERGY_NAMES if probe == "ENERGY" else _NAMES
        own_units = units
        if "LinkQuality" in members:
            sample.source = f"{device}/{label(members.get('Name')) or probe}"
            names, own_units, sample.on_change = _NAMES | _ZIGBEE_NAMES, _ZIGBEE_UNITS, True
        for key, raw in members.items():
            if key not in _NOT_MEASURED and not _RAW_COMMAND.fullmatch(key):
                name = names.get(key, key.lower())
                sample.add(name, raw, own_units.get(name, ""))
        if serial := label(members.get("Id")):
            sample.tags["id"] = serial
        if message.arrival_ms is not None and isinstance(stamp, str) and stamp >= "2001":
            # If the clock has been set, in any zone, the time tells a redelivery from a new report.
            sample.identity = fingerprint(sample.values, stamp)
        yield sample


def _probes(body: dict[str, object]) -> Iterator[tuple[str, dict[str, object]]]:
    for key, value in body.items():
        if key == "ZbReceived":  # A Zigbee bridge nests its devices one level deeper.
            for address, members in require_object(value).items():
                yield address, require_object(members)
        elif isinstance(value, dict) and not _BRIDGE_REPORT.match(key):
            yield key, value
    # Switches and the like belong to the device itself.
    yield "", {key: value for key, value in body.items() if not isinstance(value, dict)}

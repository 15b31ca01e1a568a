"""Meshtastic: a mesh's packets, as JSON on msh/REGION/2/json/CHANNEL/GATEWAY.

The topic names the gateway that heard a packet, and "from" names the node that measured it. The
keys are those of src/serialization/MeshPacketSerializer.cpp in meshtastic/firmware.
"""

from collections.abc import Iterator

from bide.inputs.devices.message import Message, Sample, fingerprint, label, require_object
from bide.inputs.devices.plain import start_sample
from bide.inputs.problems import UnreadableError

_PACKET_KEYS = {"from", "to", "sender", "type"}
_NOT_MEASURED = ("nodeinfo", "neighborinfo", "traceroute")
_TELEMETRY = {
    "temperature": ("temperature", "°C"),
    "relative_humidity": ("humidity", "%"),
    "barometric_pressure": ("pressure", "hPa"),
    "lux": ("illuminance", "lx"),
    "battery_level": ("battery", "%"),
}
# Some firmware sends 0 for whatever the node has no sensor for. These are never really 0.
_NEVER_ZERO = ("relative_humidity", "barometric_pressure")


def recognises(message: Message) -> bool:
    body = message.body
    if isinstance(body, dict) and body.keys() >= _PACKET_KEYS:
        return isinstance(body["from"], int)
    return is_binary_topic(message.levels)


def is_binary_topic(levels: list[str]) -> bool:
    """Whether this topic carries the same packets as protobufs, or a gateway's status."""
    return levels[:1] == ["msh"] and "2" in levels and "json" not in levels


def read(message: Message) -> Iterator[Sample]:
    if is_binary_topic(message.levels):
        return
    packet = require_object(message.body)
    payload, number = packet.get("payload"), packet.get("from")
    if packet.get("type") in _NOT_MEASURED or not isinstance(payload, dict) or "text" in payload:
        return
    if not isinstance(number, int):
        raise UnreadableError("no source", 'a Meshtastic packet needs a node number under "from"')
    node = f"!{number & 0xFFFFFFFF:08x}"
    sample = start_sample(message, node)
    sample.source = message.name(node)
    # A gateway whose clock is not set gives 0.
    sample.time_ms = message.read_time(packet.get("timestamp") or None)
    for key, raw in payload.items():
        if key == "battery_level" and isinstance(raw, int):
            raw = min(raw, 100)  # More means that the node is on external power.
        if key == "voltage" and "battery_level" in payload:
            sample.add("battery_voltage", raw, "V")
        elif raw or key not in _NEVER_ZERO:
            name, unit = _TELEMETRY.get(key, (key, ""))
            sample.add(name, raw, unit)
    if packet_id := label(packet.get("id")):
        # Every gateway that hears a packet publishes it, each with its own time.
        sample.identity, sample.repeat_ms = fingerprint(packet_id), None
        sample.is_numbered = True
    yield sample

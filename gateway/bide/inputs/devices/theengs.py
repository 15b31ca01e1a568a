"""Theengs Gateway and OpenMQTTGateway: a Bluetooth sensor's values, on BASE/BTtoMQTT/ADDRESS.

The keys and their units are those that src/devices/ declares in theengs/decoder.
"""

from collections.abc import Iterator

from bide.core.times import SECOND_MS
from bide.inputs.devices.message import Message, Sample, fingerprint, label
from bide.inputs.devices.plain import start_sample

# Each gateway in range passes on the same advertisement.
_REPEAT_MS = 2 * SECOND_MS
_FIELDS = {
    "tempc": ("temperature", "°C"),
    "hum": ("humidity", "%"),
    "pres": ("pressure", "hPa"),
    "lux": ("illuminance", "lx"),
    "moi": ("moisture", "%"),
    "co2": ("co2", "ppm"),
    "batt": ("battery", "%"),
    "volt": ("battery_voltage", "V"),
}
# These describe the device or the advertisement. Some are hexadecimal, and can look like numbers.
_NOT_MEASURED = {
    "id", "name", "mac", "mac_type", "adv_type", "brand", "model", "model_id", "type", "cidc",
    "acts", "cont", "track", "prmac", "encr", "ctrl", "cipher", "ctr", "mic", "mfid", "uuid",
    "manufacturerdata", "servicedata", "servicedatauuid", "rssi", "distance", "tempf",
}  # fmt: skip


def recognises(message: Message) -> bool:
    body = message.body
    if not isinstance(body, dict):
        return False
    return message.levels[-2:-1] == ["BTtoMQTT"] or {"id", "brand", "model_id"} <= body.keys()


def read(message: Message) -> Iterator[Sample]:
    body = message.body
    if not isinstance(body, dict) or message.levels[-1:] == ["BTtoMQTT"]:
        return  # The gateway's own status and settings.
    # "name" is the model's, which every sensor of that kind has. Only the address is unique.
    address = label(body.get("id")) or "".join(message.levels[-1:])
    sample = start_sample(message, address.replace(":", "").upper())
    for key, raw in body.items():
        if key in _FIELDS:
            sample.add(_FIELDS[key][0], raw, _FIELDS[key][1])
        elif message.is_format_set and key not in _NOT_MEASURED:
            sample.add(key, raw)
    if message.is_format_set and sample.values:
        sample.identity, sample.repeat_ms = fingerprint(sample.values), _REPEAT_MS
        if "rssi" in body:
            sample.add("rssi", body["rssi"], "dBm")
    sample.tag(model=label(body.get("model_id")), device=label(body.get("name")))
    yield sample

"""ChirpStack 4: a LoRaWAN device's events, as JSON on application/ID/device/EUI/event/KIND.

The keys are those of api/proto/integration/integration.proto in chirpstack/chirpstack.
"""

from collections.abc import Iterator

from bide.inputs.devices.message import Message, Sample, fingerprint, label, require_object
from bide.inputs.devices.plain import start_sample
from bide.inputs.json_text import follow
from bide.inputs.problems import UnreadableError


def recognises(message: Message) -> bool:
    return follow(message.body, "deviceInfo", "devEui") is not None


def read(message: Message) -> Iterator[Sample]:
    event = require_object(message.body)
    is_status = "batteryLevel" in event
    if not is_status and not (event.get("fPort") and "deviceInfo" in event):
        return  # A join, a log, a downlink, or an uplink with only network commands.
    eui, name = (label(follow(event, "deviceInfo", key)) for key in ("devEui", "deviceName"))
    sample = start_sample(message, name or eui)
    sample.time_ms = message.read_time(event.get("time"))
    if is_status:
        if not (event.get("externalPowerSource") or event.get("batteryLevelUnavailable")):
            sample.add("battery", event["batteryLevel"], "%")
    else:
        _add_uplink(sample, event)
    if (uplink_id := label(event.get("deduplicationId"))) is not None:
        # A status event has the id of the uplink that carried it.
        sample.identity, sample.repeat_ms = fingerprint(uplink_id, is_status), None
        sample.is_numbered = True
    application = label(follow(event, "deviceInfo", "applicationName"))
    sample.tag(device=name, eui=eui, application=application)
    yield sample


def _add_uplink(sample: Sample, event: dict[str, object]) -> None:
    decoded = event.get("object")
    if isinstance(decoded, dict):
        for key, raw in decoded.items():
            sample.add(key, raw)
    elif not sample.values:
        raise UnreadableError("no decoded payload", "give the device profile a codec")
    for name, unit in (("rssi", "dBm"), ("snr", "dB")):
        raw = follow(event, "rxInfo", "0", name)
        if raw is not None and name not in sample.values:
            sample.add(name, raw, unit)

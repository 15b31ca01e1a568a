"""The Things Network v3: uplinks, as published over MQTT or kept by its storage integration."""

from collections import Counter
from collections.abc import Iterator

from bide.inputs.devices.message import Message, Sample, fingerprint, label, require_object
from bide.inputs.json_text import follow
from bide.inputs.problems import UnreadableError

# The normalised payload has fixed names and units, whoever made the device.
_NORMALISED = {
    ("air", "temperature"): ("temperature", "°C"),
    ("air", "relativeHumidity"): ("humidity", "%"),
    ("air", "pressure"): ("pressure", "hPa"),
    ("air", "co2"): ("co2", "ppm"),
    ("air", "lightIntensity"): ("illuminance", "lx"),
    ("wind", "speed"): ("wind_speed", "m/s"),
    ("wind", "direction"): ("wind_direction", "°"),
    ("soil", "temperature"): ("soil_temperature", "°C"),
    ("soil", "moisture"): ("soil_moisture", "%"),
}


def recognises(message: Message) -> bool:
    return follow(_unwrap(message.body), "end_device_ids") is not None


def read(message: Message) -> Iterator[Sample]:
    body = require_object(_unwrap(message.body))
    uplink = body.get("uplink_message")
    if follow(uplink, "frm_payload") is None and follow(uplink, "decoded_payload") is None:
        return  # A join, a downlink's progress, or an uplink with only network commands.
    decoded = follow(uplink, "decoded_payload")
    if not isinstance(decoded, dict):
        raise UnreadableError("no decoded payload", "give the device an uplink payload formatter")

    stamp = body.get("received_at") or follow(uplink, "received_at")
    device = label(follow(body, "end_device_ids", "device_id"))
    sample = Sample(message.name(device), message.read_time(stamp))
    for key, raw in decoded.items():
        sample.add(key, raw)
    earlier = _read_normalised(message, sample, follow(uplink, "normalized_payload"))
    if stamp is not None:
        # The frame counter alone starts again at each join. It is left out when it is 0.
        sample.identity = fingerprint(label(follow(uplink, "f_cnt")), label(stamp))
    for name, unit in (("rssi", "dBm"), ("snr", "dB")):
        raw = follow(uplink, "rx_metadata", "0", name)
        if raw is not None and name not in sample.values:
            sample.add(name, raw, unit)
    if application := label(follow(body, "end_device_ids", "application_ids", "application_id")):
        sample.tags["application"] = application
    yield from earlier
    yield sample


def _read_normalised(message: Message, latest: Sample, measurements: object) -> list[Sample]:
    """Add untimed measurements to the uplink's reading. Return the timed ones as readings."""
    samples: dict[int | None, Sample] = {None: latest}
    counts: Counter[tuple[int | None, str]] = Counter()
    for measurement in measurements if isinstance(measurements, list) else ():
        time_ms = message.read_time(follow(measurement, "time"))
        sample = samples.setdefault(time_ms, Sample(latest.source, time_ms))
        for path, (name, unit) in _NORMALISED.items():
            if (raw := follow(measurement, *path)) is not None:
                counts[time_ms, name] += 1
                number = counts[time_ms, name]
                sample.add(name if number == 1 else f"{name}_{number}", raw, unit)
    timed = [samples[time_ms] for time_ms in sorted(filter(None, samples))]
    for sample in timed:
        sample.identity = fingerprint(sample.values, sample.time_ms)
        # A decoded field of the same name repeats one of these measurements.
        for name in sample.values:
            if not counts[None, name]:
                latest.values.pop(name, None)
    return timed


def _unwrap(body: object) -> object:
    """The storage integration wraps each uplink in "result", and the console in "data"."""
    return follow(body, "result") or follow(body, "data") or body

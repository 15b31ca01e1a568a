"""rtl_433: one JSON event for each packet heard, from a source named MODEL/CHANNEL/ID."""

from collections.abc import Iterator

from bide.core.times import SECOND_MS
from bide.inputs.devices.message import Message, Sample, fingerprint, label, require_object
from bide.inputs.units import known_unit

# Transmitters send each packet several times over, and none reports again as soon as this.
_REPEAT_MS = 3 * SECOND_MS
_NAME_KEYS = ("model", "subtype", "channel", "id")
_SIGNAL_UNITS = {"rssi": "dB", "snr": "dB"}
# These describe the reception, so they differ between copies of one packet.
_NOT_MEASURED = {
    *_NAME_KEYS, *_SIGNAL_UNITS, "time", "type", "protocol", "mic", "mod", "noise", "freq",
    "freq1", "freq2", "sequence_num", "message_type", "repeat", "raw_msg", "data",
}  # fmt: skip
_NAMES = {"wind_avg": "wind_speed", "wind_max": "wind_gust", "wind_dir": "wind_direction"}
_TELLTALE_KEYS = {"mic", "battery_ok", "temperature_C", "temperature_F", "protocol", "mod"}


def recognises(message: Message) -> bool:
    body = message.body
    if message.levels[:1] == ["rtl_433"] and message.config.topic.endswith("#"):
        return True
    if not isinstance(body, dict):
        return False
    is_report = "frames" in body and "enabled" in body
    return is_report or ("model" in body and not _TELLTALE_KEYS.isdisjoint(body))


def read(message: Message) -> Iterator[Sample]:
    if "devices" in message.levels or message.levels[-1:] == ["availability"]:
        return  # The devices/ topics repeat each event, a field at a time.
    event = require_object(message.body)
    if "model" not in event:
        return  # The receiver's own statistics.
    own_name = "/".join(filter(None, (label(event.get(key)) for key in _NAME_KEYS)))
    time_ms = message.read_time(event.get("time"), local=True)
    sample = Sample(message.name(own_name), time_ms, repeat_ms=_REPEAT_MS)
    for key, raw in event.items():
        if key not in _NOT_MEASURED:
            name, unit = _split(key)
            sample.add(name, raw, unit)
    sample.tags = {key: text for key in _NAME_KEYS if (text := label(event.get(key)))}
    sample.identity = fingerprint(sample.values, own_name)
    for key, unit in _SIGNAL_UNITS.items():
        if key in event and sample.values:
            sample.add(key, event[key], unit)
    yield sample


def _split(key: str) -> tuple[str, str]:
    """Keys end in their unit: temperature_F, wind_avg_km_h."""
    words = key.split("_")
    for length in (2, 1):
        if len(words) > length and (unit := known_unit("/".join(words[-length:]))):
            name = "_".join(words[:-length])
            return ("battery_voltage" if name == "battery" else _NAMES.get(name, name)), unit
    return key, "%" if key in ("humidity", "moisture") else ""

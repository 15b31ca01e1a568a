"""Device payloads, one maker a file. To add one, add its module here and its name in FORMATS."""

from bide.inputs.devices import (
    chirpstack,
    esphome,
    homie,
    meshtastic,
    plain,
    rtl_433,
    senml,
    shelly,
    tasmota,
    theengs,
    ttn,
    zigbee2mqtt,
)
from bide.inputs.devices.message import DeviceFormat, Message, Sample, Status
from bide.inputs.names import clean_name, field_name, printable
from bide.inputs.problems import UnreadableError
from bide.inputs.source_config import SourceConfig

# In the order in which they are tried.
_FORMATS: dict[str, DeviceFormat] = {
    "zigbee2mqtt": zigbee2mqtt,
    "ttn": ttn,
    "chirpstack": chirpstack,
    "theengs": theengs,
    "rtl_433": rtl_433,
    "meshtastic": meshtastic,
    "homie": homie,
    "shelly": shelly,
    "tasmota": tasmota,
    "esphome": esphome,
    "senml": senml,
    "json": plain,
}


def format_of(message: Message) -> str:
    config = message.config
    if config.format != "auto":
        return config.format
    if config.paths or config.field:
        return "json"
    return next(name for name, candidate in _FORMATS.items() if candidate.recognises(message))


def read_message(message: Message, format_name: str) -> list[Sample | Status]:
    found = list(_FORMATS[format_name].read(message))
    for item in found:
        if isinstance(item, Sample):
            _finish(item, message.config)
    return found


def read_status_topic(message: Message, format_name: str) -> list[Sample | Status]:
    """Read a message that matched one of `status_filters`. It never counts as a reading."""
    return [item for item in _FORMATS[format_name].read(message) if isinstance(item, Status)]


def is_other_traffic(message: Message) -> bool:
    """Whether the topic alone shows that a maker's message holds no reading."""
    levels = message.levels
    if base := zigbee2mqtt.base_length(levels):
        return levels[base : base + 1] == ["bridge"]
    is_bridge = message.config.format == "zigbee2mqtt" and "bridge" in levels
    return is_bridge or meshtastic.is_binary_topic(levels)


def status_filters(config: SourceConfig) -> list[tuple[str, list[str]]]:
    """Further filters, each with its format, on which these devices describe themselves.

    They carry whether a device is online and, for Homie, its units.
    """
    pattern, stated = config.topic.split("/"), config.format
    if stated == "zigbee2mqtt" or zigbee2mqtt.base_length(pattern):
        found = {"zigbee2mqtt": zigbee2mqtt.status_filters(pattern)}
    elif stated == "homie" or (stated == "auto" and pattern[0] == "homie"):
        found = {"homie": homie.status_filters(pattern)}
    elif stated == "shelly":
        found = {"shelly": shelly.status_filters(pattern)}
    elif stated == "json":
        found = {}
    else:
        found = {
            "tasmota": tasmota.status_filters(pattern),
            "esphome": esphome.status_filters(pattern),
        }
    return [(name, each) for name, filters in found.items() for each in filters]


def _finish(sample: Sample, config: SourceConfig) -> None:
    """Apply what the configuration says, and make the device's own text safe."""
    sample.source = clean_name(sample.source)
    if not sample.source:
        raise UnreadableError("no source")
    if config.rename or config.units:
        _rename_and_convert(sample, config)
    if sample.units or sample.tags:
        for texts in (sample.units, sample.tags):
            for name, text in texts.items():
                texts[name] = printable(text)
    sample.tags |= config.tags
    if config.on_change is not None:
        sample.on_change = config.on_change


def _rename_and_convert(sample: Sample, config: SourceConfig) -> None:
    for old, new in config.rename.items():
        if (old := field_name(old)) in sample.values:
            sample.set(field_name(new), sample.values.pop(old), sample.units.pop(old, ""))
    for name, unit in config.units.items():
        # A unit that the message itself states wins, and has been converted already.
        if (name := field_name(name)) in sample.values and name not in sample.units:
            sample.set(name, sample.values[name], unit)

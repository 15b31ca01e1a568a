"""Device payloads, one maker a file. To add one, add its module here and in FORMATS."""

from bide.inputs.devices import esphome, plain, rtl_433, senml, tasmota, ttn, zigbee2mqtt
from bide.inputs.devices.message import DeviceFormat, Message, Sample, Status
from bide.inputs.names import clean_name, field_name, printable
from bide.inputs.problems import UnreadableError
from bide.inputs.source_config import SourceConfig

# In the order in which they are tried.
_FORMATS: dict[str, DeviceFormat] = {
    "zigbee2mqtt": zigbee2mqtt,
    "ttn": ttn,
    "rtl_433": rtl_433,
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


def read_message(message: Message) -> list[Sample | Status]:
    found = list(_FORMATS[format_of(message)].read(message))
    for item in found:
        if isinstance(item, Sample):
            _finish(item, message.config)
    return found


def read_will(message: Message) -> list[Status]:
    """Read only the status in a message that matched `status_filter`, not a configured topic."""
    maker = {"LWT": tasmota, "availability": zigbee2mqtt}.get(message.levels[-1], esphome)
    return [item for item in maker.read(message) if isinstance(item, Status)]


def is_other_traffic(message: Message) -> bool:
    """Whether the topic alone shows that a maker's message holds no reading."""
    levels = message.levels
    if base := zigbee2mqtt.base_length(levels):
        return levels[base : base + 1] == ["bridge"]
    return message.config.format == "zigbee2mqtt" and "bridge" in levels


def status_filter(config: SourceConfig) -> str | None:
    """The filter for these devices' online and offline messages, by their maker's convention."""
    pattern = config.topic.split("/")
    found = None
    if config.format == "zigbee2mqtt" or zigbee2mqtt.base_length(pattern):
        found = zigbee2mqtt.status_filter(pattern)
    elif config.format != "json":
        found = tasmota.status_filter(pattern) or esphome.status_filter(pattern)
    return "/".join(found) if found else None


def _finish(sample: Sample, config: SourceConfig) -> None:
    """Apply what the configuration says, and make the device's own text safe."""
    sample.source = clean_name(sample.source)
    if not sample.source:
        raise UnreadableError("no source")
    for old, new in config.rename.items():
        if (old := field_name(old)) in sample.values:
            sample.set(field_name(new), sample.values.pop(old), sample.units.pop(old, ""))
    for name, unit in config.units.items():
        # A unit that the message itself states wins, and has been converted already.
        if (name := field_name(name)) in sample.values and name not in sample.units:
            sample.set(name, sample.values[name], unit)
    sample.units = {name: printable(unit) for name, unit in sample.units.items()}
    sample.tags = {name: printable(text) for name, text in sample.tags.items()} | config.tags
    if config.on_change is not None:
        sample.on_change = config.on_change

"""Names of sources and fields: how they are spelled, and which keys and columns hold them."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable
from functools import lru_cache

from bide.events import Description
from bide.inputs.limits import MAX_NAME_LENGTH
from bide.inputs.problems import UnreadableError, quote
from bide.inputs.units import COMMON_UNITS

# Each is in order of preference, and spelled as `keyword` spells them.
TIME_KEYS = (
    "time", "timestamp", "datetime", "date_time", "time_stamp", "ts", "last_changed",
    "last_updated", "created_at", "measured_at", "recorded_at", "received_at", "date",
    "unix_time", "unixtime", "epoch",
)  # fmt: skip
SOURCE_KEYS = (
    "source", "source_id", "entity_id", "sensor_id", "device_id", "node_id", "mote_id",
    "station_id", "sensorid", "deviceid", "nodeid", "moteid", "device", "node", "mote", "station",
    "sensor", "device_name", "station_name", "sensor_name",
)  # fmt: skip
FIELD_KEYS = ("field", "metric", "measurement", "variable", "parameter", "quantity", "property")
_SOURCE_ID = re.compile(
    r"(source|sensor|device|dev|node|mote|station|logger|probe|meter)"
    r"_?(id|no|nr|num|number|serial|sn|mac|eui|addr|address|name)"
)
# A field with one of these in its name describes the device, and suits no first query.
_DIAGNOSTIC_WORDS = {"battery", "batt", "linkquality", "rssi", "snr", "uptime", "wifi", "heap"}
_IDENTIFIER_WORDS = {
    "id", "nr", "num", "number", "index", "seq", "serial", "mac", "channel", "port", "version",
    "fcnt", "fport", "from", "to", "type", "code",
}  # fmt: skip


@lru_cache(maxsize=4096)
def clean_name(text: str) -> str:
    """Normalise a name's Unicode and spaces, and replace its control characters."""
    if len(text) > MAX_NAME_LENGTH:
        raise UnreadableError("name too long", quote(text))
    return printable(text)


def printable(text: str) -> str:
    name = " ".join(unicodedata.normalize("NFC", text[:MAX_NAME_LENGTH]).strip("\0").split())
    if name.isprintable():
        return name
    return "".join(letter if letter.isprintable() else "\ufffd" for letter in name)


@lru_cache(maxsize=4096)
def field_name(text: str) -> str:
    return clean_name(text).lower()


def spell_field(name: str) -> str:
    """The field's name as a query must write it, in quotes if it needs them."""
    return name if re.fullmatch(r"[^\W\d]\w*", name) else '"' + name.replace('"', '""') + '"'


def first_average(sources: Collection[Description]) -> str:
    """The average that a suggested first query selects.

    Sources that report on change get TIME_AVG, since AVG would overweight their busy spells.
    """
    name = _leading_field(sources)
    on_change = {source.on_change for source in sources if name in source.units}
    return ("TIME_AVG({}, HOLD)" if on_change == {True} else "AVG({})").format(spell_field(name))


def _leading_field(sources: Iterable[Description]) -> str:
    fields = [(name, unit) for source in sources for name, unit in source.units.items()]
    counts = Counter(name for name, _ in fields if not _is_identifier(name))
    with_unit = {name for name, unit in fields if unit or name in COMMON_UNITS}

    def merit(name: str) -> tuple[bool, bool, bool, int]:
        is_measured = _DIAGNOSTIC_WORDS.isdisjoint(keyword(name).split("_"))
        return name == "temperature", is_measured, name in with_unit, counts[name]

    return max(counts, key=merit, default="temperature")


def _is_identifier(name: str) -> bool:
    """Whether a field numbers something, so that its average would mean nothing."""
    key = keyword(name)
    return key.rpartition("_")[2] in _IDENTIFIER_WORDS or key in TIME_KEYS or is_source_id(key)


def is_source_id(key: str) -> bool:
    """Whether a keyword such as mote_no or logger_serial says which device a row is from."""
    return bool(_SOURCE_ID.fullmatch(key))


def keyword(text: str) -> str:
    """Spell "Sensor ID", "sensor-id" and "_sensor_id" alike, to look them up."""
    return re.sub(r"[\W_]+", "_", text.lower()).strip("_")

"""Names of sources and fields: how they are spelled, and which keys and columns hold them."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from fnmatch import fnmatchcase
from functools import lru_cache

from bide.events import Description
from bide.inputs.limits import MAX_NAME_LENGTH
from bide.inputs.problems import UnreadableError, quote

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
# These describe the device itself, so they make a poor subject for a first query.
_DIAGNOSTIC_FIELDS = (
    "battery",
    "battery_ok",
    "linkquality",
    "rssi",
    "snr",
    "uptime",
    "wifi_signal",
)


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
    counts = Counter(name for source in sources for name in source.units)
    return max(
        counts,
        key=lambda name: (name == "temperature", name not in _DIAGNOSTIC_FIELDS, counts[name]),
        default="temperature",
    )


def keyword(text: str) -> str:
    """Spell "Sensor ID", "sensor-id" and "_sensor_id" alike, to look them up."""
    return re.sub(r"[\W_]+", "_", text.lower()).strip("_")


def apply_alias(source: str, aliases: Mapping[str, str]) -> str:
    """An exact name wins; after that, the first glob that matches."""
    if source in aliases:
        return aliases[source]
    literal_brackets = ((glob.replace("[", "[[]"), new) for glob, new in aliases.items())
    return next((new for glob, new in literal_brackets if fnmatchcase(source, glob)), source)

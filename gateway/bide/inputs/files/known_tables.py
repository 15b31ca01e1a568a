"""Tables that Bide recognises: public data sets without a header, and services' exports."""

import re
from dataclasses import dataclass, field

from bide.inputs.files.grid import Grid
from bide.inputs.names import keyword


@dataclass(frozen=True)
class KnownTable:
    # In place of the header, for a data set that has none.
    names: tuple[str, ...] = ()
    units: dict[str, str] = field(default_factory=dict)
    tags: tuple[str, ...] = ()
    left_out: tuple[str, ...] = ()
    # Columns of readings, even where their first rows hold only words.
    numeric: tuple[str, ...] = ()
    on_change: bool | None = None


_INTEL_LAB_UNITS = {"temperature": "°C", "humidity": "%", "light": "lx", "voltage": "V"}
_SENSORSCOPE_UNITS = {
    "temperature": "°C",
    "surface_temperature": "°C",
    "solar_radiation": "W/m²",
    "humidity": "%",
    "soil_moisture": "%",
    "watermark": "kPa",
    "rain": "mm",
    "wind_speed": "m/s",
    "wind_direction": "°",
}
# By what a row looks like, with spaces between its cells.
_BY_ROW = {
    # Intel Lab. Its epoch counter starts again when a mote does, so only the time is used.
    re.compile(r"2004-\d\d-\d\d \d\d:\d\d:[\d.]+ \d+ \d+( [-\d.e]+){4}"): KnownTable(
        ("date", "time", "-", "source", *_INTEL_LAB_UNITS), _INTEL_LAB_UNITS
    ),
    # SensorScope. The six parts of the local time are followed by the same instant as an epoch.
    re.compile(r"\d+ 200\d( \d\d?){5} 1\d{9}( \S+){9}"): KnownTable(
        ("source", *"------", "time", *_SENSORSCOPE_UNITS), _SENSORSCOPE_UNITS
    ),
}
# By names that the header has.
_BY_HEADER = {
    # Home Assistant records a state only when it changes.
    ("entity_id", "state", "last_changed"): KnownTable(numeric=("state",), on_change=True),
    # NOAA's Local Climatological Data, whose "source" is a code for the network that reported.
    ("station", "date", "report_type", "source"): KnownTable(left_out=("source",)),
    # ThingSpeak.
    ("created_at", "entry_id"): KnownTable(left_out=("entry_id", "status")),
    # sensor.community.
    ("sensor_id", "sensor_type", "location", "lat", "lon"): KnownTable(
        units={"pressure": "Pa", "p1": "µg/m³", "p2": "µg/m³"}, tags=("sensor_type", "location")
    ),
}


def recognise(grid: Grid) -> KnownTable:
    names = set(map(keyword, grid.header or ()))
    if not names or {"ambient", "watermark"} <= names:
        first_rows = [" ".join(row).strip() for row in list(grid.sample.values())[:10]]
        for shape, known in _BY_ROW.items():
            if any(map(shape.fullmatch, first_rows)):
                return known
    return next((known for has, known in _BY_HEADER.items() if names >= set(has)), KnownTable())

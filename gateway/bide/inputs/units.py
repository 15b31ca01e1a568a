"""The common field names, the unit of each, and conversions from other units."""

import re
from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

COMMON_UNITS = {
    "temperature": "°C",
    "dew_point": "°C",
    "humidity": "%",
    "moisture": "%",
    "pressure": "hPa",
    "illuminance": "lx",
    "co2": "ppm",
    "wind_speed": "m/s",
    "wind_gust": "m/s",
    "wind_direction": "°",
    "rain": "mm",
    "rain_rate": "mm/h",
    "voltage": "V",
    "current": "A",
    "power": "W",
    "energy": "kWh",
    "battery_voltage": "V",
}


class Conversion(NamedTuple):
    unit: str
    scale: float = 1.0
    zero: float = 0.0

    def apply(self, value: float | None) -> float | None:
        if value is None or (self.scale == 1 and self.zero == 0):
            return value
        # Rounded so that 68 °F is 20 °C, and not 20.000000000000004.
        return round((value - self.zero) * self.scale, 9)


_CONVERSIONS = {
    "°F": Conversion("°C", 5 / 9, 32),
    "K": Conversion("°C", 1, 273.15),
    "Pa": Conversion("hPa", 0.01),
    "kPa": Conversion("hPa", 10),
    "mbar": Conversion("hPa"),
    "bar": Conversion("hPa", 1000),
    "psi": Conversion("hPa", 68.94757293),
    "mmHg": Conversion("hPa", 1.333223874),
    "inHg": Conversion("hPa", 33.86388640),
    "km/h": Conversion("m/s", 1 / 3.6),
    "mph": Conversion("m/s", 0.44704),
    "kn": Conversion("m/s", 1852 / 3600),
    "in": Conversion("mm", 25.4),
    "in/h": Conversion("mm/h", 25.4),
    "mV": Conversion("V", 0.001),
    "mA": Conversion("A", 0.001),
    "kW": Conversion("W", 1000),
    "MW": Conversion("W", 1e6),
    "mW": Conversion("W", 0.001),
    "kV": Conversion("V", 1000),
    "µA": Conversion("A", 1e-6),
    "MWh": Conversion("kWh", 1000),
    "mWh": Conversion("kWh", 1e-6),
    "Wh": Conversion("kWh", 0.001),
    "Wmin": Conversion("kWh", 1 / 60_000),
}
# Only the case of the first letter tells these apart.
_CASED_UNITS = ("MW", "mW", "MWh", "mWh")
_SYNONYMS = {
    **dict.fromkeys(("temp", "air_temp", "air_temperature"), "temperature"),
    **dict.fromkeys(("rh", "hum", "relative_humidity"), "humidity"),
    **dict.fromkeys(("dewpt", "dew_pt", "dewpoint"), "dew_point"),
    **dict.fromkeys(("barometric_pressure", "atmospheric_pressure"), "pressure"),
    "carbon_dioxide": "co2",
}
_OTHER_UNITS = ("ppb", "dB", "dBm", "Hz", "VA", "var", "m", "cm", "km", "µg/m³", "µS/cm", "W/m²")
_SPELLINGS = {
    **{
        unit.lower(): unit
        for unit in (*COMMON_UNITS.values(), *_CONVERSIONS, *_OTHER_UNITS)
        if unit not in _CASED_UNITS
    },
    **dict.fromkeys(("c", "cel", "degc", "celsius", "ºc", "℃"), "°C"),
    **dict.fromkeys(("f", "degf", "fahrenheit", "ºf", "℉"), "°F"),
    **dict.fromkeys(("%rh", "rh%", "percent"), "%"),
    "lux": "lx",
    "deg": "°",
    "mi/h": "mph",
    "us/cm": "µS/cm",
    "ug/m3": "µg/m³",
    "w/m2": "W/m²",
}


@lru_cache(maxsize=256)
def known_unit(text: str) -> str | None:
    return text if text in _CASED_UNITS else _SPELLINGS.get(text.lower().replace(" ", ""))


def conversion(field: str, unit: str) -> Conversion:
    """The conversion to this field's common unit.

    Other fields keep their unit: a colour temperature in kelvins must not become °C.
    """
    unit = known_unit(unit) or unit
    found = _CONVERSIONS.get(unit)
    if found and (unit == "°F" or COMMON_UNITS.get(field) == found.unit):
        return found
    return Conversion(unit)


def assumed_unit(field: str) -> str:
    """The unit to assume if a source states none. Only temperature and humidity have one."""
    return COMMON_UNITS[field] if field in ("temperature", "humidity") else ""


def converter(unit: str, wanted: str) -> Callable[[float], float] | None:
    """From one unit to another of the same quantity, or None if they measure different things."""
    to_base, from_base = (_CONVERSIONS.get(each, Conversion(each)) for each in (unit, wanted))
    if to_base.unit != from_base.unit:
        return None
    scale = to_base.scale / from_base.scale
    return lambda value: round((value - to_base.zero) * scale + from_base.zero, 9)


def split_unit(heading: str) -> tuple[str, str]:
    """Split "Temperature (°F)", "Temp, °F (S/N 17)" or "temp_f" into a name and a unit.

    In "CO(GT)" the brackets hold no unit, and nothing is split.
    """
    heading = heading.replace("\uff08", "(").replace("\uff09", ")")
    match = re.fullmatch(r"(.+?)\s*[(\[]([^()\[\]]+)[)\]]", heading)
    if match and (unit := known_unit(match[2])):
        return match[1], unit
    # Without brackets, the end of a name such as "pump_a" or "flow in" only looks like a unit.
    match = re.fullmatch(r"(.+?)(?:, ?|[ _])([^ ,_(\[]+)(?: ?[(\[].*)?", heading)
    if match and (unit := known_unit(match[2])) and common_name(match[1], unit):
        return match[1], unit
    return heading, ""


def common_name(name: str, unit: str) -> str | None:
    """The common field that a name such as "Temp" stands for, if the unit bears that out."""
    name = re.sub(r"[\W_]+", "_", name).strip("_")
    name = _SYNONYMS.get(name, name)
    return name if unit and COMMON_UNITS.get(name) == conversion(name, unit).unit else None

"""The common field names, the unit of each, and conversions from other units."""

import re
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
    "Wh": Conversion("kWh", 0.001),
    "Wmin": Conversion("kWh", 1 / 60_000),
}
_OTHER_UNITS = ("ppb", "dB", "dBm", "Hz", "VA", "var", "m", "cm", "km", "µg/m³", "µS/cm", "W/m²")
_SPELLINGS = {
    **{unit.lower(): unit for unit in (*COMMON_UNITS.values(), *_CONVERSIONS, *_OTHER_UNITS)},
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
    return _SPELLINGS.get(text.lower().replace(" ", ""))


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


def split_unit(heading: str) -> tuple[str, str]:
    """Split "Temperature (°F)". In "CO(GT)" the brackets hold no unit, and nothing is split."""
    match = re.fullmatch(r"(.+?)\s*[(\[]([^()\[\]]+)[)\]]", heading)
    unit = known_unit(match[2]) if match else None
    return (match[1], unit) if match and unit else (heading, "")

"""What kind of sensor a result is. Home Assistant refuses a class whose unit does not fit it."""

from bide.query.expressions import Aggregate, Expression, Field

_BY_UNIT = {
    **dict.fromkeys(("°C", "°F"), "temperature"),
    **dict.fromkeys(("Pa", "hPa", "kPa", "mbar", "bar", "psi", "mmHg", "inHg"), "pressure"),
    **dict.fromkeys(("V", "mV"), "voltage"),
    **dict.fromkeys(("A", "mA"), "current"),
    **dict.fromkeys(("W", "kW"), "power"),
    **dict.fromkeys(("Wh", "kWh"), "energy"),
    "lx": "illuminance",
    "Hz": "frequency",
    "dBm": "signal_strength",
    "W/m²": "irradiance",
}
_BY_FIELD_AND_UNIT = {
    ("humidity", "%"): "humidity",
    ("moisture", "%"): "moisture",
    ("battery", "%"): "battery",
    ("co2", "ppm"): "carbon_dioxide",
    ("wind_speed", "m/s"): "wind_speed",
    ("wind_gust", "m/s"): "wind_speed",
    ("wind_direction", "°"): "wind_direction",
    ("rain", "mm"): "precipitation",
    ("rain_rate", "mm/h"): "precipitation_intensity",
}
# Sums and differences of amounts keep their class. Those of levels must not, or Home Assistant
# would show a spread of 1 °C as 33.8 °F.
_AMOUNTS = ("energy", "power", "precipitation")


def classes_of(expression: Expression, unit: str) -> dict[str, str]:
    """The `device_class`, if one fits, and the `state_class` that long-term statistics need."""
    device_class = _device_class(expression, unit)
    if device_class is None:
        return {"state_class": "measurement"}
    if device_class == "energy":
        # Energy's state classes are all for meters, and would add up the windows wrongly.
        return {"device_class": device_class}
    state_class = "measurement_angle" if device_class == "wind_direction" else "measurement"
    return {"device_class": device_class, "state_class": state_class}


def _device_class(expression: Expression, unit: str) -> str | None:
    if isinstance(expression, Aggregate) and isinstance(expression.argument, Field):
        found = _BY_UNIT.get(unit) or _BY_FIELD_AND_UNIT.get((expression.argument.name, unit))
        is_level = expression.definition.is_level
    else:
        found, is_level = _BY_UNIT.get(unit), False
    return found if is_level or found in _AMOUNTS else None

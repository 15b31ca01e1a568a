"""What kind of sensor a result is. Home Assistant refuses a class whose unit does not fit it."""

from collections.abc import Iterator

from bide.query.expressions import Aggregate, Binary, Call, Case, Expression, Field

_BY_UNIT = {
    **dict.fromkeys(("°C", "°F"), "temperature"),
    **dict.fromkeys(("Pa", "hPa", "kPa", "mbar", "bar", "psi", "mmHg", "inHg"), "pressure"),
    **dict.fromkeys(("V", "mV"), "voltage"),
    **dict.fromkeys(("A", "mA"), "current"),
    **dict.fromkeys(("W", "kW"), "power"),
    **dict.fromkeys(("Wh", "kWh"), "energy"),
    "s": "duration",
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
_AMOUNTS = ("energy", "power", "precipitation", "duration")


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
    fields = (part.name for part in _parts_in_own_unit(expression) if isinstance(part, Field))
    found = _BY_UNIT.get(unit) or _BY_FIELD_AND_UNIT.get((next(fields, ""), unit))
    return found if found in _AMOUNTS or _is_level(expression) else None


def _is_level(expression: Expression) -> bool:
    """Whether it is on the readings' own scale, as ROUND(AVG(x)) is and a difference is not."""
    return not any(
        isinstance(part, Binary) or (isinstance(part, Aggregate) and not part.definition.is_level)
        for part in _parts_in_own_unit(expression)
    )


def _parts_in_own_unit(expression: Expression) -> Iterator[Expression]:
    """The expression, and the parts that pass their unit on to it."""
    yield expression
    inner: tuple[Expression, ...] = ()
    match expression:
        case Aggregate(_, argument) if expression.definition.unit == "{}":
            inner = (argument,)
        case Call(_, arguments) if expression.definition.unit == "{}":
            inner = arguments
        case Case(_, values):
            inner = values
    for each in inner:
        yield from _parts_in_own_unit(each)

"""The limits that nature sets on a quantity, whatever sensor measures it."""

import math

# In fog, sound sensors read a few per cent over 100. Rejecting those would bias a wet night.
MAX_HUMIDITY = 105

_ANYTHING = (-math.inf, math.inf)
_NOT_NEGATIVE = (0, math.inf)
_BY_UNIT: dict[str, tuple[float, float]] = {
    "°C": (-273.15, math.inf),
    "°F": (-459.67, math.inf),
    **dict.fromkeys(("lx", "µg/m³", "µS/cm"), _NOT_NEGATIVE),
}
# Other fields in these units may be differences or have a direction, and so can be negative.
_BY_FIELD_AND_UNIT: dict[tuple[str, str], tuple[float, float]] = {
    ("temperature", "K"): _NOT_NEGATIVE,
    ("humidity", "%"): (0, MAX_HUMIDITY),
    ("co2", "ppm"): (0, 1e6),
    ("wind_speed", "m/s"): _NOT_NEGATIVE,
    ("wind_gust", "m/s"): _NOT_NEGATIVE,
    ("wind_direction", "°"): (-180, 360),
    ("rain", "mm"): _NOT_NEGATIVE,
    ("rain_rate", "mm/h"): _NOT_NEGATIVE,
}


def possible_range(field: str, unit: str) -> tuple[float, float]:
    """The lowest and highest value that the field can have in this unit."""
    return _BY_FIELD_AND_UNIT.get((field, unit)) or _BY_UNIT.get(unit, _ANYTHING)

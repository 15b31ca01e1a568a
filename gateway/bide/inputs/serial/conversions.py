"""From the counts that a TelosB's sensors give to physical units.

Sources: docs/reference/serial.md.
"""

import math
from collections.abc import Mapping
from typing import NamedTuple

_ADC_COUNTS = 4096
_PHOTODIODE_OHMS = 100_000
# In volts. The processor does not run below the least supply.
_LEAST_SUPPLY, _USUAL_SUPPLY = 1.8, 3.0


class Linear(NamedTuple):
    """A sensor on the 12-bit ADC."""

    unit: str
    per_volt: float
    zero_volts: float = 0.0

    def of_volts(self, volts: float) -> float:
        return (volts - self.zero_volts) * self.per_volt


CONVERSIONS = {
    "par_light": Linear("lx", 0.625e9 / _PHOTODIODE_OHMS),
    "solar_light": Linear("lx", 0.769e8 / _PHOTODIODE_OHMS),
    "chip_temperature": Linear("°C", 1 / 0.00355, 0.986),
    # The converter sees half of the supply.
    "supply_voltage": Linear("V", 2),
    "adc_voltage": Linear("V", 1),
}
UNITS = {
    "sht11_temperature": "°C",
    "sht11_humidity": "%",
    **{name: each.unit for name, each in CONVERSIONS.items()},
}


class Reference(NamedTuple):
    """The voltage at which the ADC's count is full."""

    volts: float
    lights_use_supply: bool = False


CONTIKI = Reference(2.5, lights_use_supply=True)


def convert(
    counts: Mapping[str, float], conversions: Mapping[str, str], reference: Reference
) -> dict[str, float]:
    """Each field that has a conversion is converted. A count that no sensor gives becomes NaN."""

    def beside(sensor: str) -> float:
        return next((counts[each] for each in counts if conversions.get(each) == sensor), math.nan)

    values = dict(counts)
    for field in counts.keys() & conversions.keys():
        count, sensor = counts[field], conversions[field]
        if sensor == "sht11_temperature":
            value = _sht11_temperature(count)
        elif sensor == "sht11_humidity":
            celsius = _sht11_temperature(beside("sht11_temperature"))
            value = _sht11_humidity(count, celsius if math.isfinite(celsius) else 25)
        elif sensor.endswith("_light") and reference.lights_use_supply:
            supply = _analog("supply_voltage", beside("supply_voltage"), reference.volts)
            value = _analog(sensor, count, supply if supply >= _LEAST_SUPPLY else _USUAL_SUPPLY)
        else:
            value = _analog(sensor, count, reference.volts)
        values[field] = round(value, 4)
    return values


def _analog(sensor: str, count: float, reference_volts: float) -> float:
    """The top count only says that the input is at or above the reference."""
    if not 0 <= count < _ADC_COUNTS - 1:
        return math.nan
    return CONVERSIONS[sensor].of_volts(count * reference_volts / _ADC_COUNTS)


def _sht11_temperature(count: float) -> float:
    """At 14 bits and 3 V. Drivers give 0, or all ones, for a sensor that does not answer."""
    return -39.6 + 0.01 * count if 0 < count < (1 << 14) - 1 else math.nan


def _sht11_humidity(count: float, celsius: float) -> float:
    """At 12 bits. The driest and the wettest air read a little beyond 0 and 100%."""
    if not 0 < count < (1 << 12) - 1:
        return math.nan
    linear = -4 + 0.0405 * count - 2.8e-6 * count**2
    return max(0.0, min(100.0, linear + (celsius - 25) * (0.01 + 0.00008 * count)))

"""Corrects a sensor's readings by a straight line."""

import math

from msgspec import Struct

# A corrected value is rounded here, so that 21.1 less 0.3 reads 20.8 and equals 20.8 in a rule.
_DECIMALS = 12
_LEAST_SCALE, _MOST = 1e-12, 1e12


class Calibration(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """One field's entry in [calibration]: the true value is `raw * scale + offset`."""

    scale: float = 1.0
    offset: float = 0.0

    def __post_init__(self) -> None:
        if not _LEAST_SCALE <= abs(self.scale) <= _MOST:
            raise ValueError("scale cannot be 0; its size must be from 1e-12 to 1e12")
        if not abs(self.offset) <= _MOST:
            raise ValueError("offset must be a number from -1e12 to 1e12")

    def __str__(self) -> str:
        scaled = f"× {self.scale:g} " * (self.scale != 1)
        shifted = f"{'+' if self.offset >= 0 else '-'} {abs(self.offset):g}"
        return (scaled + shifted * bool(self.offset or not scaled)).rstrip()

    def apply(self, raw: float) -> float:
        extra_decimals = max(0, -math.floor(math.log10(abs(self.scale))))
        return round(raw * self.scale + self.offset, _DECIMALS + extra_decimals)

    def raw(self, value: float) -> float:
        """What the sensor reads when the true value is this, but for rounding."""
        return (value - self.offset) / self.scale


UNCALIBRATED = Calibration()

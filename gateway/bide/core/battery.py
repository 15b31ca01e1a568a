"""A source's battery: its level, in whatever form the source gives it, and whether it is low."""

from typing import NamedTuple

from bide.records import Source

_LEVEL_FIELDS = ("battery", "battery_level", "battery_voltage")
# Shares of a full charge. A battery recovers a little when it warms up or rests.
_LOW_CHARGE, _NEARLY_LOW_CHARGE = 0.2, 0.35
# The same in volts, for the single lithium cell that most boards are made for.
_LOW_CELL_VOLTS, _NEARLY_LOW_CELL_VOLTS = 3.4, 3.6
# With no unit, a number below this that has decimals is more likely volts than a percentage.
_MOST_VOLTS = 15


class Battery(NamedTuple):
    field: str
    # None if the source says only whether it is low.
    level: float | None
    unit: str
    # From 0 to 1. None unless it is known what an empty and a full battery read.
    charge: float | None
    is_low: bool
    # Also true while it is low. An alarm clears only when this is false.
    is_nearly_low: bool

    def __str__(self) -> str:
        if self.level is None:
            return "low" if self.is_low else "ok"
        return f"{round(self.level, 2):g} {self.unit}".rstrip()


def battery_of(source: Source) -> Battery | None:
    """None if the source has never reported on a battery."""
    latest = source.latest
    says_low = latest.get("battery_ok") == 0 or latest.get("battery_low") == 1
    for field in _LEVEL_FIELDS:
        if field in latest:
            return _measured(source, field, says_low)
    for field in ("battery_ok", "battery_low"):
        if field in latest:
            return Battery(field, None, "", None, says_low, says_low)
    return None


def _measured(source: Source, field: str, says_low: bool) -> Battery:
    level, unit = source.latest[field], source.units.get(field, "")
    empty, full = source.traits.battery_empty or 0, source.traits.battery_full
    if full is None and not unit and level <= 100 and (level > _MOST_VOLTS or level % 1 == 0):
        unit = "%"
    if full is None and unit == "%":
        full = 100
    charge, is_low, is_nearly_low = None, False, False
    if full is not None and full > empty:
        charge = max(0, min((level - empty) / (full - empty), 1))
        is_low, is_nearly_low = charge <= _LOW_CHARGE, charge <= _NEARLY_LOW_CHARGE
    elif (field, unit) == ("battery", "V"):
        # This is how a node reports. Other devices' cells are unknown.
        is_low, is_nearly_low = level <= _LOW_CELL_VOLTS, level <= _NEARLY_LOW_CELL_VOLTS
    return Battery(field, level, unit, charge, is_low or says_low, is_nearly_low or says_low)

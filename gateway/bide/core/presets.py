"""What a kind of sensor can and cannot read. Ranges are those of the data sheets."""

from collections.abc import Mapping

from msgspec import Struct, convert

from bide.core.times import parse_duration, table_duration
from bide.errors import UsageError


class Preset(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    min: float | None = None
    max: float | None = None
    error_values: tuple[float, ...] = ()
    # Error values that can also be true: believed only within `suspect_jump` of the last reading.
    suspect_values: tuple[float, ...] = ()
    suspect_jump: float = 2.0
    max_change_per_minute: float | None = None
    # The sensor lies when the reading's own `voltage` field is below this.
    min_voltage: float | None = None
    # Flag a value that has not moved in this many readings, while its neighbours moved this far.
    stuck_readings: int | None = None
    stuck_change: float = 1.0
    # How long a reading stays good: to arrive, and to be held or joined to the next.
    expiry: str | None = None

    def __post_init__(self) -> None:
        if self.min is not None and self.max is not None and self.min > self.max:
            raise ValueError("min is greater than max")
        if self.stuck_readings is not None and self.stuck_readings < 2:
            raise ValueError("stuck_readings must be at least 2")
        if self.max_change_per_minute is not None and self.max_change_per_minute <= 0:
            raise ValueError("max_change_per_minute must be above 0")
        if self.expiry is not None:
            table_duration("expiry", self.expiry)

    @property
    def expiry_ms(self) -> int | None:
        return None if self.expiry is None else parse_duration(self.expiry)


_AIR = {"max_change_per_minute": 20.0, "stuck_readings": 10}
_HUMIDITY = {"max_change_per_minute": 60.0, "stuck_readings": 10, "stuck_change": 10.0}

_BUILT_IN: dict[str, dict[str, dict[str, object]]] = {
    # 85 is what the register holds at power-on; drivers give -127 for a probe that is not there.
    "ds18b20": {
        "temperature": {
            **_AIR,
            "min": -55,
            "max": 125,
            "error_values": (-127,),
            "suspect_values": (85,),
        },
    },
    "dht22": {
        "temperature": {**_AIR, "min": -40, "max": 80},
        "humidity": {**_HUMIDITY, "min": 0, "max": 100},
    },
    # Starved of voltage, it drifts slowly up to its converter's top value, which is in range.
    "sht11": {
        "temperature": {
            **_AIR,
            "min": -40,
            "max": 123.8,
            "error_values": (122.153,),
            "min_voltage": 2.4,
        },
        "humidity": {**_HUMIDITY, "min": 0, "max": 100, "min_voltage": 2.4},
    },
    "bme280": {
        "temperature": {**_AIR, "min": -40, "max": 85},
        "humidity": {**_HUMIDITY, "min": 0, "max": 100},
        "pressure": {**_AIR, "min": 300, "max": 1100, "stuck_change": 2.0},
    },
}


def find_preset(name: str, field: str, own: Mapping[str, Preset]) -> Preset:
    """The user's own preset, or a built-in one, as "dht22" or as "dht22.humidity"."""
    if name in own:
        return own[name]
    sensor, _, quantity = name.lower().partition(".")
    if sensor not in _BUILT_IN:
        raise UsageError(f"unknown sensor preset {name!r}; {_hint(name, own)}")
    quantities = _BUILT_IN[sensor]
    quantity = quantity or _guess_quantity(field, list(quantities))
    if quantity not in quantities:
        choices = " or ".join(f"{sensor}.{each}" for each in quantities)
        raise UsageError(f"cannot tell what {name!r} measures in {field!r}; write {choices}")
    return convert(quantities[quantity], Preset)


def _hint(name: str, own: Mapping[str, Preset]) -> str:
    # A part number that is one character off names another sensor, so none is changed.
    sensor = name.partition(".")[0]
    plain = "".join(filter(str.isalnum, sensor.lower()))
    known = sorted({*_BUILT_IN, *own})
    if len(begun := [each for each in known if each.lower().startswith(plain)]) == 1:
        return f"did you mean {begun[0]!r}?"
    return f"choose from {', '.join(known)}, or give its range under [presets.{sensor or 'NAME'}]"


def _guess_quantity(field: str, quantities: list[str]) -> str:
    if "hum" in field or field in ("h", "rh"):
        return "humidity"
    if "press" in field or field == "p":
        return "pressure"
    return "temperature" if len(quantities) == 1 or "temp" in field or field == "t" else ""

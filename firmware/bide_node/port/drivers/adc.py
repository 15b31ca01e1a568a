"""A voltage on a pin, or a quantity that is a linear function of one."""

from bide_node.channel import Channel
from bide_node.limits import ON_HOST, const
from bide_node.port.sensor import Sensor

_SAMPLES = const(16)


def sensors(
    pin: int,
    name: str = "voltage",
    unit: str = "V",
    scale: float = 1,
    offset: float = 0,
    decimals: int = 3,
) -> "list[Sensor]":
    from machine import ADC, Pin

    # An ESP32 gives calibrated microvolts, but only up to 1 V unless the input is attenuated.
    if hasattr(ADC, "ATTN_11DB"):
        read, volts = ADC(Pin(pin), atten=ADC.ATTN_11DB).read_uv, 1e-6
    else:
        read, volts = ADC(Pin(pin)).read_u16, 3.3 / 0xFFFF

    def measure() -> float:
        return offset + scale * volts * sum(read() for _ in range(_SAMPLES)) / _SAMPLES

    return [Sensor(Channel(name, unit, decimals), measure)]


if ON_HOST:
    from math import isfinite

    from bide_node.channel import MAX_DECIMALS
    from bide_node.port.driver_spec import DriverSpec, Options, Wiring

    _FULL_SCALE_VOLTS = 3.3

    class Spec(DriverSpec):
        ranges = {"decimals": (0, MAX_DECIMALS)}

        def check(self, options: Options, wiring: Wiring) -> None:
            scale, offset = options["scale"], options["offset"]
            ends = offset, offset + _FULL_SCALE_VOLTS * scale
            if not scale or not all(map(isfinite, ends)):
                raise ValueError("scale and offset must be finite, and scale other than 0")
            name, unit, decimals = options["name"], options["unit"], options["decimals"]
            self.channels = (Channel(name, unit, decimals, min(ends), max(ends)),)
            wiring.analogue(options["pin"])

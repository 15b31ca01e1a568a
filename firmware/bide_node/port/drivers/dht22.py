"""A DHT22, or AM2302."""

from bide_node.channel import Channel
from bide_node.limits import ON_HOST, const
from bide_node.port.drivers import together

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from bide_node.port.sensor import Sensor

# The device answers with the values that it took after the last request, and needs this long for
# the next.
_CONVERSION_MS = const(2000)


def _channels() -> "tuple[Channel, ...]":
    return Channel("temperature", "°C", 1, -40, 80), Channel("humidity", "%", 1, 0, 100)


def sensors(pin: int, *, reads_twice: bool = True) -> "list[Sensor]":
    from dht import DHT22
    from machine import Pin

    device: Any = DHT22(Pin(pin))

    def start() -> int:
        try:
            device.measure()
        except Exception:  # Only the request matters. If the device is gone, the reading fails.
            pass
        return _CONVERSION_MS

    def measure() -> "tuple[float, float]":
        device.measure()
        return device.temperature(), device.humidity()

    return together(measure, *_channels(), start=start if reads_twice else None)


if ON_HOST:
    from bide_node.port.driver_spec import DriverSpec, Options, Wiring

    class Spec(DriverSpec):
        channels = _channels()
        min_every_ms = _CONVERSION_MS
        warm_up_ms = 1000
        built_in_modules = ("dht",)

        def check(self, options: Options, wiring: Wiring) -> None:
            wiring.digital(options["pin"], "a DHT22's line")
            # A shorter period leaves no room for two requests, and its last values are recent.
            # But a device that has been switched off has no last values.
            options["reads_twice"] = self.has_power_pin or self.every_ms > 2 * _CONVERSION_MS
            self.conversion_ms = _CONVERSION_MS if options["reads_twice"] else 0

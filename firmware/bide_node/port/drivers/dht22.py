"""A DHT22, or AM2302."""

from bide_node.channel import Channel
from bide_node.limits import ON_HOST
from bide_node.port.drivers import together

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from bide_node.port.sensor import Sensor


def _channels() -> "tuple[Channel, ...]":
    return Channel("temperature", "°C", 1, -40, 80), Channel("humidity", "%", 1, 0, 100)


def sensors(pin: int) -> "list[Sensor]":
    from dht import DHT22
    from machine import Pin

    device: Any = DHT22(Pin(pin))

    def measure() -> "tuple[float, float]":
        device.measure()
        return device.temperature(), device.humidity()

    return together(measure, *_channels())


if ON_HOST:
    from bide_node.port.driver_spec import DriverSpec, Options, Wiring

    class Spec(DriverSpec):
        channels = _channels()
        min_every_ms = 2000
        built_in_modules = ("dht",)

        def check(self, options: Options, wiring: Wiring) -> None:
            wiring.digital(options["pin"], "a DHT22's line")

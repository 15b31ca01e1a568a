"""A DS18B20 on a 1-Wire bus."""

from binascii import unhexlify

from bide_node.channel import Channel
from bide_node.limits import ON_HOST, const
from bide_node.port.sensor import Sensor

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_CONVERSION_MS = const(750)
# A probe reads 85 °C until its first conversion. Scratchpad byte 6 tells that from a real 85 °C.
_UNMEASURED_CELSIUS = const(85)
_UNMEASURED_BYTE = const(0x0C)


def _channel() -> Channel:
    return Channel("temperature", "°C", 2, -55, 125)


def sensors(pin: int, rom: str = "") -> "list[Sensor]":
    from ds18x20 import DS18X20
    from machine import Pin
    from onewire import OneWire

    bus: Any = DS18X20(OneWire(Pin(pin)))

    def start() -> int:
        bus.convert_temp()
        return _CONVERSION_MS

    def read() -> "Any":
        # With several probes and no `rom`, this fails rather than guess which one is meant.
        (address,) = [unhexlify(rom)] if rom else bus.scan()
        celsius = bus.read_temp(address)
        if celsius == _UNMEASURED_CELSIUS and bus.read_scratch(address)[6] == _UNMEASURED_BYTE:
            raise OSError("no power")
        return celsius

    sensor = Sensor(_channel(), read)
    sensor.start = start
    return [sensor]


if ON_HOST:
    from bide_node.port.driver_spec import DriverSpec, Options, Wiring

    class Spec(DriverSpec):
        channels = (_channel(),)
        conversion_ms = _CONVERSION_MS
        min_every_ms = 1000
        built_in_modules = ("ds18x20",)

        def check(self, options: Options, wiring: Wiring) -> None:
            rom = options["rom"] = options["rom"].lower()
            if len(rom) not in (0, 16) or not set(rom) <= set("0123456789abcdef"):
                raise ValueError("rom: expected 16 hex digits, like '28ff641e8216c3a1'")
            wiring.digital(options["pin"], "a 1-Wire bus", shared=True)
            wiring.on_bus(options["pin"], rom, "give each its own rom")

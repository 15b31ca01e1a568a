"""Supplies a sensor from a pin, only while it is being read."""

from machine import Pin

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from bide_node.port.sensor import Sensor


def supply(sensor: "Sensor", pin_number: int, warm_up_ms: int) -> None:
    pin: Any = Pin(pin_number)

    def switch(is_on: bool) -> None:
        try:
            # Unless a pin is held, a C3 or an S3 lets it float in the light sleep of a wait.
            pin.init(Pin.OUT, value=is_on, hold=is_on)
        except TypeError:  # A Pico W has no `hold`, and needs none.
            pin.init(Pin.OUT, value=is_on)

    def power_up() -> int:
        switch(True)
        return warm_up_ms

    sensor.power_up = power_up
    sensor.power_down = lambda: switch(False)

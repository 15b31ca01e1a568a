"""A battery's voltage, behind a divider."""

from bide_node.limits import ON_HOST
from bide_node.port.drivers import adc

TYPE_CHECKING = False
if TYPE_CHECKING:
    from bide_node.port.sensor import Sensor


def sensors(pin: int, divider: float = 2) -> "list[Sensor]":
    return adc.sensors(pin, "battery", scale=divider)


if ON_HOST:
    from bide_node.channel import Channel
    from bide_node.port.driver_spec import DriverSpec, Options, Wiring

    class Spec(DriverSpec):
        channels = (Channel("battery", "V", 3),)
        ranges = {"divider": (1, 1000)}

        def check(self, options: Options, wiring: Wiring) -> None:
            wiring.analogue(options["pin"])

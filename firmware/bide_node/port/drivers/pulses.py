"""Counts the closings of a contact, such as a rain gauge's or a water or gas meter's."""

from struct import pack_into, unpack_from

from bide_node.channel import Channel
from bide_node.limits import MAX_VALUE, ON_HOST
from bide_node.port.contact import CLOSED, Contact

TYPE_CHECKING = False
if TYPE_CHECKING:
    from bide_node.port.sensor import Sensor


def sensors(
    pin: int,
    name: str = "pulses",
    unit: str = "",
    scale: float = 1,
    decimals: int = 2,
    *,
    wake_source: int = 0,
) -> "list[Sensor]":
    # The contact's level, the pulses since the last reading, and the total at that reading.
    state = bytearray(9)
    channel = Channel(name, unit, decimals, 0)

    def on_change() -> None:
        if state[0] == CLOSED:
            pack_into("<I", state, 1, unpack_from("<I", state, 1)[0] + 1)

    def read() -> float:
        """A total survives lost frames. One that no longer fits starts again, as a meter's does."""
        new, total = unpack_from("<II", state, 1)
        total = new if (total + new) * scale * channel.scale > MAX_VALUE else total + new
        # The timer may have counted another pulse meanwhile.
        pack_into("<II", state, 1, unpack_from("<I", state, 1)[0] - new, total)
        return float(total * scale)

    return [Contact(pin, wake_source, state, on_change).sensor(channel, read, lambda: False)]


if ON_HOST:
    from bide_node.channel import MAX_DECIMALS
    from bide_node.port.driver_spec import DriverSpec, Options, Wiring

    # A total has to hold at least this many pulses before it starts again.
    _LEAST_PULSES = 1000

    class Spec(DriverSpec):
        warm_up_ms = None
        ranges = {"decimals": (0, MAX_DECIMALS)}

        def check(self, options: Options, wiring: Wiring) -> None:
            decimals = options["decimals"]
            least, most = 10**-decimals, MAX_VALUE // _LEAST_PULSES / 10**decimals
            if not least <= options["scale"] <= most:
                raise ValueError(f"scale: with {decimals} decimals, expected {least:g} to {most:g}")
            self.channels = (Channel(options["name"], options["unit"], decimals, 0),)
            options["wake_source"] = wiring.contact(options["pin"])

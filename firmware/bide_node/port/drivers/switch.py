"""A switch between a pin and ground, such as a door's reed contact or a float in a tank."""

from bide_node.channel import Channel
from bide_node.limits import ON_HOST, const
from bide_node.port.contact import CLOSED, OPEN, Contact

TYPE_CHECKING = False
if TYPE_CHECKING:
    from bide_node.port.sensor import Sensor

# Places in the state, after the contact's level.
_REPORTED = const(1)
_HAS_CHANGED = const(2)


def sensors(
    pin: int, name: str = "switch", invert: bool = False, *, wake_source: int = 0
) -> "list[Sensor]":
    state = bytearray(3)

    def on_change() -> None:
        state[_HAS_CHANGED] = True

    def read() -> int:
        """A change is reported even if it is over, so a door that was briefly open is seen."""
        has_news = state[_HAS_CHANGED] and state[_REPORTED]
        level = state[_REPORTED] = CLOSED + OPEN - state[_REPORTED] if has_news else state[0]
        state[_HAS_CHANGED] = level != state[0]
        return int((level == CLOSED) != invert)

    contact = Contact(pin, wake_source, state, on_change)
    return [contact.sensor(Channel(name, "", 0, 0, 1), read, lambda: bool(state[_HAS_CHANGED]))]


if ON_HOST:
    from bide_node.port.driver_spec import DriverSpec, Options, Wiring

    class Spec(DriverSpec):
        warm_up_ms = None

        def check(self, options: Options, wiring: Wiring) -> None:
            self.channels = (Channel(options["name"], "", 0, 0, 1),)
            options["wake_source"] = wiring.contact(options["pin"])

"""The sensor drivers. Each module here is one, and its name is the `driver` in a node's file.

A driver has a function `sensors`, which takes the keys of its [[sensors]] table and returns a list
of Sensor, and a class `Spec` (see bide_node.port.driver_spec). `bide flash` imports the module to
read both, so `machine` and other modules of the board are imported inside `sensors`.
A keyword-only argument is no key: `Spec.check` works it out.

A driver talks to its device only when it is read, so a loose wire cannot stop the node starting.
"""

from bide_node.port.sensor import Sensor

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence

    from bide_node.channel import Channel


def together(
    measure: "Callable[[], Sequence[float]]",
    *channels: "Channel",
    start: "Callable[[], int] | None" = None,
) -> "list[Sensor]":
    """Make a sensor for each value of one measurement. If the measurement fails, they all do.

    Reading the first sensor takes the measurement, so read them in order. `start` begins a
    conversion beforehand, and returns the milliseconds that it takes.
    """
    values: list[float] = []

    def first() -> float:
        values.clear()
        values.extend(measure())
        return values.pop(0)

    def later() -> float:
        return values.pop(0)

    sensors = [Sensor(channel, later if at else first) for at, channel in enumerate(channels)]
    sensors[0].start = start
    return sensors

"""What a driver tells `bide flash` about itself, so that a node's file can be checked.

Each driver ends with a class `Spec` under `if ON_HOST:`. That block is removed when the driver is
compiled for a board, and no board loads this module.
"""

from collections.abc import Sequence
from typing import Any, Protocol

from bide_node.channel import Channel

Options = dict[str, Any]


class Wiring(Protocol):
    """The board's pins. Each claim is refused if the pin cannot do the job, or is taken."""

    @property
    def default_i2c_pins(self) -> dict[str, int]: ...

    def digital(self, pin: int, use: str, shared: bool = False) -> None: ...

    def analogue(self, pin: int, use: str = "an analogue input") -> None: ...

    def contact(self, pin: int) -> int: ...

    def on_bus(self, pin: int, address: str, advice: str) -> None: ...


class DriverSpec:
    """Describes one [[sensors]] table, whose keys are the arguments of the driver's `sensors`."""

    # If the channels depend on the options, `check` sets this.
    channels: Sequence[Channel] = ()
    # The shortest period at which the device can be read.
    min_every_ms = 1
    # How long the node waits between `start` and the reading.
    conversion_ms = 0
    # How long the device needs after its power comes on; None if it must never be switched off.
    warm_up_ms: int | None = 10
    # Modules that some builds of MicroPython lack. `bide flash` checks that the board has them.
    built_in_modules: Sequence[str] = ()
    # The lowest and the highest value of each numeric key that has bounds.
    ranges: dict[str, tuple[int, int]] = {}

    def __init__(self, every_ms: int = 0, has_power_pin: bool = False) -> None:
        self.every_ms = every_ms
        self.has_power_pin = has_power_pin

    def defaults(self, wiring: Wiring) -> Options:
        """Default values that depend on the board."""
        return {}

    def check(self, options: Options, wiring: Wiring) -> None:
        """Claim the sensor's pins, and raise ValueError for a wrong option.

        The board gets `options` as this method leaves them.
        """
        raise NotImplementedError


class I2cSpec(DriverSpec):
    """For a driver with the keys `sda`, `scl` and `address`."""

    addresses: Sequence[int] = ()

    def defaults(self, wiring: Wiring) -> Options:
        return wiring.default_i2c_pins

    def check(self, options: Options, wiring: Wiring) -> None:
        sda, address = options["sda"], options["address"]
        choices = " or ".join(map(hex, self.addresses))
        if address not in self.addresses:
            raise ValueError(f"address: it is at {choices}")
        wiring.digital(sda, "I²C's data", shared=True)
        wiring.digital(options["scl"], "I²C's clock", shared=True)
        wiring.on_bus(sda, hex(address), f"give each its own address, {choices}")

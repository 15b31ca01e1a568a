"""Which of a board's pins are taken, and by what."""

from bide.errors import UsageError
from bide_tools.flash.profiles import Profile


class Wiring:
    """Records the pins and bus addresses that a node's parts claim, and refuses a clash."""

    def __init__(self, board: Profile) -> None:
        self.board = board
        self._uses: dict[int, str] = {}
        self._devices: set[tuple[int, str]] = set()

    @property
    def default_i2c_pins(self) -> dict[str, int]:
        return {"sda": self.board.pins.sda, "scl": self.board.pins.scl}

    def digital(self, pin: int, use: str, shared: bool = False) -> None:
        """Claim a pin. A `shared` one, such as a bus's, may be claimed again for the same use."""
        self._take(pin, use, self.board.pins.digital, shared)

    def analogue(self, pin: int) -> None:
        self._take(pin, "an analogue input", self.board.pins.adc, shared=False)

    def on_bus(self, pin: int, address: str, advice: str) -> None:
        """Claim an address on the bus at this pin. A device with no address must be alone there."""
        others = {each for at, each in self._devices if at == pin}
        if address in others or (others and "" in {address, *others}):
            raise UsageError(f"another sensor on pin {pin} would answer too; {advice}")
        self._devices.add((pin, address))

    def _take(self, pin: int, use: str, able: tuple[int, ...], shared: bool) -> None:
        if pin not in able:
            choice = "choose from " + ", ".join(map(str, able)) if able else "it has none that can"
            raise UsageError(f"pin {pin} of the {self.board.title} cannot be {use}; {choice}")
        if pin in self._uses and not (shared and self._uses[pin] == use):
            raise UsageError(f"pin {pin} is already {self._uses[pin]}")
        self._uses[pin] = use

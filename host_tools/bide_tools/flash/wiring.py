"""Which of a board's pins are taken, and by what."""

from bide.errors import UsageError
from bide_tools.flash.profiles import Profile

# Lists of pins in a profile, each with the reason why some uses must keep off them.
_PULLED_UP = {"low_at_boot": "the board does not start while it is high"}
_PULLED_DOWN = {"high_at_boot": "the board may not start while it is low"}
_CONSOLE = {"console": "MicroPython's console uses it"}


class Wiring:
    """Records the pins and bus addresses that a node's parts claim, and refuses a clash.

    A bus on a boot or console pin gets only a warning. It works on some boards, such as one whose
    flash voltage is fixed by an eFuse, and the first release accepted it.
    """

    def __init__(self, board: Profile, sleeps: bool = False) -> None:
        self.board = board
        self.warnings: list[str] = []
        self._sleeps = sleeps
        self._uses: dict[int, str] = {}
        self._devices: set[tuple[int, str]] = set()
        self._wake_pins = 0

    @property
    def default_i2c_pins(self) -> dict[str, int]:
        return {"sda": self.board.pins.sda, "scl": self.board.pins.scl}

    def digital(self, pin: int, use: str, shared: bool = False) -> None:
        """Claim a pin for a line that is pulled up, such as a bus's.

        A `shared` pin may be claimed again for the same use.
        """
        self._warn(pin, use, _PULLED_UP | _CONSOLE)
        self._take(pin, use, self.board.pins.digital, shared)

    def uart(self, tx: int, rx: int) -> None:
        self._take(tx, "the UART's tx", self.board.pins.digital)
        self._warn(rx, "the UART's rx", _PULLED_UP)
        self._take(rx, "the UART's rx", self.board.pins.digital)

    def power(self, pin: int) -> None:
        """Claim a pin that supplies sensors. Their load pulls it low while it is off."""
        self._take(pin, "a power pin", self.board.pins.digital, True, _PULLED_DOWN | _CONSOLE)

    def contact(self, pin: int) -> int:
        """Claim a pin that may be at either level at any time.

        Give the number, from 1, of the wake-up source that it takes, or 0 if it needs none.
        """
        pins, must_wake = self.board.pins, self._sleeps
        if must_wake and self._wake_pins >= pins.most_wake_pins:
            most = f"only {pins.most_wake_pins}" if pins.most_wake_pins else "none"
            raise UsageError(
                f"{most} of the {self.board.title}'s pins can wake it; set sleep = 'none'"
            )
        able = pins.wake if must_wake else pins.digital + pins.input_only
        use = "a contact that wakes the board" if must_wake else "a contact"
        self._take(pin, use, able, unfit=_PULLED_UP | _PULLED_DOWN | _CONSOLE)
        self._wake_pins += must_wake
        return self._wake_pins

    def analogue(self, pin: int, use: str = "an analogue input") -> None:
        self._take(pin, use, self.board.pins.adc)

    def on_bus(self, pin: int, address: str, advice: str) -> None:
        """Claim an address on the bus at this pin. A device with no address must be alone there."""
        others = {each for at, each in self._devices if at == pin}
        if address in others or (others and "" in {address, *others}):
            raise UsageError(f"another sensor on pin {pin} would answer too; {advice}")
        self._devices.add((pin, address))

    def _warn(self, pin: int, use: str, unfit: dict[str, str]) -> None:
        reasons = self._reasons(unfit)
        if pin in reasons and pin not in self._uses:
            fit = [each for each in self.board.pins.digital if each not in reasons]
            self.warnings.append(
                f"pin {pin} of the {self.board.title} should not be {use}{reasons[pin]}; "
                + _choice(fit)
            )

    def _reasons(self, unfit: dict[str, str]) -> dict[int, str]:
        return {
            each: f", because {reason}"
            for kind, reason in unfit.items()
            for each in getattr(self.board.pins, kind)
        }

    def _take(
        self,
        pin: int,
        use: str,
        able: tuple[int, ...],
        shared: bool = False,
        unfit: dict[str, str] | None = None,
    ) -> None:
        reasons = self._reasons(unfit or {})
        if pin not in (fit := [each for each in able if each not in reasons]):
            raise UsageError(
                f"pin {pin} of the {self.board.title} cannot be {use}{reasons.get(pin, '')}; "
                + _choice(fit)
            )
        if pin in self._uses and not (shared and self._uses[pin] == use):
            raise UsageError(f"pin {pin} is already {self._uses[pin]}")
        self._uses[pin] = use


def _choice(pins: list[int]) -> str:
    return "choose from " + ", ".join(map(str, pins)) if pins else "it has none that can"

"""The commands by which the gateway's controller sets how often a node reads its sensors.

Each command is one class, which both sides use. The gateway fills in its fields and encodes them
with `gateway_side.append_command`. The node reads them back, and calls `step` at every tick.
docs/reference/protocol.md says what the fields mean.
"""

from bide_node.channel import MISSING
from bide_node.limits import MAX_WINDOW_TICKS

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence

    from bide_node.codec import Reader
    from bide_node.pacer import Pacer

ONE_MISS = 1024
MAX_EXCESS = 64 * ONE_MISS
MAX_BOUND = 1 << 26


def excess_after(excess: int, usable: bool, limit: int) -> int:
    """One step of Page's CUSUM: the misses beyond what a loss of `limit` / ONE_MISS allows."""
    return max(0, excess - limit + (0 if usable else ONE_MISS))


class Command:
    """What all commands share: the node rests for `wait` ticks, and then takes a reading.

    A node whose gateway has not answered for `patience` ticks rests for `safe_rest` at most.
    """

    # The number that stands for this command on the wire.
    ID: int
    # The numbers that follow it, in order, each with its lowest and highest value.
    FIELDS: "tuple[tuple[str, int, int], ...]" = (
        ("rest", 0, MAX_WINDOW_TICKS),
        ("probes", 0, MAX_WINDOW_TICKS),
        ("patience", 1, 4 * MAX_WINDOW_TICKS),
        ("safe_rest", 0, MAX_WINDOW_TICKS),
        ("loss_limit", 0, ONE_MISS),
        ("loss_level", 1, MAX_EXCESS),
    )
    # The attributes that a step changes. They start at 0, and are kept through a deep sleep.
    STATE: "tuple[str, ...]" = ("wait", "unanswered", "confirmed")

    wait: int
    unanswered: int
    confirmed: int
    # A frame may wait for the radio until the end of a frame falls on a multiple of this.
    send_ticks = 1

    def __init__(self, patience: int = 1, safe_rest: int = 0) -> None:
        self.patience = patience
        self.safe_rest = safe_rest
        self.duty_id = self.rest = self.probes = 0
        self.loss_limit = self.loss_level = ONE_MISS
        # The channels that must be usable, each with the error bound that paces it, or 0.
        self.bounds: dict[int, int] = {}
        self.pacers: list[tuple[int, Pacer]] = []
        for name in self.STATE:
            setattr(self, name, 0)

    def start(self, window_ticks: int) -> None:
        """Called on the node once the fields have been read. This may allocate."""

    def step(self, readings: "Sequence[int]", ticks_left: int, settled: bool) -> bool:
        """Take one tick, and say whether a frame must be sent now. This allocates nothing."""
        urgent, self.confirmed = not self.confirmed, 1
        self.unanswered = 0 if settled else min(self.unanswered + 1, self.patience)
        if self.wait:
            self.wait -= 1
            self.on_rest()
        elif self.on_reading(readings, ticks_left):
            urgent = True
        if self.is_cut_off():
            self.wait = min(self.wait, self.safe_rest)
        return urgent

    def foresee(self, ticks: int, settled: bool) -> "tuple[int, int]":
        """For how many of the next `ticks` it asks for no frame, and how far apart it reads.

        This holds while all of its channels are usable.
        """
        return 0, 1

    def is_cut_off(self) -> bool:
        return self.unanswered == self.patience

    def on_rest(self) -> None:
        """Called for each tick that the node skips, after `wait` has been counted down."""

    def on_reading(self, readings: "Sequence[int]", ticks_left: int) -> bool:
        """Set `wait` after a tick with readings, and say whether a frame must be sent now."""
        return False


class Serve(Command):
    """Read for queries. Rest after each usable reading, and report too many misses at once."""

    ID = 0
    STATE = Command.STATE + ("_excess", "_gap")

    _excess: int
    # The ticks from the last usable reading to this one, counting both. 0 before the first.
    _gap: int

    def start(self, window_ticks: int) -> None:
        self._required = sorted(self.bounds)
        for channel in self._required:
            if bound := self.bounds[channel]:
                from bide_node.pacer import Pacer

                self.pacers.append((channel, Pacer(bound, max(1, window_ticks))))

    def foresee(self, ticks: int, settled: bool) -> "tuple[int, int]":
        if self.pacers or not self.confirmed:
            return 0, 1
        if settled or self.rest <= self.safe_rest:
            return ticks, self.rest + 1
        if self.is_cut_off():
            return ticks, self.safe_rest + 1
        return min(ticks, self.patience - self.unanswered - 1), self.rest + 1

    def on_rest(self) -> None:
        if 0 < self._gap < MAX_WINDOW_TICKS:
            self._gap += 1

    def on_reading(self, readings: "Sequence[int]", ticks_left: int) -> bool:
        # The gap grows by this tick too.
        self.on_rest()
        usable = True
        for channel in self._required:
            usable = usable and readings[channel] < MISSING
        if usable:
            self.wait = self.rest
            for channel, pacer in self.pacers:
                ticks = pacer.after(readings[channel], max(0, self._gap - 1), ticks_left)
                self.wait = min(self.wait, ticks - 1)
            self._gap = 1
        self._excess = excess_after(self._excess, usable, self.loss_limit)
        if self._excess < self.loss_level:
            return False
        self._excess = 0
        return True


class Standby(Command):
    """Serve no query. Rest, take `probes` test readings, and rest again."""

    ID = 1
    STATE = Command.STATE + ("_probed",)

    _probed: int

    def start(self, window_ticks: int) -> None:
        self.wait = self.rest

    def on_rest(self) -> None:
        if not (self.wait or self.probes or self.is_cut_off()):
            self.wait = self.rest

    def on_reading(self, readings: "Sequence[int]", ticks_left: int) -> bool:
        self._probed += 1
        if self._probed >= self.probes or self.is_cut_off():
            self._probed, self.wait = 0, self.rest
        return False


class ServeLate(Serve):
    """Serve queries that accept late results, so that one radio wake carries several frames."""

    ID = 2
    FIELDS = Command.FIELDS + (("send_ticks", 1, MAX_WINDOW_TICKS),)


# In the order of their ids.
COMMANDS = (Serve, Standby, ServeLate)


def read_command(reader: "Reader", duty_id: int, channels: int, window_ticks: int) -> Command:
    number = reader.number
    command = COMMANDS[number(0, len(COMMANDS) - 1)]()
    command.duty_id = duty_id
    for name, lowest, highest in command.FIELDS:
        setattr(command, name, number(lowest, highest))
    for _ in range(number(0, channels)):
        channel = number(0, channels - 1)
        command.bounds[channel] = number(0, MAX_BOUND)
    command.start(window_ticks)
    return command

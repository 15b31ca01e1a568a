"""A threshold that matters only once it has been met for some time."""

from bide_node.channel import MISSING
from bide_node.limits import MAX_VALUE, const
from bide_node.trigger import Trigger

_NO_RUN = const(-1)


class SustainedTrigger(Trigger):
    """Sets when a run of readings has met the level for `hold_ticks`, and clears as any trigger.

    A shorter run makes no frame, unless another frame has shown its start to the gateway. The
    gateway is then timing that run, and must hear that it has ended.
    """

    STATE = Trigger.STATE + ("_run_ticks", "_is_reported")

    def __init__(self, plain: Trigger, hold_ticks: int) -> None:
        super().__init__(plain.channel, plain.sign, plain.level, plain.release, 0)
        self.latch = plain.latch
        self.hold_ticks = hold_ticks
        # The ticks since the run's first reading. An unusable reading does not end a run.
        self._run_ticks = _NO_RUN
        self._is_reported = False

    def start_unsure(self) -> None:
        super().start_unsure()
        self._is_reported = True

    def update(self, reading: int) -> bool:
        is_usable = reading < MISSING
        is_due = self.latch.on and super().update(reading)
        if is_usable and self.sign * reading < self.level:
            is_due = is_due or (self._is_reported and self._run_ticks < self.hold_ticks)
            self._run_ticks, self._is_reported = _NO_RUN, False
        elif self._run_ticks < self.hold_ticks and (is_usable or self._run_ticks != _NO_RUN):
            self._run_ticks += 1
            if self._run_ticks == self.hold_ticks:
                self.latch.on = is_due = True
        return is_due

    def note_frame(self) -> None:
        if self._run_ticks != _NO_RUN:
            self._is_reported = True

    def steady(self) -> "tuple[int, int]":
        if self._run_ticks != _NO_RUN:
            return super().steady() if self._is_unsure else self._between(self.level, MAX_VALUE)
        if self.latch.on or self._is_reported:
            return MAX_VALUE, -MAX_VALUE
        return super().steady()

    def steady_ticks(self, ticks: int) -> int:
        if _NO_RUN < self._run_ticks < self.hold_ticks:
            return min(ticks, self.hold_ticks - self._run_ticks - 1)
        return ticks

"""How long a battery would last, by a board's power model. Nothing here is measured."""

from collections.abc import Iterable
from typing import NamedTuple

from bide_tools.compare.hiding import Trial
from bide_tools.flash.profiles import Profile

# Both are assumed, and typical of a lithium cell behind a regulator.
USABLE_SHARE = 0.8
SELF_DISCHARGE_A_MONTH = 0.02
_HOURS_A_MONTH = 730


class Battery(NamedTuple):
    """A battery of a given capacity in a given board."""

    board: Profile
    capacity_mah: float

    def days(self, trials: Iterable[Trial], messages: int) -> float:
        """Estimate the life of a node that reads at each tick, and sleeps if that is cheaper."""
        ticks, seconds = 0, 0.0
        for trial in trials:
            ticks += len(trial.shown)
            seconds += len(trial.shown) * trial.series.every_ms / 1000
        power = self.board.power
        waking_mc = ticks * (power.boot_mc.value + power.sample_mc.value)
        sending_mc = messages * power.message_mc.value
        joining_mc = messages * power.join_mc.value
        sleeping_ma = power.sleep_ma.value + (waking_mc + joining_mc + sending_mc) / seconds
        connected_ma = power.connected_ma.value + sending_mc / seconds
        leak_ma = self.capacity_mah * SELF_DISCHARGE_A_MONTH / _HOURS_A_MONTH
        mean_ma = min(sleeping_ma, connected_ma) + power.board_ma.value + leak_ma
        return self.capacity_mah * USABLE_SHARE / mean_ma / 24

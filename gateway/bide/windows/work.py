"""The budget that slices long work, so that no alarm or API call waits behind it.

Work is counted, never timed, so a journal replays to the same slices. A unit is about the cost of
reading one sample from the store.
"""

from msgspec import Struct

from bide.core.times import NEVER

# What each kind of work costs, beyond its samples.
PANE_LOOKUP = 4
PANE_REBUILD = 20
WINDOW = 15
STREAM_IN_WINDOW = 5


class WorkBudget(Struct):
    """What is left of the current slice. All window groups draw on the same one."""

    left: int = NEVER

    @property
    def is_spent(self) -> bool:
        return self.left <= 0

    def spend(self, units: int) -> None:
        self.left -= units

"""Whether a source will still do shortly, so that the next can be woken before it is needed."""

from enum import IntEnum

from bide.control.selection.requirement import Requirement, Situation
from bide.core.traits import Traits

# A command, its confirmation and the next tick: what a seamless handover takes, and one to spare.
_HANDOVER_TICKS = 3
# A source is not worth waking for less.
_STAY_TICKS = 8


class Outlook(IntEnum):
    # To be replaced now.
    FADING = 0
    # May stay, but is not to be brought in.
    DOUBTFUL = 1
    SOUND = 2


class Forecast:
    """The requirement soon and later, if the fields that it depends on keep their course."""

    def __init__(self, situation: Situation, now_ms: int, accuracy: float) -> None:
        """`accuracy` is that of the position on which it rests."""
        self.soon: Requirement = situation.requirement(now_ms, _HANDOVER_TICKS)
        self.later: Requirement = situation.requirement(now_ms, _STAY_TICKS)
        self._accuracy = accuracy

    @property
    def limits(self) -> tuple[object, ...]:
        return self.soon.limits, self.later.limits

    def coverage(self, traits: Traits) -> Outlook:
        soon, later, accuracy = self.soon.point, self.later.point, self._accuracy
        if soon is None or later is None:
            return Outlook.SOUND
        reach = traits.reach_beyond(*soon)
        if reach < accuracy / 2:
            return Outlook.FADING
        if min(reach, traits.reach_beyond(*later)) < 2 * accuracy:
            return Outlook.DOUBTFUL
        return Outlook.SOUND

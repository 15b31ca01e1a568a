"""Tells from a reading alone whether the agent has to see it now, or may be given it later.

A board that wakes from deep sleep would spend most of its charge on loading the agent. So before it
sleeps, `Agent.lookout` works out which readings cannot lead to a frame. A lookout is an array:
how many more readings may wait, and then the four numbers below for each channel.
"""

from bide_node.limits import const

TYPE_CHECKING = False
if TYPE_CHECKING:
    from array import array
    from collections.abc import Sequence

    from bide_node.channel import Channel

# How many more usable readings the stopping rule needs at the least.
NEEDED = const(1)
# The lowest and the highest reading at which no trigger changes.
LOWEST = const(2)
HIGHEST = const(3)
# 1 if the command in force acts on an unusable reading.
REQUIRED = const(4)
NUMBERS_A_CHANNEL = const(4)


def can_wait(lookout: "array[int]", channels: "list[Channel]", readings: "Sequence[int]") -> bool:
    """Count one tick's readings, and say whether it is certain that they lead to no frame."""
    lookout[0] -= 1
    is_steady, needs_more = lookout[0] >= 0, False
    at = 0
    for channel, reading in zip(channels, readings):
        if channel.low <= reading <= channel.high:
            lookout[at + NEEDED] -= 1
            is_steady = is_steady and lookout[at + LOWEST] <= reading <= lookout[at + HIGHEST]
        elif lookout[at + REQUIRED]:
            is_steady = False
        needs_more = needs_more or lookout[at + NEEDED] > 0
        at += NUMBERS_A_CHANNEL
    return is_steady and needs_more

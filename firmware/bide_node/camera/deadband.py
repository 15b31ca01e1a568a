"""How far a tile's mean must move to be sent: the setting, or more if the sensor is noisy."""

from bide_node.camera.wire import Layout
from bide_node.limits import const

TYPE_CHECKING = False
if TYPE_CHECKING:
    from array import array

_PROBES = const(64)
_FRAMES = const(7)
_MOST_GREY_LEVELS = const(16)
# The quieter half of normal noise averages 0.32 deviations, so this comes to 3.5 of them.
_TIMES_QUIET_HALF = const(11)


class Deadband:
    """Estimates the sensor's noise from a sample of tiles, and sets the deadband above it."""

    def __init__(self, layout: Layout, least_grey_levels: int) -> None:
        self._least = 8 * least_grey_levels // layout.step
        self._most = 8 * _MOST_GREY_LEVELS // layout.step
        # A prime stride spreads the sampled tiles over the rows and the columns.
        self._tiles = [index * 7919 % layout.tiles for index in range(_PROBES)]
        self._last: list[int] = []
        self._estimates: list[int] = []

    def after(self, means: "array[int]") -> int:
        """Give this frame's deadband, which is 0 for the first.

        Medians keep moving objects and changes of light out of the estimate.
        """
        last, self._last = self._last, [means[tile] for tile in self._tiles]
        if not last:
            return 0
        steps = sorted(now - before for now, before in zip(self._last, last))
        sizes = sorted(abs(step - steps[_PROBES // 2]) for step in steps)
        estimate = _TIMES_QUIET_HALF * sum(sizes[: _PROBES // 2]) // (_PROBES // 2)
        self._estimates = self._estimates[1 - _FRAMES :] + [estimate]
        noise = sorted(self._estimates)[(len(self._estimates) - 1) // 2]
        return max(self._least, min(noise, self._most))

"""Which sources have lost sight of a target whose position they themselves tell.

A source cannot report that the target has left its range: it merely stops giving positions.
"""

import math
from collections import deque
from collections.abc import Sequence
from itertools import pairwise

from bide.control.health.candidate import Fields, is_usable
from bide.control.selection.requirement import Point
from bide.query.expressions import fields_in
from bide.query.quality import Selection
from bide.records import Sample, Source

_POINTS_KEPT = 4
# A source that has not tried for so long may be tried again.
_RETRY_TICKS = 30


class TargetVisibility:
    def __init__(self, selection: Selection) -> None:
        fields = (field for each in selection.covering or () for field in fields_in(each))
        self.fields: Fields = tuple(field.name for field in fields if field.sources == "*")
        # With the time at which each last tried in vain.
        self.lost: dict[str, int] = {}
        self._points: deque[tuple[int, Point]] = deque(maxlen=_POINTS_KEPT)

    def follow(self, time_ms: int, point: Point | None) -> None:
        if point is None:
            self._points.clear()
        elif not self._points or time_ms > self._points[-1][0]:
            self._points.append((time_ms, point))

    def note(self, source: Source, samples: Sequence[Sample], accuracy: float) -> None:
        """Take a device's reading, or all of a node's frame."""
        name, node, last = source.name, None if source.site else source.node, samples[-1]
        time_ms = node.complete_ms - source.tick_ms if node else last.time_ms
        ticks = (time_ms - samples[0].start_ms) // source.tick_ms + 1
        # Of a frame with ticks passed over, it is not known which was the last attempt.
        latest = samples if samples[0].skipped else [last] * (last.time_ms == time_ms)
        if any(is_usable(each, self.fields) for each in latest):
            self.lost.pop(name, None)
        elif samples[0].skipped == ticks:
            if time_ms > self.lost.get(name, time_ms) + _RETRY_TICKS * source.tick_ms:
                del self.lost[name]
        elif last.block or (not node and any(f in last.values for f in self.fields)):
            return
        elif self._reach(source) <= self._doubt(time_ms, accuracy):
            self.lost[name] = time_ms

    def review(self, source: Source, accuracy: float) -> None:
        """A later position, from another source, may settle whether this one has it in range."""
        if self._points and (time_ms := self._points[-1][0]) > self.lost[source.name]:
            reach = self._reach(source)
            if reach < 0 or reach > self._doubt(time_ms + source.tick_ms, accuracy):
                del self.lost[source.name]

    def step_clock(self) -> None:
        self.lost.clear()
        self._points.clear()

    def _reach(self, source: Source) -> float:
        return source.traits.reach_beyond(*self._points[-1][1]) if self._points else -math.inf

    def _doubt(self, time_ms: int, accuracy: float) -> float:
        """How far the target may be, by then, from where it was last seen."""
        if not self._points:
            return 0
        speeds = [math.dist(a, b) / (to - since) for (since, a), (to, b) in pairwise(self._points)]
        # With one position, nothing is known of its speed.
        speed = max(speeds, default=math.inf)
        return accuracy + speed * max(1, time_ms - self._points[-1][0])

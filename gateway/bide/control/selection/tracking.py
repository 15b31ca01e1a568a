"""Follows a moving target whose position the sources themselves report.

A forecast says which sources will still do shortly, so that the next one can be woken in time.
Visibility says which sources have lost sight of the target already.
"""

import math
from collections import deque
from collections.abc import Sequence
from enum import IntEnum
from itertools import pairwise
from typing import NamedTuple

from bide.control.health.candidate import Fields, is_usable
from bide.control.selection.requirement import Point, Requirement, Situation
from bide.core.traits import Traits
from bide.query.expressions import fields_in
from bide.query.quality import Selection
from bide.records import Sample, Source

_POINTS_KEPT = 4
# A source that lost sight this long ago, and has rested since, may look again.
_RETRY_TICKS = 30
# A seamless handover takes two ticks, for a command and its confirmation. One more is a margin.
_HANDOVER_TICKS = 3
# A source is not worth waking for fewer ticks than this.
_STAY_TICKS = 8


class Outlook(IntEnum):
    """How likely a source is to go on meeting the requirement."""

    # To be replaced now.
    FADING = 0
    # May stay, but is not to be brought in.
    DOUBTFUL = 1
    SOUND = 2


class Forecast(NamedTuple):
    """The requirement soon and later, if the fields that it depends on keep their course."""

    soon: Requirement
    later: Requirement
    # That of the target's last reported position.
    accuracy: float

    @classmethod
    def of(cls, situation: Situation, now_ms: int, accuracy: float) -> "Forecast":
        soon = situation.requirement(now_ms, _HANDOVER_TICKS)
        return cls(soon, situation.requirement(now_ms, _STAY_TICKS), accuracy)

    @property
    def limits(self) -> tuple[object, ...]:
        return self.soon.limits, self.later.limits

    def coverage(self, traits: Traits) -> Outlook:
        soon, later, accuracy = self.soon.point, self.later.point, self.accuracy
        if soon is None or later is None:
            return Outlook.SOUND
        reach = traits.reach_beyond(*soon)
        if reach < accuracy / 2:
            return Outlook.FADING
        if min(reach, traits.reach_beyond(*later)) < 2 * accuracy:
            return Outlook.DOUBTFUL
        return Outlook.SOUND


class VisibilityState(NamedTuple):
    lost: dict[str, int]
    points: list[tuple[int, Point]]


class TargetVisibility:
    """Works out which sources of one group can no longer see the target.

    A source cannot report that the target has left its range. It just stops giving positions, so
    a miss counts as lost sight if the target may have reached the edge by then.
    """

    def __init__(self, selection: Selection) -> None:
        fields = (field for each in selection.covering or () for field in fields_in(each))
        self.fields: Fields = tuple(field.name for field in fields if field.sources == "*")
        # For each source that has lost sight, the time at which it last looked.
        self.lost: dict[str, int] = {}
        self._points: deque[tuple[int, Point]] = deque(maxlen=_POINTS_KEPT)

    def save(self) -> VisibilityState:
        return VisibilityState(self.lost, list(self._points))

    def load(self, state: VisibilityState) -> None:
        self.lost.update(state.lost)
        self._points.extend(state.points)

    def follow(self, time_ms: int, point: Point | None) -> None:
        if point is None:
            self._points.clear()
        elif not self._points or time_ms > self._points[-1][0]:
            self._points.append((time_ms, point))

    def note(self, source: Source, samples: Sequence[Sample], accuracy: float) -> None:
        """Take a device's reading, or all of a node's frame."""
        name, node, last = source.name, source.node, samples[-1]
        time_ms = node.complete_ms - source.tick_ms if node else last.time_ms
        ticks = (time_ms - samples[0].start_ms) // source.tick_ms + 1
        # If the node skipped ticks, the frame does not say which attempt was the last.
        latest = samples if samples[0].skipped else [last] * (last.time_ms == time_ms)
        if any(is_usable(each, self.fields) for each in latest):
            self.lost.pop(name, None)
        elif samples[0].skipped == ticks:
            if time_ms > self.lost.get(name, time_ms) + _RETRY_TICKS * source.tick_ms:
                del self.lost[name]
        elif last.block or (not node and any(f in last.values for f in self.fields)):
            return
        elif self._reach(source) <= self._uncertainty(time_ms, accuracy):
            self.lost[name] = time_ms

    def review(self, source: Source, accuracy: float) -> None:
        """Clear `lost` once another source's position shows whether the target is in range."""
        if self._points and (time_ms := self._points[-1][0]) > self.lost[source.name]:
            reach = self._reach(source)
            if reach < 0 or reach > self._uncertainty(time_ms + source.tick_ms, accuracy):
                del self.lost[source.name]

    def step_clock(self) -> None:
        self.lost.clear()
        self._points.clear()

    def _reach(self, source: Source) -> float:
        return source.traits.reach_beyond(*self._points[-1][1]) if self._points else -math.inf

    def _uncertainty(self, time_ms: int, accuracy: float) -> float:
        """How far the target may be, by then, from where it was last seen."""
        if not self._points:
            return 0
        speeds = [math.dist(a, b) / (to - since) for (since, a), (to, b) in pairwise(self._points)]
        # With one position, nothing is known of its speed.
        speed = max(speeds, default=math.inf)
        return accuracy + speed * max(1, time_ms - self._points[-1][0])

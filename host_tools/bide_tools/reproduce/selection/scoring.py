"""What a run is measured by. Energy is modelled, and the rest is counted against the truth."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from bide_tools.simulate.testbed import Activity

# From its first tick up to, but not including, its last.
Span = tuple[int, int]


class Tariff(NamedTuple):
    """The energy that a node spends. A test reading or an overlap costs as much as any reading."""

    attempt_mj: float
    frame_mj: float
    reception_mj: float
    waking_mj: float
    # To listen for commands, all the time.
    idle_mw: float

    def joules(self, activity: Activity, seconds: float) -> float:
        return (
            self.attempt_mj * activity.attempts
            + self.frame_mj * activity.frames
            + self.reception_mj * activity.receptions
            + self.waking_mj * activity.wakings
            + self.idle_mw * seconds
        ) / 1000


def switches(serving: Sequence[str | None]) -> int:
    """Count the changes of source, given the source that served each tick."""
    return sum(before != after for before, after in pairwise(filter(None, serving)))


def f_score(hits: int, true: int, detected: int) -> float:
    return 2 * hits / (true + detected) if true + detected else 1.0


def spans(states: Sequence[bool]) -> list[Span]:
    edges = [at for at, (a, b) in enumerate(pairwise([False, *states, False])) if a != b]
    return list(zip(edges[::2], edges[1::2], strict=True))


def matched(true: Sequence[Span], detected: Sequence[Span]) -> int:
    """Pair up overlapping spans one to one, so that a second alarm for one visit is false."""
    hits, left = 0, list(detected)
    for start, end in true:
        left = [each for each in left if each[1] > start]
        if left and left[0][0] < end:
            hits += 1
            del left[0]
    return hits

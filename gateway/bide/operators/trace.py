"""The line through a stream's readings: the area under it, its gaps, and how rough it is."""

from collections.abc import Sequence
from typing import Self

from bide.operators.tallies import Tally
from bide.records import Digest, Point


class Trace(Tally):
    """The same sums as in bide_node.summary. A join is the line from one reading to the next."""

    first: Point = (0, 0.0)
    last: Point | None = None
    # Under the joins, and under each value held until the next. Both are in value times ms.
    area: float = 0.0
    held_area: float = 0.0
    # The total length of the joins in ticks, and their number.
    ticks: int = 0
    joins: int = 0
    # The sum of k³ - k over joins of k ticks, from which the variance in the gaps follows.
    gaps: float = 0.0
    # The sums of squared steps, and of squared distances from the line through two neighbours.
    steps: float = 0.0
    bends: float = 0.0
    bend_weight: float = 0.0
    # The length in ticks and the step of the latest join. A length of 0 means that there is none.
    last_gap: int = 0
    last_step: float = 0.0

    def add(self, times_ms: Sequence[int], values: Sequence[float]) -> None:
        points = zip(times_ms, values, strict=True)
        if self.last is None:
            self.first = self.last = next(points)
            self.joins -= 1
        self.joins += len(values)
        # This is the engine's innermost loop, so it works on local variables.
        (last_ms, last), earlier_gap, earlier_step = self.last, self.last_gap, self.last_step
        area, held_area, ticks, steps = self.area, self.held_area, self.ticks, self.steps
        bends, bend_weight, tick_ms = self.bends, self.bend_weight, self.tick_ms
        for time_ms, value in points:
            length_ms, step, gap = time_ms - last_ms, value - last, 1
            if length_ms > tick_ms:
                gap = self.ticks_in(length_ms)
                self.gaps += gap * gap * gap - gap
            area += (last + value) / 2 * length_ms
            held_area += last * length_ms
            ticks += gap
            steps += step * step
            if earlier_gap:
                bend = (earlier_step * gap - step * earlier_gap) / (earlier_gap + gap)
                bends += bend * bend
                bend_weight += earlier_gap * gap / (earlier_gap + gap)
            earlier_gap, earlier_step = gap, step
            last_ms, last = time_ms, value
        self.last, self.last_gap, self.last_step = (last_ms, last), earlier_gap, earlier_step
        self.area, self.held_area, self.ticks, self.steps = area, held_area, ticks, steps
        self.bends, self.bend_weight = bends, bend_weight

    def merge(self, later: Self) -> None:
        if later.last is None:
            return
        self.last_gap = 0
        if self.last is None:
            self.first = later.first
        else:
            self.add(later.first[:1], later.first[1:])
        self.last = later.last
        self.area += later.area
        self.held_area += later.held_area
        self.ticks += later.ticks
        self.joins += later.joins
        self.gaps += later.gaps
        self.steps += later.steps
        self.bends += later.bends
        self.bend_weight += later.bend_weight
        self.last_gap = 0

    def load(self, digest: Digest) -> bool:
        self.first, self.last = digest.first, digest.last
        self.area, self.held_area = digest.area, digest.held_area
        self.joins = digest.count - 1
        # The source's period may have been shorter when it made the summary.
        self.ticks = max(self.joins, (digest.last[0] - digest.first[0]) // self.tick_ms)
        self.gaps, self.steps = digest.gaps, digest.steps
        self.bends, self.bend_weight = digest.bends, digest.bend_weight
        return True

    def ticks_in(self, length_ms: int) -> int:
        """Rounded to the nearest tick, so that jitter does not look like loss."""
        ticks = (length_ms + (self.tick_ms - 1) // 2) // self.tick_ms
        return ticks if ticks > 0 else 1

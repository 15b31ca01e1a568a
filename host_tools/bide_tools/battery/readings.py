"""What a node's sensors would read at any time: from a recording, or else steady values."""

from collections import Counter, defaultdict
from collections.abc import Sequence, Set
from dataclasses import dataclass, field
from math import isfinite

import numpy as np
from numpy.typing import NDArray

from bide.core.globs import matches
from bide.core.times import DAY_MS, describe_duration
from bide.errors import UsageError, suggest
from bide.events import Reading
from bide.inputs.recording import Recording
from bide_node.channel import MISSING, OUT_OF_RANGE, Channel
from bide_node.limits import MAX_VALUE
from bide_tools.battery.setup import Setup

# Two weeks at 30 s. More would take long, and change little.
MOST_TICKS = 40_320
# Without a recording, a run is long enough that the node's introduction hardly counts.
_STEADY_MS = 3 * DAY_MS
_STEADY_TICKS = (3000, 10_000)
_STEADY_START_MS = 20_454 * DAY_MS
_LEAST_TICKS = 100
# The engine closes every window, even an empty one, so windows shorter than a tick shorten the run.
_MOST_WINDOWS_A_TICK = 100
# A longer gap, in the recording's own periods, is cut out: a line across it would look too calm.
_LONGEST_GAP = 20
_USUAL_BY_UNIT = {"°C": 20, "%": 50, "hPa": 1013, "V": 3.7}


@dataclass(frozen=True)
class Ticks:
    """The scaled readings that a node would take, with a row for each tick."""

    start_ms: int
    every_ms: int
    rows: NDArray[np.int64]

    def time_ms(self, tick: int) -> int:
        return self.start_ms + tick * self.every_ms

    def with_loss(self, beta: float) -> "Ticks":
        """Keep only this share of the ticks, chosen at random but the same each time."""
        is_kept = np.random.default_rng(0).random((len(self.rows), 1)) < beta
        return Ticks(self.start_ms, self.every_ms, np.where(is_kept, self.rows, MISSING))

    @property
    def seconds(self) -> float:
        return len(self.rows) * self.every_ms / 1000


@dataclass(frozen=True)
class Signals:
    """The course of each recorded field. Any other field is steady."""

    source: str | None = None
    # By field, the times and the values.
    courses: dict[str, tuple[NDArray[np.float64], NDArray[np.float64]]] = field(
        default_factory=dict
    )
    # Whether each value holds until the next, as it does for a source that reports on change.
    holds: bool = False

    def at_ticks(self, setup: Setup) -> Ticks:
        every_ms = setup.every_ms
        if self.courses:
            first_ms = min(times[0] for times, _ in self.courses.values())
            last_ms = max(times[-1] for times, _ in self.courses.values())
            count = min(MOST_TICKS, int(last_ms - first_ms) // every_ms + 1)
            if count < _LEAST_TICKS:
                raise UsageError(
                    f"--data: {self.source!r} covers {count} of the node's ticks, "
                    f"and at least {_LEAST_TICKS} are needed"
                )
        else:
            first_ms, count = _STEADY_START_MS, int(np.clip(_STEADY_MS // every_ms, *_STEADY_TICKS))
        count = max(_LEAST_TICKS, count // _windows_a_tick(setup))
        start_ms = int(first_ms) // every_ms * every_ms
        times_ms = start_ms + every_ms * np.arange(count, dtype=np.float64)
        columns = [self._scaled(channel, times_ms) for channel in setup.channels]
        return Ticks(start_ms, every_ms, np.column_stack(columns))

    def _scaled(self, channel: Channel, times_ms: NDArray[np.float64]) -> NDArray[np.int64]:
        if channel.name not in self.courses:
            usual = round(_USUAL_BY_UNIT.get(channel.unit, 0) * channel.scale)
            return np.full(len(times_ms), min(max(usual, channel.low), channel.high))
        times, values = self.courses[channel.name]
        if self.holds:
            values = values[np.maximum(0, times.searchsorted(times_ms, "right") - 1)]
        else:
            values = np.interp(times_ms, times, values)
        fits = np.abs(values) <= MAX_VALUE / channel.scale
        scaled = np.rint(np.where(fits, values, 0) * channel.scale)
        return np.where(fits, scaled, OUT_OF_RANGE).astype(np.int64)


def recorded(
    recording: Recording, glob: str, channels: Sequence[Channel], needed: Set[str]
) -> Signals:
    """Take the source that has the most readings of the needed fields, or of any channel."""
    names = {each.name for each in channels}
    wanted = needed & names or names
    if not any(matches(source, glob) for source in recording.descriptions):
        hint = suggest(glob, recording.descriptions)
        raise UsageError(f"--source: none matches {glob!r}; {hint}")
    counts: Counter[str] = Counter()
    for _, event in recording.events():
        if isinstance(event, Reading) and matches(event.source, glob):
            counts[event.source] += sum(_is_number(event.values.get(name)) for name in wanted)
    if not counts.total():
        name = min(wanted)
        raise UsageError(f"--data: it has no {name!r}; {suggest(name, recording.fields)}")
    ((source, _),) = counts.most_common(1)
    description = recording.descriptions[source]
    holds = bool(description.on_change)
    longest_gap_ms = None if holds else _LONGEST_GAP * (description.every_ms or 0)
    points: defaultdict[str, list[tuple[int, float]]] = defaultdict(list)
    cut_ms, last_ms = 0, None
    for time_ms, event in recording.events():
        if isinstance(event, Reading) and event.source == source:
            if longest_gap_ms and last_ms is not None:
                cut_ms += max(0, time_ms - last_ms - longest_gap_ms)
            last_ms = time_ms
            for name, value in event.values.items():
                if name in names and value is not None and isfinite(value):
                    points[name].append((time_ms - cut_ms, value))
    columns = {name: np.array(each, dtype=np.float64).T for name, each in points.items()}
    for channel in channels:
        if channel.name in wanted and channel.name in columns:
            _check_range(channel, columns[channel.name][1])
    return Signals(source, {name: (each[0], each[1]) for name, each in columns.items()}, holds)


def _check_range(channel: Channel, values: NDArray[np.float64]) -> None:
    """A node would reject such values, and so would seem to see a signal that never moves."""
    low, high = channel.low / channel.scale, channel.high / channel.scale
    if np.mean((values < low) | (values > high)) > 0.5:
        span = f"{low:g} to {high:g} {channel.unit}".rstrip()
        raise UsageError(
            f"--data: most values of {channel.name!r} are outside the sensor's {span}; "
            "check their unit"
        )


def _windows_a_tick(setup: Setup) -> int:
    slide_ms = setup.shortest_slide_ms or setup.every_ms
    if setup.every_ms > _MOST_WINDOWS_A_TICK * slide_ms:
        raise UsageError(
            f"a window ends every {describe_duration(slide_ms)}, but the node reads only every "
            f"{describe_duration(setup.every_ms)}; give the query longer windows"
        )
    return max(1, setup.every_ms // slide_ms)


def _is_number(value: float | None) -> bool:
    return value is not None and isfinite(value)

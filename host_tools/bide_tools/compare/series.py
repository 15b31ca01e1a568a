"""Takes one field out of a recording, as series that have no gaps and so have a known truth."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import islice

import numpy as np
from numpy.typing import NDArray

from bide.core.globs import matches
from bide.core.history import History, SampleLog
from bide.engine import Engine
from bide.errors import UsageError, suggest
from bide.events import Description, Reading
from bide.inputs.recording import Recording
from bide.records import UNKNOWN_PERIOD_MS, Point, Sample
from bide.settings import Settings

_EVENTS_TO_CHOOSE_BY = 5000
# Shorter series say little, so with many sources some are left out rather than all cut short.
_USEFUL_READINGS = 500


@dataclass(frozen=True)
class Series:
    """One source's usable readings, taken to have come one a tick."""

    source: str
    every_ms: int
    on_change: bool
    times_ms: NDArray[np.int64]
    values: NDArray[np.float64]


@dataclass(frozen=True)
class Extract:
    """The series of one field, taken from a recording."""

    field: str
    unit: str
    # The longest first.
    series: list[Series]
    # Whether the limit has left readings out.
    is_partial: bool


class _Collector(History, SampleLog):
    """Collects the readings that pass the engine's presets and its check for duplicates."""

    remembers = True

    def __init__(self, field: str) -> None:
        self.points: defaultdict[str, list[Point]] = defaultdict(list)
        self._field = field

    def samples(self, query: str = "") -> SampleLog:
        return self

    def save(self, sample: Sample, received_ms: int, identity: int | None = None) -> None:
        if (value := sample.values.get(self._field)) is not None:
            self.points[sample.source].append((sample.time_ms, value))


def extract(
    recording: Recording, settings: Settings, field: str | None, glob: str, limit: int, least: int
) -> Extract:
    """Take about `limit` readings from the start, but cut no source shorter than `least`."""
    sources = [each for name, each in recording.descriptions.items() if matches(name, glob)]
    if not sources:
        raise UsageError(
            f"--source: none matches {glob!r}; {suggest(glob, recording.descriptions)}"
        )
    field = _checked(field, sources) if field else _most_telling(recording, glob)
    sources = [each for each in sources if field in each.units]
    # Errors in different units cannot be averaged.
    unit = Counter(each.units[field] for each in sources).most_common(1)[0][0]
    sources = [each for each in sources if each.units[field] == unit]
    share = max(limit // len(sources), min(limit, _USEFUL_READINGS), least)
    points = _collect(recording, settings, field, sources, share + 1)
    chosen: list[Series] = []
    is_partial = False
    for source in sorted(sources, key=lambda each: -len(points[each.source])):
        found = points[source.source]
        is_full = sum(len(each.values) for each in chosen) >= limit
        is_partial |= len(found) > (0 if is_full else share)
        if found and not is_full:
            times_ms, values = map(np.array, zip(*sorted(found[:share]), strict=True))
            every_ms, on_change = source.every_ms or UNKNOWN_PERIOD_MS, bool(source.on_change)
            chosen.append(
                Series(source.source, every_ms, on_change, times_ms, values.astype(float))
            )
    if not chosen:
        raise UsageError(f"{field!r} has no usable reading; choose another with --field")
    return Extract(field, unit, chosen, is_partial)


def _checked(field: str, sources: Iterable[Description]) -> str:
    known = {name for source in sources for name in source.units}
    if field.lower() not in known:
        raise UsageError(f"--field: there is no field {field!r}; {suggest(field, known)}")
    return field.lower()


def _most_telling(recording: Recording, glob: str) -> str:
    """Choose a temperature that varies, or else the field with the most distinct values."""
    seen: defaultdict[str, set[float]] = defaultdict(set)
    events = (event for _, event in recording.events() if matches(event.source, glob))
    readings = (event for event in events if isinstance(event, Reading))
    for reading in islice(readings, _EVENTS_TO_CHOOSE_BY):
        for name, value in reading.values.items():
            seen[name].update([value] if value is not None and np.isfinite(value) else [])
    if not seen:
        raise UsageError("the recording holds no readings to compare on")
    moving = (name for name in seen if len(seen[name]) > 2)
    temperatures = (name for name in moving if "temp" in name or name == "t")
    return min(temperatures, key=len, default=max(seen, key=lambda name: len(seen[name])))


def _collect(
    recording: Recording, settings: Settings, field: str, sources: list[Description], most: int
) -> defaultdict[str, list[Point]]:
    collector = _Collector(field)
    engine = Engine(settings, collector)
    for source in sources:
        engine.step(0, source)
    wanted = {each.source for each in sources}
    for now_ms, event in recording.events():
        if event.source in wanted:
            engine.step(now_ms, event)
            if len(collector.points[event.source]) >= most:
                wanted.remove(event.source)
                if not wanted:
                    break
    return collector.points

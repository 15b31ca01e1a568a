"""What the demo plays: a part for each node, and the queries over them."""

import logging
import math
import random
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from importlib.resources import as_file, files
from itertools import cycle, islice
from pathlib import Path

from bide.errors import UsageError
from bide.events import Description, Reading
from bide.inputs.names import spell_field
from bide.inputs.recording import ReadOptions, Recording, open_recording
from bide.inputs.units import COMMON_UNITS
from bide_node.limits import MAX_VALUE

log = logging.getLogger("bide.demo")

_MAX_NODES = 12
_MAX_CHANNELS = 8
_SAMPLE_QUERIES = {
    "air": "SELECT TIME_AVG(temperature), AVG(humidity) FROM '*/air'"
    " [ENOUGH 10 READINGS EACH] GROUP BY source",
    "wind": "SELECT MAX(wind_speed), AVG(pressure) FROM '*/wind' [ENOUGH 10 READINGS]",
}
# The sample has a real reading of 469 m/s.
_SAMPLE_RANGES = {"wind_speed": (0, 75)}
# Each node goes through these delivery ratios in turn, spending equally long at each.
_SAMPLE_BETAS = (0.95, 0.6, 0.25, 0.8, 0.4, 0.9)
_TICKS_PER_BETA = 200

ChannelArguments = tuple[str, str, int, float | None, float | None]
Row = dict[str, float | None]


@dataclass(frozen=True)
class Part:
    """The recorded readings that one node plays."""

    name: str
    channels: list[ChannelArguments]
    tape: list[str]
    energy: float | None = None

    @property
    def traits(self) -> dict[str, float]:
        return {} if self.energy is None else {"energy": self.energy}


@dataclass(frozen=True)
class Script:
    """The nodes' parts, and the queries and presets that go with them."""

    title: str
    parts: list[Part]
    queries: dict[str, str]
    every_ms: int


def write_script(data: Sequence[Path], ticks: int, every_ms: int) -> Script:
    if data:
        with open_recording(data, ReadOptions()) as recording:
            log.info("%s", recording.summary())
            parts = _cast(recording, ticks, is_sample=False)
        return Script("Your recording, with its own gaps", parts, _queries_for(parts), every_ms)
    with _open_sample() as recording:
        parts = _cast(recording, ticks, is_sample=True)
    title = "New York airport weather, 2013, an hour a tick, with added loss"
    return Script(title, parts, _SAMPLE_QUERIES, every_ms)


def mast_parts(ticks: int) -> list[Part]:
    """Make three nodes that read the same airport's air, each more costly than the last."""
    with _open_sample() as recording:
        air = next(each for each in _cast(recording, ticks, False) if each.name.endswith("/air"))
    channels = [(each[0], COMMON_UNITS[each[0]], *each[2:]) for each in air.channels]
    tape = list(islice(cycle(air.tape), ticks))
    return [Part(f"mast/{number}", channels, tape, energy=number) for number in (1, 2, 3)]


@contextmanager
def _open_sample() -> Iterator[Recording]:
    with (
        as_file(files(__package__) / "weather.csv.gz") as sample,
        open_recording([sample], ReadOptions()) as recording,
    ):
        yield recording


def _cast(recording: Recording, ticks: int, is_sample: bool) -> list[Part]:
    chosen = dict(list(recording.descriptions.items())[:_MAX_NODES])
    if len(chosen) < len(recording.descriptions):
        log.info("playing the first %d of %d sources", len(chosen), len(recording.descriptions))
    rows: dict[str, dict[int, Row]] = {name: {} for name in chosen}
    origins: dict[str, int] = {}
    for time_ms, event in recording.events():
        if isinstance(event, Reading) and event.source in chosen:
            origin_ms = origins.setdefault(event.source, time_ms)
            tick = round((time_ms - origin_ms) / (chosen[event.source].every_ms or 1))
            if tick < ticks:
                rows[event.source].setdefault(tick, {}).update(event.values)
    parts: list[Part] = []
    for number, (name, description) in enumerate(chosen.items()):
        if is_sample:
            rows[name] = _lose_some(_repeated(rows[name], ticks), number)
            description = Description(name, units=COMMON_UNITS)
        if part := _part(description, rows[name], _SAMPLE_RANGES if is_sample else {}):
            taken = any(other.name == part.name for other in parts)
            parts.append(replace(part, name=f"{part.name}-{number}") if taken else part)
    if not parts:
        raise UsageError("the start of the recording has no numbers to play")
    return parts


def _repeated(rows: dict[int, Row], ticks: int) -> dict[int, Row]:
    """The sample starts over when the demo outlasts it."""
    length = max(rows, default=0) + 1
    return {tick: rows[tick % length] for tick in range(ticks) if tick % length in rows}


def _lose_some(rows: dict[int, Row], node: int) -> dict[int, Row]:
    chance = random.Random(node)
    return {
        tick: row
        for tick, row in rows.items()
        if chance.random() < _SAMPLE_BETAS[(node + tick // _TICKS_PER_BETA) % len(_SAMPLE_BETAS)]
    }


def _part(
    description: Description, rows: dict[int, Row], ranges: dict[str, tuple[int, int]]
) -> Part | None:
    largest: dict[str, float] = {}
    for row in rows.values():
        for field, value in row.items():
            if value is not None and math.isfinite(value) and len(field.encode()) <= 64:
                largest[field] = max(largest.get(field, 0), abs(value))
    fields = list(largest)[:_MAX_CHANNELS]
    channels: list[ChannelArguments] = []
    for field in fields:
        decimals = next((n for n in (3, 2, 1) if largest[field] * 10**n <= MAX_VALUE), 0)
        low, high = ranges.get(field, (None, None))
        channels.append((field, description.units[field], decimals, low, high))
    tape = [
        " ".join(repr(rows.get(tick, {}).get(field)) for field in fields).replace("None", "-")
        for tick in range(max(rows, default=0) + 1)
    ]
    name = re.sub(r"[+#]", "_", description.source).encode()[:60].decode(errors="ignore")
    return Part(name, channels, tape) if fields else None


def _queries_for(parts: list[Part]) -> dict[str, str]:
    fields = [channel[0] for part in parts for channel in part.channels]
    field = "temperature" if "temperature" in fields else max(fields, key=fields.count)
    quoted = spell_field(field)
    select = f"SELECT TIME_AVG({quoted}), MAX({quoted})"
    return {"demo": f"{select} FROM * [ENOUGH 10 READINGS EACH] GROUP BY source"}

"""An industrial site with the paper's positioning sensors, and a person who walks through it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bide.core.times import SECOND_MS
from bide_tools.reproduce.selection.scoring import Tariff

# Every second position of a track.
TICK_MS = 800
WIDTH_METRES, DEPTH_METRES = 200, 120

Route = NDArray[np.complex128]

# 95% of a round normal error lies within so many deviations.
_DEVIATIONS_IN_ACCURACY = 2.448
_MESSAGE_SECONDS = 0.025
_WAKING_SECONDS = 0.4
_IDLE_MW = 0.5
_ARRIVED_METRES = 15


class Kind(NamedTuple):
    number: int
    range_metres: tuple[float, float]
    power_mw: int
    accuracy_metres: tuple[float, float]


# The paper's Table 1. It gives no counts, no range for a camera, and only "< 1" for two accuracies.
KINDS = {
    "ble": Kind(10, (70, 100), 426, (1, 3)),
    "rfid": Kind(4, (1, 12), 375, (0.1, 2)),
    "wifi": Kind(2, (50, 100), 817, (1, 5)),
    "camera": Kind(3, (15, 30), 374, (0.5, 1)),
    "lte": Kind(1, (2000, 2000), 1634, (0.5, 0.5)),
}


@dataclass(frozen=True)
class Locator:
    """A positioning sensor. Of the positions within its range, 95% are within `accuracy`."""

    name: str
    place: complex
    range: float
    power_mw: int
    accuracy: float

    @property
    def traits(self) -> dict[str, str | float]:
        return {
            "type": "location",
            "x": self.place.real,
            "y": self.place.imag,
            "range": self.range,
            "accuracy": self.accuracy,
            "energy": self.power_mw,
        }

    @property
    def tariff(self) -> Tariff:
        seconds = TICK_MS / SECOND_MS, _MESSAGE_SECONDS, _MESSAGE_SECONDS, _WAKING_SECONDS
        attempt, frame, reception, waking = (self.power_mw * each for each in seconds)
        return Tariff(attempt, frame, reception, waking, _IDLE_MW)

    def covers(self, route: Route) -> NDArray[np.bool_]:
        return abs(route - self.place) <= self.range

    def readings(self, draw: np.random.Generator, route: Route) -> list[tuple[float, float] | None]:
        x, y = draw.normal(0, self.accuracy / _DEVIATIONS_IN_ACCURACY, (2, len(route)))
        told = zip((route + x + 1j * y).tolist(), self.covers(route), strict=True)
        return [(each.real, each.imag) if covers else None for each, covers in told]


def locators(draw: np.random.Generator, kinds: Mapping[str, Kind] = KINDS) -> list[Locator]:
    return [
        Locator(
            f"{name}{number}",
            _place(draw),
            round(draw.uniform(*kind.range_metres), 1),
            kind.power_mw,
            round(draw.uniform(*kind.accuracy_metres), 2),
        )
        for name, kind in kinds.items()
        for number in range(1, kind.number + 1)
    ]


def route(draw: np.random.Generator, tracks: Sequence[Route], ticks: int) -> Route:
    """Recorded walks end to end, at their true size and pace, each turned to the next goal."""
    positions, goal = [_place(draw)], _place(draw)
    while len(positions) < 2 * ticks:
        while abs(goal - positions[-1]) < _ARRIVED_METRES:
            goal = _place(draw)
        track = tracks[int(draw.integers(len(tracks)))]
        turn = (goal - positions[-1]) / (track[-1] - track[0])
        positions += (positions[-1] + (track[1:] - track[0]) * turn / abs(turn)).tolist()
    return np.array(positions[: 2 * ticks : 2])


def _place(draw: np.random.Generator) -> complex:
    return complex(*draw.integers((WIDTH_METRES, DEPTH_METRES), endpoint=True))

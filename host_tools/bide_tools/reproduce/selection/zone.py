"""The paper's dynamic policy: an alarm when someone nears a dangerous area."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from bide.core.times import SECOND_MS
from bide.records import Result
from bide.settings import ControlConfig, StrategyName
from bide_tools.reproduce.selection import site
from bide_tools.reproduce.selection.recordings import Recordings
from bide_tools.reproduce.selection.scoring import f_score, matched, spans, switches
from bide_tools.reproduce.selection.site import TICK_MS, Kind, Locator, Route
from bide_tools.simulate.testbed import START_MS, Testbed

STRATEGIES: tuple[StrategyName, ...] = ("bide", "aqua", "ode", "oda")

_TICKS = 600
_ZONES = 5
_RADIUS_METRES = 10, 25
# The paper's two thresholds. The stricter holds up to so far outside the alarm region.
_NEAR_ACCURACY, _FAR_ACCURACY = 2, 10
_NEAR_METRES = 25
_HYSTERESIS_METRES = 3


@dataclass(frozen=True)
class Zone:
    """`radius` is that of the alarm region."""

    centre: complex
    radius: float

    def query(self, sources: str = "*") -> str:
        distance = f"DISTANCE(x, y, {self.centre.real:g}, {self.centre.imag:g})"
        return (
            f"IF {distance} < {self.radius:g} HYSTERESIS {_HYSTERESIS_METRES}"
            f" FROM ANY 1 OF '{sources}' TYPE 'location' COVERING (x, y)"
            f" QUALITY accuracy <= {_NEAR_ACCURACY}"
            f" WHEN {distance} < {self.radius + _NEAR_METRES:g} ELSE {_FAR_ACCURACY}"
            " THEN 'too close'"
        )

    def limits(self, route: Route) -> NDArray[np.int64]:
        is_near = abs(route - self.centre) < self.radius + _NEAR_METRES
        return np.where(is_near, _NEAR_ACCURACY, _FAR_ACCURACY)

    def truth(self, route: Route) -> list[bool]:
        """The same rule, on the true positions."""
        states, is_on = [], False
        for distance in abs(route - self.centre).tolist():
            is_on = distance < self.radius + _HYSTERESIS_METRES * is_on
            states.append(is_on)
        return states


@dataclass(frozen=True)
class Works:
    """All that a seed decides. It is the same for every strategy and number of queries."""

    route: Route
    locators: list[Locator]
    readings: dict[str, list[tuple[float, float] | None]]
    zones: list[Zone]


def works(recordings: Recordings, seed: int, kinds: Mapping[str, Kind] = site.KINDS) -> Works:
    draw = np.random.default_rng([2, seed])
    route = site.route(draw, recordings.tracks, _TICKS)
    zones: list[Zone] = []
    while len(zones) < _ZONES:
        centre = complex(*draw.integers((site.WIDTH_METRES, site.DEPTH_METRES), endpoint=True))
        zone = Zone(centre, round(draw.uniform(*_RADIUS_METRES)))
        if any(zone.truth(route)):
            zones.append(zone)
    locators = site.locators(draw, kinds)
    return Works(route, locators, {e.name: e.readings(draw, route) for e in locators}, zones)


def run(works: Works, strategy: StrategyName, queries: int) -> dict[str, float]:
    bed = Testbed(ControlConfig(strategy), TICK_MS)
    for locator in works.locators:
        bed.add_node(locator.name, ("x", "y"), locator.traits)
    zones = {f"q{number}": each for number, each in enumerate(works.zones[:queries])}
    for name, zone in zones.items():
        bed.set_query(name, zone.query())
    serving: dict[str, list[str | None]] = {name: [] for name in zones}
    for tick in range(_TICKS):
        bed.tick({name: readings[tick] for name, readings in works.readings.items()})
        for name, sources in serving.items():
            sources.append(bed.serving(name))

    seconds = _TICKS * TICK_MS / SECOND_MS
    accuracies = _accuracies(works)
    violations = [
        source is None or accuracies[source][tick] > limit
        for name, zone in zones.items()
        for tick, (source, limit) in enumerate(
            zip(serving[name], zone.limits(works.route), strict=True)
        )
    ]
    return {
        "energy": sum(e.tariff.joules(bed.activity(e.name), seconds) for e in works.locators),
        "switches": sum(map(switches, serving.values())),
        "violation": float(np.mean(violations)),
        **_detection(works.route, zones, bed.results),
        "least_energy": _least_energy(works, queries, seconds),
    }


def _detection(
    route: Route, zones: Mapping[str, Zone], results: Sequence[Result]
) -> dict[str, float]:
    visits = alarms = hits = inside = alarmed = both = 0
    for name, zone in zones.items():
        true, told = zone.truth(route), [False] * _TICKS
        for result in (each for each in results if each.query == name):
            tick = (result.start_ms - START_MS) // TICK_MS
            told[tick:] = [bool(result.value)] * (_TICKS - tick)
        visits, alarms = visits + len(spans(true)), alarms + len(spans(told))
        hits += matched(spans(true), spans(told))
        inside, alarmed = inside + sum(true), alarmed + sum(told)
        both += sum(map(min, true, told))
    return {
        "f_score": f_score(hits, visits, alarms),
        "visits": visits,
        "missed": visits - hits,
        "false_alarms": alarms - hits,
        "f_score_by_tick": f_score(both, inside, alarmed),
    }


def _accuracies(works: Works) -> dict[str, NDArray[np.float64]]:
    """By tick; infinite where the route is out of range."""
    return {e.name: np.where(e.covers(works.route), e.accuracy, np.inf) for e in works.locators}


def _least_energy(works: Works, queries: int, seconds: float) -> float:
    """Give the energy of an oracle that knows the position and switches at no cost."""
    limits = np.min([zone.limits(works.route) for zone in works.zones[:queries]], axis=0)
    accuracies, prices_mj = _accuracies(works), []
    for locator in works.locators:
        tariff = locator.tariff
        tick_mj = tariff.attempt_mj + tariff.frame_mj + tariff.reception_mj
        prices_mj.append(np.where(accuracies[locator.name] <= limits, tick_mj, np.inf))
    idle_mj = seconds * sum(each.tariff.idle_mw for each in works.locators)
    return float(np.min(prices_mj, axis=0).sum() + idle_mj) / 1000

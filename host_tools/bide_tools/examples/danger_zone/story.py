"""Three people cross a made-up works, on the real engine and agents under a virtual clock."""

from collections.abc import Iterator

import numpy as np

from bide.core.times import SECOND_MS
from bide.settings import ControlConfig
from bide_tools.examples.danger_zone.guard import Danger, Guard
from bide_tools.examples.danger_zone.permissions import Has, all_of, any_of
from bide_tools.reproduce.selection.site import TICK_MS, Locator
from bide_tools.reproduce.selection.zone import Zone
from bide_tools.simulate.testbed import START_MS, Testbed

_TICKS = 200
_LOCATORS = (
    Locator("ble_west", 20 + 0j, range=70, power_mw=426, accuracy=3),
    Locator("camera", 100 + 0j, range=25, power_mw=374, accuracy=0.8),
    Locator("ble_east", 170 + 10j, range=80, power_mw=426, accuracy=1.5),
    Locator("lte", 0j, range=2000, power_mw=1634, accuracy=0.5),
)
# Attributes, and where each walks from and to.
_PEOPLE = {
    "ada": ({"role": "welder", "training": "heat"}, (0j, 200 + 0j)),
    "ben": ({"role": "welder"}, (0 + 4j, 200 + 4j)),
    "cy": ({"role": "visitor"}, (200 + 30j, 0 - 10j)),
}
_FURNACE = Danger(
    "furnace",
    Zone(100 + 0j, radius=15),
    any_of(Has("role", "guard"), all_of(Has("role", "welder"), Has("training", "heat"))),
)
_SPILL = Danger("spill", Zone(170 + 0j, radius=10))
_SPILL_TICK, _MOPPED_TICK = 120, 190


def lines() -> Iterator[str]:
    bed, told = Testbed(ControlConfig(), TICK_MS), []
    guard = Guard(bed.set_query, lambda target, text: told.append(f"to {target}: {text}"))
    draw, readings = np.random.default_rng(1), {}
    for person, (attributes, (start, end)) in _PEOPLE.items():
        for locator in _LOCATORS:
            name = f"{person}/{locator.name}"
            bed.add_node(name, ("x", "y"), locator.traits)
            readings[name] = locator.readings(
                draw, np.linspace(start, end, _TICKS, dtype=np.complex128)
            )
        guard.admit(person, attributes)
    guard.declare(_FURNACE)
    for tick in range(_TICKS):
        if tick == _SPILL_TICK:
            guard.declare(_SPILL)
        if tick == _MOPPED_TICK:
            guard.lift(_SPILL.name)
        bed.tick({name: each[tick] for name, each in readings.items()})
        for result in bed.results:
            guard.take(result)
        handovers = (each for each in bed.decisions if each.kind == "handover")
        told += [f"    {each.query} takes {each.source} ({each.reason})" for each in handovers]
        yield from (f"{(bed.now_ms - START_MS) / SECOND_MS:5.1f} s  {line}" for line in told)
        for taken in (told, bed.results, bed.decisions):
            taken.clear()

"""What would help most. Each change is tried by running the node again."""

from collections.abc import Iterator
from dataclasses import replace

from msgspec import Struct

from bide.core.times import describe_duration
from bide.errors import UsageError
from bide_node.limits import MAX_EVERY_MS
from bide_tools.battery.readings import Signals
from bide_tools.battery.run import Run
from bide_tools.battery.setup import Setup
from bide_tools.flash.profiles import load_profile

_LEAST_GAIN = 1.05
_LATE = "age <= 2 HOURS"
_THRIFTIEST_BOARD = "esp32-c3"


class Advice(Struct, frozen=True):
    change: str
    days: float


def advise(setup: Setup, signals: Signals, days: float) -> list[Advice]:
    """The changes that gain at least 5% each by themselves, the best first."""
    found = []
    for change, changed in _changes(setup):
        try:
            run = Run(changed, signals.at_ticks(changed))
        except UsageError:
            # The query cannot take the clause, or the recording is too short for the period.
            continue
        found.append(Advice(change, changed.hardware.days(run.activity)))
    helpful = [each for each in found if each.days >= _LEAST_GAIN * days]
    return sorted(helpful, key=lambda each: -each.days)


def _changes(setup: Setup) -> Iterator[tuple[str, Setup]]:
    hardware = setup.hardware
    if setup.sleep != "auto":
        yield 'Set sleep = "auto"', replace(setup, sleep="auto")
    if setup.sleep == "none":
        return
    if (every_ms := 2 * setup.every_ms) <= MAX_EVERY_MS:
        yield f"Read every {describe_duration(every_ms)}", replace(setup, every_ms=every_ms)
    if late := _allowed_to_be_late(setup):
        yield f"Allow late results, with QUALITY {_LATE}", replace(setup, queries=late)
    if not hardware.frozen and setup.sleep_settings["sleep"] == "deep":
        yield "Freeze Bide into the image", replace(setup, hardware=replace(hardware, frozen=True))
    board = load_profile(_THRIFTIEST_BOARD)
    if board.chip != hardware.board.chip:
        changed = replace(setup, hardware=replace(hardware, board=board), sleep="auto")
        yield f"Use an {board.title}", changed


def _allowed_to_be_late(setup: Setup) -> dict[str, str] | None:
    """The queries with an age, unless one is a rule or has an age already."""
    queries = {}
    for name, plan in setup.plans.items():
        selection = plan.selection
        if plan.is_rule or (selection and selection.policy("age")):
            return None
        joint = "AND" if selection and selection.policies else "QUALITY"
        queries[name] = f"{plan.text.rstrip().removesuffix(';')}\n{joint} {_LATE}"
    return queries

"""The application: a query for each zone and each target who may not enter it.

It has no I/O. Give it a way to set a query and a way to tell a target, and pass it the results.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass

from bide.errors import UsageError
from bide.records import Result
from bide_tools.examples.danger_zone.permissions import NOBODY, Attributes, Permission
from bide_tools.reproduce.selection.zone import Zone


@dataclass(frozen=True)
class Danger:
    name: str
    region: Zone
    permission: Permission = NOBODY


class Guard:
    """A target's position comes from the sources named `TARGET/…`, of type 'location'."""

    def __init__(
        self, set_query: Callable[[str, str | None], None], tell: Callable[[str, str], None]
    ) -> None:
        self._set_query = set_query
        self._tell = tell
        self._targets: dict[str, Attributes] = {}
        self._dangers: dict[str, Danger] = {}
        # By query: its target and its zone.
        self._watches: dict[str, tuple[str, Danger]] = {}
        self._alarms: set[str] = set()

    def admit(self, target: str, attributes: Attributes) -> None:
        """Register someone who has arrived, or whose attributes have changed."""
        self._targets[_checked(target)] = attributes
        for danger in self._dangers.values():
            self._brief(target, danger)

    def dismiss(self, target: str) -> None:
        del self._targets[target]
        for name in self._dangers:
            self._unwatch(target, name)

    def declare(self, danger: Danger) -> None:
        """Register a new or changed zone. Everyone is told, whether or not they may enter."""
        self._dangers[_checked(danger.name)] = danger
        for target in self._targets:
            self._brief(target, danger)

    def lift(self, name: str) -> None:
        del self._dangers[name]
        for target in self._targets:
            self._unwatch(target, name)
            self._tell(target, f"{name} is safe again")

    def take(self, result: Result) -> None:
        query = result.query
        # An unknown position is no reason to sound an alarm, or to end one.
        if query not in self._watches or result.value is None:
            return
        target, danger = self._watches[query]
        if result.value and query not in self._alarms:
            self._alarms.add(query)
            self._tell(target, f"ALARM: too close to {danger.name}")
        elif not result.value and query in self._alarms:
            self._alarms.remove(query)
            self._tell(target, f"clear of {danger.name}")

    def _brief(self, target: str, danger: Danger) -> None:
        region, may_enter = danger.region, danger.permission.admits(self._targets[target])
        advice = "you may enter" if may_enter else f"keep {region.radius:g} m away"
        place = f"({region.centre.real:g}, {region.centre.imag:g})"
        self._tell(target, f"danger at {danger.name} {place}: {advice}")
        if may_enter:
            self._unwatch(target, danger.name)
        else:
            self._watches[f"{target}-{danger.name}"] = target, danger
            self._set_query(f"{target}-{danger.name}", region.query(f"{target}/*"))

    def _unwatch(self, target: str, name: str) -> None:
        if self._watches.pop(query := f"{target}-{name}", None):
            self._alarms.discard(query)
            self._set_query(query, None)


def _checked(name: str) -> str:
    """Names become part of a query's name and text."""
    if not re.fullmatch(r"\w+", name, re.ASCII):
        raise UsageError(f"{name!r}: a name may have only letters, digits and underscores")
    return name

"""The role that each source plays in a selection group, and every way in which it changes.

Theory of operation
-------------------

A query with a policy has one selection group, or one for each value of its GROUP BY. The group's
windows read a fixed set of slots, and each slot is filled by one source at a time. Two things
change a source's role in the group:

1. A plan. Whenever a source's fitness changes, the planner decides which sources the group wants,
   which it keeps awake as backups for a suspect, and which it does not need. A plan moves no slot.

2. A handover. The scheduler gives slots to the sources that are JOINING, and takes them from those
   that are LEAVING or YIELDING. While the old source still delivers, the scheduler waits until the
   new one is known to be reading. Both are awake in that time, so no reading is lost.

In the usual handover, then, one source goes SPARE -> JOINING -> SERVING while another goes
SERVING -> LEAVING -> SPARE.

The rest follows from the roles. A source must be awake in every role but SPARE. (A node that has
just lost its slot also stays awake until it has sent that slot's last tick.) After each step the
controller compares a group's `Orders` with the ones before, and sends new commands to the nodes for
which they differ.
"""

from enum import StrEnum, auto
from typing import NamedTuple

from bide.core.control_records import GroupAssignment


class Role(StrEnum):
    SPARE = auto()  # Not needed. A node stands by.
    BACKUP = auto()  # Awake to show that it could replace a suspect. No result uses its readings.
    JOINING = auto()  # Wanted, and waiting for a slot.
    SERVING = auto()  # Wanted, and filling a slot.
    LEAVING = auto()  # No longer wanted, but filling a slot until its replacement is ready.
    YIELDING = auto()  # Like LEAVING, except that it will stay on as a backup.


class Trigger(StrEnum):
    # From a plan.
    WANTED = auto()
    RESERVED = auto()
    DROPPED = auto()
    # From a handover.
    GETS_SLOT = auto()
    LOSES_SLOT = auto()


SPARE, BACKUP, JOINING, SERVING, LEAVING, YIELDING = Role
WANTED, RESERVED, DROPPED, GETS_SLOT, LOSES_SLOT = Trigger

# A pair that is missing cannot happen. SERVING loses its slot when a revised query has fewer slots,
# or when the source no longer matches the query.
TRANSITIONS: dict[Role, dict[Trigger, Role]] = {
    SPARE:    {WANTED: JOINING, RESERVED: BACKUP,   DROPPED: SPARE},
    BACKUP:   {WANTED: JOINING, RESERVED: BACKUP,   DROPPED: SPARE},
    JOINING:  {WANTED: JOINING, RESERVED: BACKUP,   DROPPED: SPARE,   GETS_SLOT: SERVING},
    SERVING:  {WANTED: SERVING, RESERVED: YIELDING, DROPPED: LEAVING, LOSES_SLOT: JOINING},
    LEAVING:  {WANTED: SERVING, RESERVED: YIELDING, DROPPED: LEAVING, LOSES_SLOT: SPARE},
    YIELDING: {WANTED: SERVING, RESERVED: YIELDING, DROPPED: LEAVING, LOSES_SLOT: BACKUP},
}  # fmt: skip


class Roles(dict[str, Role]):
    """The roles in one group, by the source's name. A source that is not listed is a spare."""

    @classmethod
    def restored(cls, stored: GroupAssignment) -> "Roles":
        """For a query that is rebuilt or revised. The next plan chooses its backups again."""
        roles = cls({each.source: LEAVING for each in stored.slots if each.end_ms is None})
        for name in stored.wanted:
            roles.apply(name, WANTED)
        return roles

    def __missing__(self, name: str) -> Role:
        return SPARE

    def apply(self, name: str, trigger: Trigger) -> None:
        self[name] = TRANSITIONS[self[name]][trigger]
        if self[name] is SPARE:
            del self[name]

    def having(self, *roles: Role) -> list[str]:
        """The names of the sources in any of these roles, sorted."""
        return sorted(name for name, role in self.items() if role in roles)

    def is_wanted(self, name: str) -> bool:
        return self[name] in (JOINING, SERVING)

    def has_slot(self, name: str) -> bool:
        return self[name] in (SERVING, LEAVING, YIELDING)


class Orders(NamedTuple):
    """What a group asks of its sources: which must be awake, and under which thresholds."""

    awake: tuple[str, ...]
    limits: dict[str, float]

    def differences(self, new: "Orders") -> list[str]:
        """The sources of which `new` asks something else."""
        same = set(self.awake).intersection(new.awake) if self.limits == new.limits else set()
        return [name for name in (*self.awake, *new.awake) if name not in same]

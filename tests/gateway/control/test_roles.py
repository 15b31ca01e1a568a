"""The roles that sources go through, and the commands that follow from them."""

import pytest

from bide.control.roles import Orders, Role, Roles, Trigger
from bide.core.control_records import GroupAssignment, SlotAssignment


def test_roles_are_restored_from_the_stored_assignment():
    slots = [SlotAssignment("#1", "gone", 0, 10), SlotAssignment("#1", "old", 10)]
    stored = GroupAssignment(("kept", "new"), [*slots, SlotAssignment("#2", "kept", 0)])
    roles = Roles.restored(stored)
    assert roles == {"old": Role.LEAVING, "kept": Role.SERVING, "new": Role.JOINING}
    assert roles["gone"] is Role.SPARE


@pytest.mark.parametrize(
    ("trigger", "role"),
    [
        (Trigger.DROPPED, Role.SPARE),
        (Trigger.RESERVED, Role.BACKUP),
        (Trigger.WANTED, Role.JOINING),
    ],
)
def test_a_source_keeps_its_slot_through_any_plan_and_then_takes_the_planned_role(trigger, role):
    roles = Roles(a=Role.SERVING)
    roles.apply("a", trigger)
    assert roles.has_slot("a")
    roles.apply("a", Trigger.LOSES_SLOT)
    assert roles["a"] is role


def test_only_the_sources_whose_orders_differ_are_commanded():
    old = Orders(("a", "b"), {"loss": 0.1})
    assert old.differences(Orders(("b", "c"), {"loss": 0.1})) == ["a", "c"]
    assert set(old.differences(Orders(("b", "c"), {"loss": 0.2}))) == {"a", "b", "c"}

"""Logs a group's handovers and shortfalls, each with its reason in words."""

from bide.control.handover.scheduler import Handover
from bide.control.selection.group import SelectionGroup
from bide.control.selection.tracking import Outlook


def record_handover(group: SelectionGroup, handover: Handover) -> None:
    joiner, leaver, is_seamless = handover
    if joiner is None:
        assert leaver
        group.record("released", _why_leaves(group, leaver), leaver)
    elif leaver is None:
        group.record("chosen", _why_joins(group, joiner), joiner)
    else:
        kind = "seamless" if is_seamless else "immediate"
        reason = f"{kind}; {leaver} gives way as {_why_leaves(group, leaver)}"
        group.record("handover", reason, joiner, leaver)


def record_whether_met(group: SelectionGroup) -> None:
    """Log a decision if the policy has just become unmet, or is met again."""
    is_unmet = not group.is_met
    if is_unmet == group.assignment.is_unmet or not group.can_be_judged:
        return
    group.assignment.is_unmet = is_unmet
    if is_unmet:
        group.record("unmet", why_unmet(group))
    else:
        group.record("met", "its sources meet the policy again")


def why_unmet(group: SelectionGroup) -> str:
    wanted, count = (
        [each for each in group.wanted if each in group.fits],
        group.selection.count,
    )
    if objections := [f"{name}: {why}" for name in wanted if (why := group.objection(name))]:
        return "; ".join(objections)
    if any(fit.can_serve and name not in wanted for name, fit in group.fits.items()):
        return "the other sources' capacity has gone to queries that rank before it"
    are_there = group.has_passed_over or any(fit.is_available for fit in group.fits.values())
    if not wanted and group.requirement.point and are_there:
        return "no source covers ({:g}, {:g})".format(*group.requirement.point)
    return f"it needs {count or 1} and has {len(wanted)} of its sources"


def _why_joins(group: SelectionGroup, name: str) -> str:
    if objection := group.objection(name):
        return f"the nearest to the policy, though {objection}"
    if group.strategy.ranks_by:
        return f"the best by {group.strategy.ranks_by}"
    return "the cheapest that fits" if group.selection.count else "it meets the policy"


def _why_leaves(group: SelectionGroup, name: str) -> str:
    if objection := group.objection(name):
        return objection
    if group.fits[name].outlook == Outlook.FADING:
        return "it is about to be out of range, or to miss the next threshold"
    if group.fits[name].capacity is not None:
        return "the plan does better without it, or its capacity is needed elsewhere"
    return "the plan does better without it"

"""The controller's state, as the API, the dashboard and the command line show it."""

from typing import Literal

from msgspec import Struct

from bide.control.roles import Role
from bide.control.selection.group import SelectionGroup
from bide.control.selection.negotiation import Counteroffer, counteroffer
from bide.control.selection.query import ControlledQuery
from bide.control.selection.reasons import why_unmet
from bide.core.times import NEVER

ShownRole = Literal["serving", "joining", "leaving", "spare"]

# Users see whether a source's readings count, so a backup shows as a spare.
_SHOWN: dict[Role, ShownRole] = {
    Role.SPARE: "spare",
    Role.BACKUP: "spare",
    Role.JOINING: "joining",
    Role.SERVING: "serving",
    Role.LEAVING: "leaving",
    Role.YIELDING: "leaving",
}


class CandidateView(Struct, frozen=True):
    source: str
    role: ShownRole
    # Why it does not meet the policy; empty if it does.
    objection: str
    is_suspect: bool
    cost: float
    # For loss and each metric in the policy. Times are in milliseconds, and loss is a share.
    figures: dict[str, float | None]


class GroupView(Struct, frozen=True):
    group: str
    # The thresholds that are in force.
    limits: dict[str, float]
    # Why the policy is not met; empty if it is.
    shortfall: str
    candidates: list[CandidateView]
    # The spares that a summary leaves out of `candidates`.
    more_spares: int = 0


class QueryView(Struct, frozen=True):
    query: str
    state: Literal["waiting", "met", "unmet", "ended"]
    count: int | None
    priority: int
    ends_ms: int | None
    groups: list[GroupView]
    counteroffer: Counteroffer | None


def view_of(query: ControlledQuery, spares: int | None = None) -> QueryView:
    """`spares` limits how many of each group's spares are listed, the best first."""
    groups, is_ended = list(query.groups.values()), query.state.ended
    is_met = all(group.is_met for group in groups)
    is_waiting = not any(group.can_be_judged for group in groups)
    return QueryView(
        query.context.name,
        "ended" if is_ended else "waiting" if is_waiting else "met" if is_met else "unmet",
        query.selection.count,
        query.selection.priority,
        None if query.ends_ms == NEVER else query.ends_ms,
        [_group(group, is_ended, spares) for group in groups],
        None if is_ended or is_met else counteroffer(query.context.plan, groups),
    )


def _group(group: SelectionGroup, is_ended: bool, spares: int | None) -> GroupView:
    left_out = set() if spares is None else set(_ranked_spares(group)[spares:])
    limits = dict(group.requirement.limits)
    metrics = [each for each in dict.fromkeys(("loss", *limits)) if each != "error"]
    candidates = [
        CandidateView(
            name,
            _SHOWN[group.roles[name]],
            group.objection(name),
            fit.is_suspect,
            fit.shared_cost,
            {metric: group.figure(name, metric) for metric in metrics},
        )
        for name, fit in sorted(each for each in group.fits.items() if each[0] not in left_out)
    ]
    shortfall = "" if is_ended or group.is_met else why_unmet(group)
    return GroupView(group.key, limits, shortfall, candidates, len(left_out))


def _ranked_spares(group: SelectionGroup) -> list[str]:
    lost = group.visibility.lost
    ranks = (
        (
            bool(fit.unmet or not (fit.is_available and fit.covers) or name in lost),
            fit.shared_cost,
            name,
        )
        for name, fit in group.fits.items()
        if _SHOWN[group.roles[name]] == "spare"
    )
    return [rank[-1] for rank in sorted(ranks)]

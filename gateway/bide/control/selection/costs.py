"""States the assignment problem: which sources each group may use, and what each would cost."""

from collections import Counter
from collections.abc import Sequence

from bide.control.assignment.problem import Need, Offer, Problem
from bide.control.selection.group import SelectionGroup
from bide.control.selection.strategies import Strategy
from bide.control.selection.tracking import Outlook
from bide.settings import ControlConfig

# Where every source is free, switching must still cost something.
_LEAST_BASE_COST = 1e-3
_UNKNOWN_DISTANCE = 1e6
# Of two sources that both miss the policy, the one that serves stays unless it is this much worse.
_LOYALTY = 1.5
_TIE_BREAK = 0.1
# Queries that leave a source together pay for at most so many switches. Otherwise a source with
# many queries would never be given up, whatever it cost.
_MOST_SWITCHES = 6


def problem_of(
    groups: Sequence[SelectionGroup], strategy: Strategy, config: ControlConfig, now_ms: int
) -> Problem:
    needs, offers = {}, {}
    loads = Counter(name for group in groups for name in group.wanted)
    for group in groups:
        sharers = min((loads[name] for name in group.wanted), default=1)
        eligible, count = _eligible(group, strategy, now_ms)
        costs = _costs(group, eligible, sharers, strategy, config)
        needs[group.name] = Need(count, group.selection.priority, costs)
        for name in eligible:
            if name not in offers:
                fit = group.fits[name]
                offers[name] = Offer(config.system_weight * fit.shared_cost, fit.capacity)
    return Problem(offers, needs)


def _eligible(group: SelectionGroup, strategy: Strategy, now_ms: int) -> tuple[list[str], int]:
    """The sources to choose from, and how many."""
    selection, fits, wanted = group.selection, group.fits, group.wanted
    eligible = [name for name, fit in fits.items() if strategy.admits(fit)]
    if not selection.count:
        return eligible, len(eligible)
    count = selection.count + selection.spares
    if strategy.looks_ahead and group.is_searching:
        # The sources with the longest range are the most likely to find the target.
        eligible.sort(key=lambda name: -(group.candidates[name].source.traits.range or 0))
        return eligible[:count], count
    if strategy.looks_ahead:
        lasting = [
            name
            for name in eligible
            if fits[name].outlook
            >= (Outlook.DOUBTFUL if group.roles.has_slot(name) else Outlook.SOUND)
        ]
        eligible = lasting if len(lasting) >= count else eligible
    staying = [
        name for name in wanted if name in fits and (name in eligible or not strategy.adapts)
    ]
    if len(staying) == count and (now_ms < group.dwell_until_ms or not strategy.adapts):
        return staying, count
    return eligible, count


def _costs(
    group: SelectionGroup,
    eligible: list[str],
    sharers: int,
    strategy: Strategy,
    config: ControlConfig,
) -> dict[str, float]:
    """What each source adds for this group, beyond the cost of keeping it awake."""
    fits, wanted, spares = group.fits, group.wanted, group.selection.spares
    if not strategy.heeds_policies:
        return {name: fits[name].own_cost for name in eligible}
    cheapest = max(min((fits[name].shared_cost for name in eligible), default=0), _LEAST_BASE_COST)
    base = config.monitoring_weight * cheapest
    share = min(1, _MOST_SWITCHES / sharers) if strategy.shares_switching else 1
    # A sequential monitor pays for analysing each stream, and a parallel one for switching.
    analysis = base * config.analysis_cost if spares else 0
    switching = 0 if spares else base * share * config.switching_cost
    costs = {name: analysis + (0 if name in wanted else switching) for name in eligible}
    for name in filter(group.roles.has_slot, eligible) if strategy.looks_ahead else ():
        # Keeping a source that is leaving only calls off a handover, so it is not a switch.
        costs[name] = analysis
    if switching and strategy.looks_ahead and group.selection.policy("accuracy"):
        # Prefer the most accurate of equal sources, by too little to cause a switch.
        limit = group.limit("accuracy") or 1
        for name in eligible:
            costs[name] += _TIE_BREAK * switching * (group.figure(name, "accuracy") or 0) / limit
    return costs


def distance_from_policy(group: SelectionGroup, name: str) -> tuple[bool, float, bool, float]:
    """A sort key, nearest first. It adds up the factors by which a source misses each threshold."""
    fit, distance = group.fits[name], 0.0
    for metric in fit.unmet:
        figure, limit = group.figure(name, metric), group.limit(metric)
        if figure is None:
            distance += _UNKNOWN_DISTANCE
        else:
            low, high = sorted((figure, limit))
            distance += high / max(low, 1 / _UNKNOWN_DISTANCE)
    serves = group.roles.is_wanted(name)
    return (
        not fit.can_serve,
        distance / _LOYALTY if serves else distance,
        not serves,
        fit.shared_cost,
    )

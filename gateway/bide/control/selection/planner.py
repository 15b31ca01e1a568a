"""From teams to an assignment problem, and from its solution to who is wanted."""

from collections import Counter
from collections.abc import Sequence

from bide.control.assignment.greedy import assign
from bide.control.assignment.problem import Assignment, Need, Offer, Problem
from bide.control.selection.forecast import Outlook
from bide.control.selection.group import SelectionGroup
from bide.control.selection.strategies import Strategy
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
    loads = Counter(name for group in groups for name in group.assignment.wanted)
    for group in groups:
        sharers = min((loads[name] for name in group.assignment.wanted), default=1)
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
    selection, fits, wanted = group.selection, group.fits, group.assignment.wanted
    eligible = [name for name, fit in fits.items() if strategy.admits(fit)]
    if not selection.count:
        return eligible, len(eligible)
    count = selection.count + selection.spares
    if strategy.looks_ahead and group.is_searching:
        # Those that reach furthest are the likeliest to find it.
        eligible.sort(key=lambda name: -(group.candidates[name].source.traits.range or 0))
        return eligible[:count], count
    if strategy.looks_ahead:
        lasting = [
            name
            for name in eligible
            if fits[name].outlook
            >= (Outlook.DOUBTFUL if name in group.scheduler.holders else Outlook.SOUND)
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
    fits, wanted, spares = group.fits, group.assignment.wanted, group.selection.spares
    if not strategy.heeds_policies:
        return {name: fits[name].own_cost for name in eligible}
    cheapest = max(min((fits[name].shared_cost for name in eligible), default=0), _LEAST_BASE_COST)
    base = config.monitoring_weight * cheapest
    share = min(1, _MOST_SWITCHES / sharers) if strategy.shares_switching else 1
    # A sequential monitor pays for analysing each stream, and a parallel one for switching.
    analysis = base * config.analysis_cost if spares else 0
    switching = 0 if spares else base * share * config.switching_cost
    costs = {name: analysis + (0 if name in wanted else switching) for name in eligible}
    for name in costs.keys() & group.scheduler.holders if strategy.looks_ahead else ():
        # To call off a handover is no switch.
        costs[name] = analysis
    if switching and strategy.looks_ahead and group.selection.policy("accuracy"):
        # Of equals, the most accurate. It is too little to cause a switch.
        limit = group.limit("accuracy") or 1
        for name in eligible:
            costs[name] += _TIE_BREAK * switching * (group.figure(name, "accuracy") or 0) / limit
    return costs


def backups(problem: Problem, groups: Sequence[SelectionGroup]) -> Assignment:
    """Who would take over, should every suspect fail."""
    needs = {}
    for group in groups:
        fits, need = group.fits, problem.needs[group.name]
        suspects = {
            name for name in group.assignment.wanted if name in fits and fits[name].is_suspect
        }
        if suspects and group.selection.count and not group.selection.spares:
            costs = {name: cost for name, cost in need.costs.items() if name not in suspects}
            needs[group.name] = Need(need.count, need.priority, costs)
    if not needs:
        return {}
    loads = Counter(
        name for group in groups if group.name not in needs for name in group.assignment.wanted
    )
    offers = {}
    for name in dict.fromkeys(name for need in needs.values() for name in need.costs):
        offer, load = problem.offers[name], loads[name]
        room = None if offer.capacity is None else max(0, offer.capacity - load)
        offers[name] = Offer(0 if load else offer.cost, room)
    return assign(Problem(offers, needs))


def part_that_holds(problem: Problem, groups: Sequence[SelectionGroup]) -> Assignment:
    """The present plan, less the sources that are no longer eligible."""
    return {
        group.name: tuple(sorted(problem.needs[group.name].costs.keys() & group.assignment.wanted))
        for group in groups
    }


def made_up(groups: Sequence[SelectionGroup], assignment: Assignment) -> Assignment:
    """Fill what the assignment leaves open: a flagged answer is better than none."""
    loads = Counter(name for names in assignment.values() for name in names)
    wanted = {}
    for group in sorted(groups, key=lambda each: -each.selection.priority):
        chosen = list(assignment[group.name])
        if not group.selection.count:
            # No other could take its seat, and what it sends on its return must find a turn.
            away = [
                name
                for name in group.assignment.wanted
                if (fit := group.fits.get(name))
                and not fit.is_available
                and fit.covers
                and name not in chosen
                and (fit.capacity is None or loads[name] < fit.capacity)
            ]
            loads.update(away)
            chosen += away
        if (open_slots := (group.selection.count or 1) - len(chosen)) > 0:
            spare = (
                name
                for name, fit in group.fits.items()
                if name not in chosen
                and (fit.can_serve or name in group.assignment.wanted)
                and (fit.capacity is None or loads[name] < fit.capacity)
            )
            nearest = sorted(spare, key=lambda name: _distance(group, name))[:open_slots]
            loads.update(nearest)
            chosen += nearest
        wanted[group.name] = tuple(sorted(chosen))
    return wanted


def _distance(group: SelectionGroup, name: str) -> tuple[bool, float, bool, float]:
    """From the policy: the factors by which it misses each threshold, added up."""
    fit, distance = group.fits[name], 0.0
    for metric in fit.unmet:
        figure, limit = group.figure(name, metric), group.limit(metric)
        if figure is None:
            distance += _UNKNOWN_DISTANCE
        else:
            low, high = sorted((figure, limit))
            distance += high / max(low, 1 / _UNKNOWN_DISTANCE)
    serves = name in group.assignment.wanted
    return (
        not fit.can_serve,
        distance / _LOYALTY if serves else distance,
        not serves,
        fit.shared_cost,
    )

"""A fast heuristic. It fills as many slots as any plan can, by priority, at a low cost."""

import heapq
import math
from collections.abc import Sequence

from bide.control.assignment.problem import Assignment, Problem


class Draft:
    """An assignment that is being built.

    Needs and sources are numbered in the order of their names, which also settles every tie.
    """

    def __init__(self, problem: Problem) -> None:
        self._need_names, self._source_names = sorted(problem.needs), sorted(problem.offers)
        needs = [problem.needs[name] for name in self._need_names]
        offers = [problem.offers[name] for name in self._source_names]
        rank = {name: source for source, name in enumerate(self._source_names)}

        # By need.
        self.priority = [need.priority for need in needs]
        self.lacking = [need.count for need in needs]
        self.costs = [
            {rank[name]: need.costs[name] for name in sorted(need.costs)} for need in needs
        ]
        self.chosen: list[set[int]] = [set() for _ in needs]

        # By source.
        self.price = [offer.cost for offer in offers]
        self.room = [len(needs) if each.capacity is None else each.capacity for each in offers]
        self.users: list[set[int]] = [set() for _ in offers]
        # The sources that are in use already, and have room for another need.
        self.spare: set[int] = set()
        # The needs that could use each source, with their costs, the cheapest first.
        self.takers: list[list[tuple[float, int]]] = [[] for _ in offers]
        for need, costs in enumerate(self.costs):
            for source, cost in costs.items():
                self.takers[source].append((cost, need))
        for takers in self.takers:
            takers.sort()

    def add(self, need: int, source: int) -> None:
        self.chosen[need].add(source)
        self.users[source].add(need)
        self.lacking[need] -= 1
        self.room[source] -= 1
        (self.spare.add if self.room[source] else self.spare.discard)(source)

    def remove(self, need: int, source: int) -> None:
        self.chosen[need].remove(source)
        self.users[source].remove(need)
        self.lacking[need] += 1
        self.room[source] += 1
        (self.spare.add if self.users[source] else self.spare.discard)(source)

    def price_to_join(self, source: int) -> float:
        return 0.0 if self.users[source] else self.price[source]

    def assignment(self) -> Assignment:
        return {
            name: tuple(self._source_names[source] for source in sorted(chosen))
            for name, chosen in zip(self._need_names, self.chosen, strict=True)
        }


def assign(problem: Problem) -> Assignment:
    draft = Draft(problem)
    _take_bargains(draft)
    _fill_by_priority(draft)
    _drop_sources(draft)
    _swap_sources(draft)
    _drop_sources(draft)
    return draft.assignment()


def _take_bargains(draft: Draft) -> None:
    """Repeatedly take the source with the lowest cost for each slot that it fills."""
    queue = [(0.0, source) for source, takers in enumerate(draft.takers) if takers]
    while queue:
        _, source = heapq.heappop(queue)
        each, needs = _bargain(draft, source)
        if not needs:
            continue
        # A bargain only gets worse as slots fill, so the queue holds lower bounds.
        if not queue or each <= queue[0][0]:
            for need in needs:
                draft.add(need, source)
        heapq.heappush(queue, (each, source))


def _bargain(draft: Draft, source: int) -> tuple[float, list[int]]:
    """The lowest cost a slot at which this source can serve, and the needs that share it."""
    lacking, users, room = draft.lacking, draft.users[source], draft.room[source]
    total, each = draft.price_to_join(source), math.inf
    needs: list[int] = []
    for cost, need in draft.takers[source]:
        if lacking[need] and need not in users:
            if cost > each or len(needs) == room:
                break
            needs.append(need)
            total += cost
            each = total / len(needs)
    return each, needs


def _fill_by_priority(draft: Draft) -> None:
    # Needs from which no chain leads to a free source. Filling other slots never opens one.
    stuck: set[int] = set()
    for need in sorted(range(len(draft.priority)), key=lambda each: -draft.priority[each]):
        while draft.lacking[need] and need not in stuck:
            _fill_slot(draft, need, stuck)


def _fill_slot(draft: Draft, first: int, stuck: set[int]) -> None:
    """Find a chain of needs, each taking the next one's source.

    It ends at a source with room, or else at a need of lower priority, which goes without.
    """
    # For each need reached: the need that would take a source from it, and that source.
    displaced: dict[int, tuple[int, int]] = {}
    reached, full = [first], set()
    for need in reached:
        costs = draft.costs[need]
        others = [source for source in costs if source not in draft.chosen[need]]
        if free := [(costs[s] + draft.price_to_join(s), s) for s in others if draft.room[s]]:
            draft.add(need, min(free)[1])
            return _shift(draft, need, displaced)
        for source in others:
            if source not in full:
                full.add(source)
                for user in draft.users[source]:
                    if user != first and user not in displaced and user not in stuck:
                        displaced[user] = need, source
                        reached.append(user)
    lowest = min(reached, key=draft.priority.__getitem__)
    if lowest == first:
        return stuck.update(reached)
    return _shift(draft, lowest, displaced)


def _shift(draft: Draft, need: int, displaced: dict[int, tuple[int, int]]) -> None:
    while need in displaced:
        taker, source = displaced[need]
        draft.remove(need, source)
        draft.add(taker, source)
        need = taker


def _drop_sources(draft: Draft) -> None:
    """Let a source sleep where others that are awake anyway can serve its needs for less."""
    for source, users in enumerate(draft.users):
        if users:
            _vacate(draft, source, draft.price[source])


def _swap_sources(draft: Draft) -> None:
    """Replace a source by a sleeping one, which takes the needs that no awake source can."""
    for source, users in enumerate(draft.users):
        if bound := [need for need in users if _best_awake(draft, need) is None]:
            prices = {
                rival: draft.price[rival]
                for rival in draft.costs[bound[0]]
                if not draft.users[rival] and draft.room[rival] >= len(bound)
            }
            for need in bound:
                costs = draft.costs[need]
                prices = {each: prices[each] + costs[each] for each in prices if each in costs}
            if prices:
                rival = min(prices, key=prices.__getitem__)
                _vacate(draft, source, draft.price[source] - draft.price[rival], rival, bound)


def _vacate(
    draft: Draft, source: int, saving: float, rival: int | None = None, bound: Sequence[int] = ()
) -> None:
    """Move all needs off a source if that costs less than `saving`. `bound` ones go to `rival`."""
    moves = []
    for need in sorted(draft.users[source], key=lambda each: (each not in bound, each)):
        other = rival if need in bound else _best_awake(draft, need)
        if other is None:
            break
        saving += draft.costs[need][source] - draft.costs[need][other]
        draft.add(need, other)
        moves.append((need, other))
    done = saving > 0 and len(moves) == len(draft.users[source])
    for need, other in moves:
        draft.remove(need, source if done else other)


def _best_awake(draft: Draft, need: int) -> int | None:
    costs = draft.costs[need]
    awake = draft.spare.intersection(costs) - draft.chosen[need]
    return min(sorted(awake), key=costs.__getitem__) if awake else None

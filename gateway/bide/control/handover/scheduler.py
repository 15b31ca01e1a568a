"""Moves a team's seats from the sources that hold them to those that are wanted.

Turns never overlap, so no reading counts twice. In a seamless handover the two sources overlap
instead: the turn passes once the new one is known to be reading, so that none is lost.
"""

from collections import Counter
from collections.abc import Callable, Container, Mapping
from typing import NamedTuple

from bide.control.health.candidate import Candidate
from bide.core.control_records import GroupAssignment, SlotAssignment
from bide.core.limits import KEPT_SLOT_ASSIGNMENTS
from bide.core.times import NEVER, SECOND_MS
from bide.query.plan import Plan

# A device's reading is a little older than its arrival, which is when the device may be chosen.
_TRAVEL_MS = SECOND_MS


class Change(NamedTuple):
    joiner: str | None
    leaver: str | None
    is_seamless: bool = False


def slot_names(plan: Plan, count: int, key: str) -> list[str]:
    return [f"{key}#{number}" for number in range(1, count + 1)] if plan.pools_slots else []


class HandoverScheduler:
    def __init__(
        self,
        plan: Plan,
        key: str,
        assignment: GroupAssignment,
        candidates: Mapping[str, Candidate],
        out_of_sight: Container[str],
    ) -> None:
        assert plan.selection
        self._seats = slot_names(plan, (plan.selection.count or 0) + plan.selection.spares, key)
        self._assignment = assignment
        self._candidates = candidates
        self._out_of_sight = out_of_sight
        # Awake to show whether they could take over from a suspect. No result uses their readings.
        self.backups: tuple[str, ...] = ()
        self.holders = {held.source: held for held in assignment.slots if held.end_ms is None}

    def keeps_awake(self, name: str, now_ms: int) -> bool:
        """Whether this source must be awake."""
        if name not in self._candidates:
            return False
        if name in self._assignment.wanted or name in self.holders or name in self.backups:
            return True
        return any(now_ms < self._free_ms(each) for each in self._ended(name))

    def next_release_ms(self, now_ms: int) -> int:
        times_ms = (
            self._free_ms(held) for held in self._assignment.slots if held.end_ms is not None
        )
        return min((each for each in times_ms if each > now_ms), default=NEVER)

    def reconcile(self, now_ms: int, trial_of: Callable[[str], int]) -> list[Change]:
        """`trial_of` gives the attempts that a source must make before it replaces this one."""
        wanted = [name for name in self._assignment.wanted if name in self._candidates]
        if self.holders.keys() == set(wanted) and all(map(self._has_a_seat, self.holders.values())):
            return []
        changes = []
        for held in [each for each in self.holders.values() if not self._has_a_seat(each)]:
            self._end(held, self._next_tick_ms(held, None, now_ms))
            changes.append(Change(None, held.source))
        leavers = [held for name, held in self.holders.items() if name not in wanted]
        leavers.sort(key=self._is_delivering)
        joiners = [self._candidates[name] for name in wanted if name not in self.holders]
        for joiner in sorted(joiners, key=lambda each: not each.is_ready):
            if len(self.holders) < len(wanted):
                changes.append(self._seat(joiner, now_ms))
                continue
            leaver = leavers.pop(0)
            is_tried = joiner.is_ready and joiner.streak >= trial_of(leaver.source)
            if is_tried or not self._is_delivering(leaver):
                changes.append(self._swap(leaver, joiner, now_ms))
        for leaver in leavers:
            self._end(leaver, self._next_tick_ms(leaver, None, now_ms))
            changes.append(Change(None, leaver.source))
        self._forget_old_turns()
        return changes

    def end_all(self, end_ms: int) -> None:
        self._assignment.wanted = self.backups = ()
        for held in list(self.holders.values()):
            self._end(held, end_ms)

    def _has_a_seat(self, held: SlotAssignment) -> bool:
        """A revised query may have fewer seats, or another kind."""
        return held.slot in self._seats if self._seats else held.slot == held.source

    def _is_delivering(self, held: SlotAssignment) -> bool:
        known = self._candidates.get(held.source)
        return known is not None and known.is_available and held.source not in self._out_of_sight

    def _seat(self, joiner: Candidate, now_ms: int) -> Change:
        source, taken = joiner.source, {held.slot for held in self.holders.values()}
        slot = next((each for each in self._seats if each not in taken), source.name)
        since_ms = now_ms if source.node else now_ms - _TRAVEL_MS
        self._begin(
            slot,
            source.name,
            max(since_ms - since_ms % source.tick_ms, min(source.first_ms or 0, now_ms)),
        )
        return Change(source.name, None)

    def _swap(self, leaver: SlotAssignment, joiner: Candidate, now_ms: int) -> Change:
        name, is_seamless = joiner.source.name, self._is_delivering(leaver)
        cut_ms = self._next_tick_ms(leaver, joiner, now_ms)
        cut_ms = max([cut_ms, *(held.end_ms or 0 for held in self._ended(name))])
        self._end(leaver, cut_ms)
        self._begin(leaver.slot if self._seats else name, name, cut_ms)
        return Change(name, leaver.source, is_seamless)

    def _next_tick_ms(self, leaver: SlotAssignment, joiner: Candidate | None, now_ms: int) -> int:
        """The first tick of which the leaver has given nothing, and will be asked for nothing."""
        known = self._candidates.get(leaver.source)
        tick_ms = min((each.source.tick_ms for each in (known, joiner) if each), default=1)
        # From a source that is gone, one that is reading takes over the tick under way.
        is_at_once = joiner is not None and joiner.is_ready and not self._is_delivering(leaver)
        last_ms = now_ms - tick_ms if is_at_once else now_ms
        if known and known.source.last_ms is not None:
            last_ms = max(last_ms, known.source.last_ms)
        return (last_ms // tick_ms + 1) * tick_ms

    def _begin(self, slot: str, name: str, start_ms: int) -> None:
        slots = self._assignment.slots
        ends_ms = (held.end_ms or 0 for held in slots if held.slot == slot or held.source == name)
        self.holders[name] = SlotAssignment(slot, name, max([start_ms, *ends_ms]))
        slots.append(self.holders[name])

    def _end(self, held: SlotAssignment, end_ms: int) -> None:
        held.end_ms = max(end_ms, held.start_ms)
        del self.holders[held.source]

    def _ended(self, name: str) -> list[SlotAssignment]:
        return [each for each in self._assignment.slots if each.source == name and each.end_ms]

    def _free_ms(self, held: SlotAssignment) -> int:
        """A node reads on until it has sent its last tick, or is a tick past it by any clock."""
        known, end_ms = self._candidates.get(held.source), held.end_ms or 0
        if not (known and known.source.node) or known.source.node.complete_ms >= end_ms:
            return -NEVER
        return end_ms + known.source.tick_ms

    def _forget_old_turns(self) -> None:
        later: Counter[str] = Counter()
        kept = []
        for held in reversed(self._assignment.slots):
            later[held.slot] += 1
            if later[held.slot] <= KEPT_SLOT_ASSIGNMENTS:
                kept.append(held)
        self._assignment.slots = kept[::-1]

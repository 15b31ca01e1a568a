"""Moves a group's slots from the sources that are leaving to those that are joining.

The assignments of a slot never overlap in time, so no reading counts twice. In a seamless handover
both sources are awake, and the slot passes only once the new one is known to be reading.
"""

from collections import Counter
from collections.abc import Callable, Container, Mapping
from typing import NamedTuple

from bide.control.health.candidate import Candidate
from bide.control.roles import Role, Roles, Trigger
from bide.core.control_records import GroupAssignment, SlotAssignment
from bide.core.limits import KEPT_SLOT_ASSIGNMENTS
from bide.core.times import SECOND_MS
from bide.query.plan import Plan

# A device may be chosen as its reading arrives. Its slot starts this much earlier, to include it.
_TRAVEL_MS = SECOND_MS


class Handover(NamedTuple):
    """With no leaver an empty slot was filled, and with no joiner a slot was given up."""

    joiner: str | None
    leaver: str | None
    is_seamless: bool = False


def slot_names(plan: Plan, count: int, key: str) -> list[str]:
    """Empty where each source has a slot of its own, under its own name."""
    return [f"{key}#{number}" for number in range(1, count + 1)] if plan.pools_slots else []


class HandoverScheduler:
    """Decides when each slot of one group changes hands, and writes that in its assignment."""

    def __init__(
        self,
        plan: Plan,
        key: str,
        assignment: GroupAssignment,
        roles: Roles,
        candidates: Mapping[str, Candidate],
        lost_sight: Container[str],
    ) -> None:
        assert plan.selection
        self._slots = slot_names(plan, (plan.selection.count or 0) + plan.selection.spares, key)
        self._assignment = assignment
        self._roles = roles
        self._candidates = candidates
        self._lost_sight = lost_sight
        # The slot assignments that have not ended, by source.
        self._open = {held.source: held for held in assignment.slots if held.end_ms is None}

    def hand_over(self, now_ms: int, trial_to_replace: Callable[[str], int]) -> list[Handover]:
        """Make every handover that is safe by now.

        `trial_to_replace` gives the attempts that a joiner must make before it replaces a source.
        """
        obsolete = [held for held in self._open.values() if not self._slot_exists(held)]
        handovers = [self._release(held, now_ms) for held in obsolete]
        leavers = [held for name, held in self._open.items() if not self._stays(name)]
        # Those that have stopped delivering are replaced first.
        leavers.sort(key=self._is_delivering)
        joining = self._roles.having(Role.JOINING)
        joiners = [self._candidates[name] for name in joining if name in self._candidates]
        wanted_count = len(self._open) - len(leavers) + len(joiners)
        for joiner in sorted(joiners, key=lambda each: not each.is_ready):
            if len(self._open) < wanted_count:
                handovers.append(self._fill_empty_slot(joiner, now_ms))
                continue
            leaver = leavers.pop(0)
            is_proven = joiner.is_ready and joiner.streak >= trial_to_replace(leaver.source)
            if is_proven or not self._is_delivering(leaver):
                handovers.append(self._swap(leaver, joiner, now_ms))
        handovers += [self._release(leaver, now_ms) for leaver in leavers]
        if handovers:
            self._forget_old_assignments()
        return handovers

    def release_all(self, end_ms: int) -> None:
        for held in list(self._open.values()):
            self._end(held, end_ms)

    def finishing(self, now_ms: int) -> list[tuple[str, int]]:
        """The nodes that have lost a slot but still owe its last tick, and until when.

        Such a node reads on until it has sent that tick, or until one more tick has passed.
        """
        found = []
        for held in self._assignment.slots:
            if held.end_ms is not None and (known := self._candidates.get(held.source)):
                watermark, until_ms = known.source.watermark, held.end_ms + known.source.tick_ms
                if watermark and watermark.complete_ms < held.end_ms and now_ms < until_ms:
                    found.append((held.source, until_ms))
        return found

    def _stays(self, name: str) -> bool:
        return self._roles[name] is Role.SERVING and name in self._candidates

    def _slot_exists(self, held: SlotAssignment) -> bool:
        """A revised query may have fewer slots, or may name them in the other way."""
        return held.slot in self._slots if self._slots else held.slot == held.source

    def _is_delivering(self, held: SlotAssignment) -> bool:
        known = self._candidates.get(held.source)
        return known is not None and known.is_available and held.source not in self._lost_sight

    def _fill_empty_slot(self, joiner: Candidate, now_ms: int) -> Handover:
        source, taken = joiner.source, {held.slot for held in self._open.values()}
        slot = next((each for each in self._slots if each not in taken), source.name)
        since_ms = now_ms if source.watermark else now_ms - _TRAVEL_MS
        self._begin(
            slot,
            source.name,
            max(since_ms - since_ms % source.tick_ms, min(source.first_ms or 0, now_ms)),
        )
        return Handover(source.name, None)

    def _swap(self, leaver: SlotAssignment, joiner: Candidate, now_ms: int) -> Handover:
        name, is_seamless = joiner.source.name, self._is_delivering(leaver)
        ends_ms = (held.end_ms or 0 for held in self._assignment.slots if held.source == name)
        cut_ms = max([self._cut_ms(leaver, joiner, now_ms), *ends_ms])
        self._end(leaver, cut_ms)
        self._begin(leaver.slot if self._slots else name, name, cut_ms)
        return Handover(name, leaver.source, is_seamless)

    def _release(self, leaver: SlotAssignment, now_ms: int) -> Handover:
        self._end(leaver, self._cut_ms(leaver, None, now_ms))
        return Handover(None, leaver.source)

    def _cut_ms(self, leaver: SlotAssignment, joiner: Candidate | None, now_ms: int) -> int:
        """When the leaver's slot ends: at the first tick for which it has sent no reading."""
        known = self._candidates.get(leaver.source)
        tick_ms = min((each.source.tick_ms for each in (known, joiner) if each), default=1)
        # If the leaver is gone and the joiner is reading, the joiner supplies the current tick.
        is_at_once = joiner is not None and joiner.is_ready and not self._is_delivering(leaver)
        last_ms = now_ms - tick_ms if is_at_once else now_ms
        if known and known.source.last_ms is not None:
            last_ms = max(last_ms, known.source.last_ms)
        return (last_ms // tick_ms + 1) * tick_ms

    def _begin(self, slot: str, name: str, start_ms: int) -> None:
        self._roles.apply(name, Trigger.GETS_SLOT)
        slots = self._assignment.slots
        ends_ms = (held.end_ms or 0 for held in slots if held.slot == slot or held.source == name)
        self._open[name] = SlotAssignment(slot, name, max([start_ms, *ends_ms]))
        slots.append(self._open[name])

    def _end(self, held: SlotAssignment, end_ms: int) -> None:
        self._roles.apply(held.source, Trigger.LOSES_SLOT)
        held.end_ms = max(end_ms, held.start_ms)
        del self._open[held.source]

    def _forget_old_assignments(self) -> None:
        later: Counter[str] = Counter()
        kept = []
        for held in reversed(self._assignment.slots):
            later[held.slot] += 1
            if later[held.slot] <= KEPT_SLOT_ASSIGNMENTS:
                kept.append(held)
        self._assignment.slots = kept[::-1]

"""What a controlled query's windows see: stand-ins, and the readings that are let through."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from bide.control.handover.scheduler import seat_names
from bide.control.health.candidate import Candidate, Fields, is_usable
from bide.control.selection.requirement import Requirement
from bide.core.control_records import GroupAssignment, SlotAssignment
from bide.core.times import NEVER
from bide.records import NodeState, Sample, Source, VirtualSource
from bide.windows.context import Context


class Feed(NamedTuple):
    query: str
    stand_in: VirtualSource
    # If so, its windows must take it in again before they see the samples.
    has_changed: bool
    samples: Sequence[Sample]


class Slots:
    def __init__(
        self, context: Context, tags: dict[str, str], group: str, lineup: GroupAssignment
    ) -> None:
        assert context.plan.selection
        self._context = context
        self._tags = tags
        self._lineup = lineup
        self._names = seat_names(context.plan, context.plan.selection.count or 0, group)
        self._merges = context.plan.selection.spares > 0
        self._stand_ins: dict[str, VirtualSource] = {}
        self._samples: dict[str, list[Sample]] = {}
        # By seat: the source and the time of the last usable reading.
        self._last: dict[str, tuple[str, int]] = {}

    def fill(
        self,
        source: Source,
        samples: Sequence[Sample],
        fields: Fields,
        is_below: bool,
        requirement: Requirement,
        now_ms: int,
    ) -> None:
        turns = [turn for turn in self._lineup.turns if turn.source == source.name]
        for sample in samples if turns else ():
            turn = next((each for each in turns if each.includes(sample.time_ms)), None)
            if turn is None:
                continue
            if not self._merges:
                self._pass(turn.seat, sample, is_below, self._follows_another(turn), now_ms)
            elif _passes_filter(sample, fields, requirement) and (
                seat := self._free_seat(source, sample.time_ms)
            ):
                self._pass(seat, sample, is_below, False, now_ms)

    def feeds(
        self,
        sources: Mapping[str, Source],
        candidates: Mapping[str, Candidate],
        requirement: Requirement,
        only: str | None = None,
    ) -> list[Feed]:
        """Bring the stand-ins up to date: all, or those that one source has a part in."""
        by_seat: dict[str, list[SlotAssignment]] = {name: [] for name in self._names}
        for turn in self._lineup.turns:
            for seat in self._names if self._merges else (turn.seat,):
                by_seat.setdefault(seat, []).append(turn)
        feeds = []
        for seat, turns in by_seat.items():
            if only is None or any(turn.source == only for turn in turns):
                is_new = seat not in self._stand_ins
                stand_in = self._stand_ins.setdefault(seat, VirtualSource(seat, tags=self._tags))
                before = _outline(stand_in)
                self._mirror(stand_in, turns, sources)
                stand_in.node = _awaited(turns, candidates)
                stand_in.error_limit = requirement.limits.get("error")
                has_changed = is_new or before != _outline(stand_in)
                feeds.append(
                    Feed(self._context.name, stand_in, has_changed, self._samples.pop(seat, ()))
                )
        return feeds

    def step_clock(self) -> None:
        self._last.clear()

    def _mirror(
        self, stand_in: VirtualSource, turns: list[SlotAssignment], sources: Mapping[str, Source]
    ) -> None:
        if stand_in.name in self._names or (turns and turns[-1].source != stand_in.name):
            stand_in.units = {field.name: "" for field in self._context.plan.fields}
        if not turns:
            return
        open_turns = [turn for turn in turns if turn.end_ms is None]
        holders = [sources[turn.source] for turn in open_turns or turns[-1:]]
        holder = max(holders, key=lambda each: each.heard_ms or 0)
        stand_in.units = stand_in.units | holder.units
        stand_in.every_ms = min(filter(None, (each.every_ms for each in holders)), default=None)
        stand_in.on_change, stand_in.online = holder.on_change, holder.online
        stand_in.heard_ms = holder.heard_ms
        stand_in.first_ms = min(stand_in.first_ms or NEVER, *(turn.start_ms for turn in turns))
        stand_in.released_ms = None if open_turns else max(turn.end_ms or 0 for turn in turns)

    def _follows_another(self, turn: SlotAssignment) -> bool:
        """Whether no reading has come through since a turn that began where another ended."""
        if turn.seat in self._last and self._last[turn.seat][1] >= turn.start_ms:
            return False
        if not any(each.end_ms == turn.start_ms for each in self._lineup.turns if each is not turn):
            return False
        since = self._context.samples.between(turn.seat, turn.start_ms, NEVER)
        return not any(each.values for each in since)

    def _free_seat(self, source: Source, time_ms: int) -> str | None:
        """Each seat takes the first reading of a tick that comes, and a source takes one seat."""
        start_ms = time_ms - time_ms % source.tick_ms
        end_ms, context = start_ms + source.tick_ms, self._context
        for seat in self._names:
            name, last_ms = self._last.get(seat, ("", NEVER))
            if start_ms <= last_ms < end_ms:
                if name == source.name:
                    return None
            elif last_ms < start_ms or not any(context.samples.between(seat, start_ms, end_ms)):
                return seat
        return None

    def _pass(self, seat: str, sample: Sample, is_below: bool, is_first: bool, now_ms: int) -> None:
        flags = ("below_quality",) * is_below + ("handover",) * is_first
        copy = replace(sample, source=seat)
        if flags:
            fields = sample.block.digests if sample.block else sample.values
            copy.flags = sample.flags | {f: (*sample.flags.get(f, ()), *flags) for f in fields}
        if sample.values and sample.time_ms >= self._last.get(seat, ("", -NEVER))[1]:
            self._last[seat] = sample.source, sample.time_ms
        if not copy.is_blank:
            self._context.samples.keep(copy, now_ms)
        self._samples.setdefault(seat, []).append(copy)


def _passes_filter(sample: Sample, fields: Fields, requirement: Requirement) -> bool:
    limit = requirement.limits.get("accuracy", NEVER)
    return is_usable(sample, fields) and sample.values.get("accuracy", 0) <= limit


def _outline(stand_in: VirtualSource) -> tuple[object, ...]:
    """What a scope notes of a source when that joins."""
    return stand_in.every_ms, stand_in.node is None, stand_in.first_ms is None, len(stand_in.units)


def _awaited(turns: list[SlotAssignment], candidates: Mapping[str, Candidate]) -> NodeState | None:
    """The node whose frames the seat's windows must wait for, if any."""
    owed = []
    for turn in turns:
        candidate = candidates.get(turn.source)
        if candidate and (node := candidate.source.node):
            complete_ms = max(node.complete_ms, turn.start_ms)
            if turn.end_ms is None or (complete_ms < turn.end_ms and candidate.is_available):
                owed.append((not candidate.is_available, complete_ms, node.due_ms))
    if not owed:
        return None
    _, complete_ms, due_ms = min(owed)
    return NodeState(0, 0, [], complete_ms, due_ms)

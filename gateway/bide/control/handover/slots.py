"""Presents each slot to a query's windows as a virtual source, so that they see no handovers."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from bide.control.handover.scheduler import slot_names
from bide.control.health.candidate import Candidate, Fields, is_usable
from bide.control.selection.requirement import Requirement
from bide.core.control_records import GroupAssignment, SlotAssignment
from bide.core.times import NEVER
from bide.records import Sample, Source, SourceWatermark, VirtualSource
from bide.windows.context import Context


class SlotFeed(NamedTuple):
    """A slot's virtual source and its new samples, on their way to a query's windows."""

    query: str
    virtual: VirtualSource
    # Whether the windows must admit the virtual source again before they take the samples.
    has_changed: bool
    samples: Sequence[Sample]


class SlotsState(NamedTuple):
    virtual_sources: list[VirtualSource]
    last: dict[str, tuple[str, int]]


class Slots:
    """Copies the chosen sources' samples to the slots of one group."""

    def __init__(
        self, context: Context, tags: dict[str, str], key: str, assignment: GroupAssignment
    ) -> None:
        assert context.plan.selection
        self._context = context
        self._tags = tags
        self._assignment = assignment
        self._names = slot_names(context.plan, context.plan.selection.count or 0, key)
        # Under MONITOR SEQUENTIAL, the first readings of each tick fill the slots.
        self._merges = context.plan.selection.spares > 0
        self.virtual_sources: dict[str, VirtualSource] = {}
        self._samples: dict[str, list[Sample]] = {}
        # By slot: the source and the time of the last usable reading.
        self._last: dict[str, tuple[str, int]] = {}

    def save(self) -> SlotsState:
        return SlotsState(list(self.virtual_sources.values()), self._last)

    def load(self, state: SlotsState) -> None:
        self.virtual_sources = {each.name: each for each in state.virtual_sources}
        self._last = state.last

    def fill(
        self,
        source: Source,
        samples: Sequence[Sample],
        fields: Fields,
        is_below_quality: bool,
        requirement: Requirement,
        now_ms: int,
    ) -> None:
        slots = [held for held in self._assignment.slots if held.source == source.name]
        for sample in samples if slots else ():
            held = next((each for each in slots if each.includes(sample.time_ms)), None)
            if held is None:
                continue
            if not self._merges:
                self._copy_to(
                    held.slot, sample, is_below_quality, self._is_just_handed_over(held), now_ms
                )
            elif _passes_filter(sample, fields, requirement) and (
                slot := self._free_slot(source, sample.time_ms)
            ):
                self._copy_to(slot, sample, is_below_quality, False, now_ms)

    def feeds(
        self,
        sources: Mapping[str, Source],
        candidates: Mapping[str, Candidate],
        requirement: Requirement,
        only: str | None = None,
    ) -> list[SlotFeed]:
        """Update the virtual sources: all of them, or those whose slots `only` has filled."""
        by_slot: dict[str, list[SlotAssignment]] = {name: [] for name in self._names}
        for held in self._assignment.slots:
            for slot in self._names if self._merges else (held.slot,):
                by_slot.setdefault(slot, []).append(held)
        feeds = []
        for slot, slots in by_slot.items():
            if only is None or any(held.source == only for held in slots):
                is_new = slot not in self.virtual_sources
                virtual = self.virtual_sources.setdefault(
                    slot, VirtualSource(slot, tags=self._tags)
                )
                before = _outline(virtual)
                self._mirror(virtual, slots, sources)
                virtual.watermark = _awaited(slots, candidates)
                virtual.error_limit = requirement.limits.get("error")
                has_changed = is_new or before != _outline(virtual)
                feeds.append(
                    SlotFeed(self._context.name, virtual, has_changed, self._samples.pop(slot, ()))
                )
        return feeds

    def step_clock(self) -> None:
        self._last.clear()

    def _mirror(
        self, virtual: VirtualSource, slots: list[SlotAssignment], sources: Mapping[str, Source]
    ) -> None:
        if virtual.name in self._names or (slots and slots[-1].source != virtual.name):
            virtual.units = {field.name: "" for field in self._context.plan.fields}
        if not slots:
            return
        current = [held for held in slots if held.end_ms is None]
        holders = [sources[held.source] for held in current or slots[-1:]]
        holder = max(holders, key=lambda each: each.heard_ms or 0)
        if holder.name == virtual.name:
            virtual.names = holder.names
        virtual.units = virtual.units | holder.units
        virtual.every_ms = min(filter(None, (each.every_ms for each in holders)), default=None)
        virtual.on_change, virtual.counters.online = holder.on_change, holder.online
        virtual.counters.heard_ms, virtual.silence_ms = holder.heard_ms, holder.silence_ms
        life = virtual.life
        life.watched_from_ms = holder.life.watched_from_ms
        life.dormant_ms, life.back_ms = holder.life.dormant_ms, holder.life.back_ms
        starts_ms = (held.start_ms for held in slots)
        virtual.counters.first_ms = min(virtual.first_ms or NEVER, *starts_ms)
        virtual.holders = [(held.source, held.start_ms, held.end_ms or NEVER) for held in slots]
        virtual.newest = self._last.get(virtual.name)
        virtual.released_ms = None if current else max(held.end_ms or 0 for held in slots)

    def _is_just_handed_over(self, held: SlotAssignment) -> bool:
        """Whether this assignment took over from another, and has had no reading yet."""
        if held.slot in self._last and self._last[held.slot][1] >= held.start_ms:
            return False
        if not any(
            each.end_ms == held.start_ms for each in self._assignment.slots if each is not held
        ):
            return False
        since = self._context.samples.between(held.slot, held.start_ms, NEVER)
        return not any(each.values for each in since)

    def _free_slot(self, source: Source, time_ms: int) -> str | None:
        """The first slot with no reading for this tick, unless the source has filled one."""
        start_ms = time_ms - time_ms % source.tick_ms
        end_ms, context = start_ms + source.tick_ms, self._context
        for slot in self._names:
            name, last_ms = self._last.get(slot, ("", NEVER))
            if start_ms <= last_ms < end_ms:
                if name == source.name:
                    return None
            elif last_ms < start_ms or not any(context.samples.between(slot, start_ms, end_ms)):
                return slot
        return None

    def _copy_to(
        self, slot: str, sample: Sample, is_below_quality: bool, is_first: bool, now_ms: int
    ) -> None:
        flags = ("below_quality",) * is_below_quality + ("handover",) * is_first
        copy = replace(sample, source=slot)
        if flags:
            for field in sample.block.digests if sample.block else sample.values:
                copy.flag(field, *flags)
        if sample.values and sample.time_ms >= self._last.get(slot, ("", -NEVER))[1]:
            self._last[slot] = sample.source, sample.time_ms
        if not copy.is_blank:
            self._context.samples.save(copy, now_ms)
        self._samples.setdefault(slot, []).append(copy)


def _passes_filter(sample: Sample, fields: Fields, requirement: Requirement) -> bool:
    limit = requirement.limits.get("accuracy", NEVER)
    return is_usable(sample, fields) and sample.values.get("accuracy", 0) <= limit


def _outline(virtual: VirtualSource) -> tuple[object, ...]:
    """The properties that a window group notes when it admits a source."""
    return virtual.every_ms, virtual.watermark is None, virtual.first_ms is None, len(virtual.units)


def _awaited(
    slots: list[SlotAssignment], candidates: Mapping[str, Candidate]
) -> SourceWatermark | None:
    """The node whose frames the slot's windows must wait for, if any."""
    owed = []
    for held in slots:
        candidate = candidates.get(held.source)
        if candidate and (watermark := candidate.source.watermark):
            complete_ms = max(watermark.complete_ms, held.start_ms)
            if held.end_ms is None or (complete_ms < held.end_ms and candidate.is_available):
                owed.append((not candidate.is_available, complete_ms, watermark.due_ms))
    if not owed:
        return None
    _, complete_ms, due_ms = min(owed)
    return SourceWatermark(complete_ms, due_ms)

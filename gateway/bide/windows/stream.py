"""A stream: one input of a query, such as a field, from one source."""

from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import islice
from zlib import crc32

from msgspec import Struct
from msgspec.structs import replace

from bide.core.limits import LOOK_BACK_SAMPLES
from bide.core.times import NEVER
from bide.operators.baselines import FILLERS, Filler, FillerState
from bide.operators.held import Held, held_after
from bide.operators.margin import next_usual_step
from bide.operators.meter import Meter, count_after
from bide.operators.pane import Carry, Pane, SourceStatus
from bide.operators.tallies import Values
from bide.operators.trace import Trace
from bide.query.plan import Input, Last
from bide.records import Block, Point, Sample, Source, VirtualSource
from bide.windows.context import Context
from bide.windows.sliding import Sliding, SlidingState

# Values wait until there are this many, because a tally takes a run far faster than single ones.
_LEAST_RUN = 32
# The reasons for a rejection by which a source itself says that it has no value.
_UNAVAILABLE = frozenset(["not_finite", "failed"])
# Most panes close with one of a few statuses.
_shared_status = lru_cache(256)(SourceStatus)


def input_of(key: str) -> int:
    """The place in the plan of the input that the stream with this key reads."""
    return int(key.rpartition("/")[2])


def carry_after(pane: Pane) -> Carry:
    """What a closed pane passes on to the next."""
    return Carry(
        pane.last or pane.before,
        next_usual_step(pane) if Trace in pane.kinds else None,
        held_after(pane) if Held in pane.kinds else None,
        count_after(pane) if Meter in pane.kinds else None,
    )


def _is_worth_packing(context: Context, input: Input) -> bool:
    """Not in a replay, which ends soon, nor under LAST, where each reading is a pane."""
    if not context.history.remembers or isinstance(context.plan.window, Last):
        return False
    # Kept values are packed already, and a user's accumulator may not survive it.
    return all(isinstance(kind, type) and kind is not Values for kind in input.tallies)


class StreamState(Struct, array_like=True):
    pane: bytes
    times_ms: list[int]
    values: list[float]
    last_ms: int
    is_invalid: bool
    sliding: SlidingState
    filler: FillerState | None
    next_fill_ms: int | None


class Stream:
    """Takes runs of a source's samples into an open pane, which `cut` closes."""

    UNSAVED = ("_where",)

    def __init__(self, context: Context, source: Source, input: Input) -> None:
        self.source = source
        self.input = input
        # These name its input, and itself, within its query.
        self.input_key = str(context.plan.inputs.index(input))
        self.key = f"{source.key}/{self.input_key}"
        self.group = context.group_of(source)
        # Shifts its pivots, so that not all streams redo their sums in the same step. A gateway
        # above knows the source by a longer name, and must get the same sums.
        self.stagger = crc32(source.key.rpartition("/")[2].encode(errors="replace"))
        # No value is held, or joined to the next, for longer than this.
        self.expiry_ms = context.expiry_ms(source, input.field) or NEVER
        self.sliding = Sliding(packs=_is_worth_packing(context, input))
        self._context = context
        self._where = context.plan.passes_where
        # Set if the input is simply this field.
        self._field = None if input.field == "*" else input.field
        self._holds = Held in input.tallies
        self.is_meter = Meter in input.tallies
        self._filler: Filler | None = None
        self._next_fill_ms: int | None = None
        # The values that the pane's tallies have yet to take, and the time of the newest value.
        self._times_ms: list[int] = []
        self._values: list[float] = []
        self._last_ms = -NEVER
        self.open(-NEVER, Carry())

    @property
    def has_readings(self) -> bool:
        """Whether the open pane has any, usable or rejected."""
        return bool(self.pane.used or self.pane.rejected)

    def save(self) -> StreamState:
        return StreamState(
            *(self.pane.encode(), self._times_ms, self._values, self._last_ms, self.is_invalid),
            *(self.sliding.save(), self._filler.save() if self._filler else None),
            self._next_fill_ms,
        )

    def load(self, state: StreamState) -> None:
        self.pane = Pane.decode(self.input.tallies, state.pane)
        self._times_ms, self._values, self._last_ms = state.times_ms, state.values, state.last_ms
        self.is_invalid, self._next_fill_ms = state.is_invalid, state.next_fill_ms
        self.sliding.load(state.sliding, self.input.tallies)
        if state.filler and (filler := self.use_baseline(state.filler.window_ticks)):
            filler.load(state.filler)

    def use_baseline(self, window_ticks: int) -> Filler | None:
        if baseline := self._context.plan.baseline:
            self._filler = FILLERS[baseline[0]](window_ticks, baseline[1])
        return self._filler

    def open(self, start_ms: int, carry: Carry, tick_ms: int | None = None) -> None:
        self.pane = Pane(self.input.tallies, tick_ms or self.source.tick_ms, start_ms)
        self.pane.carry = carry
        # Set once the open pane is known to be wrong, so that it must be rebuilt from samples.
        self.is_invalid = False
        self._times_ms, self._values, self._last_ms = [], [], -NEVER

    def add(self, samples: Iterable[Sample]) -> int:
        """Take a run of samples, and return the number of usable readings in it."""
        pane, field, where, filler = self.pane, self._field, self._where, self._filler
        times_ms, values, used = self._times_ms, self._values, pane.used
        for sample in samples:
            value = sample.values.get(field) if field else self.value_of(sample)
            if sample.skipped:
                pane.skipped += sample.skipped
            if value is None or (where and field and where(sample.values) is not True):
                if sample.block:
                    self._add_block(sample, sample.block)
                elif sample.values or sample.rejected:
                    pane.rejected += self._is_rejected(sample)
                if self._holds and not filler:
                    self._interrupt_if_unavailable(sample)
                continue
            time_ms = sample.time_ms
            if filler and not self._pass_to_filler(filler, time_ms, value):
                continue
            if time_ms < self._last_ms:
                self._add_out_of_order(value)
            else:
                self._last_ms = time_ms
                times_ms.append(time_ms)
                values.append(value)
            pane.used += 1
            if sample.flags:
                self._take_flags(sample)
        if len(values) >= _LEAST_RUN:
            self._flush()
        return pane.used - used

    def cut(self, end_ms: int, next_start_ms: int) -> Pane:
        """Close the open pane, and open the next. There may be a gap between the two."""
        if self._filler:
            self._fill(self._filler, end_ms)
            if next_start_ms > end_ms:
                self._next_fill_ms = None
        self._flush()
        pane = self.pane
        pane.end_ms, pane.status = end_ms, self.status(end_ms, is_silent=pane.first is None)
        self.open(next_start_ms, carry_after(pane))
        return pane

    def follow_period(self) -> None:
        """Give the open pane the source's present period, unless its tallies are under way."""
        pane, tick_ms = self.pane, self.source.tick_ms
        if pane.tick_ms != tick_ms and pane.first is None and not self._holds:
            pane.tick_ms, pane.tallies = tick_ms, Pane(pane.kinds, tick_ms).tallies

    def status(self, time_ms: int, is_silent: bool) -> SourceStatus:
        """Whether a source is lost only matters, and is only looked up, if it is silent."""
        source, settings = self.source, self._context.settings
        is_lost = is_dormant = False
        if is_silent and (settings.times_out or not source.online):
            is_lost = source.state(time_ms, settings.lost_after_ms) == "lost"
            is_dormant = source.life.was_dormant(time_ms)
        status = source.every_ms, source.on_change, is_lost, is_dormant
        if isinstance(source, VirtualSource):
            return SourceStatus(*status, source.released_ms, source.error_limit)
        return _shared_status(*status, offline_ms=None if source.online else source.life.lost_ms)

    def note_earlier(self, samples: Sequence[Sample]) -> None:
        """One of these late samples may now be the last reading before the open pane."""
        if (self._holds or self.is_meter) and self._context.history.remembers:
            self.pane.carry = self.look_back(self.pane.start_ms, self.pane.carry.usual_step)
            return
        for point in filter(None, map(self._last_point, samples)):
            if (before := self.pane.before) is None or before[0] <= point[0]:
                self.pane.carry = replace(self.pane.carry, before=point)

    def look_back(self, time_ms: int, usual_step: float | None = None) -> Carry:
        """The carry for a pane that starts at this time, from the stored samples."""
        needed: list[Sample] = []
        earlier = self._context.samples.before(self.source.name, time_ms)
        for sample in islice(earlier, LOOK_BACK_SAMPLES):
            needed.append(sample)
            if self._is_conclusive(sample):
                break
        if not needed:
            return Carry(usual_step=usual_step)
        scratch = Stream(self._context, self.source, self.input)
        scratch.add(reversed(needed))
        scratch._flush()
        return replace(carry_after(scratch.pane), usual_step=usual_step)

    def next_reading_ms(self, after_ms: int) -> int:
        """The time of the next reading after which nothing earlier matters."""
        later = self._context.samples.between(self.source.name, after_ms + 1, NEVER)
        return next((sample.time_ms for sample in later if self._is_conclusive(sample)), NEVER)

    def _is_conclusive(self, sample: Sample) -> bool:
        """Whether it has a value. A meter's zero does not count: it may have been a mistake."""
        point = self._last_point(sample)
        return point is not None and not (self.is_meter and point[1] == 0)

    def _interrupt_if_unavailable(self, sample: Sample) -> None:
        """Stop holding the last value, if the source says here that it has none."""
        time_ms, fields = sample.time_ms, self.input.fields
        reasons: Iterable[str | None] = map(sample.rejected.get, fields)
        if block := sample.block:
            # A summary does not say which ticks failed, so only those after its last value count.
            point = self._last_point(sample)
            time_ms = point[0] + self.source.tick_ms if point else block.start_ms
            reasons = (reason for field in fields for reason in block.rejected.get(field, ()))
        if time_ms <= sample.time_ms and not _UNAVAILABLE.isdisjoint(reasons):
            self._flush()
            self.is_invalid |= time_ms < self._last_ms
            self._last_ms = max(self._last_ms, time_ms)
            self.pane[Held].interrupt(self._last_ms)

    def _flush(self) -> None:
        if self._values:
            self.pane.add(self._times_ms, self._values)
            self._times_ms.clear()
            self._values.clear()

    def _add_out_of_order(self, value: float) -> None:
        """Count it as if it came with the newest reading, until the pane is rebuilt."""
        self._flush()
        self.is_invalid, newest = True, self.pane.last
        self.pane.add((self._last_ms,), (value,))
        self.pane.last = newest or self.pane.last

    def value_of(self, sample: Sample) -> float | None:
        if sample.block or (self._where and self._where(sample.values) is not True):
            return None
        if self.input.field == "*":
            return 1.0 if sample.values else None
        return self.input.value_in(sample.values)

    def _is_rejected(self, sample: Sample) -> bool:
        """For a sample without a usable value: whether the value was refused, not just missing."""
        fields = self.input.fields
        if not fields:
            return True
        if sample.rejected and not fields.isdisjoint(sample.rejected):
            return True
        return sample.values.keys() >= fields

    def _last_point(self, sample: Sample) -> Point | None:
        if sample.block:
            digest = sample.block.digests.get(self.input.field or "")
            return digest.last if digest and not self._where else None
        value = self.value_of(sample)
        return None if value is None else (sample.time_ms, value)

    def _add_block(self, sample: Sample, block: Block) -> None:
        pane, field = self.pane, self._field
        if block.start_ms < pane.start_ms:
            pane.flag("straddled")
        if self._where or not field:
            pane.flag("summarised")
            return
        pane.rejected += sum(block.rejected.get(field, {}).values())
        self._take_flags(sample)
        if digest := block.digests.get(field):
            self._flush()
            self.is_invalid |= sample.time_ms < self._last_ms
            pane.absorb(digest)
            self._last_ms = max(self._last_ms, digest.last[0])

    def _take_flags(self, sample: Sample) -> None:
        for field in self.input.fields or sample.flags:
            self.pane.flag(*sample.flags.get(field, ()))

    def _pass_to_filler(self, filler: Filler, time_ms: int, value: float) -> bool:
        tick_ms = self.source.tick_ms
        self._fill(filler, time_ms // tick_ms * tick_ms)
        if is_passed := filler.accept(value):
            self._next_fill_ms = (time_ms // tick_ms + 1) * tick_ms
        return is_passed

    def _fill(self, filler: Filler, until_ms: int) -> None:
        while self._next_fill_ms is not None and self._next_fill_ms < until_ms:
            if (value := filler.fill()) is not None:
                self._last_ms = self._next_fill_ms
                self._times_ms.append(self._next_fill_ms)
                self._values.append(value)
                self.pane.flag("imputed")
            self._next_fill_ms += self.source.tick_ms

"""One input of a query, from one source."""

from itertools import islice

from bide.core.limits import LOOK_BACK_SAMPLES
from bide.core.rows import Points, Series
from bide.core.times import NEVER
from bide.operators.baselines import FILLERS, Filler
from bide.operators.margin import next_usual_step
from bide.operators.pane import Pane, Span
from bide.operators.trace import Trace
from bide.query.expressions import Expression, Field, evaluate
from bide.query.plan import Input
from bide.records import Block, Point, Sample, Source
from bide.windows.context import Context
from bide.windows.sliding import Sliding


def value_in(sample: Sample, expression: Expression) -> float | None:
    return evaluate(
        expression, lambda leaf: sample.values.get(leaf.name) if isinstance(leaf, Field) else None
    )


class Stream:
    def __init__(self, context: Context, source: Source, input: Input) -> None:
        self.source = source
        self.input = input
        self.group = context.group_of(source)
        # Samples up to this one belong to windows from before the clock was set back.
        self.after_id = 0
        # Windows that start by this time have missed something of it.
        self.spoiled_ms = -NEVER
        self._context = context
        self._where = context.plan.where
        # Set where a reading's value is simply this field.
        self._field = None if self._where or input.field == "*" else input.field
        self._expiry_ms = context.expiry_ms(source, input.field)
        self.restart()

    def restart(self) -> None:
        self.sliding = Sliding()
        self.pane = Pane(self.input.tallies, self.source.tick_ms)
        self._filler: Filler | None = None
        self._next_fill_ms: int | None = None

    def use_baseline(self, window_ms: int) -> None:
        if baseline := self._context.plan.baseline:
            self._filler = FILLERS[baseline[0]](window_ms // self.source.tick_ms, baseline[1])

    def add(self, sample: Sample) -> int:
        """Count a sample; give the number of usable readings in it."""
        pane, time_ms = self.pane, sample.time_ms
        if sample.skipped:
            pane.skipped += sample.skipped
        if sample.block:
            return self._add_block(sample, sample.block)
        value = sample.values.get(self._field) if self._field else self._value(sample)
        if value is None:
            pane.rejected += self._is_rejected(sample)
            return 0
        if self._filler and not self._pass_to_filler(self._filler, time_ms, value):
            return 0
        if (last := pane.last) and time_ms < last[0]:
            # The pane will be rebuilt from the history. The next one starts from its true last.
            pane.add(last[0], value)
            pane.last = last
        else:
            pane.add(time_ms, value)
        pane.used += 1
        if sample.flags:
            self._take_flags(sample)
        return 1

    @property
    def takes_series(self) -> bool:
        return bool(self.input.field) and not (self._where or self._filler)

    def add_series(self, series: Series) -> None:
        if self.input.field == "*" and series.usable_ms:
            self.pane.add_all(Points(series.usable_ms, [1.0] * len(series.usable_ms)))
        elif self._field in series.fields:
            self.pane.add_all(series.fields[self._field])

    def cut(self, span: Span) -> Pane:
        """Close the pane over this span, and open the next."""
        if self._filler:
            self._fill(self._filler, span.end_ms)
        pane, self.pane = self.pane, Pane(self.input.tallies, self.source.tick_ms)
        self.pane.before = pane.last or pane.before
        if Trace in pane.tallies:
            self.pane.usual_step = next_usual_step(pane)
        if pane.before and self._expiry_ms is not None:
            needed_until_ms = pane.first[0] if pane.first else span.end_ms
            if needed_until_ms - pane.before[0] > self._expiry_ms:
                pane.before = None
        return pane

    def skip_gap(self) -> None:
        """Windows have been passed over, so their ticks are not filled in."""
        self._next_fill_ms = None

    def note_earlier(self, sample: Sample) -> None:
        """A sample from before the open pane may be the last reading before it."""
        point, before = self._last_point(sample), self.pane.before
        if point and (before is None or before[0] <= point[0]):
            self.pane.before = point

    def look_back(self, time_ms: int) -> None:
        earlier = self._context.samples.before(self.source.name, time_ms)
        for sample in islice(earlier, LOOK_BACK_SAMPLES):
            if point := self._last_point(sample):
                self.pane.before = point
                return

    def recall(self, span: Span, until_id: int | None = None) -> Pane:
        """The pane over any span, built afresh from the history, or from its older part."""
        again = Stream(self._context, self.source, self.input)
        again.use_baseline(span.end_ms - span.start_ms)
        again.pane.usual_step = self.pane.usual_step
        again.look_back(span.start_ms)
        for sample in self._context.samples.between(
            self.source.name, *span, self.after_id, until_id
        ):
            again.add(sample)
            if sample.start_ms < span.start_ms:
                again.pane.flags.add("straddled")
        return again.cut(span)

    def next_reading_ms(self, after_ms: int) -> int:
        later = self._context.samples.between(self.source.name, after_ms + 1, NEVER)
        return next((sample.time_ms for sample in later if self._last_point(sample)), NEVER)

    def _value(self, sample: Sample) -> float | None:
        if self._where and value_in(sample, self._where) is not True:
            return None
        if self.input.field == "*":
            return 1.0 if sample.values else None
        return value_in(sample, self.input.expression)

    def _is_rejected(self, sample: Sample) -> bool:
        """For a sample without a usable value: was there one to refuse, or was it missing?"""
        fields = self.input.fields
        if not fields:
            return bool(sample.values or sample.rejected)
        return not fields.isdisjoint(sample.rejected) or fields <= sample.values.keys()

    def _last_point(self, sample: Sample) -> Point | None:
        if sample.block:
            digest = sample.block.digests.get(self.input.field or "")
            return digest.last if digest and not self._where else None
        value = self._value(sample)
        return None if value is None else (sample.time_ms, value)

    def _add_block(self, sample: Sample, block: Block) -> int:
        field = self.input.field
        if self._where or not field or field == "*":
            self.pane.flags.add("summarised")
            return 0
        self.pane.rejected += sum(block.rejected.get(field, {}).values())
        self._take_flags(sample)
        if digest := block.digests.get(field):
            self.pane.absorb(digest)
        return digest.count if digest else 0

    def _take_flags(self, sample: Sample) -> None:
        for field in self.input.fields or sample.flags:
            self.pane.flags.update(sample.flags.get(field, ()))

    def _pass_to_filler(self, filler: Filler, time_ms: int, value: float) -> bool:
        tick_ms = self.source.tick_ms
        self._fill(filler, time_ms // tick_ms * tick_ms)
        if passed := filler.accept(value):
            self._next_fill_ms = (time_ms // tick_ms + 1) * tick_ms
        return passed

    def _fill(self, filler: Filler, until_ms: int) -> None:
        while self._next_fill_ms is not None and self._next_fill_ms < until_ms:
            if (value := filler.fill()) is not None:
                self.pane.add(self._next_fill_ms, value)
                self.pane.flags.add("imputed")
            self._next_fill_ms += self.source.tick_ms

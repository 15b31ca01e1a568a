"""Turns runs of a source's readings into blocks, where that changes no result above."""

from collections import Counter
from collections.abc import Iterable, Mapping

from bide.forwarding.limits import LEAST_SUMMARISED, LONGEST_SUMMARY_MS
from bide.forwarding.needs import Need, Needs
from bide.operators.pane import Pane
from bide.operators.tallies import Moments
from bide.operators.trace import Trace
from bide.records import Block, Digest, Sample, Source


def summarise(
    samples: Iterable[Sample], sources: Mapping[str, Source], needs: Needs
) -> list[Sample]:
    """Samples that are not summarised stay in their order of arrival, which rules depend on."""
    runs: list[list[Sample]] = []
    open_runs: dict[str, tuple[int, list[Sample]]] = {}
    for sample in samples:
        need = needs.of(sources[sample.source])
        end_ms, run = open_runs.get(sample.source, (0, []))
        is_late = bool(run) and sample.time_ms < run[-1].time_ms
        if need.readings or sample.block or is_late or sample.is_too_late:
            runs.append([sample])
        elif run and sample.time_ms < end_ms:
            run.append(sample)
        else:
            runs.append([sample])
            open_runs[sample.source] = _cut_after(need, sample.time_ms), runs[-1]
    summarised = []
    for run in runs:
        is_short = len(run) < LEAST_SUMMARISED
        summarised += run if is_short else [_summary(run, sources[run[0].source].tick_ms)]
    return summarised


def _cut_after(need: Need, time_ms: int) -> int:
    longest_ms = time_ms - time_ms % LONGEST_SUMMARY_MS + LONGEST_SUMMARY_MS
    return min([longest_ms, *(each.cut_after(time_ms) for each in need.schedules)])


def _summary(run: list[Sample], tick_ms: int) -> Sample:
    panes: dict[str, Pane] = {}
    rejected: dict[str, Counter[str]] = {}
    flags: dict[str, tuple[str, ...]] = {}
    for sample in run:
        for field, value in sample.values.items():
            if field not in panes:
                panes[field] = Pane((Moments, Trace), tick_ms)
            panes[field].add((sample.time_ms,), (value,))
            if field in sample.flags:
                flags[field] = tuple(sorted({*flags.get(field, ()), *sample.flags[field]}))
        for field, reason in sample.rejected.items():
            rejected.setdefault(field, Counter())[reason] += 1
    digests = {field: _digest(pane) for field, pane in panes.items()}
    reasons = {field: dict(counts) for field, counts in rejected.items()}
    last = run[-1]
    block = Block(run[0].time_ms, last.time_ms + 1, digests, reasons, summary_id=0, closed_by=None)
    skipped = sum(sample.skipped for sample in run)
    summary = Sample(last.source, last.time_ms, {}, block=block, skipped=skipped)
    for field, found in flags.items():
        summary.flag(field, *found)
    return summary


def _digest(pane: Pane) -> Digest:
    moments, trace = pane[Moments], pane[Trace]
    assert trace.last
    return Digest(
        *(moments.count, moments.total, moments.spread, moments.low, moments.high),
        *(trace.first, trace.last, trace.area, trace.held_area),
        *(trace.gaps, trace.steps, trace.bends, trace.bend_weight),
    )

"""Any number of files, in any of the formats, as one sequence of events in time order."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from itertools import groupby, islice
from operator import itemgetter
from pathlib import Path
from statistics import median_low
from typing import Self

from bide.core.rows import Rows
from bide.core.times import MINUTE_MS
from bide.errors import UsageError
from bide.events import Description, Reading
from bide.inputs.files import capture, exports, influx, json_records, key_values, table
from bide.inputs.files.intake import Batch, Intake, SourceFacts, Timed
from bide.inputs.files.options import ReadOptions
from bide.inputs.files.read_stats import ReadStats
from bide.inputs.files.text import TextFile
from bide.inputs.files.warnings import add_warnings
from bide.inputs.names import spell_field
from bide.inputs.period import PeriodEstimator
from bide.inputs.problems import quote
from bide.inputs.spool import Spool
from bide.inputs.units import assumed_unit

__all__ = ["ReadOptions", "Recording", "open_recording"]

# Called with the bytes read so far, and the size of all the files.
Progress = Callable[[int, int], None]

_FIRST_LINES = 200
_BATCH_EVENTS = 5000
_GAPS_TO_INFER = 400
_LISTED = 24
# For a recording in which no source was heard twice.
_DEFAULT_EVERY_MS = MINUTE_MS
_SUMMARIES_LEFT_OUT = (
    "Nodes' summaries were not counted as readings. They are only in an export that is replayed"
    " by itself and unchanged, as this release prints it in JSON lines or CSV."
)


class Recording:
    """The events of some files, in time order, with a description of each source.

    `start_ms` and `end_ms` are the times of the first event and of the last.
    """

    def __init__(
        self,
        spool: Spool,
        descriptions: dict[str, Description],
        stats: ReadStats,
        export: exports.Export | None = None,
    ) -> None:
        # Set if all of the files are a gateway's exports, which hold more than events can.
        self.export = export
        self.descriptions = descriptions
        self.fields = {name for source in descriptions.values() for name in source.units}
        self.start_ms = spool.first_ms
        self.end_ms = spool.last_ms
        self.count = spool.count
        self._spool = spool
        self._stats = stats

    def events(self) -> Iterator[Timed]:
        """Each call starts afresh. Events may be shared between calls, so leave them unchanged."""
        return iter(self._spool)

    def in_bulk(self) -> Iterator[Timed | Rows]:
        """The same events, as columns where they were read that way and came in order."""
        return self._spool.in_bulk()

    def summary(self) -> str:
        """The closing line, which counts rows read and skipped. Any notes come before it."""
        return self._stats.summary(len(self.descriptions))

    def contents(self) -> str:
        """Any notes, then the fields, sources and tags, spelled as a query must write them."""
        tags = {name for source in self.descriptions.values() for name in source.tags}
        names = {
            "Fields": [spell_field(name) for name in sorted(self.fields)],
            "Sources": [quote(name) for name in sorted(self.descriptions)],
            "Tags": [spell_field(name) for name in sorted(tags)],
        }
        lines = [
            f"{kind}: {', '.join(found[:_LISTED])}{', …' * (len(found) > _LISTED)}"
            for kind, found in names.items()
            if found
        ]
        return "\n".join([*self._stats.notes, *lines])

    def close(self) -> None:
        self._spool.close()
        if self.export:
            self.export.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def open_recording(
    paths: Sequence[str | Path], options: ReadOptions, progress: Progress | None = None
) -> Recording:
    """Read all the files now, so that any fault in them shows before the first result does."""
    if not paths:
        raise UsageError("name at least one file, or - for standard input")
    facts: dict[str, SourceFacts] = {}
    stats = ReadStats()
    with ExitStack() as copies, ExitStack() as on_failure:
        spool = Spool()
        on_failure.callback(spool.close)
        export = exports.Export()
        on_failure.callback(export.close)
        files = (TextFile(path, options, copies) for path in _distinct(paths, stats))
        intakes = [Intake(file, options, facts) for file in files]
        done, total = 0, sum(intake.file.size for intake in intakes)
        for intake in intakes:
            for batch in _read_batches(intake, export):
                spool.extend(batch)
                if progress:
                    progress(done + intake.file.position, total)
            if not intake.stats.rows:
                reasons = intake.stats.reasons() or "it holds no records"
                if "unreadable time" in intake.stats.skipped:
                    reasons += "; --time-format takes a strptime pattern for such times"
                raise UsageError(f"{intake.file.name} has no readable row: {reasons}")
            done += intake.file.size
            stats.add(intake.stats)
        if any(intake.one_field_a_row for intake in intakes):
            spool = _joined(spool)
            on_failure.callback(spool.close)
        if is_export := export.files == len(intakes):
            for source in export.sources.values():
                source.every_ms = options.every_ms or source.every_ms
        else:
            add_warnings(stats, spool, facts, options)
            export.close()
            if export.summaries or any("summary_seconds" in each.units for each in facts.values()):
                stats.note(_SUMMARIES_LEFT_OUT)
        descriptions = _describe(spool, facts, options)
        recording = Recording(spool, descriptions, stats, export if is_export else None)
        on_failure.pop_all()
    return recording


def _distinct(paths: Sequence[str | Path], stats: ReadStats) -> Iterable[str | Path]:
    """Drop repeated paths, so that overlapping globs do not count a file twice."""
    distinct: dict[str, str | Path] = {}
    for path in paths:
        if (real := os.path.realpath(path)) in distinct:
            stats.note(f"{path} was named more than once, and read once.")
        distinct.setdefault(real, path)
    return distinct.values()


def _read_batches(intake: Intake, export: exports.Export) -> Iterator[Batch]:
    try:
        yield from _read(intake, export)
    except MemoryError:
        raise UsageError(
            f"{intake.file.name} has a line or a JSON document that does not fit in memory;"
            " give each record a line of its own"
        ) from None


def _read(intake: Intake, export: exports.Export) -> Iterator[Batch]:
    with intake.file.lines() as lines:
        first_lines = list(islice((line for line in lines if line.strip()), _FIRST_LINES))
    if not first_lines:
        raise UsageError(f"{intake.file.name} is empty")
    if not intake.options.columns:
        if exports.recognises(first_lines) and not intake.options.source_column:
            return _batches(exports.read(intake, first_lines, export))
        if json_records.recognises(first_lines):
            return _batches(json_records.read(intake, first_lines))
        if key_values.recognises(first_lines):
            return _batches(key_values.read(intake))
        if influx.is_line_protocol(first_lines):
            return _batches(influx.read_line_protocol(intake))
        if influx.is_annotated_csv(first_lines):
            return _batches(influx.read_annotated_csv(intake, first_lines))
        if capture.lacks_times(first_lines):
            raise UsageError(
                f"{intake.file.name} has topics and payloads, but not when they came; "
                "capture them with mosquitto_sub -F %j in place of -v"
            )
    return table.read(intake, first_lines)


def _batches(events: Iterator[Timed]) -> Iterator[list[Timed]]:
    while batch := list(islice(events, _BATCH_EVENTS)):
        yield batch


def _joined(spool: Spool) -> Spool:
    """Make one reading of a source's fields at one time, so that long and wide files agree."""
    joined = Spool()
    moments = (moment for _, moment in groupby(spool, itemgetter(0)))
    for batch in _batches(event for moment in moments for event in _join(moment)):
        joined.extend(batch)
    spool.close()
    return joined


def _join(moment: Iterable[Timed]) -> list[Timed]:
    events: list[Timed] = []
    latest: dict[str, Reading] = {}
    for time_ms, event in moment:
        if isinstance(event, Reading) and event.identity is None:
            earlier = latest.get(event.source)
            if earlier and earlier.values.keys().isdisjoint(event.values):
                earlier.values.update(event.values)
                continue
            latest[event.source] = event
        events.append((time_ms, event))
    return events


def _describe(
    spool: Spool, facts: dict[str, SourceFacts], options: ReadOptions
) -> dict[str, Description]:
    estimators = {
        name: PeriodEstimator(_GAPS_TO_INFER) for name, source in facts.items() if source.units
    }
    listening = dict(estimators)
    for _, event in spool:
        if (estimator := listening.get(event.source)) and isinstance(event, Reading):
            estimator.add(event)
            if estimator.gaps_seen >= _GAPS_TO_INFER:
                del listening[event.source]
                if not listening:
                    break
    inferred = {
        name: found for name, estimator in estimators.items() if (found := estimator.infer())
    }
    usual_ms = median_low([every_ms for every_ms, _ in inferred.values()] or [_DEFAULT_EVERY_MS])
    descriptions = {}
    for name in estimators:
        source = facts[name]
        every_ms, on_change = inferred.get(name, (usual_ms, False))
        given_ms = options.every_ms or source.every_ms
        descriptions[name] = Description(
            name,
            given_ms or every_ms,
            # A source with a stated period is expected to report in every period.
            on_change and not given_ms if source.on_change is None else source.on_change,
            {field: unit or assumed_unit(field) for field, unit in source.units.items()},
            source.tags,
        )
    return descriptions

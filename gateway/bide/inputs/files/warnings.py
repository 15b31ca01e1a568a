"""Warnings about input that could be read, but perhaps not as the user meant it."""

import unicodedata
from collections import Counter, defaultdict
from collections.abc import Mapping
from itertools import islice

from bide.core.times import DAY_MS
from bide.events import Reading
from bide.inputs.files.intake import SourceFacts
from bide.inputs.files.options import ReadOptions
from bide.inputs.files.read_stats import ReadStats
from bide.inputs.limits import SAMPLE_ROWS
from bide.inputs.spool import Spool


def add_warnings(
    stats: ReadStats, spool: Spool, sources: Mapping[str, SourceFacts], options: ReadOptions
) -> None:
    if abs(spool.first_ms) < 365 * DAY_MS and not options.time_format:
        stats.note("The times begin in 1970; if they count in another unit, pass --time-format.")
    spellings: dict[str, str] = {}
    for name in sources:
        plain = unicodedata.normalize("NFKC", name).casefold().removesuffix(".0")
        if (other := spellings.setdefault(plain, name)) != name:
            stats.note(f"{other!r} and {name!r} were read as two sources; an alias can join them.")
    _warn_of_fields(stats, sources)
    _warn_of_merged_sources(stats, spool)


def _warn_of_merged_sources(stats: ReadStats, spool: Spool) -> None:
    """One sensor does not often give two values at once. Several that were taken for one do."""
    first: dict[tuple[str, int], Reading] = {}
    clashes: Counter[str] = Counter()
    counts: Counter[str] = Counter()
    for time_ms, event in islice(spool, SAMPLE_ROWS):
        if isinstance(event, Reading):
            earlier = first.setdefault((event.source, time_ms), event).values
            counts[event.source] += 1
            clashes[event.source] += (
                earlier.keys() == event.values.keys() and earlier != event.values
            )
    for source, count in clashes.most_common(1):
        if count >= max(2, counts[source] / 4):
            stats.note(
                f"Many rows of {source!r} have the same time and different values; if they come "
                "from several sources, name the column that says which with --source-column."
            )


def _warn_of_fields(stats: ReadStats, sources: Mapping[str, SourceFacts]) -> None:
    units: defaultdict[str, set[str]] = defaultdict(set)
    for source in sources.values():
        for name, unit in source.units.items():
            units[name].add(unit)
    spellings: dict[str, str] = {}
    for name, found in units.items():
        plain = unicodedata.normalize("NFKC", name).strip(".,;: ")
        if (other := spellings.setdefault(plain, name)) != name:
            stats.note(f"{other!r} and {name!r} were read as two fields.")
        if len(stated := sorted(found - {""})) > 1:
            stats.note(
                f"Sources give {name!r} in different units ({', '.join(stated[:4])}), which were "
                "not converted; keep them apart with GROUP BY source."
            )

"""Warnings about input that could be read, but perhaps not as the user meant it."""

import unicodedata
from collections import defaultdict
from collections.abc import Mapping

from bide.core.times import DAY_MS
from bide.inputs.files.intake import SourceFacts
from bide.inputs.files.options import ReadOptions
from bide.inputs.files.read_stats import ReadStats


def add_warnings(
    stats: ReadStats, first_ms: int, sources: Mapping[str, SourceFacts], options: ReadOptions
) -> None:
    if abs(first_ms) < 365 * DAY_MS and not options.time_format:
        stats.note("The times begin in 1970; if they count in another unit, pass --time-format.")
    spellings: dict[str, str] = {}
    for name in sources:
        if (other := spellings.setdefault(name.casefold(), name)) != name:
            stats.note(f"{other!r} and {name!r} were read as two sources; an alias can join them.")
    _warn_of_fields(stats, sources)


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

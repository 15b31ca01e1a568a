"""Notes on what was read as it stands, but may not be what was meant."""

import unicodedata
from collections import defaultdict
from collections.abc import Mapping

from bide.core.times import DAY_MS
from bide.inputs.files.intake import SourceFacts
from bide.inputs.files.options import ReadOptions
from bide.inputs.files.read_stats import Tally


def note_doubts(
    tally: Tally, first_ms: int, sources: Mapping[str, SourceFacts], options: ReadOptions
) -> None:
    if abs(first_ms) < 365 * DAY_MS and not options.time_format:
        tally.note("The times begin in 1970; if they count in another unit, pass --time-format.")
    spellings: dict[str, str] = {}
    for name in sources:
        if (other := spellings.setdefault(name.casefold(), name)) != name:
            tally.note(f"{other!r} and {name!r} were read as two sources; an alias can join them.")
    _note_fields(tally, sources)


def _note_fields(tally: Tally, sources: Mapping[str, SourceFacts]) -> None:
    units: defaultdict[str, set[str]] = defaultdict(set)
    for source in sources.values():
        for name, unit in source.units.items():
            units[name].add(unit)
    spellings: dict[str, str] = {}
    for name, found in units.items():
        plain = unicodedata.normalize("NFKC", name).strip(".,;: ")
        if (other := spellings.setdefault(plain, name)) != name:
            tally.note(f"{other!r} and {name!r} were read as two fields.")
        if len(stated := sorted(found - {""})) > 1:
            tally.note(
                f"Sources give {name!r} in different units ({', '.join(stated[:4])}), which were "
                "not converted; keep them apart with GROUP BY source."
            )

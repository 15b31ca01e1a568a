"""The rows of `bide export --readings`, which `bide replay` reads back without loss."""

from collections.abc import Iterable, Iterator, Mapping
from datetime import tzinfo

import msgspec

from bide.core.archive import ArchivedSource
from bide.core.text import spreadsheet_safe
from bide.core.times import format_time
from bide.records import Sample

STORED = "stored"
OWN_COLUMNS = ("time", "source", "rejected", STORED)


class Stored(msgspec.Struct, omit_defaults=True, forbid_unknown_fields=True):
    """The JSON in a row's `stored` column: what the other columns cannot say."""

    # On each source's first row.
    source: ArchivedSource | None = None
    # Unless the sample has nothing but values.
    sample: Sample | None = None


def export_rows(
    samples: Iterable[Sample], sources: Mapping[str, ArchivedSource], zone: tzinfo
) -> Iterator[dict[str, object]]:
    undescribed = dict(sources)
    for sample in samples:
        row: dict[str, object] = {
            "time": format_time(sample.time_ms, zone),
            "source": sample.source,
        }
        for field, value in sample.columns().items():
            row[f"{field}_value" if field in OWN_COLUMNS else field] = value
        if rejected := sample.rejections():
            row["rejected"] = rejected
        stored = Stored(undescribed.pop(sample.source, None), None if _is_plain(sample) else sample)
        if stored.source or stored.sample:
            row[STORED] = msgspec.json.encode(stored).decode()
        yield row


def _is_plain(sample: Sample) -> bool:
    """Whether its columns say it all, and spell its names as they are."""
    if sample.block or sample.rejected or sample.flags or sample.skipped:
        return False
    is_kept = all(spreadsheet_safe(name) == name for name in (sample.source, *sample.values))
    return is_kept and sample.values.keys().isdisjoint(OWN_COLUMNS)

"""When the gateway's clock is set, samples that no closed window has used move with it."""

from collections.abc import Iterable
from functools import partial

from msgspec.structs import replace

from bide.engine.sources import SourceRegistry
from bide.records import Sample, Source, VirtualSource
from bide.windows.group import ClockChange, WindowGroup


def move_open_samples(
    groups: Iterable[WindowGroup], registry: SourceRegistry, change: ClockChange
) -> dict[tuple[str, str], int]:
    """Returns the time at which the moved samples now begin, by their log and source.

    Samples up to `change.after_id` stay, because they were stored under an earlier clock.
    """
    latest: dict[tuple[str, str], tuple[int, Source, WindowGroup]] = {}
    for group in groups:
        if (closed_ms := group.closed_until_ms) is not None:
            for source in group.members.values():
                key = group.context.log_name, source.name
                if key not in latest or latest[key][0] < closed_ms:
                    latest[key] = closed_ms, source, group
    starts_ms = {}
    for key, (closed_ms, source, group) in latest.items():
        move = partial(_moved, source, change.by_ms)
        start_ms = group.context.samples.move(source.name, closed_ms, change.after_id, move)
        if start_ms is not None:
            starts_ms[key] = start_ms
            registry.note_moved_samples(source, start_ms)
    return starts_ms


def _moved(source: Source, by_ms: int, sample: Sample, received_ms: int) -> Sample | None:
    """None if the time came from another site's clock or the device's own, not the gateway's."""
    if source.site:
        return None
    if sample.time_ms != received_ms and not (source.node or isinstance(source, VirtualSource)):
        return None
    block = sample.block
    if block:
        digests = {
            field: replace(
                each,
                first=(each.first[0] + by_ms, each.first[1]),
                last=(each.last[0] + by_ms, each.last[1]),
            )
            for field, each in block.digests.items()
        }
        block = replace(
            block, start_ms=block.start_ms + by_ms, end_ms=block.end_ms + by_ms, digests=digests
        )
    return replace(sample, time_ms=sample.time_ms + by_ms, block=block)

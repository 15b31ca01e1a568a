"""When the gateway's clock is set, readings that no window has closed over move with it."""

from collections.abc import Iterable
from functools import partial

from msgspec.structs import replace

from bide.records import Sample, Source, VirtualSource
from bide.windows.group import WindowGroup


def move_open_samples(
    scopes: Iterable[WindowGroup], by_ms: int, after_id: int
) -> dict[tuple[str, str], int]:
    """Gives where the moved ones now begin, by their log and source.

    `after_id` leaves out what an earlier run stored, under a clock of its own.
    """
    latest: dict[tuple[str, str], tuple[int, Source, WindowGroup]] = {}
    for scope in scopes:
        if (closed_ms := scope.closed_until_ms) is not None:
            for source in scope.sources:
                key = scope.context.log_name, source.name
                if key not in latest or latest[key][0] < closed_ms:
                    latest[key] = closed_ms, source, scope
    starts_ms = {}
    for key, (closed_ms, source, scope) in latest.items():
        move = partial(_moved, source, by_ms)
        start_ms = scope.context.samples.move(source.name, closed_ms, after_id, move)
        if start_ms is not None:
            starts_ms[key] = start_ms
            source.first_ms = min(source.first_ms or start_ms, start_ms)
    return starts_ms


def _moved(source: Source, by_ms: int, sample: Sample, received_ms: int) -> Sample | None:
    """Another site, or a device that tells its own time, did not go by the gateway's clock."""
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

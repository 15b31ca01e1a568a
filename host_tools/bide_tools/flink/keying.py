"""Which queries can be answered a source at a time, and the split of a journal file by source."""

from binascii import crc32
from collections.abc import Iterator

import msgspec

from bide.core.stored_source import StoredSource
from bide.errors import UsageError
from bide.events import BrokerChange, Clock, ClockStep, FleetChange, SourceEvent
from bide.query.parser import parse
from bide.query.plan import Enough
from bide.service.journal import Start, decode_event
from bide.service.journal_files import JournalFile, Opening

_CLOCK = msgspec.msgpack.encode(Clock())


def check_keyable(name: str, text: str) -> None:
    plan = parse(text, name)
    if plan.selection:
        reason = "its controller chooses among sources and commands them, which takes a gateway"
    elif "source" not in plan.group_by:
        reason = "it combines sources; add GROUP BY source, or forward to a gateway that runs it"
    elif isinstance(plan.window, Enough) and not plan.window.each:
        reason = "all sources share its windows; write ENOUGH ... READINGS EACH"
    else:
        return
    raise UsageError(f"query {name!r} cannot be keyed by source: {reason}")


def split(file: JournalFile, shards: int) -> Iterator[tuple[str, JournalFile]]:
    """Split a file by shard. Every shard gets a part, so it knows the time and misses no file."""
    parts: list[list[tuple[int, bytes]]] = [[] for _ in range(shards)]
    before_ms = None
    for now_ms, encoded in file.events:
        event = decode_event(encoded)
        if isinstance(event, SourceEvent):
            parts[_shard_of(event.source, shards)].append((now_ms, encoded))
        elif isinstance(event, FleetChange):
            # A shard that does not have the source passes it over.
            for part in parts:
                part.append((now_ms, encoded))
        elif isinstance(event, Start | ClockStep | BrokerChange):
            for part in parts:
                part += [] if before_ms is None else [(before_ms, _CLOCK)]
                part.append((now_ms, encoded))
        before_ms = now_ms
    for shard, part in enumerate(parts):
        part += [] if before_ms is None else [(before_ms, _CLOCK)]
        if opening := file.opening:
            own = [each for each in opening.sources if _shard_of(_sender(each), shards) == shard]
            opening = Opening(opening.settings, own)
        key = f"{file.site}/{shard}/{shards}"
        yield key, msgspec.structs.replace(file, events=part, opening=opening)


def _sender(source: StoredSource) -> str:
    """The name in the source's events."""
    return (source.node and source.node.sender) or (*source.names.senders, source.name)[0]


def _shard_of(source: str, shards: int) -> int:
    return crc32(source.encode(errors="replace")) % shards

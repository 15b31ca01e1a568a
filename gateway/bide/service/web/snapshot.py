"""A copy of the gateway's state at one moment, which any thread may read."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property

import msgspec

from bide.config import Config
from bide.control.views import QueryView as ControlView
from bide.query.plan import Plan
from bide.records import Result, Source, SourceState
from bide.service.cameras.shapes import CameraStatus
from bide.service.gateway import Gateway
from bide.service.history.shapes import Backfill
from bide.service.store.revisions import EarlierText
from bide.service.updates import Firmware
from bide.settings import Settings

_decode_sources = msgspec.msgpack.Decoder(list[Source]).decode


@dataclass(frozen=True)
class Snapshot:
    config: Config
    settings: Settings
    now_ms: int
    started_ms: int
    broker_connected: bool
    messages: int
    results: int
    dropped: dict[str, int]
    output_counters: dict[str, int]
    plans: dict[str, Plan]
    suspended: dict[str, str]
    earlier_texts: dict[str, list[EarlierText]]
    control: list[ControlView]
    candidates: set[str]
    cameras: list[CameraStatus]
    firmware: dict[str, Firmware | None]
    backfills: dict[str, Backfill]
    # Encoding is the loop's cheapest way to make a deep copy; decoding is left to the reader.
    encoded_sources: bytes

    @cached_property
    def sources(self) -> list[Source]:
        return sorted(_decode_sources(self.encoded_sources), key=lambda source: source.name)

    def state_of(self, source: Source) -> SourceState:
        return source.state(self.now_ms, self.settings.lost_after_ms)


def take_snapshot(
    gateway: Gateway,
    with_control: bool = False,
    spares: int | None = None,
    only: Callable[[list[ControlView]], Iterable[str]] | None = None,
) -> Snapshot:
    """Call it on the loop. The controller's plan is optional, since it is slow in a large fleet.

    Given that plan, `only` names the sources to copy. Without it, all are copied.
    """
    engine = gateway.engine
    overflowed = {"queue full": gateway.overflowed} if gateway.overflowed else {}
    counters = Counter(gateway.connection.counters())
    for output in gateway.outputs:
        counters.update(output.counters())
    for inlet in gateway.inlets:
        counters.update(inlet.counters())
    control = sorted(engine.control(spares), key=lambda view: view.query) if with_control else []
    names = dict.fromkeys(only(control)) if only else engine.sources
    sources = [engine.sources[name] for name in names if name in engine.sources]
    return Snapshot(
        config=gateway.config,
        settings=engine.settings,
        now_ms=gateway.clock.time_ms(),
        started_ms=gateway.started_ms,
        broker_connected=gateway.connection.is_ready.is_set(),
        messages=gateway.messages,
        results=gateway.results,
        dropped=dict(engine.dropped) | overflowed,
        output_counters=dict(counters),
        plans=engine.plans,
        suspended=dict(gateway.suspended),
        earlier_texts=gateway.earlier_texts,
        control=control,
        candidates=engine.candidates() if with_control else set(),
        cameras=gateway.cameras.statuses(),
        firmware={each.name: gateway.updates.firmware_of(each) for each in sources},
        backfills=gateway.backfills.progress(),
        encoded_sources=msgspec.msgpack.encode(sources),
    )


def fits(result: Result, plan: Plan) -> bool:
    """Whether the query could give this result now. The store also has those of earlier texts."""
    grouped_by = {*(result.tags or ()), *(() if result.source is None else ("source",))}
    return grouped_by == set(plan.group_by) and any(
        output.name == result.name for output in plan.outputs
    )

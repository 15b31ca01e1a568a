"""The gateway's counts and latest results, for Prometheus."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

from prometheus_client.core import CounterMetricFamily as Counter
from prometheus_client.core import GaugeMetricFamily as Gauge
from prometheus_client.core import Metric, UnknownMetricFamily
from prometheus_client.registry import Collector

from bide.alarms.alarm import Kind, State
from bide.core.battery import battery_of
from bide.core.life import Stage
from bide.records import Result, Source
from bide.service.cameras.shapes import CameraStatus
from bide.service.store.reader import StoreReader
from bide.service.web.link import Link
from bide.service.web.snapshot import Snapshot, fits
from bide.service.web.views import chosen_by, messages_saved

# Only this many of a query's newest results are searched for each group's latest.
_RESULTS_TO_SEARCH = 5000
_STATES = ("online", "asleep", "lost")
_DUTIES = ("awake", "paced", "standby")
_ALARM_STATES = (State.OPEN, State.ACKNOWLEDGED, State.SNOOZED)
_POLICY_STATES = ("waiting", "met", "unmet", "ended")

_Kind = type[Counter | Gauge | UnknownMetricFamily]


_OF_A_SOURCE: list[tuple[_Kind, str, str, Callable[[Source], float | None]]] = [
    (Counter, "messages", "Messages received", lambda source: source.messages),
    (Counter, "readings", "Usable values", lambda source: source.readings),
    (Counter, "duplicates", "Readings that came again", lambda source: source.duplicates),
    (Gauge, "messages_saved", "A node's saving against a message a tick", messages_saved),
    (
        Gauge,
        "beta",
        "Share of ticks with a usable reading",
        lambda source: source.present_beta("lost" if source.is_lost else "online"),
    ),
    (Gauge, "pinned", "1 while the user keeps it awake", lambda source: source.pinned),
    (
        Gauge,
        "confirmed",
        "1 once a node has obeyed its last command",
        lambda source: node.duty_id == node.confirmed_id if (node := source.node) else None,
    ),
    (
        Gauge,
        "heard_timestamp_seconds",
        "When the last message came",
        lambda source: source.heard_ms and source.heard_ms / 1000,
    ),
    (Gauge, "dormant", "1 while it is dormant", lambda source: source.life.stage is Stage.DORMANT),
    (
        Gauge,
        "clock_offset_seconds",
        "How far a device's clock is ahead; absent while it is right",
        lambda source: source.clock_offset_ms and source.clock_offset_ms / 1000,
    ),
]
_OF_A_CAMERA: list[tuple[_Kind, str, str, Callable[[CameraStatus], float]]] = [
    (Counter, "frames", "Frames analysed", lambda camera: camera.frames),
    (Counter, "shed", "Frames left unrefined under overload", lambda camera: camera.shed),
    (
        Counter,
        "bytes",
        "Bytes sent in both directions",
        lambda camera: camera.bytes_up + camera.bytes_down,
    ),
    (
        Counter,
        "jpeg_bytes",
        "Bytes that whole frames would have taken",
        lambda camera: camera.bytes_jpeg,
    ),
    (
        Gauge,
        "delay_seconds",
        "Delay of the last frame's analysis",
        lambda camera: camera.delay_ms / 1000,
    ),
]
_OF_A_RESULT: list[tuple[str, str, Callable[[Result], float | None]]] = [
    ("value", "The latest value; 1 or 0 for a rule; absent if null", lambda result: result.value),
    ("margin", "Its 95% margin", lambda result: result.margin),
    ("used", "Readings used", lambda result: result.used),
    ("expected", "Readings expected", lambda result: result.expected),
    ("rejected", "Readings rejected", lambda result: result.rejected),
    ("end_timestamp_seconds", "The end of its window", lambda result: result.end_ms / 1000),
]


@dataclass(frozen=True)
class Scrape(Collector):
    snapshot: Snapshot
    latest_results: list[Result]
    # The kind, rule and state of each open alarm.
    alarms: list[tuple[Kind, str, State]]

    def collect(self) -> Iterator[Metric]:
        yield from _gateway_metrics(self.snapshot)
        yield from _source_metrics(self.snapshot)
        yield from _battery_metrics(self.snapshot)
        yield from _alarm_metrics(self.snapshot, self.alarms)
        yield from _control_metrics(self.snapshot)
        yield from _camera_metrics(self.snapshot)
        for name, meaning, read in _OF_A_RESULT:
            rows = (((r.query, r.group, r.name), read(r)) for r in self.latest_results)
            yield _family(Gauge, f"result_{name}", meaning, ["query", "group", "name"], rows)


async def scrape(link: Link) -> Scrape:
    snapshot = await link.snapshot(with_control=True, spares=0)
    alarms = await link.call(
        lambda: [(each.kind, each.rule or "", each.state) for each in link.gateway.alarms.open()]
    )
    results = await link.read_store(lambda store: _latest_results(store, snapshot))
    return Scrape(snapshot, results, alarms)


def _latest_results(store: StoreReader, snapshot: Snapshot) -> list[Result]:
    latest: dict[tuple[str, str, str], Result] = {}
    for name, plan in snapshot.plans.items():
        for result in store.results_since_revised(name, _RESULTS_TO_SEARCH):
            before = latest.get(key := (name, result.group, result.name))
            # A window that waited for a node may close after an early result for a later one.
            is_overtaken = before and "early" in before.flags and before.end_ms > result.end_ms
            if fits(result, plan) and not is_overtaken:
                latest[key] = result
    return list(latest.values())


def _gateway_metrics(snapshot: Snapshot) -> Iterator[Metric]:
    yield Gauge("bide_start_time_seconds", "When the gateway started", snapshot.started_ms / 1000)
    yield Gauge("bide_broker_connected", "1 while subscribed", int(snapshot.broker_connected))
    yield Gauge("bide_queries", "Queries running", len(snapshot.plans))
    yield Counter("bide_messages", "Messages received", snapshot.messages)
    yield Counter("bide_results", "Results given, revisions included", snapshot.results)
    # One reason is always there, so that an alert on the rate has a series to start from.
    dropped = {"queue full": 0} | snapshot.dropped
    rows = (([reason], count) for reason, count in dropped.items())
    yield _family(Counter, "dropped_messages", "Messages dropped", ["reason"], rows)
    rows = (([name], count) for name, count in snapshot.output_counters.items())
    yield _family(UnknownMetricFamily, "output", "What inlets and outputs count", ["counter"], rows)


def _source_metrics(snapshot: Snapshot) -> Iterator[Metric]:
    sources = snapshot.sources
    for kind, name, meaning, read in _OF_A_SOURCE:
        rows = (([source.name], read(source)) for source in sources)
        yield _family(kind, f"source_{name}", meaning, ["source"], rows)
    states = (
        ([source.name, state], snapshot.state_of(source) == state)
        for source in sources
        for state in _STATES
    )
    yield _family(Gauge, "source_state", "1 for its present state", ["source", "state"], states)
    rejections = (
        ([source.name, reason], count)
        for source in sources
        for reason, count in source.rejections.items()
    )
    yield _family(Counter, "source_rejections", "Values rejected", ["source", "reason"], rejections)


def _battery_metrics(snapshot: Snapshot) -> Iterator[Metric]:
    batteries = [(each.name, found) for each in snapshot.sources if (found := battery_of(each))]
    levels = (([name, each.unit], each.level) for name, each in batteries)
    yield _family(Gauge, "source_battery", "Its battery's level", ["source", "unit"], levels)
    lows = (([name], each.is_low) for name, each in batteries)
    yield _family(Gauge, "source_battery_low", "1 while its battery is low", ["source"], lows)


def _alarm_metrics(snapshot: Snapshot, alarms: list[tuple[Kind, str, State]]) -> Iterator[Metric]:
    subjects = [(Kind.RULE, name) for name, plan in snapshot.plans.items() if plan.is_rule]
    subjects += [(kind, "") for kind in snapshot.config.alarms.health_kinds]
    counts = {(*subject, state): 0 for subject in subjects for state in _ALARM_STATES}
    for labels in alarms:
        counts[labels] = counts.get(labels, 0) + 1
    rows = (([str(each) for each in labels], count) for labels, count in counts.items())
    yield _family(Gauge, "alarms", "Alarms that have not closed", ["kind", "rule", "state"], rows)


def _control_metrics(snapshot: Snapshot) -> Iterator[Metric]:
    duties = (
        ([source.name, duty], node.duty == duty)
        for source in snapshot.sources
        if (node := source.node)
        for duty in _DUTIES
    )
    yield _family(Gauge, "source_duty", "1 for a node's present duty", ["source", "duty"], duties)
    states = (
        ([view.query, state], view.state == state)
        for view in snapshot.control
        for state in _POLICY_STATES
    )
    yield _family(Gauge, "policy_state", "1 for its present state", ["query", "state"], states)
    chosen = (([view.query, name], 1) for view in snapshot.control for name in chosen_by(view))
    yield _family(Gauge, "source_chosen", "1 while the query uses it", ["query", "source"], chosen)


def _camera_metrics(snapshot: Snapshot) -> Iterator[Metric]:
    for kind, name, meaning, read in _OF_A_CAMERA:
        rows = (([camera.name], read(camera)) for camera in snapshot.cameras)
        yield _family(kind, f"camera_{name}", meaning, ["camera"], rows)


def _family(
    kind: _Kind,
    name: str,
    meaning: str,
    labels: list[str],
    rows: Iterable[tuple[Iterable[str], float | None]],
) -> Metric:
    family = kind(f"bide_{name}", meaning, labels=labels)
    for label_values, value in rows:
        if value is not None:
            family.add_metric(list(label_values), float(value))
    return family

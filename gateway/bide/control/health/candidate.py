"""A source as the controller sees it: whether it is there, and how it has delivered."""

import math
from collections.abc import Iterator, Sequence
from statistics import median

from msgspec import Struct

from bide.control.health.monitors import Monitor
from bide.core.control_records import Health
from bide.core.limits import NODE_GRACE_MS
from bide.core.state import pack, unpack
from bide.core.times import NEVER, parse_duration
from bide.records import Sample, Source
from bide.settings import Settings

Fields = tuple[str, ...]

_REPORTS_KEPT = 3
_LEAST_GRACE_MS = 250
# A device counts as gone after a run of misses that is this unlikely at its usual loss.
_CHANCE_OF_A_RUN = 0.001
_LEAST_MISSES, _MOST_MISSES = 3, 20
_CHARGE_STEPS = 20
# A device that reports on change is unusually quiet after this many of its usual gaps.
_QUIET_GAPS = 10


class CandidateState(Struct, array_like=True):
    is_available: bool
    due_ms: int
    is_held_awake: bool
    streak: int
    monitors: list[tuple[Fields, bytes]]
    excused_ms: int | None
    delays_ms: list[int]
    accuracies: list[float]
    is_presumed_dead: bool = False


class Candidate:
    """One source's availability, cost and measured quality, which all of its groups share."""

    def __init__(self, source: Source, settings: Settings, monitor: type[Monitor]) -> None:
        self.source = source
        self.is_available = False
        # When it becomes overdue.
        self.due_ms = NEVER
        # Whether a pin or another query keeps it awake anyway, so that choosing it costs nothing.
        self.is_held_awake = False
        # The readings that it has attempted since it was last on standby.
        self.streak = 0
        # Set once a spare has reported while this one was unusually quiet, until it reports too.
        self.is_presumed_dead = False
        self._grace_ms = settings.grace_ms
        self._check_in_ms = parse_duration(settings.control.check_in)
        self._make_monitor = monitor
        self._monitors: dict[Fields, Monitor] = {}
        self._excused_ms: int | None = None
        self._delays_ms: list[int] = []
        self._accuracies: list[float] = []
        if "accuracy" in source.latest:
            self._accuracies.append(source.latest["accuracy"])

    def save(self) -> CandidateState:
        return CandidateState(
            self.is_available,
            self.due_ms,
            self.is_held_awake,
            self.streak,
            [(fields, pack(monitor)) for fields, monitor in self._monitors.items()],
            self._excused_ms,
            self._delays_ms,
            self._accuracies,
            self.is_presumed_dead,
        )

    def load(self, state: CandidateState) -> None:
        self.is_available, self.due_ms = state.is_available, state.due_ms
        self.is_held_awake, self.streak = state.is_held_awake, state.streak
        for fields, packed in state.monitors:
            monitor = self.monitor(fields)
            monitor.load(unpack(monitor, packed))
        self._excused_ms = state.excused_ms
        self._delays_ms, self._accuracies = state.delays_ms, state.accuracies
        self.is_presumed_dead = state.is_presumed_dead

    @property
    def is_ready(self) -> bool:
        """Whether it is known to be reading."""
        return not (self.source.node and self.source.node.may_rest)

    def energy(self, counts_charge: bool) -> float:
        """What it costs to keep awake. With `counts_charge`, a low battery raises the cost."""
        source = self.source
        if self.is_held_awake:
            return 0.0
        can_sleep = source.node is not None and source.node.takes_commands
        energy = float(can_sleep) if source.traits.energy is None else source.traits.energy
        charge = _charge(source) if counts_charge else 1
        return energy * _CHARGE_STEPS / max(1, math.ceil(charge * _CHARGE_STEPS))

    def monitor(self, fields: Fields) -> Monitor:
        if fields not in self._monitors:
            advertised = Health(self.source.traits.loss or 0.0, 0)
            health = self.source.health.setdefault(",".join(fields), advertised)
            self._monitors[fields] = self._make_monitor(health)
        return self._monitors[fields]

    def figure(self, metric: str, fields: Fields) -> float | None:
        """Its value for a policy's metric. None if that is neither advertised nor measured."""
        source = self.source
        match metric:
            case "loss":
                return self.monitor(fields).health.loss
            case "accuracy":
                return median(self._accuracies) if self._accuracies else source.traits.accuracy
            case "age":
                return median(self._delays_ms or [0])
            case "interval":
                return None if source.on_change else source.every_ms
            case _:
                return source.traits.resolution

    def is_unusually_quiet(self, now_ms: int) -> bool:
        """Whether it is not overdue, but too quiet to be relied on.

        A device that reports on change may have seen no change, or be dead. A node that has not
        confirmed its command may go on with a much slower plan, since it has never heard it.
        """
        source = self.source
        quiet_ms = now_ms - max(source.heard_ms or now_ms, self._excused_ms or 0)
        if (node := source.node) and node.confirmed_id != node.duty_id:
            due_ms = max(node.planned_silence_ticks * source.tick_ms, self._check_in_ms)
            return quiet_ms > due_ms + NODE_GRACE_MS
        return source.on_change and quiet_ms > _QUIET_GAPS * source.tick_ms

    def excuse_silence(self, now_ms: int) -> None:
        """Count its silence only from now, because the gateway was not listening."""
        self._excused_ms = now_ms

    def on_chosen(self, fields: Fields, now_ms: int) -> None:
        self.monitor(fields).on_chosen(now_ms)
        if self.source.node:
            # Until now, its plan may have asked for long silences.
            self.excuse_silence(now_ms)

    def skip_unseen_ticks(self) -> None:
        """The controller was not watching, so the ticks since the last reading are not loss."""
        for monitor in self._monitors.values():
            monitor.counted_ms = None

    def check(self, now_ms: int) -> None:
        overdue_ms = self._overdue_ms()
        self.is_available = self.source.online and now_ms < overdue_ms
        self.due_ms = overdue_ms if self.is_available else NEVER

    def observe(self, samples: Sequence[Sample], now_ms: int, is_excused: bool) -> None:
        """Take a device's reading, or all of a node's frame. Excused misses are not loss."""
        source, mark = self.source, self.source.watermark
        self.is_presumed_dead = False
        newest_ms = mark.complete_ms - source.tick_ms if mark else samples[-1].time_ms
        self._delays_ms = [*self._delays_ms, max(0, now_ms - newest_ms)][-_REPORTS_KEPT:]
        accuracies = (each.values["accuracy"] for each in samples if "accuracy" in each.values)
        self._accuracies = [*self._accuracies, *accuracies][-_REPORTS_KEPT:]
        is_probe = source.node is not None and source.node.duty == "standby"
        tried = (mark.complete_ms - samples[0].start_ms) // source.tick_ms if mark else 1
        self.streak = 0 if is_probe else self.streak + tried - samples[0].skipped
        for fields, monitor in self._monitors.items():
            if mark:
                attempts = _node_attempts(samples, fields, mark.complete_ms, source.tick_ms)
            else:
                attempts = self._device_attempts(samples[-1], fields, monitor)
            for time_ms, usable in attempts:
                if usable or not is_excused:
                    monitor.attempt(time_ms, usable, is_probe)

    def step_clock(self, by_ms: int) -> None:
        if self._excused_ms is not None:
            self._excused_ms += by_ms
        self.skip_unseen_ticks()

    def _overdue_ms(self) -> int:
        source = self.source
        if self.is_presumed_dead:
            return -NEVER
        if mark := source.watermark:
            silence_ms = source.node.silence_ticks * source.tick_ms if source.node else 0
            grace_ms = min(max(NODE_GRACE_MS, silence_ms // 2), silence_ms * 3 // 2)
            return mark.due_ms + max(grace_ms, _LEAST_GRACE_MS)
        times_ms = [each for each in (source.heard_ms, self._excused_ms) if each is not None]
        if not times_ms:
            return -NEVER
        if source.on_change or not source.every_ms:
            return -NEVER if source.is_lost else NEVER
        return max(times_ms) + self._misses_to_give_up() * source.every_ms + self._grace_ms

    def _misses_to_give_up(self) -> int:
        loss = min((each.health.loss for each in self._monitors.values()), default=0)
        misses = math.log(_CHANCE_OF_A_RUN) / math.log(min(max(loss, _CHANCE_OF_A_RUN), 0.99))
        return max(_LEAST_MISSES, min(math.ceil(misses), _MOST_MISSES))

    def _device_attempts(
        self, sample: Sample, fields: Fields, monitor: Monitor
    ) -> Iterator[tuple[int, bool]]:
        """The time of each attempt up to this sample, and whether it gave a usable reading.

        A device may send each field in its own message, so one without `fields` is not a miss.
        """
        every_ms, time_ms, counted_ms = self.source.every_ms, sample.time_ms, monitor.counted_ms
        if counted_ms is None:
            monitor.counted_ms = time_ms
        elif time_ms < counted_ms:
            return
        elif every_ms and not self.source.on_change:
            missed = max(0, round((time_ms - counted_ms) / every_ms) - 1)
            monitor.counted_ms = counted_ms + missed * every_ms
            # A longer silence was an outage, which made the source unavailable instead.
            for back in range(min(missed, self._misses_to_give_up()), 0, -1):
                yield time_ms - back * every_ms, False
        is_rejected = any(field in sample.rejected for field in fields)
        if is_rejected or not fields or any(field in sample.values for field in fields):
            monitor.counted_ms = time_ms
            yield time_ms, not is_rejected


def _charge(source: Source) -> float:
    """From 0 to 1. A battery that cannot be read counts as full."""
    empty, full = source.traits.battery_empty or 0, source.traits.battery_full
    if full is None and source.units.get("battery") == "%":
        full = 100
    if full is None or full <= empty or "battery" not in source.latest:
        return 1
    return max(0, min((source.latest["battery"] - empty) / (full - empty), 1))


def is_usable(sample: Sample, fields: Fields) -> bool:
    return bool(sample.values) and all(field in sample.values for field in fields)


def _node_attempts(
    samples: Sequence[Sample], fields: Fields, end_ms: int, tick_ms: int
) -> Iterator[tuple[int, bool]]:
    first = samples[0]
    ticks_ms = range(first.start_ms, end_ms, tick_ms)
    usable_ms = {each.time_ms for each in samples if is_usable(each, fields)}
    if not first.skipped and not first.block:
        yield from ((time_ms, time_ms in usable_ms) for time_ms in ticks_ms)
        return
    # The frame does not say at which ticks the misses fell, so they are spread evenly.
    attempts, usable = len(ticks_ms) - first.skipped, len(usable_ms)
    if first.block:
        counts = {field: digest.count for field, digest in first.block.digests.items()}
        usable = min((counts.get(field, 0) for field in fields or counts), default=0)
    for at in range(attempts):
        is_hit = (at + 1) * usable // attempts > at * usable // attempts
        yield ticks_ms[at * len(ticks_ms) // attempts], is_hit

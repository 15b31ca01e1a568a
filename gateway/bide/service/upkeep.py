"""Rolls up and prunes the store between the gateway's turns, a few milliseconds at a time."""

import shutil
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

from bide.core.limits import EVENTS_PER_COMMIT
from bide.core.times import HOUR_MS, MINUTE_MS
from bide.service.gateway import Gateway
from bide.service.store.retention import Retention
from bide.service.store.writer import Store

# Pruning starts this long after the gateway, once the clock is set and backlogs have arrived.
SETTLING_MS = 5 * MINUTE_MS
_CAP_CHECK_MS = MINUTE_MS
_ROLL_UP_MS = 10 * MINUTE_MS
_SLICE_MS = 20
# Pruning gives way to a busy gateway, but must still keep up with a constant load.
_BUSY_TURNS_A_SLICE = 2


class Upkeep:
    """Decides when to prune: by age every hour, and by size every minute.

    Readings are rolled up every ten minutes, and before any is pruned.
    """

    def __init__(self, gateway: Gateway, store: Store) -> None:
        config = gateway.config.store
        disk_bytes = shutil.disk_usage(Path(config.path).parent).total
        self._gateway, self._store = gateway, store
        self._retention = Retention(store, gateway.engine, config, disk_bytes)
        self._steps: Iterator[None] | None = None
        self._by_age_at_ms = self._to_cap_at_ms = gateway.clock.instant_ms() + SETTLING_MS
        self._roll_up_at_ms = self._by_age_at_ms
        self._messages = self._busy_turns = 0

    def turn(self) -> None:
        """Call this after each turn of the gateway, once its answers have been sent."""
        clock = self._gateway.clock
        self._steps = self._steps or self._due(clock.instant_ms())
        if self._gives_way() or not self._steps:
            return
        until_ms = clock.instant_ms() + _SLICE_MS
        for _ in self._steps:
            if clock.instant_ms() >= until_ms:
                break
        else:
            self._steps = None
        self._store.commit()

    def _gives_way(self) -> bool:
        before, self._messages = self._messages, self._gateway.messages
        is_busy = self._messages - before >= EVENTS_PER_COMMIT
        self._busy_turns = (self._busy_turns + 1) % _BUSY_TURNS_A_SLICE if is_busy else 0
        return bool(self._busy_turns)

    def _due(self, instant_ms: int) -> Iterator[None] | None:
        if instant_ms >= self._by_age_at_ms:
            self._by_age_at_ms = instant_ms + HOUR_MS
            by_age = self._retention.by_age(self._gateway.clock.time_ms())
            return chain(self._roll_up(), by_age, self._to_cap())
        if instant_ms >= self._roll_up_at_ms:
            return self._roll_up()
        return self._to_cap() if instant_ms >= self._to_cap_at_ms else None

    def _roll_up(self) -> Iterator[None]:
        clock = self._gateway.clock
        self._roll_up_at_ms = clock.instant_ms() + _ROLL_UP_MS
        return self._store.rollups.update(clock.time_ms())

    def _to_cap(self) -> Iterator[None]:
        clock, retention = self._gateway.clock, self._retention
        if retention.is_over_cap:
            yield from retention.to_cap(clock.time_ms())
        wait_ms = HOUR_MS if retention.is_over_cap else _CAP_CHECK_MS
        self._to_cap_at_ms = clock.instant_ms() + wait_ms

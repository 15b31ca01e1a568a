"""Judges whether a source loses more of its readings than a policy allows."""

import math
from abc import ABC, abstractmethod
from collections import deque
from typing import Any, Literal

from msgspec import Struct

from bide.core.control_records import Health
from bide.core.times import SECOND_MS
from bide_node.duty import ONE_MISS, excess_after

# A suspect source is waited for and watched; only a failed one is replaced.
Verdict = Literal["good", "suspect", "failed"]

# Without a policy on loss, a source is still replaced once its sensor is all but dead.
DEFAULT_LOSS_LIMIT = 0.75

_MEMORY_READINGS = 32
# Probes are far apart, so the earlier ones say less about now.
_MEMORY_PROBES = 8
_LEVEL_DEVIATIONS = 6.7
_LEAST_LEVEL_MISSES = 1.5
_LEVELS_TO_FAIL = 1.75

_WINDOW_MS = 50 * SECOND_MS
_WAIT_MS = 10 * SECOND_MS


def suspect_level(limit: float) -> int:
    """The excess of misses that makes a source suspect."""
    misses = _LEVEL_DEVIATIONS * math.sqrt(limit * (1 - limit))
    return round(max(_LEAST_LEVEL_MISSES, misses) * ONE_MISS)


def is_in_doubt(health: Health) -> bool:
    """Whether the source has failed a limit on loss, and has not yet recovered."""
    return health.failed_limit is not None


class Monitor(ABC):
    """Judges the loss of one set of fields of one source. `health` is stored with the source."""

    def __init__(self, health: Health) -> None:
        self.health = health
        # A device's ticks up to this time have been counted.
        self.counted_ms: int | None = None

    @abstractmethod
    def save(self) -> Struct: ...

    @abstractmethod
    def load(self, state: Any) -> None: ...

    @abstractmethod
    def attempt(self, time_ms: int, usable: bool, is_probe: bool) -> None: ...

    @abstractmethod
    def verdict(self, limit: float) -> Verdict:
        """The verdict under this limit on loss. The first call starts to watch the limit."""

    def is_shaky(self, limit: float) -> bool:
        """Whether its recent misses exceed what the limit allows by more than one."""
        return False

    def on_chosen(self, now_ms: int) -> None:  # noqa: B027
        """The source has been woken for a query."""


class SequentialState(Struct, array_like=True):
    counted_ms: int | None
    excess: list[tuple[float, int]]
    verdicts: list[tuple[float, Verdict]]


class SequentialTest(Monitor):
    """Page's CUSUM, as on the node. It has a verdict from the first reading on."""

    def __init__(self, health: Health) -> None:
        super().__init__(health)
        self._excess: dict[float, int] = {}
        self._verdicts: dict[float, Verdict] = {}

    def save(self) -> SequentialState:
        return SequentialState(self.counted_ms, [*self._excess.items()], [*self._verdicts.items()])

    def load(self, state: SequentialState) -> None:
        self.counted_ms = state.counted_ms
        self._excess, self._verdicts = dict(state.excess), dict(state.verdicts)

    def attempt(self, time_ms: int, usable: bool, is_probe: bool) -> None:
        health = self.health
        health.weight = min(health.weight + 1, _MEMORY_PROBES if is_probe else _MEMORY_READINGS)
        # The advertised loss counts as one more reading.
        health.loss += ((not usable) - health.loss) / (health.weight + 1)
        if health.failed_limit is not None and _has_recovered(health, health.failed_limit):
            health.failed_limit = None
        for limit, verdict in self._verdicts.items():
            self._verdicts[limit] = self._judge(limit, verdict, usable)

    def verdict(self, limit: float) -> Verdict:
        if limit not in self._verdicts:
            self._excess[limit] = 0
            self._verdicts[limit] = "failed" if self._is_known_to_exceed(limit) else "good"
        return self._verdicts[limit]

    def is_shaky(self, limit: float) -> bool:
        return self._excess[limit] > ONE_MISS

    def _is_known_to_exceed(self, limit: float) -> bool:
        health = self.health
        if health.failed_limit is not None and limit <= health.failed_limit:
            return True
        doubt = math.sqrt(health.loss * (1 - health.loss) / health.weight) if health.weight else 0
        return health.loss - doubt > limit

    def _judge(self, limit: float, verdict: Verdict, usable: bool) -> Verdict:
        health = self.health
        if verdict == "failed":
            return "good" if _has_recovered(health, limit) else "failed"
        excess = excess_after(self._excess[limit], usable, round(limit * ONE_MISS))
        self._excess[limit] = excess
        if excess >= _LEVELS_TO_FAIL * suspect_level(limit):
            self._excess[limit] = 0
            health.failed_limit = max(limit, health.failed_limit or 0)
            return "failed"
        return "suspect" if excess >= suspect_level(limit) else verdict if excess else "good"


def _has_recovered(health: Health, limit: float) -> bool:
    """Loss must fall to half the limit, so that a source near the limit does not come and go."""
    return health.weight >= _MEMORY_PROBES and health.loss <= max(limit / 2, 1 / ONE_MISS)


class WindowState(Struct, array_like=True):
    counted_ms: int | None
    attempts: list[tuple[int, bool]]
    full_ms: int | None
    over_since_ms: list[tuple[float, int | None]]


class WindowTest(Monitor):
    """AQuA-CEP's test: the share of misses in a sliding window, measured once that is full."""

    def __init__(self, health: Health) -> None:
        super().__init__(health)
        self._attempts: deque[tuple[int, bool]] = deque()
        self._misses = 0
        self._full_ms: int | None = None
        self._over_since_ms: dict[float, int | None] = {}

    def save(self) -> WindowState:
        over_since_ms = list(self._over_since_ms.items())
        return WindowState(self.counted_ms, list(self._attempts), self._full_ms, over_since_ms)

    def load(self, state: WindowState) -> None:
        self.counted_ms, self._full_ms = state.counted_ms, state.full_ms
        self._attempts.extend(state.attempts)
        self._misses = sum(not usable for _, usable in state.attempts)
        self._over_since_ms = dict(state.over_since_ms)

    def on_chosen(self, now_ms: int) -> None:
        self._attempts.clear()
        self._misses, self._full_ms = 0, None
        self._over_since_ms = dict.fromkeys(self._over_since_ms)

    def attempt(self, time_ms: int, usable: bool, is_probe: bool) -> None:
        if self._full_ms is None:
            self._full_ms = time_ms + _WINDOW_MS
        self._attempts.append((time_ms, usable))
        self._misses += not usable
        while self._attempts[0][0] <= time_ms - _WINDOW_MS:
            self._misses -= not self._attempts.popleft()[1]
        if time_ms < self._full_ms:
            return
        self.health.loss = self._misses / len(self._attempts)
        self.health.weight = len(self._attempts)
        for limit, since_ms in self._over_since_ms.items():
            self._over_since_ms[limit] = (since_ms or time_ms) if self.health.loss > limit else None

    def verdict(self, limit: float) -> Verdict:
        since_ms = self._over_since_ms.setdefault(limit, None)
        if self.health.loss <= limit:
            return "good"
        waits = since_ms is not None and self._attempts[-1][0] < since_ms + _WAIT_MS
        return "suspect" if waits else "failed"

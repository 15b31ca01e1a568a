"""What webhooks and e-mail share: they notify once, when a rule becomes true."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import ClassVar

from bide.errors import suggest
from bide.query.plan import Instant
from bide.records import Result
from bide.service.outputs import limits
from bide.service.outputs.base import Output, OutputHost
from bide.service.outputs.delivery import DeliveryWorker
from bide.service.outputs.latest import LatestResults, Series
from bide.service.quiet_log import QuietLog

log = logging.getLogger(__name__)


class Alarms:
    """The series that are true. A gap in the data does not end an alarm, unless it is long."""

    def __init__(self) -> None:
        # The time since which each has been unknown, or None.
        self._raised: dict[Series, int | None] = {}

    def is_raised_by(self, result: Result) -> bool:
        series = Series.of(result)
        if result.value is True:
            is_new = series not in self._raised
            self._raised[series] = None
            return is_new
        if series in self._raised:
            since_ms = self._raised[series] = self._raised[series] or result.start_ms
            if result.value is False or result.end_ms - since_ms > limits.UNKNOWN_ENDS_ALARM_MS:
                del self._raised[series]
        return False

    def forget(self, queries: set[str]) -> None:
        if queries:
            self._raised = {key: at for key, at in self._raised.items() if key.query not in queries}


class Notifier(Output, ABC):
    """An output that sends one message each time a rule becomes true."""

    counter_prefix: ClassVar[str]
    name_in_log: ClassVar[str]

    def __init__(
        self, worker: DeliveryWorker, rules: tuple[str, ...] | None, picture: bool, host: OutputHost
    ) -> None:
        self._worker = worker
        self._rules = rules
        self._wants_picture = picture
        self._engine = host.engine
        self._picture_of = host.picture_of
        self._quiet = QuietLog(log)
        self._latest = LatestResults()
        self._alarms = Alarms()
        for result in self._latest.load(host.store):
            self._alarms.is_raised_by(result)

    @abstractmethod
    def line_for(self, result: Result, jpeg: bytes | None) -> bytes:
        """What waits in the spool."""

    def send(self, results: Sequence[Result]) -> None:
        plans = self._engine.plans
        self._alarms.forget(self._latest.follow(plans))
        of_rules = (each for each in results if each.query in plans and plans[each.query].is_rule)
        for result in self._latest.update(of_rules):
            if isinstance(plans[result.query].window, Instant):
                # The engine gives these only on a change, or for each match of a pattern.
                is_raised = result.value is True
            else:
                is_raised = self._alarms.is_raised_by(result)
            if is_raised:
                self._notify(result)

    def on_queries_changed(self) -> None:
        plans = self._engine.plans
        self._alarms.forget(self._latest.follow(plans))
        rules = [name for name, plan in plans.items() if plan.is_rule]
        # Not an error, since it may yet be added while the gateway runs.
        for name in sorted(set(self._rules or ()).difference(rules)):
            hint = suggest(name, rules)
            log.warning("%s waits for %r, which is no rule; %s", self.name_in_log, name, hint)

    def counters(self) -> dict[str, int]:
        counts = self._worker.counters()
        return {f"{self.counter_prefix}_{name}": count for name, count in counts.items()}

    def close(self) -> None:
        self._worker.close()

    def _notify(self, result: Result) -> None:
        if self._rules is not None and result.query not in self._rules:
            return
        jpeg = self._picture_of(result) if self._wants_picture else None
        if jpeg and len(jpeg) > limits.PICTURE_BYTES:
            self._quiet.warn("large", f"{result.query}: a picture of {len(jpeg)} bytes is left out")
            jpeg = None
        self._worker.add([self.line_for(result, jpeg)])

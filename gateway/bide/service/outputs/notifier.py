"""What webhooks and e-mail share: they speak once, when a rule becomes true."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import ClassVar, NamedTuple

from bide.engine import Engine
from bide.errors import suggest
from bide.query.plan import Instant
from bide.records import Result
from bide.service.outputs import limits
from bide.service.outputs.base import Output, PictureOf
from bide.service.outputs.delivery import DeliveryWorker
from bide.service.outputs.latest import LatestResults, Series
from bide.service.quiet_log import QuietLog
from bide.service.store.reader import StoreReader

log = logging.getLogger(__name__)


class Alarms:
    """The series that are true. A gap in the data does not end an alarm, unless it is long."""

    def __init__(self) -> None:
        # To when each has been unknown since, if it is.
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


class Recipient(NamedTuple):
    courier: DeliveryWorker
    # None is all rules.
    rules: tuple[str, ...] | None
    wants_picture: bool


class Notifier(Output, ABC):
    counter_prefix: ClassVar[str]
    name_in_log: ClassVar[str]

    def __init__(
        self,
        recipients: Sequence[Recipient],
        engine: Engine,
        store: StoreReader,
        picture_of: PictureOf,
    ) -> None:
        self._recipients = recipients
        self._engine = engine
        self._picture_of = picture_of
        self._quiet = QuietLog(log)
        self._present = LatestResults()
        self._alarms = Alarms()
        for result in self._present.recall(store):
            self._alarms.is_raised_by(result)

    @abstractmethod
    def line_for(self, result: Result, jpeg: bytes | None) -> bytes:
        """What waits in the spool."""

    def send(self, results: Sequence[Result]) -> None:
        plans = self._engine.plans
        self._alarms.forget(self._present.follow(plans))
        of_rules = (each for each in results if each.query in plans and plans[each.query].is_rule)
        for result in self._present.news(of_rules):
            if isinstance(plans[result.query].window, Instant):
                # The engine gives these only on a change, or for each match of a pattern.
                is_raised = result.value is True
            else:
                is_raised = self._alarms.is_raised_by(result)
            if is_raised:
                self._notify(result)

    def on_queries_changed(self) -> None:
        plans = self._engine.plans
        self._alarms.forget(self._present.follow(plans))
        rules = [name for name, plan in plans.items() if plan.is_rule]
        named = {name for each in self._recipients for name in each.rules or ()}
        # Not an error, since it may yet be added while the gateway runs.
        for name in sorted(named.difference(rules)):
            hint = suggest(name, rules)
            log.warning("%s waits for %r, which is no rule; %s", self.name_in_log, name, hint)

    def counters(self) -> dict[str, int]:
        tables = [each.courier.counters() for each in self._recipients]
        return {
            f"{self.counter_prefix}_{name}": sum(counts[name] for counts in tables)
            for name in tables[0]
        }

    def close(self) -> None:
        for each in self._recipients:
            each.courier.hurry()
        for each in self._recipients:
            each.courier.close()

    def _notify(self, result: Result) -> None:
        told = [
            each for each in self._recipients if each.rules is None or result.query in each.rules
        ]
        jpeg = self._picture_of(result) if any(each.wants_picture for each in told) else None
        if jpeg and len(jpeg) > limits.PICTURE_BYTES:
            self._quiet.warn("large", f"{result.query}: a picture of {len(jpeg)} bytes is left out")
            jpeg = None
        for each in told:
            each.courier.add([self.line_for(result, jpeg if each.wants_picture else None)])

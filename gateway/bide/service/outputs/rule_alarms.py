"""Turns rules' results into notifications: one when a rule becomes true, one when it is false."""

from collections.abc import Callable, Sequence

from bide.core.notifications import Notification, Transition
from bide.query.plan import Instant
from bide.records import Result
from bide.service.outputs import limits
from bide.service.outputs.base import Output, OutputHost
from bide.service.outputs.latest import LatestResults, Series
from bide.service.outputs.notifier import rule_notification


class RuleAlarms(Output):
    """Knows which rules are true. A gap in the data does not end an alarm, unless it is long."""

    def __init__(self, host: OutputHost, notify: Callable[[Notification], None]) -> None:
        self._engine = host.engine
        self._notify = notify
        self._latest = LatestResults()
        # For each alarm that has had no all-clear: the time since which it has been unknown.
        self._open: dict[Series, int | None] = {}
        # Those that have been unknown for so long that they may open again.
        self._lapsed: set[Series] = set()
        for result in self._latest.load(host.store):
            self._transition(result)

    def before_commit(self, results: Sequence[Result]) -> None:
        if not results:
            return
        self.on_queries_changed()
        plans = self._engine.plans
        of_rules = (each for each in results if each.query in plans and plans[each.query].is_rule)
        for result in self._latest.update(of_rules):
            plan, transition = plans[result.query], self._transition(result)
            # The engine gives these only on a change, or for each match of a pattern.
            if isinstance(plan.window, Instant) and result.value is True:
                transition = "opened"
            if transition:
                self._notify(rule_notification(result, plan.text, transition))

    def on_queries_changed(self) -> None:
        if changed := self._latest.follow(self._engine.plans):
            self._open = {key: at for key, at in self._open.items() if key.query not in changed}
            self._lapsed &= self._open.keys()

    def _transition(self, result: Result) -> Transition | None:
        series = Series.of(result)
        if result.value is True:
            is_new = series not in self._open or series in self._lapsed
            self._open[series] = None
            self._lapsed.discard(series)
            return "opened" if is_new else None
        if series not in self._open:
            return None
        if result.value is False:
            del self._open[series]
            self._lapsed.discard(series)
            return "cleared"
        since_ms = self._open[series] = self._open[series] or result.start_ms
        if result.end_ms - since_ms > limits.UNKNOWN_ENDS_ALARM_MS:
            self._lapsed.add(series)
        return None

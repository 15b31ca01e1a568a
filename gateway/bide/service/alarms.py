"""Keeps the gateway's alarms: feeds `bide.alarms`, and stores and sends what comes of it."""

import logging
import shutil
from collections.abc import Sequence
from contextlib import suppress
from functools import partial

from bide.alarms import limits
from bide.alarms.alarm import HEALTH_KINDS, Alarm, Kind, State, Trigger, Trouble
from bide.alarms.book import AlarmBook
from bide.alarms.checks import SOURCE_CHECKS, Moment, check_broker, check_disk, check_output
from bide.alarms.health import HealthAlarms
from bide.alarms.missing import MissingFields
from bide.alarms.rules import RuleAlarms, is_pattern, rename_source, subject_of
from bide.config.alarms import AlarmsConfig
from bide.core.globs import matches
from bide.core.notifications import Notification
from bide.errors import UsageError
from bide.records import Result
from bide.service.outputs.base import Output, OutputHost
from bide.service.outputs.latest import LatestResults, has_sources_left
from bide.service.outputs.registry import Outputs
from bide.service.store.alarms import AlarmFilter

log = logging.getLogger(__name__)

# A larger fleet is surveyed less often, so that this takes a small share of the loop's time.
_SURVEY_MS_A_SOURCE = 2
_ADOPTED_NOTE = "alarms_adopted"


class NoSuchAlarmError(UsageError):
    pass


class Alarms(Output):
    """Writes each change of an alarm in one commit with its cause and its notifications.

    So a crash keeps all three or none. Use it only on the loop's thread.
    """

    def __init__(self, config: AlarmsConfig, host: OutputHost, outputs: Outputs) -> None:
        self._config, self._host, self._outputs = config, host, outputs
        self._engine, self._stored = host.engine, host.store.alarms
        self._book = AlarmBook(
            self._stored.unclosed(), self._stored.last_id, config.remind_ms, host.engine.zone
        )
        self._rules = RuleAlarms(self._book)
        self._health = HealthAlarms(self._book, config.gather_ms)
        self._missing = MissingFields()
        self._latest = LatestResults()
        stored_results = self._latest.load(host.store)
        # A store from before alarms were kept may hold rules that are true, and have notified.
        self._to_adopt = None if host.store.note(_ADOPTED_NOTE) else stored_results
        self._started_ms = self._surveyed_ms = self._connected_ms = host.time_ms()
        # The last time at which an alarm about the broker was open.
        self._cut_off_ms: int | None = None

    def open(self) -> list[Alarm]:
        """The oldest first. They are not copies."""
        return [each for each in self._book.alarms.values() if each.state is not State.PENDING]

    def acknowledge(self, alarm_id: int) -> Alarm:
        alarm = self._find(alarm_id)
        self._book.apply(alarm, Trigger.ACKNOWLEDGE, self._host.time_ms())
        self._write()
        return alarm

    def snooze(self, alarm_id: int, length_ms: int) -> Alarm:
        alarm = self._find(alarm_id)
        self._book.snooze(alarm, length_ms, self._host.time_ms())
        self._write()
        return alarm

    def on_source_renamed(self, old: str, new: str) -> None:
        """Follow a source's new name, in open alarms and in their history."""
        stored = self._stored.history(AlarmFilter(source=old))
        closed = [each for each in stored if each.closed_ms is not None]
        for alarm in (*closed, *self._book.alarms.values()):
            if old in alarm.sources:
                rename_source(alarm, old, new)
                self._book.note_change(alarm)
        self._latest.rename(old, new, self._engine.plans)
        self._rules.follow_renames(self._engine.plans, self._host.time_ms())
        self._write()

    def before_commit(self, results: Sequence[Result]) -> None:
        if self._to_adopt is not None:
            self._adopt(self._to_adopt)
        if not results:
            return
        plans, now_ms = self._engine.plans, self._host.time_ms()
        if self._latest.follow(plans):
            self._end_orphans()
        of_rules = (each for each in results if each.query in plans and plans[each.query].is_rule)
        for result in self._latest.update(of_rules):
            reading = self._host.store.evidence_for(result)
            self._rules.follow(result, reading, plans[result.query], now_ms)
        self._write()

    def on_queries_changed(self) -> None:
        self._latest.follow(self._engine.plans)
        self._end_orphans()
        self._write()

    def on_second(self, now_ms: int) -> None:
        if abs(now_ms - self._surveyed_ms) >= _SURVEY_MS_A_SOURCE * len(self._engine.sources):
            self._surveyed_ms = now_ms
            self._end_orphans()
            self._survey(Moment(now_ms, self._engine.zone, self._host.connection.is_connected))
        self._book.advance(now_ms)
        self._write()

    def _survey(self, moment: Moment) -> None:
        kinds, health = self._config.health_kinds, self._health
        watched = self._engine.sources
        if kinds and self._config.ignore:
            watched = {name: each for name, each in watched.items() if not self._ignores(name)}
        if Kind.BROKER in kinds:
            moment = self._survey_broker(moment)
        for kind in HEALTH_KINDS:
            if kind not in kinds:
                health.withdraw(kind, lambda name: True, moment.now_ms)
            elif kind in SOURCE_CHECKS:
                health.survey(kind, SOURCE_CHECKS[kind], watched, moment)
            elif kind is Kind.MISSING:
                plans = self._engine.plans.values()
                suspects = self._missing.suspects(watched, plans, health.raised(kind))
                health.survey(kind, self._missing.check, suspects, moment)
            elif kind is Kind.OUTPUT:
                health.follow(kind, self._failing_outputs(moment), moment.now_ms)
            elif kind is Kind.DISK:
                # If the disk cannot be asked, the next commit will say why.
                with suppress(OSError):
                    health.follow(kind, self._full_disk(), moment.now_ms)

    def _survey_broker(self, moment: Moment) -> Moment:
        """It comes first, so that one alarm about the broker stands for its silent sources."""
        now_ms = moment.now_ms
        if moment.has_broker or now_ms < self._connected_ms:
            self._connected_ms = now_ms
        # One that is dismissed unseen must not go on hiding lost sources.
        if any(each.kind is Kind.BROKER for each in self.open()):
            self._cut_off_ms = now_ms
        trouble = check_broker(self._connected_ms, bool(self._health.raised(Kind.BROKER)), moment)
        self._health.follow(Kind.BROKER, [trouble] if trouble else [], now_ms)
        return moment._replace(cut_off_ms=now_ms if trouble else self._cut_off_ms)

    def _failing_outputs(self, moment: Moment) -> list[Trouble]:
        raised = self._health.raised(Kind.OUTPUT)
        is_early = 0 <= moment.now_ms - self._started_ms < limits.FIRST_ATTEMPT_MS
        checked = (
            check_output(each.output, each.since_ms, each.cause, each.output in raised, moment)
            for each in self._outputs.failures()
        )
        return [*filter(None, checked), *(raised.values() if is_early else ())]

    def _full_disk(self) -> list[Trouble]:
        folder = str(self._host.store_path.absolute().parent)
        usage, is_raised = shutil.disk_usage(folder), folder in self._health.raised(Kind.DISK)
        trouble = check_disk(folder, usage.total, usage.free, is_raised)
        return [trouble] if trouble else []

    def _end_orphans(self) -> None:
        has_sources = partial(has_sources_left, self._engine)
        self._rules.end_orphans(self._engine.plans, has_sources, self._host.time_ms())

    def _ignores(self, name: str) -> bool:
        return any(matches(name, glob) for glob in self._config.ignore)

    def _find(self, alarm_id: int) -> Alarm:
        alarm = self._book.alarms.get(alarm_id) or self._stored.get(alarm_id)
        if alarm is None or alarm.state is State.PENDING:
            raise NoSuchAlarmError(
                f"there is no alarm {alarm_id}; `bide alarms` lists the open ones"
            )
        if alarm.closed_ms is not None:
            raise UsageError(f"alarm {alarm_id} has already {alarm.state}")
        return alarm

    def _adopt(self, results: list[Result]) -> None:
        """Open an alarm for each rule that was last known to be true, and tell nobody again."""
        plans, now_ms = self._engine.plans, self._host.time_ms()
        changed = self._latest.follow(plans)
        known = {subject_of(each): each for each in results if each.value is not None}
        for result in known.values():
            plan = None if result.query in changed else plans[result.query]
            if plan and plan.is_rule and not is_pattern(plan):
                self._rules.follow(result, None, plan, now_ms)
        self._stored.save(self._book.take_changes().alarms)
        self._host.store.save_note(_ADOPTED_NOTE, "yes")
        self._to_adopt = None

    def _write(self) -> None:
        """Write into the store's open transaction, which the loop commits in this turn."""
        alarms, notifications = self._book.take_changes()
        if alarms:
            self._stored.save(alarms)
        for notification in notifications:
            self._outputs.notify(notification)
            _log(notification)


def _log(notification: Notification) -> None:
    if notification.transition == "reminder":
        return
    is_health = notification.kind != Kind.RULE
    level = logging.WARNING if is_health and notification.transition == "opened" else logging.INFO
    details = " ".join(notification.text.partition("\n\n")[0].splitlines())
    log.log(level, "alarm %s: %s. %s", notification.alarm_id, notification.title, details)

"""What the outputs that reach people share: which alarms they want, and their rate limit."""

import logging
import time
from abc import abstractmethod
from collections.abc import Sequence
from uuid import uuid4

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from bide.alarms.rules import subject_of
from bide.alarms.wording import rule_title
from bide.config.outputs import NotifierConfig
from bide.core.notifications import Notification
from bide.errors import suggest
from bide.records import Result
from bide.service.outputs import limits
from bide.service.outputs.base import OutputHost
from bide.service.outputs.delivery import RunningOutput
from bide.service.outputs.destination import Answer, Destination, Item, Outcome
from bide.service.store.failures import checked
from bide.service.store.outbox import Outbox

log = logging.getLogger(__name__)


class Message(Struct, frozen=True):
    """A notification on its way to one output. It is stored, so fields may only be added."""

    notification: Notification
    jpeg: bytes | None = None
    # The same at each try, so that the receiver can recognise a repeat.
    id: str = msgspec.field(default_factory=lambda: uuid4().hex)
    written_seconds: float = msgspec.field(default_factory=time.time)
    # How many earlier messages the rate limit replaced with this one.
    skipped: int = 0

    def encode(self) -> str:
        return msgspec.json.encode(self).decode()


_decode_message = checked(msgspec.json.Decoder(Message).decode)


class Notifier(Destination):
    """A destination for notifications, which it sends one at a time."""

    reads_results = False
    # If set, a message that still fails at this age is given up.
    retried_for_seconds: float | None = None

    def __init__(
        self, options: NotifierConfig, rules: tuple[str, ...] | None, wants_picture: bool
    ) -> None:
        self.options = options
        self.rules = rules
        self.wants_picture = wants_picture

    @abstractmethod
    def deliver(self, message: Message) -> Answer: ...

    def wants(self, notification: Notification) -> bool:
        options, is_health = self.options, notification.kind != "rule"
        # Health alarms are asked for in [alarms], so they need no further key here.
        all_clears = is_health if options.all_clears is None else options.all_clears
        steps = {"opened": True, "reminder": options.reminders, "cleared": all_clears}
        if not steps[notification.transition]:
            return False
        if is_health:
            return self.rules is None if options.health is None else options.health
        return self.rules is None or notification.rule in self.rules

    def send(self, items: Sequence[Item]) -> Answer:
        message = _decode_message(items[0])
        answer = self.deliver(message)
        limit, age = self.retried_for_seconds, time.time() - message.written_seconds
        if answer.outcome is Outcome.FAILED and limit is not None and age > limit:
            return Answer(Outcome.REFUSED, f"{answer.explanation}; it is too old to try again")
        return answer

    def send_trial(self, notification: Notification) -> Answer:
        return self.deliver(Message(notification))


class RunningNotifier(RunningOutput):
    """Puts the notifications that a notifier wants into its stream of the outbox."""

    def __init__(self, notifier: Notifier, host: OutputHost) -> None:
        super().__init__(notifier, host)
        self._notifier = notifier
        self._rate_limit = RateLimit(self._outbox, notifier.name, notifier.options.min_interval_ms)

    def notify(self, notification: Notification) -> None:
        if self._notifier.wants(notification):
            message = Message(notification, self._picture(notification))
            self._rate_limit.offer(message, self._host.time_ms())

    def on_second(self, now_ms: int) -> None:
        self._rate_limit.release_due(now_ms)

    def on_queries_changed(self) -> None:
        rules = [name for name, plan in self._host.engine.plans.items() if plan.is_rule]
        # Not an error, since it may yet be added while the gateway runs.
        for name in sorted(set(self._notifier.rules or ()).difference(rules)):
            hint = suggest(name, rules)
            log.warning("%s waits for %r, which is no rule; %s", self._notifier.label, name, hint)

    def _picture(self, notification: Notification) -> bytes | None:
        result = notification.result
        if not (result and self._notifier.wants_picture and notification.transition == "opened"):
            return None
        jpeg = self._host.picture_of(result)
        if jpeg and len(jpeg) > limits.PICTURE_BYTES:
            self._quiet.warn("large", f"{result.query}: a picture of {len(jpeg)} bytes is left out")
            return None
        return jpeg


class RateLimit:
    """Lets through one message about each subject in an interval.

    The newest of the others is held in the store, and sent when the interval ends. So the final
    state always arrives, and one alarm that flaps never delays another.
    """

    def __init__(self, outbox: Outbox, name: str, interval_ms: int) -> None:
        self._outbox = outbox
        self._name = name
        self._interval_ms = interval_ms
        self._pauses: dict[str, tuple[int, Message | None]] = {
            subject: (until_ms, _decode_message(held) if held else None)
            for subject, until_ms, held in outbox.rate_limits(name)
        }

    def offer(self, message: Message, now_ms: int) -> None:
        subject = message.notification.subject
        if subject not in self._pauses:
            self._send(message, now_ms)
            return
        until_ms, held = self._pauses[subject]
        if held and message.notification.transition == "reminder":
            # The held message will say the same, and may be the first news of the alarm.
            return
        self._pause(subject, until_ms, replace(message, skipped=held.skipped + 1 if held else 0))

    def release_due(self, now_ms: int) -> None:
        for subject, (until_ms, held) in list(self._pauses.items()):
            # A pause also ends if the clock was set back, or the interval has been shortened.
            if now_ms < until_ms <= now_ms + self._interval_ms:
                continue
            del self._pauses[subject]
            self._outbox.remove_rate_limit(self._name, subject)
            if held:
                self._send(_with_note_of_skipped(held), now_ms)

    def _send(self, message: Message, now_ms: int) -> None:
        self._outbox.add(self._name, [message.encode()])
        if self._interval_ms:
            self._pause(message.notification.subject, now_ms + self._interval_ms, None)

    def _pause(self, subject: str, until_ms: int, held: Message | None) -> None:
        self._pauses[subject] = until_ms, held
        self._outbox.save_rate_limit(self._name, subject, until_ms, held.encode() if held else None)


def _with_note_of_skipped(message: Message) -> Message:
    if not message.skipped:
        return message
    count = "1 earlier message" if message.skipped == 1 else f"{message.skipped} earlier messages"
    text = f"{message.notification.text}\nThe rate limit left out {count} about this."
    return replace(message, notification=replace(message.notification, text=text))


def spooled_notification(result: Result, rule_text: str) -> Notification:
    """For a line of a spool file of version 0.1, which has a rule's result and no alarm."""
    return Notification(
        alarm_id="",
        subject=subject_of(result),
        kind="rule",
        transition="opened",
        time=result.end,
        title=rule_title(result),
        text=f"The rule {result.query} has become true.\n\n{rule_text}".strip(),
        sources=(result.source,) if result.source else (),
        rule=result.query,
        result=result,
    )

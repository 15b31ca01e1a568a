"""Sends notifications to phones and chat services through Apprise. Its URLs are secrets."""

import logging
import re
from hashlib import blake2b
from pathlib import Path
from urllib.parse import unquote

import apprise
from apprise.attachment.memory import AttachMemory

from bide.config.outputs import AppriseConfig
from bide.core.notifications import Notification
from bide.core.templates import fill_body, fill_line
from bide.errors import UsageError
from bide.service.outputs import limits
from bide.service.outputs.destination import Answer, Outcome
from bide.service.outputs.notifier import Message, Notifier

log = logging.getLogger(__name__)
# Apprise's warnings can quote a topic or a token. They are logged only with those taken out.
logging.getLogger("apprise").propagate = False

_TYPES = {
    "opened": apprise.NotifyType.FAILURE,
    "reminder": apprise.NotifyType.WARNING,
    "cleared": apprise.NotifyType.SUCCESS,
}


class Phone(Notifier):
    """One Apprise URL. Each has its own cursor, so a retry never repeats another's message."""

    counter_prefix = "apprise"
    # After a long outage of the service, day-old news would only bury the present.
    retried_for_seconds = limits.RETRIED_FOR_SECONDS

    def __init__(self, config: AppriseConfig, folder: Path) -> None:
        super().__init__(config, config.rules, config.picture)
        self._config = config
        scheme, _, rest = config.url.partition("://")
        # Without these settings, messages would carry Apprise's name and fetch its icon.
        asset = apprise.AppriseAsset(app_id="Bide", image_url_mask="", image_url_logo="")
        service = apprise.Apprise.instantiate(config.url, asset=asset)
        if service is None:
            raise UsageError(
                f"outputs.apprise: Apprise cannot use the url that starts with {scheme}://."
                f" `apprise --details` lists its services, and the form of each one's URL"
            )
        if service.overflow_mode == apprise.OverflowMode.UPSTREAM:
            # Some services refuse a long text outright.
            service.overflow_mode = apprise.OverflowMode.TRUNCATE
        self._apprise = apprise.Apprise(service, asset=asset)
        self._secrets = sorted(re.findall(r"[^/:@?&=,]{4,}", unquote(rest)), key=len, reverse=True)
        self.name = f"apprise-{blake2b(config.url.encode(), digest_size=8).hexdigest()}"
        self.label = str(service.service_name)
        # Tries that have failed in a row.
        self._failures = 0

    def deliver(self, message: Message) -> Answer:
        """Apprise does not say whether the message or the service is at fault.

        So a message that fails is tried with less and less in it. If the barest form fails too,
        so would any other message, and nothing is lost by keeping the queue in order.
        """
        notification, config = message.notification, self._config
        title = fill_line(config.title, notification)
        body = fill_body(config.template or "$text", notification).strip() or notification.title
        answer = self._notify(notification, title, body, message.jpeg)
        if message.jpeg and answer.outcome is not Outcome.DELIVERED:
            answer = self._notify(notification, title, body)
        if answer.outcome is not Outcome.DELIVERED:
            self._failures += 1
            if self._failures < limits.TRIES_BEFORE_BARE_MESSAGE:
                return answer
            if self._notify(notification, *_bare(notification)).outcome is not Outcome.DELIVERED:
                return answer
            log.warning(
                "%s took an alarm only without its text: %s", self.label, answer.explanation
            )
        self._failures = 0
        return Answer(Outcome.DELIVERED)

    def _notify(
        self, notification: Notification, title: str, body: str, jpeg: bytes | None = None
    ) -> Answer:
        with self._apprise.notify(
            title=title,
            body=body,
            notify_type=_TYPES[notification.transition],
            # Declared as text, it is escaped for services that show HTML or Markdown.
            body_format=apprise.NotifyFormat.TEXT,
            attach=_attachment(jpeg) if jpeg else None,
        ) as result:
            if result:
                return Answer(Outcome.DELIVERED)
            cause = next((entry.message for entry in result.logs()), "Apprise gave no reason")
        for secret in self._secrets:
            cause = cause.replace(secret, "***")
        return Answer(Outcome.FAILED, cause[: limits.QUOTED_CHARACTERS].rstrip("."))


def _bare(notification: Notification) -> tuple[str, str]:
    """A title and a body that are short, and hold nothing that a device or a template chose."""
    about = (notification.rule or notification.kind).encode("ascii", "replace").decode()
    title = f"Bide alarm {notification.alarm_id} ({about}): {notification.transition}"
    return title, "This service refused the full message. The dashboard has the details."


def _attachment(jpeg: bytes) -> AttachMemory:
    return AttachMemory(jpeg, "picture.jpg", "image/jpeg")  # type: ignore[no-untyped-call]


OUTPUT = Phone

"""Sends notifications to phones and chat services through Apprise. Its URLs are secrets."""

import logging
import re
from hashlib import blake2b
from pathlib import Path
from urllib.parse import unquote

import apprise
from apprise.attachment.memory import AttachMemory

from bide.config.outputs import AppriseConfig
from bide.core.templates import fill_body, fill_line
from bide.errors import UsageError
from bide.service.outputs import limits
from bide.service.outputs.destination import Answer, Outcome
from bide.service.outputs.notifier import Message, Notifier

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
    # Apprise does not say whether a failure is final, and one message must not block all others.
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

    def deliver(self, message: Message) -> Answer:
        answer = self._notify(message, message.jpeg)
        if message.jpeg and answer.outcome is not Outcome.DELIVERED:
            # A server that takes no attachments must still get the alarm.
            return self._notify(message, None)
        return answer

    def _notify(self, message: Message, jpeg: bytes | None) -> Answer:
        notification, config = message.notification, self._config
        with self._apprise.notify(
            title=fill_line(config.title, notification),
            body=fill_body(config.template or "$text", notification).strip() or notification.title,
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


def _attachment(jpeg: bytes) -> AttachMemory:
    return AttachMemory(jpeg, "picture.jpg", "image/jpeg")  # type: ignore[no-untyped-call]


OUTPUT = Phone

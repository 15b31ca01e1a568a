"""Posts notifications to an HTTP address, as JSON or from a template."""

from hashlib import blake2b
from pathlib import Path

import msgspec

from bide.config.outputs import WebhookConfig
from bide.core.templates import fill_body, fill_header, fill_url
from bide.records import Result
from bide.service.outputs.destination import Answer
from bide.service.outputs.endpoint import Endpoint
from bide.service.outputs.notifier import Message, Notifier, spooled_notification

_CONTENT_TYPES = {
    "json": "application/json",
    "form": "application/x-www-form-urlencoded",
    "none": "text/plain; charset=utf-8",
    "html": "text/html; charset=utf-8",
    "markdown": "text/markdown; charset=utf-8",
}


class _SpooledPicture(msgspec.Struct):
    picture: bytes | None = None


class Webhook(Notifier):
    counter_prefix = "webhook"

    def __init__(self, config: WebhookConfig, folder: Path) -> None:
        super().__init__(config, config.rules, config.picture)
        self._config = config
        self.name = f"webhook-{blake2b(config.url.encode(), digest_size=8).hexdigest()}"
        self.label = f"the webhook at {Endpoint(config.url, {}).host}"

    def deliver(self, message: Message) -> Answer:
        config, notification = self._config, message.notification
        url, headers = config.url, config.headers
        if config.template is None:
            body = self._json(message)
        else:
            url = fill_url(url, notification)
            headers = {name: fill_header(text, notification) for name, text in headers.items()}
            body = fill_body(config.template, notification, config.format, config.markup).encode()
        content_type = _CONTENT_TYPES[config.markup if config.format == "text" else config.format]
        return Endpoint(url, {"Content-Type": content_type, **headers}).post(body)

    def from_spool(self, line: str) -> str:
        result = msgspec.json.decode(line, type=Result)
        picture = msgspec.json.decode(line, type=_SpooledPicture).picture
        return Message(spooled_notification(result, ""), picture).encode()

    def _json(self, message: Message) -> bytes:
        """The result's fields, and `alarm` if the receiver has to tell kinds of message apart."""
        alarm, config = msgspec.to_builtins(message.notification), self._config
        body = alarm.pop("result") or {}
        if not body or config.all_clears or config.reminders or config.health:
            body["alarm"] = alarm | {"message_id": message.id, "skipped": message.skipped}
        if message.jpeg:
            # msgspec writes bytes as base64.
            body["picture"] = message.jpeg
        return msgspec.json.encode(body)


OUTPUT = Webhook

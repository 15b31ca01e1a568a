"""Posts a rule's result when the rule becomes true."""

from hashlib import blake2b
from pathlib import Path

import msgspec

from bide.config.outputs import WebhookConfig
from bide.records import Result
from bide.service.outputs import limits
from bide.service.outputs.base import OutputHost
from bide.service.outputs.delivery import DeliveryWorker
from bide.service.outputs.endpoint import Endpoint
from bide.service.outputs.notifier import Notifier
from bide.service.outputs.spool import Spool


class Webhook(Notifier):
    counter_prefix = "webhook"
    name_in_log = "a webhook"

    def __init__(self, config: WebhookConfig, host: OutputHost) -> None:
        digest = blake2b(config.url.encode(), digest_size=8).hexdigest()
        spool = Spool(limits.WEBHOOK_SPOOL_CALLS, Path(f"{host.store_path}-webhook-{digest}"))
        endpoint = Endpoint(config.url, {"Content-Type": "application/json", **config.headers})
        worker = DeliveryWorker("the webhook", endpoint, spool)
        super().__init__(worker, config.rules, config.picture, host)

    def line_for(self, result: Result, jpeg: bytes | None) -> bytes:
        # msgspec writes bytes as base64.
        return msgspec.json.encode(
            msgspec.to_builtins(result) | ({"picture": jpeg} if jpeg else {})
        )


OUTPUT = Webhook

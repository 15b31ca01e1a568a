"""Posts a rule's result when the rule becomes true."""

from collections.abc import Sequence
from hashlib import blake2b
from pathlib import Path

import msgspec

from bide.config.outputs import WebhookConfig
from bide.engine import Engine
from bide.records import Result
from bide.service.outputs import limits
from bide.service.outputs.base import PictureOf
from bide.service.outputs.delivery import DeliveryWorker
from bide.service.outputs.endpoint import Endpoint
from bide.service.outputs.notifier import Notifier, Recipient
from bide.service.outputs.spool import Spool
from bide.service.store.reader import StoreReader


class Webhooks(Notifier):
    counter_prefix = "webhook"
    name_in_log = "a webhook"

    def __init__(
        self,
        configs: Sequence[WebhookConfig],
        store_path: str,
        engine: Engine,
        store: StoreReader,
        picture_of: PictureOf,
    ) -> None:
        hooks = [
            Recipient(_courier(each, store_path), each.rules, each.picture) for each in configs
        ]
        super().__init__(hooks, engine, store, picture_of)

    def line_for(self, result: Result, jpeg: bytes | None) -> bytes:
        # msgspec writes bytes as base64.
        return msgspec.json.encode(
            msgspec.to_builtins(result) | ({"picture": jpeg} if jpeg else {})
        )


def _courier(config: WebhookConfig, store_path: str) -> DeliveryWorker:
    file = Path(f"{store_path}-webhook-{blake2b(config.url.encode(), digest_size=8).hexdigest()}")
    endpoint = Endpoint(config.url, {"Content-Type": "application/json", **config.headers})
    return DeliveryWorker("the webhook", endpoint, Spool(limits.WEBHOOK_SPOOL_CALLS, file))

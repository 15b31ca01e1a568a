"""Sends an e-mail when a rule becomes true."""

import time
from pathlib import Path
from uuid import uuid4

import msgspec

from bide.config.outputs import EmailConfig
from bide.engine import Engine
from bide.records import Result
from bide.service.outputs import limits
from bide.service.outputs.base import PictureOf
from bide.service.outputs.delivery import DeliveryWorker
from bide.service.outputs.letter import QueuedEmail
from bide.service.outputs.mail_server import MailServer
from bide.service.outputs.notifier import Notifier, Recipient
from bide.service.outputs.spool import Spool
from bide.service.store.reader import StoreReader


class Email(Notifier):
    counter_prefix = "email"
    name_in_log = "e-mail"

    def __init__(
        self,
        config: EmailConfig,
        store_path: str,
        engine: Engine,
        store: StoreReader,
        picture_of: PictureOf,
    ) -> None:
        server = MailServer(config, Path(store_path).parent)
        spool = Spool(limits.EMAIL_SPOOL_MESSAGES, Path(f"{store_path}-email"))
        recipient = Recipient(
            DeliveryWorker("the mail server", server, spool), config.rules, config.picture
        )
        super().__init__([recipient], engine, store, picture_of)

    def line_for(self, result: Result, jpeg: bytes | None) -> bytes:
        rule_text = self._engine.plans[result.query].text
        return msgspec.json.encode(QueuedEmail(uuid4().hex, time.time(), result, rule_text, jpeg))

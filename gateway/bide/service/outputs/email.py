"""Sends an e-mail when a rule becomes true. The password is never logged."""

import logging
import smtplib
import ssl
import time
from contextlib import closing, suppress
from email.message import EmailMessage
from email.policy import SMTP
from email.utils import formatdate
from pathlib import Path
from uuid import uuid4

import msgspec
from msgspec import Struct

from bide.config.outputs import EmailConfig
from bide.core.text import printable
from bide.errors import UsageError
from bide.records import Result
from bide.service.outputs import limits
from bide.service.outputs.base import OutputHost
from bide.service.outputs.delivery import Answer, DeliveryWorker, Outcome
from bide.service.outputs.notifier import Notifier
from bide.service.outputs.spool import Spool
from bide.service.quiet_log import QuietLog

log = logging.getLogger(__name__)

_FIRST_PERMANENT_CODE = 500
_LOG_IN_FIRST = 530
# Not every server takes eight-bit text.
_POLICY = SMTP.clone(cte_type="7bit")


class QueuedEmail(Struct, frozen=True):
    """It may outlast an upgrade in the spool's file, so fields may only be added."""

    # The same at each try, so that a mail program shows a repeated message once.
    id: str
    written_seconds: float
    result: Result
    rule_text: str
    jpeg: bytes | None

    def as_message(self, config: EmailConfig) -> EmailMessage:
        result = self.result
        message = EmailMessage(_POLICY)
        message["From"] = config.sender
        message["To"] = ", ".join(config.to)
        # Devices choose their own names, and a header's parser would decode what follows "=?".
        subject = ": ".join(filter(None, (result.name, result.group))).replace("=?", "= ?")
        message["Subject"] = printable(f"[Bide] {subject}")
        message["Date"] = formatdate(self.written_seconds, localtime=True)
        message["Message-ID"] = f"<{self.id}@{config.sender.rpartition('@')[2]}>"
        message["Auto-Submitted"] = "auto-generated"
        facts = {
            "For": result.group,
            "From": result.start,
            "To": result.end,
            "Readings": f"{result.used} used, {result.rejected} rejected",
            "Flags": ", ".join(result.flags),
        }
        lines = [f"{label}: {printable(text)}" for label, text in facts.items() if text]
        opening = f"The rule {result.query} has become true."
        message.set_content("\n".join((opening, "", self.rule_text, "", *lines)))
        if self.jpeg:
            message.add_attachment(self.jpeg, "image", "jpeg", filename="picture.jpg")
        return message


class MailServer:
    def __init__(self, config: EmailConfig, folder: Path) -> None:
        self.host = str(config.address)
        self._config = config
        self._quiet = QuietLog(log)
        ca_file = folder / Path(config.ca_file).expanduser() if config.ca_file else None
        try:
            # smtplib's own default checks neither the certificate nor the name in it.
            self._tls = ssl.create_default_context(cafile=ca_file)
        except OSError as error:
            cause = (
                "it holds no PEM certificate" if isinstance(error, ssl.SSLError) else error.strerror
            )
            raise UsageError(f"outputs.email.ca_file: cannot use {ca_file}: {cause}") from None

    def post(self, body: bytes) -> Answer:
        try:
            queued = msgspec.json.decode(body, type=QueuedEmail)
        except msgspec.DecodeError:
            return Answer(Outcome.REFUSED, "the spool's file was damaged")
        answer = self._try(queued)
        is_old = time.time() - queued.written_seconds > limits.EMAIL_RETRIED_FOR_SECONDS
        if answer.outcome is Outcome.FAILED and is_old:
            return Answer(Outcome.REFUSED, f"{answer.explanation}; it is too old to try again")
        return answer

    def _try(self, queued: QueuedEmail) -> Answer:
        try:
            self._send(queued)
        except smtplib.SMTPAuthenticationError as error:
            # The reply may repeat what was sent. Providers lock an account that keeps trying.
            is_final = error.smtp_code >= _FIRST_PERMANENT_CODE
            return Answer(
                Outcome.FAILED,
                f"SMTP {error.smtp_code}: the username and password were not accepted",
                limits.LONGEST_RETRY_AFTER_SECONDS if is_final else 0,
            )
        except smtplib.SMTPRecipientsRefused as error:
            return self._refusal(*min(error.recipients.values()))
        except smtplib.SMTPDataError as error:
            return self._refusal(error.smtp_code, error.smtp_error)
        except smtplib.SMTPResponseException as error:
            return Answer(Outcome.FAILED, self._quote(error.smtp_code, error.smtp_error))
        except OSError as error:
            return Answer(Outcome.FAILED, str(error))
        except ValueError:
            return Answer(Outcome.FAILED, "the answer was not SMTP")
        return Answer(Outcome.DELIVERED)

    def _send(self, queued: QueuedEmail) -> None:
        config = self._config
        with closing(self._connect()) as smtp:
            if config.security == "starttls":
                # This raises if the server has no STARTTLS, so nothing goes in the clear.
                smtp.starttls(context=self._tls)
            if config.username and config.password:
                smtp.login(config.username, config.password)
            left_out = smtp.send_message(queued.as_message(config), config.sender, config.to)
            # The message has been taken, and must not be sent again whatever happens now.
            with suppress(OSError):
                smtp.quit()
        for mailbox, reply in left_out.items():
            self._quiet.warn(mailbox, f"e-mail to {mailbox} was refused: {self._quote(*reply)}")

    def _connect(self) -> smtplib.SMTP:
        host, port = self._config.address
        # Servers want a full domain name in the greeting, which a gateway seldom has.
        our_name = self._config.sender.rpartition("@")[2]
        timeout = limits.SMTP_TIMEOUT_SECONDS
        if self._config.security == "tls":
            return smtplib.SMTP_SSL(host, port, our_name, timeout=timeout, context=self._tls)
        return smtplib.SMTP(host, port, our_name, timeout)

    def _refusal(self, code: int, text: bytes | str) -> Answer:
        is_final = code >= _FIRST_PERMANENT_CODE and code != _LOG_IN_FIRST
        return Answer(Outcome.REFUSED if is_final else Outcome.FAILED, self._quote(code, text))

    def _quote(self, code: int, text: bytes | str) -> str:
        if isinstance(text, bytes):
            text = text.decode(errors="replace")
        if self._config.password:
            text = text.replace(self._config.password, "***")
        return f"SMTP {code} {text[: limits.QUOTED_CHARACTERS]}"


class Email(Notifier):
    counter_prefix = "email"
    name_in_log = "e-mail"

    def __init__(self, config: EmailConfig, host: OutputHost) -> None:
        server = MailServer(config, host.store_path.parent)
        spool = Spool(limits.EMAIL_SPOOL_MESSAGES, Path(f"{host.store_path}-email"))
        worker = DeliveryWorker("the mail server", server, spool)
        super().__init__(worker, config.rules, config.picture, host)

    def line_for(self, result: Result, jpeg: bytes | None) -> bytes:
        rule_text = self._engine.plans[result.query].text
        return msgspec.json.encode(QueuedEmail(uuid4().hex, time.time(), result, rule_text, jpeg))


OUTPUT = Email

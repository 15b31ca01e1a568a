"""Sends notifications by e-mail. The password is never logged."""

import logging
import smtplib
import ssl
from contextlib import closing, suppress
from email.message import EmailMessage
from email.policy import SMTP
from email.utils import formatdate
from pathlib import Path

import msgspec

from bide.config.outputs import EmailConfig
from bide.core.notifications import Notification
from bide.core.templates import fill_body, fill_line
from bide.core.text import printable
from bide.errors import UsageError
from bide.records import Result
from bide.service.outputs import limits
from bide.service.outputs.destination import Answer, Outcome
from bide.service.outputs.notifier import Message, Notifier, spooled_notification
from bide.service.quiet_log import QuietLog

log = logging.getLogger(__name__)

_FIRST_PERMANENT_CODE = 500
_LOG_IN_FIRST = 530
# Not every server takes eight-bit text.
_POLICY = SMTP.clone(cte_type="7bit")


class _SpooledEmail(msgspec.Struct):
    """A line of the spool file of version 0.1."""

    id: str
    written_seconds: float
    result: Result
    rule_text: str
    jpeg: bytes | None


class Email(Notifier):
    """An SMTP server, and the people to whom it sends."""

    name = counter_prefix = "email"

    def __init__(self, config: EmailConfig, folder: Path) -> None:
        super().__init__(config, config.rules, config.picture)
        self.label = f"the mail server at {config.address}"
        self.retried_for_seconds = limits.RETRIED_FOR_SECONDS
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

    def from_spool(self, line: str) -> str:
        old = msgspec.json.decode(line, type=_SpooledEmail)
        notification = spooled_notification(old.result, old.rule_text)
        return Message(notification, old.jpeg, old.id, old.written_seconds).encode()

    def deliver(self, message: Message) -> Answer:
        try:
            self._send(_compose(message, self._config))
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

    def _send(self, email: EmailMessage) -> None:
        config = self._config
        with closing(self._connect()) as smtp:
            if config.security == "starttls":
                # This raises if the server has no STARTTLS, so nothing goes in the clear.
                smtp.starttls(context=self._tls)
            if config.username and config.password:
                smtp.login(config.username, config.password)
            left_out = smtp.send_message(email, config.sender, config.to)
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


def _compose(message: Message, config: EmailConfig) -> EmailMessage:
    notification = message.notification
    email = EmailMessage(_POLICY)
    email["From"] = config.sender
    email["To"] = ", ".join(config.to)
    # Devices choose their own names, and a header's parser would decode what follows "=?".
    email["Subject"] = fill_line(config.subject, notification).replace("=?", "= ?")
    email["Date"] = formatdate(message.written_seconds, localtime=True)
    email["Message-ID"] = f"<{message.id}@{config.sender.rpartition('@')[2]}>"
    email["Auto-Submitted"] = "auto-generated"
    if config.template is None:
        email.set_content(_usual_text(notification))
    else:
        text = fill_body(config.template, notification, markup=config.markup)
        email.set_content(text, "html" if config.markup == "html" else "plain")
    if message.jpeg:
        email.add_attachment(message.jpeg, "image", "jpeg", filename="picture.jpg")
    return email


def _usual_text(notification: Notification) -> str:
    facts = {"At": notification.time}
    if result := notification.result:
        facts = {
            "For": result.group,
            "From": result.start,
            "To": result.end,
            "Readings": f"{result.used} used, {result.rejected} rejected",
            "Flags": ", ".join(result.flags),
        }
    lines = [f"{label}: {printable(text)}" for label, text in facts.items() if text]
    return "\n".join((fill_body("$text", notification), "", *lines))


OUTPUT = Email

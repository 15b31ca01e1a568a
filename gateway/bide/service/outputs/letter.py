"""An e-mail as it waits in the spool, and as it is sent."""

from email.message import EmailMessage
from email.policy import SMTP
from email.utils import formatdate

from msgspec import Struct

from bide.config.outputs import EmailConfig
from bide.core.text import printable
from bide.records import Result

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

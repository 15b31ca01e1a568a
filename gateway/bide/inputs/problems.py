"""Errors for unreadable and for ambiguous input, and helpers that quote input in messages."""

from bide.inputs.limits import MAX_DETAIL_LENGTH


class UnreadableError(Exception):
    """One row or message cannot be read. It is counted under its reason, and reading goes on."""

    def __init__(self, reason: str, detail: str = "") -> None:
        super().__init__(f"{reason}: {detail}" if detail else reason)
        self.reason = reason
        self.detail = detail


class AmbiguousError(Exception):
    """The input can be read in more than one way. The message names the flag that settles it."""


def quote(value: object) -> str:
    """Outside text, made short and safe to print."""
    if isinstance(value, dict | list):
        return "an object" if isinstance(value, dict) else "a list"
    text = ascii(value) if isinstance(value, bytes) else repr(value)
    return text if len(text) <= MAX_DETAIL_LENGTH else text[:MAX_DETAIL_LENGTH] + "…"


def listed(names: list[str]) -> str:
    return ", ".join(map(quote, names[:12])) + (", …" if len(names) > 12 else "")

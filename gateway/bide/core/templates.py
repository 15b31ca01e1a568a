"""Fills in users' message templates. A value is always escaped for the place where it lands."""

import html
import json
import re
from base64 import b64encode
from collections.abc import Callable
from string import Template
from typing import Literal
from urllib.parse import quote, quote_plus

from bide.core.notifications import Notification
from bide.core.text import printable
from bide.errors import suggest

Markup = Literal["none", "html", "markdown"]
BodyFormat = Literal["json", "form", "text"]

# A notification whose text is no JSON value, for checking templates.
_SAMPLE = Notification(
    alarm_id="a", subject="a", kind="a", transition="opened", time="a", title="a", text="a"
)


def check_template(key: str, template: str, body_format: BodyFormat = "text") -> None:
    """Raise ValueError, naming `key`, if filling in this template could ever fail."""
    parsed, known = Template(template), _values(_SAMPLE)
    if not parsed.is_valid():
        raise ValueError(f"{key}: a $ must start a name, as in $title; write $$ for a dollar sign")
    for name in parsed.get_identifiers():
        if name not in known:
            raise ValueError(f"{key}: there is no ${name}; {suggest(name, known)}")
    if body_format == "json":
        try:
            json.loads(fill_body(template, _SAMPLE, "json"))
        except json.JSONDecodeError as error:
            raise ValueError(
                f"{key}: this does not give JSON ({error.msg}, line {error.lineno}). Put each name"
                " but $value inside double quotes, or set format = 'text'"
            ) from None


def fill_body(
    template: str,
    notification: Notification,
    body_format: BodyFormat = "text",
    markup: Markup = "none",
) -> str:
    """Markup is escaped first, since it may travel inside JSON or a form."""
    inner, outer = _MARKUP_ESCAPES[markup], _FORMAT_ESCAPES[body_format]
    values = {name: outer(inner(text)) for name, text in _values(notification).items()}
    if body_format == "json":
        values["value"] = _values(notification)["value"] or "null"
    return Template(template).substitute(values)


def fill_url(template: str, notification: Notification) -> str:
    return _fill(template, notification, _url_part)


def fill_line(template: str, notification: Notification) -> str:
    """For a title or a subject, which must stay on one line."""
    return _fill(template, notification, lambda text: printable(" ".join(text.split("\n"))))


def fill_header(template: str, notification: Notification) -> str:
    """An HTTP header holds only ASCII, so other text is encoded as in RFC 2047."""
    line = fill_line(template, notification)
    if line == template or (line.isascii() and "=?" not in line):
        return line.strip()
    return f"=?UTF-8?B?{b64encode(line.encode()).decode()}?="


def _fill(template: str, notification: Notification, escape: Callable[[str], str]) -> str:
    values = _values(notification)
    return Template(template).substitute({name: escape(text) for name, text in values.items()})


def _values(notification: Notification) -> dict[str, str]:
    reading = notification.reading
    value = f"{reading.value:.10g}" if reading else ""
    unit = printable(reading.unit) if reading else ""
    return {
        "title": printable(notification.title),
        "text": "\n".join(map(printable, notification.text.split("\n"))),
        "alarm_id": notification.alarm_id,
        "kind": notification.kind,
        "transition": notification.transition,
        "time": notification.time,
        "source": printable(", ".join(notification.sources)),
        "rule": notification.rule or "",
        "field": printable(reading.field) if reading else "",
        "value": value,
        "unit": unit,
        "reading": f"{value} {unit}".strip(),
    }


def _url_part(text: str) -> str:
    # Servers resolve the path segments "." and ".." even when they are percent-encoded.
    return quote(text, safe="") if text.strip(".") else "_" * len(text)


def _markdown(text: str) -> str:
    # Not every dialect takes a backslash before < or &. A zero-width space stops an @mention.
    text = html.escape(text, quote=False).replace("@", "@\N{ZERO WIDTH SPACE}")
    return re.sub(r"[\\`*_{}\[\]()#+\-.!|~]", r"\\\g<0>", text)


_MARKUP_ESCAPES: dict[Markup, Callable[[str], str]] = {
    "none": str,
    "html": html.escape,
    "markdown": _markdown,
}
_FORMAT_ESCAPES: dict[BodyFormat, Callable[[str], str]] = {
    "json": lambda text: json.dumps(text)[1:-1],
    "form": quote_plus,
    "text": str,
}

"""Prints the fleet, or one source, in a terminal."""

import sys

from bide.core.text import printable
from bide.service.web.fleet_shapes import FieldView, FleetPage, RejectionView, SourceDetail
from bide.service.web.shapes import SourceView
from bide_tools.cli.printing import print_table
from bide_tools.cli.status_report import time_between
from bide_tools.report.tables import format_value

_TROUBLES = {
    "twin": "two boards",
    "rejected": "rejected readings",
    "battery": "low battery",
    "clock": "wrong clock",
}


def print_fleet(page: FleetPage) -> None:
    if page.sources:
        head = ("source", "kind", "state", "heard", "β", "battery", "trouble", "tags")
        print_table(head, (_source_row(each, page.now) for each in page.sources))
    else:
        none = "No source matches." if page.total else "No source has been heard yet."
        print(none, file=sys.stderr)


def print_source(detail: SourceDetail) -> None:
    source = detail.source
    heard = _ago(source.heard, detail.now)
    print(f"{printable(source.name)}: {source.kind}, {source.state}, heard {heard}.")
    facts = {
        "Trouble": _trouble(source),
        "Tags": _tags(source),
        "Sends as": ", ".join(each for each in detail.senders if each != source.name),
        "Formerly": ", ".join(detail.former_names),
        "No longer listens to": ", ".join(detail.replaced),
        "Serves": ", ".join(source.serves),
    }
    for title, text in facts.items():
        if text:
            print(f"{title}: {printable(text)}")
    print()
    head = ("field", "value", "read", "usable", "calibration")
    print_table(head, (_field_row(each, detail.now) for each in detail.fields))
    if detail.rejections:
        print()
        rows = map(_rejection_row, detail.rejections)
        print_table(("rejected at", "field", "value", "reason"), rows)


def _source_row(source: SourceView, now: str) -> tuple[str, ...]:
    return (
        printable(source.name),
        source.kind,
        source.state,
        _ago(source.heard, now),
        "-" if source.beta is None else f"{source.beta:.2f}",
        printable(source.battery or "-"),
        _trouble(source) or "-",
        printable(_tags(source)) or "-",
    )


def _field_row(field: FieldView, now: str) -> tuple[str, ...]:
    value = "-" if field.value is None else f"{format_value(field.value)} {field.unit}".rstrip()
    read, usable = _ago(field.time, now), f"{field.usable:.0%}"
    return printable(field.name), printable(value), read, usable, field.calibration or "-"


def _rejection_row(rejection: RejectionView) -> tuple[str, ...]:
    reason = rejection.reason + f" ({rejection.readings} readings)" * (rejection.readings > 1)
    return rejection.time, printable(rejection.field), format_value(rejection.value), reason


def _trouble(source: SourceView) -> str:
    return ", ".join(_TROUBLES.get(each, each) for each in source.troubles)


def _tags(source: SourceView) -> str:
    return " ".join(f"{key}={value}" for key, value in source.tags.items())


def _ago(time: str | None, now: str) -> str:
    return f"{time_between(time, now)} ago" if time else "never"

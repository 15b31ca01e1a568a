"""Prints a running gateway's status in a terminal."""

import sys
from collections.abc import Mapping, Sequence
from datetime import datetime

import msgspec

from bide.core.text import printable
from bide.core.times import SECOND_MS, describe_duration, parse_zone
from bide.service.web.alarm_shapes import AlarmView
from bide.service.web.shapes import QueryView, SourceView, Status
from bide_tools.cli.alarms import print_alarms
from bide_tools.cli.backfill import describe
from bide_tools.cli.control_report import negotiation, print_decisions
from bide_tools.cli.printing import print_table

_SOURCE_HEAD = (
    "source", "kind", "state", "duty", "heard", "β", "battery", "messages", "saved", "rejected",
)  # fmt: skip
# The state column may say "asleep", so the duty "awake" is shown as "full rate".
_DUTIES = {"awake": "full rate", "paced": "paced", "standby": "standby", None: ""}


def print_json(answer: object) -> None:
    print(msgspec.json.encode(answer).decode())


def print_status(status: Status, alarms: Sequence[AlarmView], where: Sequence[str]) -> None:
    """`where` holds the options with which the gateway was reached."""
    broker = "connected to" if status.broker_connected else "NOT connected to"
    print(f"Running for {time_between(status.started, status.now)}, and {broker} its broker.")
    print(f"Messages: {status.messages:,}. Results: {status.results:,}.")
    print(f"Dropped: {_counts(status.dropped) or 'none'}.")
    if counted := _counts(status.outputs):
        print(f"Inputs and outputs: {counted}.")
    print()
    if alarms:
        print_alarms(alarms)
        print()
    if status.sources:
        print_table(_SOURCE_HEAD, (_source_row(each, status.now) for each in status.sources))
        for source in (each for each in status.sources if each.clock):
            print(f"The clock of {printable(source.name)} is {source.clock}; Bide corrects for it.")
        _print_firmware(status.sources)
    else:
        print("No source has been heard yet.")
    print()
    print_queries(status.queries)
    _print_rules(status.queries)
    for view in status.control:
        if view.state == "unmet":
            print("\n" + negotiation(view, where))
        elif view.state != "met":
            print(
                f"\n{view.query!r} {'has ended' if view.state == 'ended' else 'awaits a source'}."
            )
    if status.decisions:
        print()
        print_decisions(status.decisions, parse_zone(status.timezone))


def print_queries(queries: list[QueryView]) -> None:
    if queries:
        print_table(("query", "from", "text"), map(_query_row, queries))
    else:
        print("No query is running. Start one with `bide query add`.", file=sys.stderr)


def _print_rules(queries: list[QueryView]) -> None:
    for query in queries:
        warnings = (f"Warning: {each.cause or each.message}." for each in query.warnings)
        if lines := [*(query.delay.sentences if query.delay else ()), *warnings]:
            print(f"\n{query.name}: " + "\n  ".join(map(printable, lines)))


def _print_firmware(sources: list[SourceView]) -> None:
    rows = (
        (
            printable(each.name),
            firmware.version or "no key for updates",
            str(firmware.update or "-"),
        )
        for each in sources
        if (firmware := each.firmware)
    )
    if any(each.firmware and each.firmware.version for each in sources):
        print()
        print_table(("node", "version", "last update"), rows)


def _query_row(query: QueryView) -> tuple[str, ...]:
    origin = {None: "added", query.text: "file"}.get(query.file_text, "file, revised")
    if query.suspended:
        origin += ", not running: its plug-in is gone"
    if query.backfill and query.backfill.state != "done":
        origin += f", {printable(describe(query.backfill))}"
    return query.name, origin, printable(" ".join(query.text.split()))


def _source_row(source: SourceView, now: str) -> tuple[str, ...]:
    saved = source.messages_saved
    return (
        printable(source.name),
        source.kind,
        f"{source.state}, dormant" if source.dormant else source.state,
        _duty(source),
        f"{time_between(source.heard, now)} ago" if source.heard else "never",
        "-" if source.beta is None else f"{source.beta:.2f}",
        printable(source.battery or "-"),
        f"{source.messages:,}",
        "-" if saved is None else f"{saved and saved / (saved + source.messages):.0%}",
        _counts(source.rejections) or "-",
    )


def _duty(source: SourceView) -> str:
    facts = (
        _DUTIES[source.duty] + (" (unconfirmed)" if source.confirmed is False else ""),
        "pinned" if source.pinned else "",
        f"serves {', '.join(source.serves)}" if source.serves else "",
    )
    return "; ".join(filter(None, facts)) or "-"


def _counts(by_name: Mapping[str, int]) -> str:
    return ", ".join(f"{count:,} {printable(name)}" for name, count in by_name.items() if count)


def time_between(earlier: str, later: str) -> str:
    seconds = (datetime.fromisoformat(later) - datetime.fromisoformat(earlier)).total_seconds()
    return describe_duration(max(1, round(seconds)) * SECOND_MS)

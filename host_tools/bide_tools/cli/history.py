"""bide history and bide report"""

import sys
from collections.abc import Iterator
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from bide_tools.cli.gateway_options import USUAL_CONFIG
from bide_tools.cli.past_options import FromOption, StoreOption, ToOption, print_notes
from bide_tools.cli.replay import Format

if TYPE_CHECKING:
    from bide.past import Past
    from bide.records import Result

_OTHER_FORMATS = {
    "pdf": "write .html, and print that from a browser",
    **dict.fromkeys(("xlsx", "xls", "ods"), "write .csv, which a spreadsheet opens"),
}


class ReportFormat(StrEnum):
    HTML = "html"
    CSV = "csv"
    JSON = "json"


def history(
    query: Annotated[
        list[str] | None,
        typer.Option(
            "--query",
            "-q",
            metavar="QUERY",
            help="A query, or the name of one. May be repeated. The default is all that run.",
        ),
    ] = None,
    config: StoreOption = USUAL_CONFIG,
    start: FromOption = None,
    end: ToOption = None,
    format: Annotated[
        Format, typer.Option(case_sensitive=False, help="How results are printed.")
    ] = Format.TABLE,
) -> None:
    """Answer queries over what a gateway has stored. It may be running."""
    from bide.config import load_config
    from bide.service.history.opening import open_past
    from bide_tools.cli.printing import print_results, print_warnings

    queries = {f"q{number}": text for number, text in enumerate(query or (), 1)}
    with open_past(load_config(config), queries, start, end) as past:
        print_warnings(past.warnings)
        print_results(_with_progress(past), format)
        print_notes(past.notes)


def report(
    config: StoreOption = USUAL_CONFIG,
    month: Annotated[
        str | None, typer.Option(metavar="YYYY-MM", help="The default is the last whole month.")
    ] = None,
    start: FromOption = None,
    end: ToOption = None,
    source: Annotated[str, typer.Option(metavar="GLOB", help="Only these sources.")] = "*",
    ranges: Annotated[
        list[str] | None,
        typer.Option(
            "--range",
            metavar="FIELD=LOW..HIGH",
            help="Where a field should stay. May be repeated. The default is what the rules say.",
        ),
    ] = None,
    format: Annotated[
        ReportFormat | None,
        typer.Option(case_sensitive=False, help="The default is --out's suffix, or else html."),
    ] = None,
    out: Annotated[Path | None, typer.Option(help="Write to this file.")] = None,
) -> None:
    """Report on each source over a month or any span, as a printable page or as CSV."""
    from bide.config import load_config
    from bide.core.times import parse_zone
    from bide.errors import UsageError
    from bide.service.history.opening import now_ms, open_store
    from bide.service.history.ranges import parse_ranges
    from bide.service.history.report import make_report, report_span
    from bide.service.history.report_formats import MEDIA_TYPES, render

    suffix = out.suffix[1:].lower() if out else ""
    if suffix in _OTHER_FORMATS:
        raise UsageError(f"--out: Bide cannot write .{suffix}; {_OTHER_FORMATS[suffix]}")
    if out and not out.parent.is_dir():
        raise UsageError(f"--out: there is no folder {str(out.parent)!r}")
    loaded = load_config(config)
    span = report_span(month, start, end, parse_zone(loaded.timezone), now_ms())
    limits = parse_ranges(part for text in ranges or () for part in text.split(","))
    with open_store(loaded) as store:
        made = make_report(store, loaded.settings(live=True), span, source, limits, now_ms())
    text = render(made, format or (suffix if suffix in MEDIA_TYPES else "html"))
    if out:
        out.write_text(text, "utf-8")
        print(f"wrote {out}", file=sys.stderr)
    else:
        sys.stdout.write(text)
    print_notes(made.notes)


def _with_progress(past: "Past") -> "Iterator[Result]":
    """Show a progress bar, unless results go to the same terminal and would mix with it."""
    if not sys.stderr.isatty() or sys.stdout.isatty():
        yield from past
        return
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task("Reading", total=1)
        for result in past:
            bar.update(task, completed=past.queries[0].share_done)
            yield result

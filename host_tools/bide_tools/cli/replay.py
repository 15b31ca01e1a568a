"""bide replay"""

import shlex
import sys
from collections import Counter
from collections.abc import Iterator
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from bide.errors import UsageError
from bide_tools.cli.reading_options import Files, Flags, with_flags

if TYPE_CHECKING:
    from bide.core.rows import Rows
    from bide.inputs.files.intake import Timed
    from bide.inputs.recording import Recording
    from bide.settings import Settings

_LONG_EVENTS = 100_000


class Format(StrEnum):
    TABLE = "table"
    JSONL = "jsonl"
    CSV = "csv"


@with_flags
def replay(
    files: Files,
    query: Annotated[
        list[str] | None,
        typer.Option("--query", "-q", metavar="QUERY", help="May be repeated: q1, q2 and so on."),
    ] = None,
    config: Annotated[
        Path | None,
        typer.Option(help="For its sources, sensors and tags; without -q, its queries."),
    ] = None,
    format: Annotated[
        Format, typer.Option(case_sensitive=False, help="How results are printed.")
    ] = Format.TABLE,
    *,
    flags: Flags,
) -> None:
    """Answer queries over recorded files, with the engine that runs live."""
    from bide.config import Config
    from bide.inputs.names import first_average
    from bide.query.mistake import QueryError
    from bide.query.parser import parse
    from bide.replay import Replay
    from bide_tools.cli.printing import print_results, print_warnings

    loaded = flags.load_config(config)
    queries = {f"q{number}": text for number, text in enumerate(query or (), 1)} or loaded.queries
    for name, text in queries.items():
        parse(text, name)
    settings = loaded.settings(live=False, sensors=flags.sensors())
    with flags.read(files, loaded) as recording:
        if not queries:
            average = first_average(recording.descriptions.values())
            example = f"SELECT {average} FROM * [RANGE 1 HOUR] GROUP BY source"
            raise UsageError(
                f"give a query, as in -q {shlex.quote(example)}\n{recording.contents()}"
            )
        if recording.export:
            screening = Config(presets=loaded.presets).settings(False, flags.sensors())
            _replay_export(recording, queries, settings, screening, format)
            return
        events = _with_progress(recording)
        try:
            run = Replay(recording.descriptions.values(), events, queries, settings)
        except QueryError as error:
            raise UsageError(f"{error}\n{recording.contents()}") from None
        print_warnings(run.warnings)
        print_results(run, format)
        sources = run.engine.sources.values()
        rejections: Counter[str] = Counter()
        for source in sources:
            rejections.update(source.rejections)
        if rejections:
            reasons = ", ".join(f"{count:,} {reason}" for reason, count in rejections.most_common())
            print(f"Values rejected: {reasons}.", file=sys.stderr)
        if repeats := sum(source.duplicates for source in sources):
            print(f"Repeated messages, counted once: {repeats:,}.", file=sys.stderr)
        for view in run.engine.control():
            for group in (each for each in view.groups if each.shortfall):
                name = f"{view.query} {group.group}".strip()
                print(f"At the end, {name} missed its policy: {group.shortfall}.", file=sys.stderr)
        print(recording.summary(), file=sys.stderr)


def _replay_export(
    recording: "Recording",
    queries: dict[str, str],
    settings: "Settings",
    screening: "Settings",
    format: Format,
) -> None:
    from bide.service.history.exports import replay_export
    from bide_tools.cli.printing import print_results, print_warnings

    with replay_export(recording, queries, settings, screening) as past:
        print_warnings(past.warnings)
        print_results(past, format)
        print(*past.notes, recording.summary(), sep="\n", file=sys.stderr)


def _with_progress(recording: "Recording") -> "Iterator[Timed | Rows]":
    """Show a progress bar, unless results go to the same terminal and would mix with it."""
    if recording.count < _LONG_EVENTS or not sys.stderr.isatty() or sys.stdout.isatty():
        yield from recording.in_bulk()
        return
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task("Replaying", total=recording.count)
        done = shown = 0
        for item in recording.in_bulk():
            yield item
            done += 1 if isinstance(item, tuple) else len(item)
            if done - shown > recording.count / 1000:
                bar.update(task, completed=(shown := done))

"""bide bench"""

import sys
from importlib import import_module
from typing import Annotated

import typer

from bide.errors import BideError, UsageError

# Each is a module of `bide_tools.bench`, whose `measure` gives a table.
_USUAL = ("start", "replay", "sources", "ingest", "nodes")
_BENCHMARKS = (
    *_USUAL,
    "long-replay",
    "late",
    "month",
    "history",
    "poll",
    "camera",
    "selection",
    "scaling",
    "wake",
)


def bench(
    name: Annotated[
        str | None,
        typer.Argument(help=f"One of {', '.join(_BENCHMARKS)}. The default is the first five."),
    ] = None,
    everything: Annotated[bool, typer.Option("--all", help="Run the long ones too.")] = False,
    json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
) -> None:
    """Measure CPU time and memory, beside a baseline in the same run."""
    import msgspec

    if name not in (None, *_BENCHMARKS):
        raise UsageError(f"there is no benchmark {name!r}; choose from {', '.join(_BENCHMARKS)}")
    if name and everything:
        raise UsageError("give a benchmark's name or --all, and not both")
    rows = {}
    names = [name] if name else _BENCHMARKS if everything else _USUAL
    for each in names:
        try:
            table = import_module(f"bide_tools.bench.{each.replace('-', '_')}").measure()
        except BideError as error:
            if name:
                raise
            print(f"bide: left out {each}: {error}", file=sys.stderr)
            continue
        rows[each] = table.rows
        if not json:
            print(table.markdown(), flush=True)
    if json:
        print(msgspec.json.encode(rows).decode())
    if len(rows) < len(names):
        raise typer.Exit(1)

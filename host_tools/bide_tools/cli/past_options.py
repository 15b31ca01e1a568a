"""The options of the commands that read a span of a store."""

import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated

import typer

StoreOption = Annotated[Path, typer.Option("--config", help="The gateway's configuration.")]
FromOption = Annotated[
    str | None,
    typer.Option("--from", metavar="TIME", help="A date, an ISO 8601 time, or an age such as 7d."),
]
ToOption = Annotated[
    str | None, typer.Option("--to", metavar="TIME", help="The same. The span ends just before it.")
]


def print_notes(notes: Iterable[str]) -> None:
    for note in notes:
        print(note, file=sys.stderr)

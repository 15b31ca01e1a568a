"""Follows the filling of a new query's past."""

import sys
import time
from typing import TYPE_CHECKING

from bide.core.text import counted
from bide.errors import BideError
from bide_tools.cli.past_options import print_notes

if TYPE_CHECKING:
    from bide.service.history.shapes import Backfill
    from bide_tools.client import ApiClient

_POLL_SECONDS = 0.3
# Where standard error is not a terminal, progress is a line this often.
_LINE_SECONDS = 10


def await_backfill(client: "ApiClient", name: str) -> None:
    from rich.console import Console
    from rich.progress import Progress

    console, line_at = Console(stderr=True), time.monotonic() + _LINE_SECONDS
    try:
        with Progress(console=console, transient=True, disable=not console.is_terminal) as bar:
            task = bar.add_task("Filling its past", total=1)
            while (fill := client.query(name).backfill) and fill.state == "running":
                bar.update(task, completed=fill.share_done)
                if not console.is_terminal and time.monotonic() >= line_at:
                    line_at += _LINE_SECONDS
                    print(describe(fill), file=sys.stderr)
                time.sleep(_POLL_SECONDS)
    except KeyboardInterrupt:
        print("The gateway goes on filling it; `bide query list` shows how far.", file=sys.stderr)
        return
    if fill is None:
        raise BideError(f"{name!r} was revised before its past was filled")
    if fill.error:
        raise BideError(f"{name!r} is running, but {describe(fill)}")
    print_notes([describe(fill), *fill.notes])


def describe(fill: "Backfill") -> str:
    if fill.state == "running":
        return f"filling its past: {fill.share_done:.0%}"
    if fill.state == "failed":
        return f"its past could not be filled: {fill.error}"
    return f"filled its past with {counted(fill.results, 'result')}"

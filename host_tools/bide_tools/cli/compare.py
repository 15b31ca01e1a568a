"""bide compare"""

import math
import sys
from pathlib import Path
from typing import Annotated

import typer

from bide.errors import UsageError
from bide_tools.cli.battery import MOST_MAH
from bide_tools.cli.reading_options import Files, Flags, with_flags

# A node's deadline is 20 ticks for each reading, and must fit in its longest window.
_MOST_READINGS = 800
_MOST_LOSS = 0.95


@with_flags
def compare(
    files: Files,
    field: Annotated[
        str | None, typer.Option(metavar="NAME", help="By default a temperature, if there is one.")
    ] = None,
    source: Annotated[str, typer.Option(metavar="GLOB", help="The sources to compare on.")] = "*",
    readings: Annotated[
        int | None,
        typer.Option(min=2, max=_MOST_READINGS, metavar="H", help="In a window; 10 by default."),
    ] = None,
    loss: Annotated[
        str | None,
        typer.Option(metavar="30%", help="Hide this share at random, not like the real gaps."),
    ] = None,
    change: Annotated[
        float | None,
        typer.Option(
            min=0, metavar="STEP", help="Send-on-change's threshold, in the field's unit."
        ),
    ] = None,
    limit: Annotated[
        int, typer.Option(min=100, metavar="N", help="Take about this many readings at most.")
    ] = 20_000,
    board: Annotated[
        str, typer.Option(metavar="NAME", help="For battery life: a board, or a profile's file.")
    ] = "esp32",
    battery: Annotated[
        int, typer.Option(min=1, max=MOST_MAH, metavar="MAH", help="Its battery's capacity.")
    ] = 2000,
    plot: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Draw the table as PNG, SVG or PDF.")
    ] = None,
    json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
    config: Annotated[Path | None, typer.Option(help="For its sources and sensors.")] = None,
    *,
    flags: Flags,
) -> None:
    """What would Bide save on this recording? Error, delay, traffic and battery life."""
    from functools import partial

    import msgspec
    from rich.console import Console
    from rich.progress import track

    from bide_tools.battery.model import Hardware
    from bide_tools.compare import comparison
    from bide_tools.compare import plot as plotting
    from bide_tools.compare.methods import METHOD_COUNT
    from bide_tools.compare.report import report
    from bide_tools.flash.profiles import load_profile

    if change is not None and not math.isfinite(change):
        raise UsageError(f"--change {change}: expected a step in the field's unit, such as 0.1")
    share = None if loss is None else _parse_loss(loss)
    supply = Hardware(load_profile(board), battery)
    choices = comparison.Choices(limit, supply, field, source, readings, share, change)
    if plot:
        plotting.check(plot)
    loaded = flags.load_config(config)
    settings = loaded.settings(live=False, sensors=flags.sensors())
    console = Console(stderr=True)
    with flags.read(files, loaded) as recording:
        print(recording.summary(), file=sys.stderr)
        bar = partial(track, description="Comparing", total=METHOD_COUNT, console=console)
        shown = partial(bar, transient=True, disable=not console.is_terminal)
        found = comparison.compare(recording, settings, choices, shown)
    print(msgspec.json.encode(found).decode() if json else report(found))
    if plot:
        print(plotting.draw(found, plot), file=sys.stderr)


def _parse_loss(text: str) -> float:
    try:
        share = float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
    except ValueError:
        share = math.nan
    if not 0 <= share <= _MOST_LOSS:
        raise UsageError(f"--loss {text}: expected a share up to {_MOST_LOSS:.0%}, as 30% or 0.3")
    return share

"""bide battery"""

import sys
from pathlib import Path
from typing import Annotated

import typer

from bide.errors import UsageError
from bide_tools.cli.reading_options import Flags, with_flags

MOST_MAH = 999_999


@with_flags
def battery(
    board: Annotated[
        str, typer.Option(metavar="NAME", help="A board, such as esp32-c3, or a profile's file.")
    ],
    config: Annotated[Path, typer.Option(metavar="FILE", help="The node's file.")] = Path(
        "node.toml"
    ),
    query: Annotated[
        list[str] | None,
        typer.Option("--query", "-q", metavar="QUERY", help="One that reads the node. Give each."),
    ] = None,
    data: Annotated[
        list[str] | None,
        typer.Option(metavar="FILE", help="A recording of what the node would read."),
    ] = None,
    source: Annotated[
        str, typer.Option(metavar="GLOB", help="Of the recording; by default the fullest.")
    ] = "*",
    battery: Annotated[
        int, typer.Option(min=1, max=MOST_MAH, metavar="MAH", help="The battery's capacity.")
    ] = 2000,
    gateway: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="A gateway's configuration, for its settings."),
    ] = None,
    json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
    *,
    flags: Flags,
) -> None:
    """How long will a node last, where does its charge go, and what would help?"""
    import msgspec

    from bide_tools.battery.advice import advise
    from bide_tools.battery.estimate import estimate, report
    from bide_tools.battery.readings import Signals, recorded
    from bide_tools.battery.setup import load_setup
    from bide_tools.flash.profiles import load_profile

    if not data and (flags.every or source != "*"):
        raise UsageError("--every and --source describe --data; a node's period is in its file")
    loaded = flags.load_config(gateway)
    queries = {f"q{number}": text for number, text in enumerate(query or (), 1)}
    settings = loaded.settings(live=True, sensors=flags.sensors())
    setup = load_setup(config, load_profile(board), battery, queries, settings)
    signals = Signals()
    if data:
        with flags.read(data, loaded) as recording:
            print(recording.summary(), file=sys.stderr)
            signals = recorded(recording, source, setup.channels, setup.fields)
    found = estimate(setup, signals)
    found.advice = advise(setup, signals, found.days)
    print(msgspec.json.encode(found).decode() if json else report(found, setup, signals))

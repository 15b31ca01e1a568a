"""bide flink"""

import os
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

import typer

from bide.errors import UsageError


def flink(
    folders: Annotated[list[Path], typer.Argument(help="From `bide export --journal`.")],
    out: Annotated[Path, typer.Option(help="A folder for the results.")],
    checkpoints: Annotated[Path, typer.Option(help="A folder for Flink's checkpoints.")],
    query: Annotated[
        list[str] | None,
        typer.Option("--query", "-q", metavar="QUERY", help="May be repeated: q1, q2 and so on."),
    ] = None,
    config: Annotated[
        Path | None, typer.Option(help="For its plug-ins, and without -q its queries.")
    ] = None,
    follow: Annotated[bool, typer.Option("--follow", help="Go on as files appear.")] = False,
    resumed: Annotated[
        bool, typer.Option("--resumed", help="From a checkpoint: old files may be gone.")
    ] = False,
    shards: Annotated[int, typer.Option(min=1, max=4096, help="Keys for each gateway.")] = 16,
    keep: Annotated[str, typer.Option(help="How long late data can revise a window.")] = "7d",
    checkpoint_every: Annotated[str, typer.Option(help="Results appear at each.")] = "1m",
) -> None:
    """Answer queries over exported journals as a Flink job. Start it with `flink run`."""
    from bide.config import Config, load_config
    from bide_tools.flink.folders import check_folders
    from bide_tools.flink.keying import check_keyable

    queries = {f"q{number}": text for number, text in enumerate(query or (), 1)}
    loaded = load_config(config) if config else Config()
    if not (queries := queries or loaded.queries):
        raise UsageError("give a query with -q, or a --config that has some")
    for name, text in queries.items():
        check_keyable(name, text)
    keep_ms = _duration("--keep", keep, least="1h")
    checkpoint_every_ms = _duration("--checkpoint-every", checkpoint_every, least="100ms")
    check_folders(folders, from_the_start=not resumed)
    # Outside `flink run`, PyFlink would start a local cluster that listens on all addresses.
    if "PYFLINK_GATEWAY_PORT" not in os.environ or not find_spec("pyflink"):
        raise UsageError(
            "the queries and folders are fine. To run them, install the flink extra and put"
            " `flink run --pyModule bide_tools` in the place of `bide`"
        )
    from bide_tools.flink.job import run_job

    run_job(
        folders,
        queries,
        plugins=loaded.plugins,
        plugin_folder=config.parent if config else Path(),
        out=out,
        checkpoints=checkpoints,
        checkpoint_every_ms=checkpoint_every_ms,
        shards=shards,
        keep_ms=keep_ms,
        follow=follow,
    )


def _duration(option: str, text: str, least: str) -> int:
    from bide.core.times import named_duration, parse_duration

    duration_ms = named_duration(option, text)
    if duration_ms < parse_duration(least):
        raise UsageError(f"{option}: expected {least} or more")
    return duration_ms

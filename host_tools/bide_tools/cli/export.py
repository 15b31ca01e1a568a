"""bide export"""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from bide.errors import UsageError
from bide_tools.cli.gateway_options import USUAL_CONFIG


class Format(StrEnum):
    JSONL = "jsonl"
    CSV = "csv"
    INFLUX = "influx"


def export(
    config: Annotated[Path, typer.Option(help="The gateway's configuration.")] = USUAL_CONFIG,
    readings: Annotated[bool, typer.Option("--readings", help="Readings, not results.")] = False,
    format: Annotated[
        Format, typer.Option(case_sensitive=False, help="influx is InfluxDB's line protocol.")
    ] = Format.JSONL,
    journal: Annotated[
        Path | None, typer.Option(help="Write the journal to this folder, for `bide flink`.")
    ] = None,
    site: Annotated[str | None, typer.Option(help="With --journal: the sources' prefix.")] = None,
    every: Annotated[str | None, typer.Option(help="With --journal: go on, as in 1m.")] = None,
) -> None:
    """Print what a gateway has stored. It may be running."""
    import sqlite3

    from bide.config import load_config
    from bide.core.times import parse_zone
    from bide.service.store.failures import explain
    from bide.service.store.reader import StoreReader
    from bide_tools.cli.printing import print_results, print_samples

    if journal and (readings or format != Format.JSONL):
        raise UsageError("--journal goes with neither --readings nor --format")
    if not journal and (site, every) != (None, None):
        raise UsageError("--site and --every are for --journal")
    loaded = load_config(config)
    try:
        if journal:
            from bide_tools.flink.export import export_files

            export_files(loaded, journal, site, every)
            return
        with StoreReader.open(Path(loaded.store.path)) as store:
            if readings:
                print_samples(store.all_samples, format, parse_zone(loaded.timezone))
            else:
                print_results(store.all_results(), format)
    except sqlite3.Error as error:
        raise explain(error, loaded.store.path) from None

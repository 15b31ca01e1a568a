"""bide export"""

from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from bide.errors import UsageError
from bide_tools.cli.gateway_options import USUAL_CONFIG
from bide_tools.cli.past_options import FromOption, StoreOption, ToOption

if TYPE_CHECKING:
    from bide.config import Config


class Format(StrEnum):
    JSONL = "jsonl"
    CSV = "csv"
    INFLUX = "influx"


def export(
    config: StoreOption = USUAL_CONFIG,
    readings: Annotated[bool, typer.Option("--readings", help="Readings, not results.")] = False,
    format: Annotated[
        Format, typer.Option(case_sensitive=False, help="influx is InfluxDB's line protocol.")
    ] = Format.JSONL,
    journal: Annotated[
        Path | None, typer.Option(help="Write the journal to this folder, for `bide flink`.")
    ] = None,
    site: Annotated[str | None, typer.Option(help="With --journal: the sources' prefix.")] = None,
    every: Annotated[str | None, typer.Option(help="With --journal: go on, as in 1m.")] = None,
    start: FromOption = None,
    end: ToOption = None,
    source: Annotated[str | None, typer.Option(metavar="GLOB", help="Only these sources.")] = None,
    query: Annotated[
        str | None, typer.Option(metavar="NAME", help="Only its results, or the sources it reads.")
    ] = None,
) -> None:
    """Print what a gateway has stored. It may be running."""
    from bide.config import load_config
    from bide.core.times import parse_span, parse_zone
    from bide.service.history.opening import now_ms, open_store
    from bide.service.history.selections import Selection
    from bide_tools.cli.printing import print_results, print_samples

    has_filters = (start, end, source, query) != (None,) * 4
    if journal and (readings or format != Format.JSONL or has_filters):
        raise UsageError("--journal goes with neither --readings nor --format, nor with a filter")
    if not journal and (site, every) != (None, None):
        raise UsageError("--site and --every are for --journal")
    loaded = load_config(config)
    zone = parse_zone(loaded.timezone)
    if journal:
        _export_journal(loaded, journal, site, every)
        return
    span = parse_span(start, end, zone, now_ms())
    with open_store(loaded) as store:
        selection = Selection(store, loaded.settings(live=True), span, source, query)
        if readings:
            print_samples(selection.samples, selection.sources, format, zone)
        else:
            print_results(selection.results(), format)


def _export_journal(config: "Config", folder: Path, site: str | None, every: str | None) -> None:
    import sqlite3

    from bide.service.store.failures import explain
    from bide_tools.flink.export import export_files

    try:
        export_files(config, folder, site, every)
    except sqlite3.Error as error:
        raise explain(error, config.store.path) from None

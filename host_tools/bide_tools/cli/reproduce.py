"""bide reproduce"""

import signal
import sys
from pathlib import Path
from typing import Annotated

import typer

reproduce = typer.Typer(
    help="Rerun the experiments of the papers that Bide builds on.", no_args_is_help=True
)

Data = Annotated[
    Path | None,
    typer.Option(
        metavar="PATH",
        envvar="BIDE_DATA",
        help="The folder with the public data sets; by default ./data.",
    ),
]
Json = Annotated[bool, typer.Option("--json", help="Print the figures as JSON.")]
Out = Annotated[Path, typer.Option(metavar="DIR", help="Where to write tables and figures.")]


@reproduce.command()
def stopping(
    data: Data = None,
    out: Out = Path("reproduction/stopping"),
    json: Json = False,
) -> None:
    """When to close a window: DQM and DAQM against the baselines, and Bide's own accuracy."""
    import msgspec

    from bide_tools.reproduce import datasets, study
    from bide_tools.reproduce.stopping import figures
    from bide_tools.reproduce.stopping.experiments import experiments

    tables = study.run_and_save(experiments(datasets.load(data)), figures.draw, out)
    if json:
        print(msgspec.json.encode({name: table.rows for name, table in tables.items()}).decode())
    else:
        print(study.as_markdown(tables), end="")


@reproduce.command()
def selection(
    data: Data = None,
    seeds: Annotated[int, typer.Option(min=1, max=1000, help="How many to average over.")] = 10,
    first_seed: Annotated[int, typer.Option(min=0, help="Where the seeds start.")] = 0,
    out: Out = Path("reproduction/selection"),
    json: Json = False,
) -> None:
    """Which sensors to use: Bide's controller against AQuA-CEP and its baselines, and pacing."""
    from concurrent.futures import ProcessPoolExecutor

    import msgspec

    from bide.errors import UsageError
    from bide_tools.reproduce import datasets, study
    from bide_tools.reproduce.selection import figures, pacing, recordings
    from bide_tools.reproduce.selection.experiments import experiments, summary

    recorded = recordings.load(data)
    study.make_folder(out)
    try:
        # The JSON rows have no place for pacing.
        cases = [] if json else pacing.cases(datasets.load(data))
    except UsageError as error:
        cases = []
        print(f"Pacing is left out: {error}", file=sys.stderr)
    # The workers ignore Ctrl-C, so that only this process handles it.
    pool = ProcessPoolExecutor(initializer=signal.signal, initargs=(signal.SIGINT, signal.SIG_IGN))
    try:
        planned = experiments(recorded, range(first_seed, first_seed + seeds), cases, pool)
        tables = study.run_and_save(planned, figures.draw, out)
    finally:
        pool.shutdown(cancel_futures=True)
    if json:
        print("`energy` is modelled, in joules.", file=sys.stderr)
        print(msgspec.json.encode(summary(tables)).decode())
    else:
        print(study.as_markdown(tables), end="")


@reproduce.command()
def progressive(out: Out = Path("reproduction/progressive"), json: Json = False) -> None:
    """How much of a picture to fetch: delays when cameras send finer levels only on request."""
    import msgspec

    from bide_tools.reproduce import study
    from bide_tools.reproduce.progressive import figures
    from bide_tools.reproduce.progressive.experiments import experiments

    tables = study.run_and_save(experiments(), figures.draw, out)
    if json:
        counts = {row["method"]: row["max_stable_streams"] for row in tables["capacity"].rows}
        rows = {name: table.rows for name, table in tables.items()}
        print(msgspec.json.encode({"max_stable_streams": counts, **rows}).decode())
    else:
        print(study.as_markdown(tables), end="")

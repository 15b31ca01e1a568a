"""Runs a paper's experiments, and writes down what they give."""

import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.progress import Progress

from bide.errors import UsageError
from bide_tools.report import plotting
from bide_tools.report.tables import Row, Table

Step = Callable[[], Iterable[Row]]


@dataclass(frozen=True)
class Experiment:
    """A list of steps, whose rows together make one table."""

    name: str
    title: str
    steps: Sequence[Step]


def sweep(function: Callable[..., Iterable[Row]], *axes: Iterable[Any]) -> list[Step]:
    """A step for each combination of arguments."""
    return [partial(function, *arguments) for arguments in product(*axes)]


def run(experiments: Sequence[Experiment]) -> dict[str, Table]:
    console, tables = Console(stderr=True), {}
    shown = console.is_terminal
    with Progress(console=console, transient=True, redirect_stdout=False, disable=not shown) as bar:
        task = bar.add_task("", total=len(experiments))
        for number, experiment in enumerate(experiments, 1):
            bar.update(task, description=experiment.name)
            if not shown:
                console.out(f"{number}/{len(experiments)} {experiment.name}", highlight=False)
            rows: list[Row] = []
            for step in experiment.steps:
                rows += step()
                bar.advance(task, 1 / len(experiment.steps))
            tables[experiment.name] = Table(experiment.name, experiment.title, rows)
    return tables


def make_folder(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise UsageError(f"--out {folder}: cannot make the folder: {error.strerror}") from None


def as_markdown(tables: Mapping[str, Table]) -> str:
    return "\n".join(table.markdown() for table in tables.values())


def write_tables(tables: Mapping[str, Table], folder: Path) -> None:
    (folder / "tables.md").write_text(as_markdown(tables), encoding="utf-8")
    for name, table in tables.items():
        table.write_csv(folder / f"{name}.csv")


def run_and_save(
    experiments: Sequence[Experiment],
    draw: Callable[[dict[str, Table], Path], None],
    out: Path,
) -> dict[str, Table]:
    make_folder(out)
    tables = run(experiments)
    write_tables(tables, out)
    if plotting.can_draw():
        draw(tables, out)
        print(f"Wrote the tables and figures to {out}.", file=sys.stderr)
    else:
        print(f"Wrote the tables to {out}; {plotting.HOW_TO_GET_FIGURES}", file=sys.stderr)
    return tables

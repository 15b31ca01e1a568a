"""Writes a reproduction's tables and figures to its folder."""

import sys
from collections.abc import Callable, Sequence
from pathlib import Path

from bide_tools.report import plotting
from bide_tools.report.tables import Table
from bide_tools.reproduce import study


def run_and_save(
    experiments: Sequence[study.Experiment],
    draw: Callable[[dict[str, Table], Path], None],
    out: Path,
) -> dict[str, Table]:
    study.make_folder(out)
    tables = study.run(experiments)
    study.write_tables(tables, out)
    if plotting.can_draw():
        draw(tables, out)
        print(f"Wrote the tables and figures to {out}.", file=sys.stderr)
    else:
        print(f"Wrote the tables to {out}; {plotting.HOW_TO_GET_FIGURES}", file=sys.stderr)
    return tables

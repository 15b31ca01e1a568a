"""How long the command takes to start."""

import sys
import tempfile
from pathlib import Path

from bide_tools.bench.figures import compared
from bide_tools.bench.processes import BIDE, run
from bide_tools.report.tables import Table


def measure(rounds: int = 15) -> Table:
    commands = ([*BIDE, "--help"], [sys.executable, "-c", "pass"])
    with tempfile.TemporaryDirectory(prefix="bide-bench-") as folder:
        log = Path(folder, "log")
        costs = [[run("Python", command, log) for command in commands] for _ in range(rounds)]
    bide, baseline = map(min, zip(*costs, strict=True))
    title = (
        f"The least CPU time of {rounds} runs. The baseline is python -c pass."
        " Target: a ratio of at most 20."
    )
    return Table("start", title, [compared("bide --help", bide, baseline, 1, "ms")])

"""Whether ten times the rows take the same memory, and the same time for each."""

from bide_tools.bench.replay import CLOCK, replay
from bide_tools.report.tables import Table


def measure(rows: int = 1_000_000) -> Table:
    title = "The replay benchmark at two sizes. Target: the same memory, and cost a row."
    return Table("long-replay", title, replay(rows, [CLOCK]) + replay(10 * rows, [CLOCK]))

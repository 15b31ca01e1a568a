"""Whether ten times the rows take the same memory, and the same time for each."""

from bide_tools.bench.replay import row
from bide_tools.report.tables import Table


def measure(rows: int = 1_000_000) -> Table:
    title = "The replay benchmark at two sizes. Target: the same memory, and cost a row."
    return Table("long-replay", title, [row(rows), row(10 * rows)])

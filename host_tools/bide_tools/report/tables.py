"""An experiment's figures, as Markdown for people and as CSV or JSON for programs."""

import csv
import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

Cell = str | int | float
Row = dict[str, Cell]


@dataclass(frozen=True)
class Table:
    """Every row has the same keys. A figure that does not exist is NaN."""

    name: str
    title: str
    rows: list[Row]

    def where(self, **wanted: Cell) -> "Table":
        rows = [row for row in self.rows if wanted.items() <= row.items()]
        return Table(self.name, self.title, rows)

    def column(self, key: str) -> list[Cell]:
        return [row[key] for row in self.rows]

    def markdown(self) -> str:
        lines = aligned(
            [list(self.rows[0]), *(list(map(spell, row.values())) for row in self.rows)]
        )
        lines.insert(1, ["-" * len(cell) for cell in lines[0]])
        body = "".join(f"| {' | '.join(line)} |\n" for line in lines)
        return f"## {self.name}\n\n{self.title}\n\n{body}"

    def write_csv(self, path: Path) -> None:
        with path.open("w", encoding="utf-8", newline="") as file:
            writer = csv.DictWriter(file, list(self.rows[0]), lineterminator="\n")
            writer.writeheader()
            writer.writerows(self.rows)


def aligned(lines: Sequence[Sequence[str]]) -> list[list[str]]:
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return [list(map(str.ljust, line, widths)) for line in lines]


def spell(cell: Cell) -> str:
    if isinstance(cell, str):
        return cell
    if math.isnan(cell):
        return "-"
    return f"{cell:,.0f}" if abs(cell) >= 1000 or isinstance(cell, int) else f"{cell:.3g}"


def format_value(value: float | None, digits: int = 6) -> str:
    if value is None or isinstance(value, bool):
        return {None: "-", True: "true", False: "false"}[value]
    return f"{value:.0f}" if 10**digits <= abs(value) < 1e15 else f"{value:.{digits}g}"

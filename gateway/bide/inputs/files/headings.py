"""What a table's headings say of its fields: their units, and further names that they answer to."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from bide.inputs.files.columns import Columns
from bide.inputs.files.grid import Grid
from bide.inputs.names import keyword, printable
from bide.inputs.problems import listed
from bide.inputs.units import Conversion, common_name, conversion, known_unit, split_unit


class Alias(NamedTuple):
    """A further name for a column. "Temp (°F)" also answers to "temperature", in °C."""

    name: str
    column: str
    conversion: Conversion


def stated_unit(grid: Grid, columns: Columns, at: int) -> str:
    """The unit in a column's heading or in the row below it, or else an empty string."""
    name, below = columns.names[at], printable("".join(grid.units[at : at + 1]))
    return split_unit(name)[1] or columns.known.units.get(name) or known_unit(below) or below


def find_aliases(grid: Grid, columns: Columns, units: dict[str, str]) -> list[Alias]:
    """`units` has each column of values, by name."""
    aliases: dict[str, Alias] = {}
    # Beside temp_b, the last letter of temp_c is no unit.
    unlettered = {name: unit for name, unit in units.items() if name[:-1] + "b" not in units}
    joined = list(_joined(grid, columns, units))
    if joined:
        names = listed([alias.name for alias in joined])
        grid.intake.warn(f"the heading has two rows; joined, they give the fields {names}.")
    for alias in (*_short_names(unlettered), *_common_names(unlettered), *joined):
        if alias.name not in columns.names.values():
            aliases.setdefault(alias.name, alias)
    return list(aliases.values())


def _short_names(units: dict[str, str]) -> Iterator[Alias]:
    splits = {name: split_unit(name) for name in units}
    counts = Counter(splits.values())
    for name, (short, unit) in splits.items():
        if unit and counts[short, unit] == 1:
            yield Alias(short, name, conversion(short, unit))


def _common_names(units: dict[str, str]) -> Iterator[Alias]:
    """Where two columns hold temperatures, neither is the temperature."""
    common = {name: common_name(split_unit(name)[0], unit) for name, unit in units.items()}
    counts = Counter(common.values())
    for name, alias in common.items():
        if alias and counts[alias] == 1:
            yield Alias(alias, name, conversion(alias, units[name]))


def _joined(grid: Grid, columns: Columns, units: dict[str, str]) -> Iterator[Alias]:
    """A heading may take two rows, as "Hi" above "Temp" does."""
    for at, upper in enumerate(grid.above_header):
        if keyword(upper) and at in columns.values and grid.header:
            name, joined = columns.names[at], printable(f"{upper} {grid.header[at]}")
            yield Alias(keyword(joined), name, Conversion(units[name]))

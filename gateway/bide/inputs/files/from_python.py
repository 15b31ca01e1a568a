"""Writes readings given in Python to a JSON Lines or CSV file, for the file readers to read."""

import json
import sys
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from datetime import date
from decimal import Decimal
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy

from bide.errors import UsageError
from bide.inputs.files.options import ReadOptions

if TYPE_CHECKING:
    import pandas

Readings: TypeAlias = "pandas.DataFrame | Iterable[Mapping[str, Any] | Sequence[Any]]"

_LONG_ROW = ("time", "source", "field", "value")


def write_readings(readings: Readings, path: Path, options: ReadOptions) -> ReadOptions:
    """Write the file, and return the options with which to read it."""
    # pandas is optional. A caller who passes a data frame has imported it already.
    if "pandas" in sys.modules:
        import pandas

        if isinstance(readings, pandas.DataFrame | pandas.Series):
            return _write_frame(pandas.DataFrame(readings), path, options)
    if isinstance(readings, Mapping) or not isinstance(readings, Iterable):
        raise UsageError("readings: expected a DataFrame, a list of dicts or tuples, or a path")
    with path.open("w", encoding="utf-8") as file:
        for number, row in enumerate(readings, 1):
            try:
                print(json.dumps(_record(row, options.columns), default=_plain), file=file)
            except (TypeError, ValueError) as error:
                raise UsageError(f"readings, line {number}: {error}") from None
    return replace(options, columns=(), encoding="utf-8")


def _write_frame(frame: "pandas.DataFrame", path: Path, options: ReadOptions) -> ReadOptions:
    import pandas

    if frame.columns.nlevels > 1:
        raise UsageError("readings: the columns have several levels; stack() the one of sources")
    if isinstance(frame.index, pandas.PeriodIndex):
        frame = frame.to_timestamp()
    levels = [frame.index.get_level_values(level) for level in range(frame.index.nlevels)]
    for level in levels:
        name = level.name or ("time" if level.inferred_type.startswith("date") else None)
        # An index with neither a name nor times only numbers the rows.
        if name is not None and name not in frame.columns:
            frame = frame.assign(**{str(name): level})
    times = [str(name) for name, kind in frame.dtypes.items() if kind.kind == "M"]
    if len(times) == 1 and not (options.time_column or options.columns):
        options = replace(options, time_column=times[0])
    frame.to_csv(path, index=False)
    return replace(options, separator=",", decimal=".", encoding="utf-8")


def _record(row: object, columns: Sequence[str]) -> dict[str, object]:
    if isinstance(row, Mapping):
        return dict(row)
    if isinstance(row, str | bytes) or not isinstance(row, Sequence | numpy.ndarray):
        raise TypeError(f"expected a dict or a tuple, got {type(row).__name__}")
    if not columns and len(row) == 3 and isinstance(row[2], Mapping):
        return {**row[2], "time": row[0], "source": row[1]}
    names = columns or getattr(row, "_fields", _LONG_ROW)
    if len(row) != len(names):
        raise ValueError(
            f"expected ({', '.join(names)}), got {len(row)} items; name them with columns="
        )
    return {name: item for name, item in zip(names, row, strict=True) if name != "-"}


def _plain(value: object) -> object:
    if str(value) in ("NaT", "<NA>"):
        return None
    if isinstance(value, date):
        return value.isoformat()
    if isinstance(value, numpy.datetime64):
        return str(value)
    if isinstance(value, numpy.generic):
        return value.item()
    if isinstance(value, Decimal):
        return float(value)
    raise TypeError(f"cannot read {type(value).__name__} as a number, a time or text")

"""Queries from Python: readings or a data frame in, results out."""

import os
import re
import warnings
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack
from datetime import date, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING
from zoneinfo import ZoneInfo

import msgspec

from bide.config import Config, load_config
from bide.config.validation import convert
from bide.core.presets import Preset
from bide.core.times import parse_duration, parse_zone
from bide.errors import UsageError, suggest
from bide.inputs.files.from_python import Readings, write_readings
from bide.inputs.files.options import read_sign
from bide.inputs.recording import ReadOptions, Recording, open_recording
from bide.past.query import Past
from bide.plugins import collect_failures, register_function, register_operator
from bide.query.parser import parse
from bide.records import Result
from bide.replay import Replay
from bide.service.history.exports import replay_export
from bide.service.history.opening import open_past

if TYPE_CHECKING:
    import pandas

__all__ = [
    "Result",
    "Results",
    "UsageError",
    "register_function",
    "register_operator",
    "run_history",
    "run_query",
]

# The file readers' messages name flags of `bide replay`. These are run_query's words for them.
_ARGUMENTS = {
    "--tz": "zone=",
    "--missing": "missing=",
    "--columns": "columns=",
    "--time-column": "time_column=",
    "--source-column": "source_column=",
    "--date-order": "date_order=",
    "--time-format": "time_format=",
    "--decimal": "decimal=",
    "--separator": "separator=",
    "--encoding": "encoding=",
    "--sheet": "sheet=",
}


class Results(list[Result]):
    """The list that run_query and run_history return. `summary` says what was left out."""

    def __init__(self, results: Iterable[Result], summary: str, zone: str) -> None:
        super().__init__(results)
        self.summary = summary
        self._zone = zone

    def to_frame(self) -> "pandas.DataFrame":
        """A row for each result, with a column for each tag. A null is NaN; true is 1."""
        import pandas

        names = [name for name in Result.__struct_fields__ if name != "tags"]
        frame = pandas.DataFrame({name: [getattr(each, name) for each in self] for name in names})
        for name in ("start", "end"):
            times = pandas.to_datetime(frame[name], format="ISO8601", utc=True)
            frame[name] = times.dt.tz_convert(parse_zone(self._zone))
        for key in dict.fromkeys(key for each in self for key in each.tags or ()):
            frame[f"tag_{key}" if key in frame else key] = [
                (each.tags or {}).get(key) for each in self
            ]
        return frame.astype({"value": float, "margin": float})


def run_query(
    readings: "Readings | str | os.PathLike[str]",
    query: str | Sequence[str] | Mapping[str, str],
    *,
    every: str | timedelta | None = None,
    zone: str | ZoneInfo | None = None,
    sensors: Mapping[str, str | Mapping[str, object]] | None = None,
    config: str | os.PathLike[str] | None = None,
    missing: Iterable[str | float] = (),
    columns: str | Sequence[str] = (),
    time_column: str | None = None,
    source_column: str | None = None,
    date_order: str | None = None,
    time_format: str | None = None,
    decimal: str | None = None,
    separator: str | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
) -> Results:
    """Answer queries over recorded readings. The options are those of `bide replay`.

    `readings` is a pandas DataFrame, an iterable of dicts or tuples, or the path of a file.
    `query` is one query, a list of them (q1, q2 and so on), or a mapping from their names.
    Raises UsageError for a mistake in any of these. Warns if readings were left out, if a rule
    is probably mistaken, or if a registered function or operator failed.
    """
    loaded = load_config(Path(config)) if config else Config()
    loaded = msgspec.structs.replace(loaded, timezone=str(zone or loaded.timezone))
    if isinstance(every, timedelta):
        every = f"{every // timedelta(milliseconds=1)}ms"
    if isinstance(columns, str):
        columns = [name.strip() for name in columns.split(",")]
    settings = loaded.settings(live=False, sensors=_presets(sensors or {}))
    queries = _named(query)
    for name, text in queries.items():
        parse(text, name)
    options = ReadOptions(
        zone=parse_zone(loaded.timezone),
        every_ms=None if every is None else parse_duration(str(every)),
        missing=tuple(map(str, [missing] if isinstance(missing, str | float | int) else missing)),
        columns=tuple(columns),
        time_column=time_column,
        source_column=source_column,
        date_order=date_order,
        time_format=time_format,
        decimal=read_sign(decimal),
        separator=read_sign(separator),
        encoding=encoding,
        sheet=sheet,
        sources=loaded.sources,
        aliases=loaded.aliases,
    )
    recording, summary = _open(readings, options)
    with recording, ExitStack() as stack:
        for field in {name.lower() for name in sensors or ()} - recording.fields:
            hint = suggest(field, recording.fields)
            raise UsageError(f"sensors: there is no field {field!r}; {hint}")
        run: Past | Replay
        if recording.export:
            screening = Config(presets=loaded.presets).settings(False, _presets(sensors or {}))
            run = stack.enter_context(replay_export(recording, queries, settings, screening))
        else:
            run = Replay(recording.descriptions.values(), recording.in_bulk(), queries, settings)
        for warning in run.warnings:
            warnings.warn(str(warning), stacklevel=2)
        if "\n" in summary or not summary.endswith("skipped 0."):
            warnings.warn(summary, stacklevel=2)
        with collect_failures() as failures:
            results = Results(run, summary, loaded.timezone)
    for failure in failures.values():
        warnings.warn(failure, stacklevel=2)
    return results


def run_history(
    config: str | os.PathLike[str],
    query: str | Sequence[str] | Mapping[str, str],
    *,
    start: str | date | timedelta | None = None,
    end: str | date | timedelta | None = None,
) -> Results:
    """Answer queries over [start, end) of a gateway's store, as `bide history` does.

    `config` is the path of the gateway's configuration. The gateway may be running. `query` is as
    for run_query, but may also name one of the gateway's queries. A time is a date, a datetime, a
    timedelta for an age, or a text such as "7d". One without a zone is in the configured zone.
    Warns if readings were pruned, or if nodes' summaries could not give an exact answer.
    """
    loaded = load_config(Path(config))
    span = _time_text("start", start), _time_text("end", end)
    with open_past(loaded, _named(query), *span) as past, collect_failures() as failures:
        results = Results(past, "", loaded.timezone)
        results.summary = "\n".join(past.notes)
    for warning in (*map(str, past.warnings), *past.notes, *failures.values()):
        warnings.warn(warning, stacklevel=2)
    return results


def _time_text(argument: str, time: object) -> str | None:
    if isinstance(time, date):
        return time.isoformat()
    if isinstance(time, timedelta):
        return f"{time // timedelta(milliseconds=1)}ms"
    if time is None or isinstance(time, str):
        return time
    raise UsageError(
        f"{argument}: expected a date, a datetime, a timedelta or a text, got {time!r}"
    )


def _presets(sensors: object) -> dict[str, str | Preset]:
    """Each field has the name of a preset, or the keys of a [presets] table."""
    usage = "expected a dict such as {'temperature': 'ds18b20', 'level': {'min': 0}}"
    if not isinstance(sensors, Mapping):
        raise UsageError(f"sensors: {usage}")
    presets: dict[str, str | Preset] = {}
    for field, preset in sensors.items():
        if not isinstance(field, str) or not isinstance(preset, str | Mapping):
            raise UsageError(f"sensors: {usage}, but got {field!r}: {preset!r}")
        if isinstance(preset, str):
            presets[field] = preset
        else:
            presets[field] = convert(dict(preset), Preset, f"sensors.{field}")
    return presets


def _named(query: str | Sequence[str] | Mapping[str, str]) -> Mapping[str, str]:
    if not isinstance(query, Mapping):
        texts = query if isinstance(query, Iterable) and not isinstance(query, str) else [query]
        query = {f"q{number}": text for number, text in enumerate(texts, 1)}
    if not query:
        raise UsageError("query: give at least one")
    for text in query.values():
        if not isinstance(text, str):
            raise UsageError(f"query: expected the text of a query, but got {text!r}")
    return query


def _open(
    readings: "Readings | str | os.PathLike[str]", options: ReadOptions
) -> tuple[Recording, str]:
    """Python objects are written to a file first, so that they are read exactly as files are."""
    with TemporaryDirectory(prefix="bide-") as folder:
        try:
            if isinstance(readings, str | os.PathLike):
                path = Path(readings)
            else:
                path = Path(folder, "readings")
                options = write_readings(readings, path, options)
            recording = open_recording([path], options)
        except UsageError as error:
            raise UsageError(_in_terms_of_python(str(error), folder)) from None
        return recording, _in_terms_of_python(recording.summary(), folder)


def _in_terms_of_python(message: str, folder: str) -> str:
    message = message.replace(folder + os.sep, "")
    # A flag may be followed by its value, or by the rest of the sentence.
    flags = r"(--[a-z-]+)(?:=| (?!picks|must|names|with)|)"
    return re.sub(flags, lambda flag: _ARGUMENTS.get(flag[1], flag[0]), message)

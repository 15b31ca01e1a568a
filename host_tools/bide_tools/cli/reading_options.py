"""The options of every command that reads recorded files."""

import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import wraps
from inspect import Signature, signature
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from bide.core.times import parse_duration, parse_zone
from bide.errors import UsageError, suggest

if TYPE_CHECKING:
    from bide.config import Config
    from bide.inputs.recording import ReadOptions, Recording

# Shorter input is read too quickly for a progress bar to be of use.
_LONG_BYTES = 1_000_000


def _option(metavar: str, text: str) -> object:
    return typer.Option(
        metavar=metavar, help=text, rich_help_panel="Reading files", show_default=False
    )


Files = Annotated[
    list[str],
    typer.Argument(
        metavar="FILE...",
        help="CSV, Excel, JSON, logs, MQTT captures or InfluxDB exports; - is standard input.",
        show_default=False,
    ),
]


@dataclass(frozen=True)
class Flags:
    """The command-line options that say how to read a file."""

    sensor: Annotated[
        list[str] | None,
        typer.Option(metavar="FIELD=PRESET", help="Screen a field, as in temperature=ds18b20."),
    ] = None
    every: Annotated[
        str | None, _option("30s", "How often each source reports. Inferred if left out.")
    ] = None
    tz: Annotated[
        str | None, _option("ZONE", "For windows, and times without a zone. UTC by default.")
    ] = None
    missing: Annotated[
        list[str] | None, _option("VALUE", "Stands for no reading. May be repeated.")
    ] = None
    columns: Annotated[str | None, _option("a,b,c", "Names for the columns; - leaves one out.")] = (
        None
    )
    time_column: Annotated[
        str | None, _option("NAME", "The column or JSON path that holds the time.")
    ] = None
    source_column: Annotated[
        str | None, _option("NAME", "The column, path or tag that names sources.")
    ] = None
    date_order: Annotated[str | None, _option("dmy|mdy|ymd", "How to read 03/04/25.")] = None
    time_format: Annotated[
        str | None, _option("FORMAT", "s, ms, us, ns, excel, or a strptime pattern.")
    ] = None
    decimal: Annotated[str | None, _option("point|comma", "How to read 1,234.")] = None
    separator: Annotated[
        str | None, _option("SIGN", "What lies between cells: tab, space or a sign.")
    ] = None
    encoding: Annotated[
        str | None, _option("NAME", "For text that is neither Unicode nor Latin-1.")
    ] = None

    sheet: Annotated[
        str | None, _option("NAME", "The sheet to read, if a workbook has several.")
    ] = None

    def sensors(self) -> dict[str, str]:
        sensors = {}
        for choice in self.sensor or ():
            field, _, preset = choice.rpartition("=")
            if not field or not preset:
                raise UsageError(
                    f"--sensor {choice}: expected FIELD=PRESET, as in temperature=ds18b20"
                )
            sensors[field.strip().lower()] = preset.strip()
        return sensors

    def load_config(self, path: Path | None) -> "Config":
        from msgspec.structs import replace

        from bide.config import Config, load_config

        loaded = load_config(path) if path else Config()
        return replace(loaded, timezone=self.tz or loaded.timezone)

    def read(self, files: Sequence[str], config: "Config") -> "Recording":
        from bide.inputs.files.options import ReadOptions, read_sign

        columns = self.columns.split(",") if self.columns else ()
        options = ReadOptions(
            zone=parse_zone(config.timezone),
            every_ms=None if self.every is None else parse_duration(self.every),
            missing=tuple(self.missing or ()),
            columns=tuple(name.strip() or "-" for name in columns),
            time_column=self.time_column,
            source_column=self.source_column,
            date_order=self.date_order and self.date_order.lower(),
            time_format=self.time_format,
            decimal=read_sign(self.decimal),
            separator=read_sign(self.separator),
            encoding=self.encoding,
            sheet=self.sheet,
            sources=config.sources,
            aliases=config.aliases,
        )
        recording = _open_with_progress(files, options)
        for field in self.sensors().keys() - recording.fields:
            recording.close()
            hint = suggest(field, recording.fields)
            raise UsageError(f"--sensor: there is no field {field!r}; {hint}")
        return recording


def with_flags(command: Callable[..., None]) -> Callable[..., None]:
    """Show Typer an option for each of Flags' fields, in place of the command's `flags`."""
    shared = signature(Flags).parameters
    own = [each for each in signature(command).parameters.values() if each.name != "flags"]

    @wraps(command)
    def spread(**given: Any) -> None:
        flags = Flags(**{name: given.pop(name) for name in shared})
        command(flags=flags, **given)

    parameters = [*own, *shared.values()]
    vars(spread)["__signature__"] = Signature(parameters)
    spread.__annotations__ = {each.name: each.annotation for each in parameters}
    return spread


def _open_with_progress(files: Sequence[str], options: "ReadOptions") -> "Recording":
    from bide.inputs.recording import open_recording

    if not sys.stderr.isatty():
        return open_recording(files, options)
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task("Reading", visible=False)

        def show(done: int, total: int) -> None:
            bar.update(task, completed=done, total=total, visible=total >= _LONG_BYTES)

        return open_recording(files, options, show)

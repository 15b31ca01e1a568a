"""bide camera list|snapshot"""

import re
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from bide.core.text import printable
from bide.errors import UsageError
from bide_tools.cli.gateway_options import ConfigOption, JsonOption, UrlOption, find_gateway

if TYPE_CHECKING:
    from bide.service.cameras.shapes import CameraStatus

camera = typer.Typer(help="See the cameras of a running gateway.", no_args_is_help=True)

_HEAD = ("camera", "picture", "every", "frames", "shed", "delay", "bytes", "saving", "sees")


@camera.command("list")
def list_cameras(
    config: ConfigOption = None, url: UrlOption = None, json: JsonOption = False
) -> None:
    """Show each camera, what it sees, and its bytes against whole frames."""
    from bide_tools.cli.printing import print_table
    from bide_tools.cli.status_report import print_json

    cameras = find_gateway(config, url).cameras()
    if json:
        print_json(cameras)
    elif cameras:
        print_table(_HEAD, map(_row, cameras))
    else:
        print("No camera has been heard yet.", file=sys.stderr)
    for each in cameras:
        if each.problem:
            print(f"bide: warning: {printable(f'{each.name}: {each.problem}')}", file=sys.stderr)


@camera.command()
def snapshot(
    name: Annotated[str, typer.Argument(metavar="CAMERA", help="The camera's name.")],
    out: Annotated[
        Path | None,
        typer.Option("--out", "-o", help="The JPEG to write, or - for standard output."),
    ] = None,
    config: ConfigOption = None,
    url: UrlOption = None,
) -> None:
    """Take a fresh picture in full detail. Its file is named after the camera and the time."""
    from bide.core.times import to_datetime

    picture = find_gateway(config, url).snapshot(name)
    if str(out) == "-":
        sys.stdout.buffer.write(picture.jpeg)
        return
    if out is None or out.is_dir():
        stem = re.sub(r"\W+", "-", name).strip("-") or "camera"
        out = (out or Path()) / f"{stem}-{to_datetime(picture.time_ms):%Y%m%dT%H%M%SZ}.jpg"
    try:
        out.write_bytes(picture.jpeg)
    except OSError as error:
        raise UsageError(f"cannot write {out}: {error.strerror}") from None
    print(out)


def _row(status: "CameraStatus") -> tuple[str, ...]:
    from bide.core.times import describe_duration

    sent = status.bytes_up + status.bytes_down
    values = (f"{field} {value:g}" for field, value in status.values.items() if value)
    return (
        printable(status.name),
        f"{status.width}×{status.height} {status.format}" if status.width else "-",
        describe_duration(status.every_ms) if status.every_ms else "-",
        f"{status.frames:,}",
        f"{status.shed:,}",
        f"{status.delay_ms:,} ms",
        f"{sent:,}",
        f"{status.bytes_jpeg / sent:.1f}×" if status.frames and sent else "-",
        printable(", ".join(values)) or "-",
    )

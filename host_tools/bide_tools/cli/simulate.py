"""bide simulate"""

import re
import sys
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from bide.core.text import counted
from bide.errors import UsageError

if TYPE_CHECKING:
    from bide_tools.simulate.camera import CameraCosts

simulate = typer.Typer(
    help="Run the real node and gateway code, with no hardware and no network.",
    no_args_is_help=True,
)

_LARGEST = 1920 * 1080
_SMALLEST_SIDE = 16


@simulate.command()
def camera(
    video: Annotated[Path, typer.Argument(help="A file that OpenCV can play.")],
    size: Annotated[str, typer.Option(help="The sensor's width and height.")] = "640x480",
    save: Annotated[
        Path | None, typer.Option(help="Write the gateway's picture of each frame to this folder.")
    ] = None,
    config: Annotated[
        Path | None, typer.Option(help="Take [cameras] from this file; the camera is 'camera'.")
    ] = None,
    levels: Annotated[int | None, typer.Option(help="The node's levels, 2 to 8.")] = None,
    division: Annotated[str | None, typer.Option(help="additive or independent.")] = None,
    grey: Annotated[bool, typer.Option("--grey", help="Capture raw grey, not JPEG.")] = False,
    resolution: Annotated[
        int | None, typer.Option(min=1, help="Fetch whole frames at least this wide.")
    ] = None,
    frames: Annotated[int | None, typer.Option(min=1, help="Stop after so many.")] = None,
    recall: Annotated[
        int,
        typer.Option(min=0, metavar="N", help="Compare HOG on both pictures of every Nth frame."),
    ] = 0,
    json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
) -> None:
    """Play a video through a camera node, and count the bytes against plain JPEG."""
    import msgspec

    from bide.config import Config, load_config
    from bide.vision.extra import require_vision

    require_vision()
    from bide_tools.simulate.camera import simulate as run
    from bide_tools.simulate.video import read_video

    loaded = load_config(config) if config else Config()
    pictures, every_ms = read_video(video, _parse_size(size))
    if note := loaded.cameras.privacy_note("camera"):
        print(f"bide: {note}", file=sys.stderr)
    given = {"levels": levels, "division": division, "format": "grey" if grey else None}
    settings = {key: value for key, value in given.items() if value is not None}
    if save:
        try:
            save.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise UsageError(f"--save: cannot make the folder {save}: {error.strerror}") from None
    costs = run(
        islice(pictures, frames),
        settings | {"every_ms": every_ms},
        loaded.cameras,
        Path(loaded.store.path).parent,
        least_width=resolution,
        save=save,
        recall_every=recall,
    )
    print(msgspec.json.encode(costs).decode() if json else _describe(costs))


def _parse_size(text: str) -> tuple[int, int]:
    match = re.fullmatch(r"\s*([0-9]{1,4})\s*[xX×]\s*([0-9]{1,4})\s*", text)
    width, height = (int(match[1]), int(match[2])) if match else (0, 0)
    if min(width, height) < _SMALLEST_SIDE or width * height > _LARGEST:
        raise UsageError(
            f"--size: expected one like 640x480, from 16x16 to 1920x1080; got {text!r}"
        )
    return width, height


def _describe(costs: "CameraCosts") -> str:
    def cost(label: str, count: int) -> str:
        saving = f"{costs.bytes_jpeg / count:.1f} times fewer" if count else "nothing moved"
        return f"{label:<22}{count:>14,} bytes   {saving}"

    seen = ", ".join(f"{field} in {count:,}" for field, count in costs.frames_with.items())
    lines = [
        f"{counted(costs.frames, 'frame')}: {seen}",
        f"{'every JPEG':<22}{costs.bytes_jpeg:>14,} bytes",
        cost("JPEGs with motion", costs.bytes_gated),
        cost("Bide, both directions", costs.bytes_sent),
    ]
    lines += [
        f"HOG found {each.found_again:,} of {each.detections:,} again, above weight {each.weight}"
        for each in costs.recall
    ]
    return "\n".join(lines)

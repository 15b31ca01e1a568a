"""bide flash"""

from pathlib import Path
from typing import Annotated

import typer

from bide.errors import UsageError

_TELOSB = "telosb"


def flash(
    board: Annotated[
        str,
        typer.Option(
            metavar="NAME",
            help="esp32, esp32-s3, esp32-c3, esp32-cam, pico-w, telosb, or a profile's TOML file.",
        ),
    ],
    config: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The node's; node.toml by default.")
    ] = None,
    port: Annotated[
        str | None, typer.Option(metavar="P", help="By default the only USB serial port.")
    ] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Write the files here, and not to a board.")
    ] = None,
    image: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="MicroPython's .bin. The board's files are kept."),
    ] = None,
    erase: Annotated[
        bool, typer.Option("--erase", help="With --image: erase the whole flash, files and all.")
    ] = False,
    wait: Annotated[
        float,
        typer.Option(min=0, metavar="SECONDS", help="For the first frame. 0 contacts no broker."),
    ] = 60,
    revoke: Annotated[
        bool, typer.Option("--revoke", help="Only take this node's login away.")
    ] = False,
) -> None:
    """Make a board a node: compile, copy what has changed, and wait for its first frame."""
    from bide_tools.flash.broker_access import revoke_login
    from bide_tools.flash.extra import require
    from bide_tools.flash.node_file import USUAL_FILE
    from bide_tools.flash.profiles import load_profile

    if out and (port or image):
        raise UsageError("--out uses no board; leave out --port and --image")
    if erase and not image:
        raise UsageError("--erase removes MicroPython too, so give --image as well")
    if board.lower() == _TELOSB:
        from bide_tools.flash.telosb.deploy import flash_telosb

        if image or revoke:
            raise UsageError("a TelosB has no use for --image or --revoke")
        flash_telosb(config, port, out, wait)
        return
    profile = load_profile(board, others=(_TELOSB,))
    if revoke:
        if out or port or image:
            raise UsageError("--revoke uses no board; leave out --port, --image and --out")
        print(f"Revoked the login of {revoke_login(config or USUAL_FILE)}.")
        return
    config = config or (USUAL_FILE if USUAL_FILE.exists() else None)
    if out:
        from bide_tools.flash.folder import to_folder

        to_folder(profile, config, out)
    else:
        require("mpremote", *(["esptool"] if image else []))
        from bide_tools.flash.deploy import to_board

        to_board(profile, config, port, image, wait, erase)

"""The steps of `bide flash`, in order. Every check runs before the board is changed."""

import sys
from functools import partial
from pathlib import Path

from rich.console import Console
from rich.progress import track

from bide.errors import UsageError
from bide_tools.flash.bundle import Bundle, build, describe, warn_of_size
from bide_tools.flash.compatibility import check_compatibility
from bide_tools.flash.copying import Changes, copy_changes
from bide_tools.flash.device import Device
from bide_tools.flash.first_frame import check_login, restart_and_wait
from bide_tools.flash.image import read_image, write_image
from bide_tools.flash.keys import tell_of_key, with_key
from bide_tools.flash.node import Node, load_node, tell_of_life
from bide_tools.flash.node_file import USUAL_FILE
from bide_tools.flash.ports import find_port, other_ports, returned_port
from bide_tools.flash.profiles import Profile


def to_board(
    board: Profile,
    config: Path | None,
    port: str | None,
    image: Path | None,
    wait_seconds: float,
    erase: bool = False,
) -> None:
    micropython = read_image(image, board) if image else None
    node = with_key(load_node(config, board), config) if config else None
    bundle = build(node) if node else {}
    port = find_port(port)
    if node is None or config is None:
        raise UsageError(
            f"there is no {USUAL_FILE} here: name the node's file with --config. "
            "For an example to edit, pass --out DIR"
        )
    warn_of_size(node, bundle)
    _warn_of_loopback(node)
    access = node.access if wait_seconds else None
    if access:
        check_login(access)
    if micropython:
        others = other_ports(port)
        written = write_image(micropython, port, board, erase)
        print(written.outcome, flush=True)
        if written.has_native_usb:
            port = returned_port(others)
    # The original ESP32 is the only one of these chips that has no USB of its own.
    with Device(port, board.chip.startswith("esp"), may_need_dtr=board.chip != "esp32") as device:
        for note in check_compatibility(device, node, bundle):
            print(note, file=sys.stderr)
        console = Console(stderr=True)
        bar = partial(track, console=console, transient=True, disable=not console.is_terminal)
        _report(copy_changes(device, bundle, partial(bar, description="Copying")), bundle)
        tell_of_key(node, config)
        tell_of_life(node)
        if access:
            print(restart_and_wait(device, node, access, wait_seconds))
        else:
            device.restart()
            print(f"Started {node.name}, without waiting for a frame.")


def _warn_of_loopback(node: Node) -> None:
    if node.access and node.access.address.is_loopback:
        host = node.access.address.host
        print(f"To a board, {host} is the board itself. Check [broker] url.", file=sys.stderr)


def _report(changes: Changes, bundle: Bundle) -> None:
    for path, new_path in changes.set_aside.items():
        print(f"/{path} was in the way, and is now /{new_path}.")
    removed = f" and removed {len(changes.removed)}" if changes.removed else ""
    print(f"Copied {len(changes.copied)}{removed}, and verified {describe(bundle)}.", flush=True)

"""The steps of `bide flash --out`, which need only the compiler."""

import sys
from pathlib import Path

from bide.errors import UsageError
from bide.service.secret_files import write_secret
from bide_tools.flash.bundle import build, describe, warn_of_size, write_folder
from bide_tools.flash.keys import tell_of_key, with_key
from bide_tools.flash.node import load_node, tell_of_life
from bide_tools.flash.node_file import USUAL_FILE
from bide_tools.flash.profiles import Profile

_EXAMPLE_HEAD = """\
name = "example/1"
{timing}

[wifi]
ssid = "your network"
password = "your password"

[broker]
url = "mqtt://192.0.2.1:1883"  # the gateway's machine, as the node reaches it
# gateway = "bide.toml"        # if Bide runs the broker, for a login of the node's own

"""
_EXAMPLE_SENSOR = """\
[[sensors]]
driver = "ds18b20"
pin = 4
"""
_EXAMPLE_CAMERA = """\
[camera]
size = "VGA"
"""


def to_folder(board: Profile, config: Path | None, folder: Path) -> None:
    if config is None:
        config = folder / USUAL_FILE
        _write_example(board, config)
    node = with_key(load_node(config, board), config)
    bundle = build(node)
    warn_of_size(node, bundle)
    write_folder(bundle, folder)
    print(f"Wrote {node.name} to {folder}: {describe(bundle)}.")
    tell_of_key(node, config)
    tell_of_life(node)


def _write_example(board: Profile, file: Path) -> None:
    """Write an example node file. An existing one may have been edited, so it is kept."""
    try:
        if not file.exists():
            file.parent.mkdir(parents=True, exist_ok=True)
            write_secret(file, _example_for(board).encode())
            print(f"No --config, so using an example. Edit {file}.", file=sys.stderr)
    except OSError as error:
        raise UsageError(f"--out: cannot write {file}: {error.strerror}") from None


def _example_for(board: Profile) -> str:
    # A board whose camera takes all its analogue pins is most likely wanted as a camera.
    if board.limits.camera and not board.pins.adc:
        return _EXAMPLE_HEAD.format(timing='every = "500ms"') + _EXAMPLE_CAMERA
    timing = 'every = "30s"\nsleep = "auto"'
    return _EXAMPLE_HEAD.format(timing=timing) + _EXAMPLE_SENSOR

"""The steps of `bide flash --out`, which need only the compiler."""

import sys
from pathlib import Path

from bide.errors import UsageError
from bide.service.secret_files import write_secret
from bide_tools.flash.bundle import build, describe, warn_of_size, write_folder
from bide_tools.flash.example import example_for
from bide_tools.flash.node import load_node
from bide_tools.flash.node_file import USUAL_FILE
from bide_tools.flash.profiles import Profile


def to_folder(board: Profile, config: Path | None, folder: Path) -> None:
    if config is None:
        config = folder / USUAL_FILE
        _write_example(board, config)
    node = load_node(config, board)
    bundle = build(node)
    warn_of_size(node, bundle)
    write_folder(bundle, folder)
    print(f"Wrote {node.name} to {folder}: {describe(bundle)}.")


def _write_example(board: Profile, file: Path) -> None:
    """One that is there may have been edited, and is used as it is."""
    try:
        if not file.exists():
            file.parent.mkdir(parents=True, exist_ok=True)
            write_secret(file, example_for(board).encode())
            print(f"No --config, so using an example. Edit {file}.", file=sys.stderr)
    except OSError as error:
        raise UsageError(f"--out: cannot write {file}: {error.strerror}") from None

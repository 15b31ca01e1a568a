"""All the files of one node, compiled for its board."""

import subprocess
import sys
import tempfile
from pathlib import Path
from pprint import pformat

import mpy_cross  # type: ignore[import-untyped]

from bide.errors import UsageError
from bide.service.secret_files import write_secret
from bide_tools.flash.modules import ENTRY, FIRMWARE, firmware_for
from bide_tools.flash.node import Node
from bide_tools.flash.strip import strip_for_board

MAIN = "main.py"
# This folder holds only Bide's files, so any file in it that a new bundle lacks is removed.
PACKAGE_FOLDER = "lib/bide_node"
# A main.py that does not start with this is the user's, and is never overwritten.
MARK = b"# Written by bide flash."
# The most .mpy for a node with sensors. It is loaded into the heap, which Wi-Fi and TLS need too.
BUDGET_BYTES = 32 * 1024

Bundle = dict[str, bytes]


def build(node: Node) -> Bundle:
    """Compile a node's files. The keys are their paths on the board."""
    bundle = {
        f"lib/{path.removesuffix('.py')}.mpy": compile_module(source, node.board.architecture)
        for path, source in sorted(firmware_for(node.settings, node.own_drivers).items())
    }
    settings = pformat(node.settings, width=100, sort_dicts=False)
    program = (
        f" Edit the node's TOML file instead.\nfrom {ENTRY} import main\n\nmain(\n{settings}\n)\n"
    )
    return bundle | (node.access.files if node.access else {}) | {MAIN: MARK + program.encode()}


def mpy_bytes(bundle: Bundle) -> int:
    return sum(len(content) for path, content in bundle.items() if path.endswith(".mpy"))


def describe(bundle: Bundle) -> str:
    return f"{len(bundle)} files, with {mpy_bytes(bundle):,} bytes of .mpy"


def warn_of_size(node: Node, bundle: Bundle) -> None:
    if "camera" not in node.settings and (over := mpy_bytes(bundle) - BUDGET_BYTES) > 0:
        print(
            f"This node's .mpy is {over:,} bytes over the budget of {BUDGET_BYTES // 1024} KiB. "
            "If the board reports a MemoryError, leave out a driver.",
            file=sys.stderr,
        )


def write_folder(bundle: Bundle, folder: Path) -> None:
    """Write the bundle to a folder, laid out as on the board."""
    main = folder / MAIN
    try:
        if main.exists() and not main.read_bytes().startswith(MARK):
            raise UsageError(f"--out: {main} is not Bide's; move it, or name another folder")
        for pattern in ("*.mpy", "*.der"):
            for stale in (folder / PACKAGE_FOLDER).rglob(pattern):
                stale.unlink()
        for path, content in bundle.items():
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            (write_secret if path == MAIN else Path.write_bytes)(folder / path, content)
    except OSError as error:
        raise UsageError(f"--out: cannot write {error.filename}: {error.strerror}") from None


def compile_module(source: Path, architecture: str) -> bytes:
    # A user's file keeps its asserts and line numbers. Bide's have to be small.
    is_firmware = source.is_relative_to(FIRMWARE / "bide_node")
    level = "-O3" if is_firmware else "-O0"
    with tempfile.TemporaryDirectory() as folder:
        compiled, copy = Path(folder, "compiled.mpy"), Path(folder, source.name)
        if is_firmware:
            copy.write_text(strip_for_board(source.read_text("utf-8")), "utf-8")
        else:
            copy.write_bytes(source.read_bytes())
        options = level, f"-march={architecture}", "-s", source.name, "-o", compiled
        with mpy_cross.run(*options, "--", copy, stderr=subprocess.PIPE, text=True) as compiler:
            errors = " ".join(compiler.communicate()[1].split()[:200])
        if compiler.returncode:
            cause = errors.removeprefix("Traceback (most recent call last): ")
            raise UsageError(f"mpy-cross cannot compile {source}: {cause}")
        return compiled.read_bytes()

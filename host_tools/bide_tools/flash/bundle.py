"""All the files of one node, compiled for its board."""

import ast
import subprocess
import sys
import tempfile
from itertools import product
from pathlib import Path
from typing import Any

import mpy_cross  # type: ignore[import-untyped]

from bide.errors import UsageError
from bide.service.secret_files import write_secret
from bide_node.update import slots
from bide_tools.flash.linker import link
from bide_tools.flash.modules import ENTRY, firmware_for, imported_by, own_sources
from bide_tools.flash.node import Node
from bide_tools.flash.sensors import DRIVERS
from bide_tools.flash.strip import strip_for_board

MAIN = "main.py"
# This folder holds only Bide's files, so any file in it that a new bundle lacks is removed.
PACKAGE_FOLDER = slots.SLOTS[0]
# What updates leave on a board. `bide flash` removes it.
LEFT_BY_UPDATES = slots.SLOTS[1], slots.RECORD_FILE
# Where release 0.1.0 put the firmware, and where `mip install` does.
LIBRARY_FOLDER = "lib/bide_node"
MARK = slots.MARK.encode()
# The most .mpy for a node with sensors. It is loaded into the heap, which Wi-Fi and TLS need too.
BUDGET_BYTES = 40 * 1024
# The first pack. It has the node's settings, and so its passwords.
START = "bide_start"
# Only a version that came as an update has a trial, so no other needs this pack.
_AFTER_TRIAL = "bide_port_compaction"

# Modules that are imported inside functions, but are cheaper in one file than each in its own.
# The first pack is all that a quick wake-up loads.
_PACKS = {
    START: ("port.sleeper", "port.power_pin"),
    "bide_core": (
        *("port.board_node", "port.sleeping_node", "port.flash_outbox"),
        *("port.serial", "port.wifi", "traits", "trigger", "update"),
    ),
    "bide_radio": ("port.mqtt", "port.tls"),
    "bide_duty": ("duty", "pacer"),
    # This one is loaded from the old version's folder, and so must need no other pack.
    "bide_trial": ("update.trial",),
    "bide_updater": ("update.updater",),
}
# A file may replace one of these built-in modules, so each import of one searches the flash.
_REPLACEABLE = ("array", "binascii", "errno", "machine", "os", "select", "struct", "time")
_IMPORT_WITHOUT_SEARCHING = """
import sys
folders = sys.path[:]
sys.path[:] = [each for each in folders[1:] if each and each != "/lib"]
for name in {names}:
    sys.modules[name] = __import__(name)
sys.path[:] = folders
"""
# A heap that starts empty at each wake-up has no need of early collections.
_COLLECT_ONLY_WHEN_FULL = "import gc\ngc.threshold(1 << 29)\n"

Bundle = dict[str, bytes]


def build(node: Node, is_update: bool = False) -> Bundle:
    """Compile a node's files. The keys are their paths on the board."""
    architecture, own = node.board.architecture, own_sources(node.own_drivers)
    files = {
        f"{name}.mpy": compile_firmware(name, source, architecture)
        for name, source in _pack_sources(node, imported_by(own.values())).items()
        if is_update or name != _AFTER_TRIAL
    }
    for path, source in sorted(own.items()):
        # A user's file keeps its asserts and line numbers.
        files[path.removesuffix("py") + "mpy"] = _compile(
            source, source.read_bytes(), "-O0", architecture
        )
    files |= node.access.files if node.access else {}
    bundle = {f"{PACKAGE_FOLDER}/{name}": content for name, content in files.items()}
    bundle |= {slots.KEY_FILE: node.key_file} if node.key_file else {}
    return bundle | {MAIN: slots.main_text(PACKAGE_FOLDER).encode()}


def _pack_sources(node: Node, own_imports: set[str]) -> dict[str, str]:
    """`own_imports` are what the user's drivers import, which must be found as it always is."""
    settings = node.settings
    early = [name for name in _REPLACEABLE if name not in own_imports or name == "machine"]
    if node.frozen:
        sources = {START: _entry(settings)}
        early.append("bide_node")
    else:
        files = firmware_for(settings, own_imports)
        modules = {name: strip_for_board(file.read_text("utf-8")) for name, file in files.items()}
        packs = {pack: [f"bide_node.{each}" for each in names] for pack, names in _PACKS.items()}
        packs[START].append(START)
        modules[START] = ast.parse(_entry(settings))
        sources = link(modules, packs, sorted(own_imports & {*files}))
    prologue = _COLLECT_ONLY_WHEN_FULL if settings.get("sleep") == "deep" else ""
    prologue += _IMPORT_WITHOUT_SEARCHING.format(names=tuple(early))
    return sources | {START: prologue + sources[START]}


def _entry(settings: dict[str, Any]) -> str:
    """The source of the function that main.py calls."""
    used = {sensor["module"] for sensor in settings.get("sensors", ())}
    drivers = {name: module for name, module in DRIVERS.items() if module in used}
    imports = [f"from bide_node.port.drivers import {name}\n" for name in drivers]
    functions = ", ".join(f"{module!r}: {name}.sensors" for name, module in drivers.items())
    call = f"main({settings!r}, {{{functions}}}, trial)"
    return f"from {ENTRY} import main\n{''.join(imports)}def start(trial=None):\n    {call}\n"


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
        for ours, pattern in product((PACKAGE_FOLDER, LIBRARY_FOLDER), ("*.mpy", "*.der")):
            for stale in (folder / ours).rglob(pattern):
                stale.unlink()
        for path, content in bundle.items():
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            is_secret = path.endswith((f"/{START}.mpy", slots.KEY_FILE))
            (write_secret if is_secret else Path.write_bytes)(folder / path, content)
    except OSError as error:
        raise UsageError(f"--out: cannot write {error.filename}: {error.strerror}") from None


def compile_firmware(name: str, source: str, architecture: str) -> bytes:
    return _compile(Path(f"{name}.py"), source.encode(), "-O3", architecture)


def _compile(file: Path, source: bytes, level: str, architecture: str) -> bytes:
    with tempfile.TemporaryDirectory() as folder:
        compiled, copy = Path(folder, "compiled.mpy"), Path(folder, file.name)
        copy.write_bytes(source)
        options = level, f"-march={architecture}", "-s", file.name, "-o", compiled
        with mpy_cross.run(*options, "--", copy, stderr=subprocess.PIPE, text=True) as compiler:
            errors = " ".join(compiler.communicate()[1].split()[:200])
        if compiler.returncode:
            cause = errors.removeprefix("Traceback (most recent call last): ")
            raise UsageError(f"mpy-cross cannot compile {file}: {cause}")
        return compiled.read_bytes()

"""Which source files a node needs, found by following imports."""

import ast
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import bide_node
from bide.errors import UsageError
from bide_tools.flash.own_driver import parse
from bide_tools.flash.sensors import DRIVERS
from bide_tools.flash.strip import is_host_only

FIRMWARE = Path(bide_node.__file__).parents[1]
ENTRY = "bide_node.port.board"


def firmware_for(settings: Mapping[str, Any], own: Iterable[Path] = ()) -> dict[str, Path]:
    """Find a node's source files. The keys are their paths under /lib.

    `own` are the user's drivers, which may import other files beside them.
    """
    own_sources: dict[str, Path] = {}
    for file in own:
        for path, source in _follow(file.parent, [file.stem]).items():
            if own_sources.setdefault(path, source) != source:
                raise UsageError(f"{source} and {own_sources[path]} would both be /lib/{path}")
    wanted = [ENTRY, *(name for source in own_sources.values() for name in _imports(source))]
    wanted += [sensor["module"] for sensor in settings.get("sensors", ())]
    ours = [name for name in wanted if name.partition(".")[0] == "bide_node"]
    # The firmware has its limits compiled in.
    unused = _unused(settings) | ({"bide_node.limits"} - {*ours})
    return own_sources | _follow(FIRMWARE, ours, unused)


def whole_firmware() -> dict[str, Path]:
    """Find every source file that any node can need."""
    return _follow(FIRMWARE, [ENTRY, *DRIVERS.values()])


def _unused(settings: Mapping[str, Any]) -> set[str]:
    """Modules that the firmware imports only for a setting that this node does not have."""
    is_camera = "camera" in settings
    sleeps = settings.get("sleep", "none") != "none"
    needed = {
        "camera": is_camera,
        "traits": "traits" in settings,
        "port.camera_node": is_camera,
        "port.board_node": not is_camera,
        "port.mqtt": "broker" in settings,
        "port.wifi": "broker" in settings,
        "port.tls": "tls" in settings,
        "port.serial": "serial" in settings,
        "port.flash_outbox": bool(settings.get("spill")),
        "port.sleeping_node": sleeps,
    }
    return {f"bide_node.{name}" for name, is_needed in needed.items() if not is_needed}


def _follow(root: Path, names: list[str], unused: Iterable[str] = ()) -> dict[str, Path]:
    """Follow imports under `root`. Any other name is a built-in module, or a module's member."""
    found: dict[str, Path] = {}
    while names:
        name = names.pop()
        base = root.joinpath(*name.split("."))
        source = next(filter(Path.is_file, (base / "__init__.py", base.with_suffix(".py"))), None)
        if source is None or any(f"{name}.".startswith(f"{each}.") for each in unused):
            continue
        if (path := source.relative_to(root).as_posix()) not in found:
            found[path] = source
            names += [*_imports(source), name.rpartition(".")[0] or name]
    return found


def _imports(source: Path) -> Iterator[str]:
    nodes: list[ast.AST] = [parse(source)]
    while nodes:
        node = nodes.pop()
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            if node.level or not node.module:
                raise UsageError(f"{source}, line {node.lineno}: write this import's full name")
            yield from (node.module, *(f"{node.module}.{alias.name}" for alias in node.names))
        elif not is_host_only(node):
            nodes += ast.iter_child_nodes(node)

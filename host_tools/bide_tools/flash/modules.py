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


def own_sources(drivers: Iterable[Path]) -> dict[str, Path]:
    """Find the user's drivers, and the files beside them that they import, by relative path."""
    found: dict[str, Path] = {}
    for file in drivers:
        for path, source in _follow(file.parent, [file.stem]).items():
            if found.setdefault(path, source) != source:
                raise UsageError(f"{source} and {found[path]} would both be {path} on the board")
    return found


def imported_by(sources: Iterable[Path]) -> set[str]:
    """The modules that these files import, and the packages that those are in."""
    names = [name.split(".") for source in sources for name in _imports(source)]
    return {".".join(parts[:end]) for parts in names for end in range(1, len(parts) + 1)}


def firmware_for(settings: Mapping[str, Any], also: Iterable[str] = ()) -> dict[str, Path]:
    """Find the firmware's files that a node needs, by their modules' names."""
    wanted = [ENTRY, *also, *(sensor["module"] for sensor in settings.get("sensors", ()))]
    ours = [name for name in wanted if name.partition(".")[0] == "bide_node"]
    return {
        path.removesuffix(".py").removesuffix("/__init__").replace("/", "."): source
        for path, source in _follow(FIRMWARE, ours, _unused(settings) - {*ours}).items()
    }


def whole_firmware() -> dict[str, Path]:
    """Find every source file that any node can need."""
    return _follow(FIRMWARE, [ENTRY, *DRIVERS.values()])


def _unused(settings: Mapping[str, Any]) -> set[str]:
    """Modules that the firmware imports only for a setting that this node does not have."""
    is_camera = "camera" in settings
    sleeps = settings.get("sleep", "none") != "none"
    needed = {
        "camera": is_camera,
        "traits": "traits" in settings or not is_camera,
        "port.camera_node": is_camera,
        "port.board_node": not is_camera,
        "port.mqtt": "broker" in settings,
        "port.wifi": "broker" in settings,
        "port.tls": "tls" in settings,
        "port.power_pin": any("power" in each for each in settings.get("sensors", ())),
        "port.serial": "serial" in settings,
        "port.flash_outbox": bool(settings.get("spill")),
        "port.sleeper": sleeps,
        "update.updater": "version" in settings,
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

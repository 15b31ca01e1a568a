"""Writes a mote's tables beside the C sources, and builds them with clang."""

import shutil
import struct
import subprocess
from collections.abc import Iterable, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import bide_boards
from bide.errors import BideError, UsageError
from bide_node.agent import Agent
from bide_node.codec import unseal
from bide_tools.flash.telosb.config import Mote

_TARGET = ("--target=msp430", "-std=gnu99", "-Oz", "-ffreestanding", "-nostdlibinc")
_LEAN = ("-ffunction-sections", "-fdata-sections", "-fomit-frame-pointer", "-Wall", "-Wextra")
_IMAGE = "telosb.elf"
_HOW_TO_GET = "on Debian or Ubuntu: sudo apt install clang lld; on macOS: brew install llvm lld"


class MissingToolError(UsageError):
    """clang or lld is missing, or cannot build for the MSP430."""


class Sizes(NamedTuple):
    flash_bytes: int
    variable_bytes: int


def write_sources(mote: Mote, folder: Path) -> None:
    package = Path(bide_boards.__file__).parent
    # A wheel holds them inside the package, and a clone beside it.
    sources = next(filter(Path.is_dir, (package / "telosb", package.parent / "telosb")), None)
    if sources is None:
        raise BideError("this installation lacks the TelosB's sources; install Bide again")
    for source in (each for each in sources.rglob("*") if each.suffix in (".c", ".h", ".ld")):
        copy = folder / source.relative_to(sources)
        copy.parent.mkdir(parents=True, exist_ok=True)
        copy.write_bytes(source.read_bytes())
    (folder / "bide_tables.h").write_text(_tables(mote), encoding="ascii")
    # An image that was built from earlier tables is now stale.
    (folder / _IMAGE).unlink(missing_ok=True)


def build_image(folder: Path) -> Path:
    """Build the bare image, in the ELF format that the bootloader tool reads."""
    image = folder / _IMAGE
    link(folder, folder / "image" / "main.c", image)
    return image


def link(folder: Path, program: Path, elf: Path, options: Sequence[str] = ()) -> None:
    """Build a program with the core in the folder. `options` are the linker's."""
    clang, linker = _find("clang"), _find("ld.lld")
    sources = (folder / "bide.c", folder / "image" / "runtime.c", program)
    with TemporaryDirectory() as scratch:
        objects = [Path(scratch, f"{number}.o") for number in range(len(sources))]
        for source, made in zip(sources, objects, strict=True):
            _run(clang, *_TARGET, *_LEAN, "-I", folder, "-c", source, "-o", made)
        script = folder / "image" / "telosb.ld"
        _run(linker, "--gc-sections", "--nmagic", *options, "-T", script, *objects, "-o", elf)


def sizes(elf: Path) -> Sizes:
    """Read from an ELF file's program headers how much flash and RAM it takes."""
    data = elf.read_bytes()
    start, length, count = struct.unpack_from("<28xI10xHH", data)
    segments = [struct.unpack_from("<16xII", data, start + at * length) for at in range(count)]
    loaded = sum(in_file for in_file, _ in segments)
    return Sizes(loaded, sum(in_memory for _, in_memory in segments) - loaded)


def _tables(mote: Mote) -> str:
    name = mote.name.encode()
    # The agent writes the announcement, so that the two cannot differ.
    announcement = Agent(mote.channels, mote.every_ms, 1, 0).next_message(0)
    assert announcement
    after_acknowledged = unseal(announcement)[2].take()[1:]
    defines = {
        "EVERY_MS": f"UINT32_C({mote.every_ms})",
        "CHANNELS": len(mote.channels),
        "BOUNDS": _braces(_braces((each.low, each.high)) for each in mote.channels),
        "OUTBOX_BYTES": mote.outbox_bytes,
        "BATCH_BYTES": mote.batch_bytes,
        "NAME": _braces((len(name), *name)),
        "ANNOUNCEMENT": _braces(after_acknowledged),
    }
    if mote.inputs:
        rows = []
        for pin, channel in zip(mote.inputs, mote.channels, strict=True):
            gain = round((pin.value(1) - pin.value(0)) * channel.scale * 0x10000)
            rows.append(_braces((channel.low, gain, pin.number)))
        defines["INPUTS"] = _braces(rows)
        defines["ANALOG_PINS"] = sum({1 << pin.number for pin in mote.inputs}) & 0xFF
    lines = [
        "/* Written by bide flash. The readings, in their order: */",
        *(f"// {each.name!a}, times {each.scale}" for each in mote.channels),
        *(f"#define BIDE_{key} {value}" for key, value in defines.items()),
    ]
    return "\n".join(lines) + "\n"


def _braces(items: Iterable[object]) -> str:
    return "{" + ", ".join(map(str, items)) + "}"


def _find(tool: str) -> str:
    if found := shutil.which(tool):
        return found
    raise MissingToolError(
        f"building for a TelosB needs {tool}, which is not on PATH; {_HOW_TO_GET}"
    )


def _run(*command: str | Path) -> None:
    done = subprocess.run(command, capture_output=True, text=True, errors="replace")
    if not done.returncode:
        return
    if "msp430" in done.stderr and "target" in done.stderr:
        raise MissingToolError(f"{command[0]} was built without the MSP430 target; {_HOW_TO_GET}")
    raise BideError(f"{Path(command[0]).name} failed:\n{done.stderr.strip()}")

"""Builds MicroPython for the emulated chip from Debian's sources, once, into the user's cache."""

import fcntl
import hashlib
import logging
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import mpy_cross  # type: ignore[import-untyped]

from bide.service.programs import ProgramUnavailableError, cache_folder
from bide_tools.emulator.debian import Archive, run_step
from bide_tools.flash.modules import FIRMWARE

log = logging.getLogger(__name__)

# A stable release keeps its versions, so they can be pinned.
_RELEASE = "trixie"
_MICROPYTHON = "micropython=1.25.0+ds-1"
# Each with the folder that MicroPython's sources have for it.
_LIBRARIES = {"pico-sdk": "pico-sdk-source=2.1.1-1", "tinyusb": "tinyusb-source=0.18.0+dfsg-1"}
_RP2040JS = "rp2040js@1.4.3"
_PROGRAMS = ("apt-get", "arm-none-eabi-gcc", "cmake", "make", "node", "npm", "patch")
_PACKAGES = (
    "cmake gcc-arm-none-eabi libnewlib-arm-none-eabi libstdc++-arm-none-eabi-dev make nodejs npm "
    "patch"
)
_HERE = Path(__file__).parent
_PATCH = _HERE / "rp2040.patch"
_STOCK_MANIFEST = (
    'freeze("$(PORT_DIR)/modules", "_boot.py")\nfreeze("$(PORT_DIR)/modules", "rp2.py")\n'
)


def emulator_command(frozen: bool) -> list[str | Path]:
    """The start of the command that runs a board. If `frozen`, its image has Bide's firmware."""
    if missing := [each for each in _PROGRAMS if not shutil.which(each)]:
        raise ProgramUnavailableError(
            f"the emulator needs {missing[0]}; on Debian, run apt-get install {_PACKAGES}"
        )
    pins = repr((_MICROPYTHON, _LIBRARIES, _RP2040JS)).encode()
    folder = cache_folder() / f"rp2040-{_digest(pins, _PATCH.read_bytes())}"
    with _locked(folder):
        if not (fetched := folder / "fetched").exists():
            log.warning("building MicroPython for the RP2040 in %s; this takes minutes", folder)
            shutil.rmtree(folder, ignore_errors=True)
            _fetch(folder)
            fetched.touch()
        image = _build(folder, frozen)
        # Node.js looks for rp2040js beside the script.
        for script in _HERE.glob("*.mjs"):
            shutil.copyfile(script, draft := folder / "draft")
            draft.replace(folder / script.name)
    return ["node", folder / "board.mjs", image]


def _fetch(folder: Path) -> None:
    source, root = folder / "micropython", folder / "debian"
    archive = Archive(folder / "apt", _RELEASE, "amd64")
    archive.unpack_source(_MICROPYTHON, source)
    archive.unpack(list(_LIBRARIES.values()), root)
    shutil.rmtree(folder / "apt")
    for name in _LIBRARIES:
        (source / "lib" / name).rmdir()
        (source / "lib" / name).symlink_to(root / "usr" / "src" / name)
    # The build checks for this file, though the image takes nothing from micropython-lib.
    (source / "lib" / "micropython-lib" / "README.md").touch()
    run_step("patch", "--strip=1", "--input", _PATCH, cwd=source)
    quietly = "--ignore-scripts", "--no-audit", "--no-fund", "--no-update-notifier"
    run_step("npm", "install", "--prefix", folder, *quietly, _RP2040JS)


def _build(folder: Path, frozen: bool) -> Path:
    """The two images differ only in their frozen modules, so the second takes seconds."""
    manifest, name = _STOCK_MANIFEST, "stock"
    if frozen:
        if not (ours := FIRMWARE / "manifest.py").exists():
            raise ProgramUnavailableError("freezing the firmware needs a clone of Bide")
        manifest += f"include({str(ours)!r})\n"
        sources = sorted(FIRMWARE.rglob("*.py"))
        name = f"frozen-{_digest(*(each.read_bytes() for each in sources))}"
    image, build = folder / f"{name}.bin", folder / "build"
    if image.exists():
        return image
    (folder / "manifest.py").write_text(manifest)
    shutil.rmtree(build / "frozen_mpy", ignore_errors=True)
    env = os.environ | {"MICROPY_MPYCROSS": mpy_cross.mpy_cross}
    if not (build / "Makefile").exists():
        options = f"-DMICROPY_FROZEN_MANIFEST={folder / 'manifest.py'}", "-DPICO_NO_PICOTOOL=1"
        run_step("cmake", "-S", folder / "micropython/ports/rp2", "-B", build, *options, env=env)
    run_step("cmake", "--build", build, "--parallel", str(os.cpu_count()), env=env)
    run_step(
        "arm-none-eabi-objcopy", "-O", "binary", build / "firmware.elf", build / "firmware.bin"
    )
    for older in folder.glob("frozen-*.bin") if frozen else ():
        older.unlink()
    return (build / "firmware.bin").replace(image)


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    folder.parent.mkdir(parents=True, exist_ok=True)
    with folder.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def _digest(*contents: bytes) -> str:
    return hashlib.sha256(b"".join(contents)).hexdigest()[:12]

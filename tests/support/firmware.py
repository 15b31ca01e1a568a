"""Runs programs on real MicroPython, with the firmware on its path."""

import os
import subprocess
from pathlib import Path

from bide_tools.flash.bundle import START, compile_firmware
from bide_tools.flash.linker import link
from bide_tools.flash.modules import firmware_for, imported_by
from bide_tools.flash.strip import strip_for_board

FIRMWARE = Path(__file__).parents[2] / "firmware"
FAKES = Path(__file__).with_name("board")


def environment(library=FIRMWARE):
    return os.environ | {"MICROPYPATH": str(library)}


def on_a_board(library=FIRMWARE):
    """The environment in which `machine`, `network` and `camera` are the fakes."""
    return environment(f"{library}:{FAKES}")


def run(*command):
    done = subprocess.run(command, env=environment(), capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def pack_for(program, folder):
    """Links a program with the firmware, as `bide flash` does. It is the module `bide_start`."""
    files = firmware_for({"broker": {}}, imported_by([program])) | {START: program}
    modules = {name: strip_for_board(file.read_text("utf-8")) for name, file in files.items()}
    folder.mkdir()
    for name, source in link(modules, {START: [START]}).items():
        (folder / f"{name}.mpy").write_bytes(compile_firmware(name, source, "xtensawin"))
    return folder

"""The steps of `bide flash --board telosb`. Every check runs before the mote is erased."""

import json
import sys
import time
from collections import Counter
from pathlib import Path
from tempfile import TemporaryDirectory

import serial

from bide.errors import BideError, UsageError
from bide.events import NodeFrame
from bide.inputs.serial.config import SerialConfig
from bide.inputs.serial.reader import LineReader
from bide_tools.flash.node_file import USUAL_FILE
from bide_tools.flash.ports import find_port
from bide_tools.flash.telosb.build import MissingToolError, build_image, sizes, write_sources
from bide_tools.flash.telosb.config import EXAMPLE, Mote, load_mote, parse_mote
from bide_tools.flash.telosb.loader import load

_IMAGE_BAUD = 4800
_READ_SECONDS = 0.1


def flash_telosb(
    config: Path | None, port: str | None, out: Path | None, wait_seconds: float
) -> None:
    usual = (USUAL_FILE, out / USUAL_FILE) if out else (USUAL_FILE,)
    config = config or next(filter(Path.exists, usual), None)
    mote = load_mote(config) if config else parse_mote(EXAMPLE)
    if out:
        _to_folder(mote, out, is_example=config is None)
        return
    if mote.inputs is None:
        raise UsageError(
            f"{config}: the bare image reads only the ADC's inputs. For channels that your own "
            "program reads, pass --out DIR, and compile bide.c with it"
        )
    port = find_port(port)
    with TemporaryDirectory() as folder:
        write_sources(mote, Path(folder))
        image = build_image(Path(folder))
        print(f"Loading {mote.name}: {_size(image)}.", file=sys.stderr)
        load(image, port)
    if wait_seconds:
        _await_announcement(mote, port, wait_seconds)
    state = "is sending" if wait_seconds else "is loaded"
    print(f"{mote.name} {state}. For the gateway's file:\n")
    print(f"[[serial]]\nport = {json.dumps(port)}\nbaud = {_IMAGE_BAUD}")


def _to_folder(mote: Mote, folder: Path, is_example: bool) -> None:
    try:
        write_sources(mote, folder)
        if is_example:
            (folder / USUAL_FILE).write_text(EXAMPLE, encoding="utf-8")
    except OSError as error:
        raise UsageError(f"--out: cannot write {error.filename}: {error.strerror}") from None
    print(f"Wrote the sources of {mote.name} to {folder}.")
    if mote.inputs is None:
        print("Compile bide.c with the program that reads its channels.")
        return
    try:
        image = build_image(folder)
    except MissingToolError as error:
        print(f"The image was not built: {error}.", file=sys.stderr)
    else:
        print(f"Built {image}: {_size(image)}.")


def _size(image: Path) -> str:
    return "{:,} bytes of flash, {:,} of variables".format(*sizes(image))


def _await_announcement(mote: Mote, port: str, seconds: float) -> None:
    reader = LineReader(SerialConfig(port), Counter())
    deadline = time.monotonic() + seconds
    try:
        with serial.Serial(port, _IMAGE_BAUD, timeout=_READ_SECONDS, exclusive=True) as line:
            while time.monotonic() < deadline:
                heard = reader.feed(line.read(max(1, line.in_waiting)))
                if any(isinstance(each, NodeFrame) and each.source == mote.name for each in heard):
                    return
    except OSError as error:
        raise BideError(f"the image is in place, but {port} cannot be read: {error}") from None
    raise BideError(
        f"the image is in place, but nothing came from {mote.name} in {seconds:g} s. "
        "Press its RESET button, and start the gateway"
    )

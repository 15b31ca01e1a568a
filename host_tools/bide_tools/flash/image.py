"""Writes MicroPython to an ESP32 with esptool."""

import hashlib
import struct
import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any, NamedTuple

from bide.errors import BideError, UsageError
from bide_tools.flash.profiles import Profile

_BAUD = 460_800
_IMAGE_MAGIC = 0xE9
_CHIP_ID_AT = 12
_PARTITION_TABLE_AT = 0x8000
# An entry's magic number, type, subtype and offset.
_PARTITION = struct.Struct("<2sBBI24x")
_APP_PARTITION = (b"\xaa\x50", 0)
_MOST_PARTITIONS = 95
# An application names its project in its first bytes.
_APP_HEAD_BYTES = 256


class Image(NamedTuple):
    """A MicroPython image, with the flash addresses of its start and of its application."""

    offset: int
    content: bytes
    app_offset: int

    @property
    def app(self) -> bytes:
        return self.content[self.app_offset - self.offset :]


def read_image(file: Path, board: Profile) -> Image:
    """Read an image. It must have a bootloader and a partition table, and be for this chip."""
    from esptool.targets import CHIP_DEFS  # type: ignore[import-untyped]

    if board.chip not in CHIP_DEFS:
        raise UsageError(
            f"--image is for ESP32 boards. Plug the {board.title} in with BOOTSEL held, copy the "
            f".uf2 from {board.micropython} to the drive that appears, and leave out --image"
        )
    try:
        content = file.read_bytes()
    except OSError as error:
        raise UsageError(f"--image: cannot read {file}: {error.strerror}") from None
    # Some builds are padded to start at address 0.
    content = content.lstrip(b"\xff")
    advice = f"get the .bin from {board.micropython}"
    if len(content) <= _PARTITION_TABLE_AT or content[0] != _IMAGE_MAGIC:
        raise UsageError(f"--image: {file} is not an ESP32 image; {advice}")
    chip = CHIP_DEFS[board.chip]
    if int.from_bytes(content[_CHIP_ID_AT:][:2], "little") != chip.IMAGE_CHIP_ID:
        raise UsageError(f"--image: {file} is for another chip than the {board.title}'s; {advice}")
    offset = chip.BOOTLOADER_FLASH_OFFSET
    table = content[_PARTITION_TABLE_AT - offset :][: _MOST_PARTITIONS * _PARTITION.size]
    entries = _PARTITION.iter_unpack(table[: len(table) - len(table) % _PARTITION.size])
    apps = [at for magic, kind, _, at in entries if (magic, kind) == _APP_PARTITION]
    if not apps or not (image := Image(offset, content, apps[0])).app:
        raise UsageError(f"--image: {file} is only a part of an image; {advice}")
    return image


def write_image(image: Image, port: str, board: Profile) -> str:
    """Write the image, and return a line for the user. A MicroPython board keeps its files."""
    from esptool import cmds  # type: ignore[import-untyped]
    from esptool.util import FatalError  # type: ignore[import-untyped]

    try:
        with redirect_stdout(sys.stderr), cmds.detect_chip(port) as loader:
            if loader.CHIP_NAME.lower().replace("-", "") != board.chip:
                cmds.reset_chip(loader)
                raise UsageError(
                    f"--board is the {board.title}, but {port} is an {loader.CHIP_NAME}"
                )
            return _write(cmds, cmds.run_stub(loader), image)
    except (FatalError, OSError, StopIteration) as error:
        cause = str(error).partition("\n")[0].rstrip(".") or "the chip stopped answering"
        raise BideError(
            f"esptool failed on {port}: {cause}. Check --port; hold BOOT (on an ESP32-CAM, tie "
            "GPIO 0 to ground) while you press RESET, and run this again"
        ) from None


def _write(cmds: Any, loader: Any, image: Image) -> str:
    loader.change_baud(_BAUD)
    cmds.attach_flash(loader)
    # The application is written last, so where it is whole the rest is too.
    digest = hashlib.md5(image.app, usedforsecurity=False).hexdigest()
    if loader.flash_md5sum(image.app_offset, len(image.app)) == digest:
        outcome = "The board has this image already."
    else:
        # Other firmware's data must be erased, or MicroPython takes it for a damaged filesystem.
        is_bare = b"micropython" not in loader.read_flash(image.app_offset, _APP_HEAD_BYTES)
        cmds.write_flash(loader, [(image.offset, image.content)], erase_all=is_bare, compress=True)
        outcome = "Erased the flash, and wrote the image." if is_bare else "Wrote the image."
    cmds.reset_chip(loader)
    return outcome

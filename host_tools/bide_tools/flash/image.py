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
_SECTOR_BYTES = 0x1000
_PARTITION_TABLE_AT = 0x8000
# An entry's magic number, type, subtype, offset, size and label.
_PARTITION = struct.Struct("<2sBBII16s4x")
_PARTITION_MAGIC = b"\xaa\x50"
_APP, _DATA = 0, 1
_FILESYSTEM_LABELS = (b"vfs", b"ffat")
_LITTLEFS_MAGIC_AT, _FAT_SIGNATURE_AT = 8, 510


class Partition(NamedTuple):
    kind: int
    offset: int
    size: int
    label: bytes


class Image(NamedTuple):
    """A MicroPython image, with the flash address of its start, and its partition table."""

    offset: int
    content: bytes
    partitions: list[Partition]

    @property
    def app_offset(self) -> int:
        return next(each.offset for each in self.partitions if each.kind == _APP)

    @property
    def app(self) -> bytes:
        return self.content[self.app_offset - self.offset :]


class Written(NamedTuple):
    """A line for the user, and whether the board's own USB port is about to appear anew."""

    outcome: str
    has_native_usb: bool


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
    image = Image(offset, content, _partitions(content[_PARTITION_TABLE_AT - offset :]))
    if not any(each.kind == _APP for each in image.partitions) or not image.app:
        raise UsageError(f"--image: {file} is only a part of an image; {advice}")
    return image


def write_image(image: Image, port: str, board: Profile, erase: bool = False) -> Written:
    """Write the image. Unless `erase` is set, a MicroPython board keeps its files."""
    from esptool import cmds  # type: ignore[import-untyped]
    from esptool.util import FatalError  # type: ignore[import-untyped]

    try:
        with redirect_stdout(sys.stderr), cmds.detect_chip(port) as loader:
            has_native_usb = loader.uses_usb_jtag_serial() or loader.uses_usb_otg()
            # Over USB-Serial/JTAG, the usual reset does not read the BOOT pin again, so a chip
            # that was put into its bootloader by hand would stay there.
            reset = "watchdog-reset" if loader.uses_usb_jtag_serial() else "hard-reset"
            try:
                if loader.CHIP_NAME.lower().replace("-", "") != board.chip:
                    raise UsageError(
                        f"--board is the {board.title}, but {port} is an {loader.CHIP_NAME}"
                    )
                outcome = _write(cmds, cmds.run_stub(loader), image, erase)
            except UsageError:
                cmds.reset_chip(loader, reset)
                raise
            cmds.reset_chip(loader, reset)
            return Written(outcome, has_native_usb)
    except (FatalError, OSError, StopIteration) as error:
        cause = str(error).partition("\n")[0].rstrip(".") or "the chip stopped answering"
        pins = "".join(f", unplug what pulls pin {each} up" for each in board.pins.low_for_image)
        raise BideError(
            f"esptool failed on {port}: {cause}. Check --port; hold BOOT (on an ESP32-CAM, tie "
            f"GPIO 0 to ground) while you press RESET{pins}, and run this again"
        ) from None


def _write(cmds: Any, loader: Any, image: Image, erase: bool) -> str:
    loader.change_baud(_BAUD)
    cmds.attach_flash(loader)
    segments = [(image.offset, image.content)]
    if erase:
        cmds.write_flash(loader, segments, erase_all=True, compress=True)
        return "Erased the flash, and wrote the image."
    note = _prepare_filesystem(cmds, loader, image)
    # The application is written last, so where it is whole the rest is too.
    digest = hashlib.md5(image.app, usedforsecurity=False).hexdigest()
    if loader.flash_md5sum(image.app_offset, len(image.app)) == digest:
        return "The board has this image already."
    cmds.write_flash(loader, segments, compress=True)
    return f"Wrote the image.{note}"


def _prepare_filesystem(cmds: Any, loader: Any, image: Image) -> str:
    """See that the new MicroPython can start without losing a file. Give a note for the user.

    MicroPython mounts a filesystem that it finds, makes one where the first sector is blank, and
    otherwise stops (ports/esp32/modules/inisetup.py).
    """
    from esptool.util import flash_size_bytes

    flash_bytes = flash_size_bytes(cmds.detect_flash_size(loader) or "4MB")

    def read(offset: int) -> bytes:
        is_inside = offset + 2 * _SECTOR_BYTES <= flash_bytes
        return bytes(loader.read_flash(offset, 2 * _SECTOR_BYTES)) if is_inside else b""

    old_partitions = _partitions(read(_PARTITION_TABLE_AT))
    old_at, new_at = _filesystem_offset(old_partitions), _filesystem_offset(image.partitions)
    if old_at != new_at and _is_filesystem(read(old_at)):
        raise UsageError(
            f"--image: the board's files start at {old_at:#x}, but this image keeps its own at "
            f"{new_at:#x}, so they would be lost. Copy off any that you need with "
            "mpremote, and then add --erase"
        )
    found = read(new_at)
    if _is_filesystem(found):
        return " The board's files are kept."
    if not found[:_SECTOR_BYTES].strip(b"\xff"):
        return ""
    if old_partitions == image.partitions:
        raise UsageError(
            "--image: the board's filesystem is damaged, and MicroPython would not start. "
            "Add --erase to start with an empty one"
        )
    cmds.erase_region(loader, new_at, _SECTOR_BYTES)
    return " It replaces other firmware."


def _partitions(table: bytes) -> list[Partition]:
    table = table[:_SECTOR_BYTES]
    entries = _PARTITION.iter_unpack(table[: len(table) - len(table) % _PARTITION.size])
    return [
        Partition(kind, offset, size, label.rstrip(b"\0"))
        for magic, kind, _, offset, size, label in entries
        if magic == _PARTITION_MAGIC
    ]


def _filesystem_offset(partitions: list[Partition]) -> int:
    """With no partition for files, MicroPython uses the rest of the flash (ports/esp32/main.c)."""
    for each in partitions:
        if each.kind == _DATA and each.label in _FILESYSTEM_LABELS:
            return each.offset
    return max((each.offset + each.size for each in partitions), default=0)


def _is_filesystem(sectors: bytes) -> bool:
    """littlefs has its superblock in either of its first two sectors."""
    is_littlefs = any(
        sectors.startswith(b"littlefs", at + _LITTLEFS_MAGIC_AT) for at in (0, _SECTOR_BYTES)
    )
    return is_littlefs or sectors.startswith(b"\x55\xaa", _FAT_SIGNATURE_AT)

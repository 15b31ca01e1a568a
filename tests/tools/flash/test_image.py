"""Real esptool against a simulated bootloader, with images that have only the right headers."""

import random
import struct
from types import SimpleNamespace

import pytest
from esptool.loader import ESPLoader

from bide.errors import BideError, UsageError
from bide_tools.flash import ports
from bide_tools.flash.image import read_image, write_image
from bide_tools.flash.profiles import load_profile
from support.flashing.bootloader import Bootloader

ESP32 = load_profile("esp32")
FILES_AT = 0x200000
# The start of a superblock, as littlefs's SPEC.md lays it out.
LITTLEFS = b"\1\0\0\0\xf0\x0f\xff\xf7littlefs"


def partition(kind, offset, size, label):
    return struct.pack("<2sBBII16s4x", b"\xaa\x50", kind, 0, offset, size, label)


def image_bytes(seed=0, offset=0x1000, chip_id=0, files_at=FILES_AT, more=b""):
    """As ports/esp32/partitions-4MiBplus.csv has it. By sdkconfig.base, it names no project."""
    bootloader = (b"\xe9" + bytes(11) + bytes([chip_id]) + bytes(11)).ljust(
        0x8000 - offset, b"\xff"
    )
    table = partition(1, 0x9000, 0x6000, b"nvs") + partition(
        0, 0x10000, files_at - 0x10000, b"factory"
    )
    program = b"\xe9" + bytes(255) + random.Random(seed).randbytes(1004)
    return bootloader + (table + more).ljust(0x8000, b"\xff") + program


def flash_with(image, files, at=FILES_AT):
    return (b"\xff" * 0x1000 + image).ljust(at, b"\xff") + files


@pytest.fixture
def read(tmp_path):
    def read(content, board=ESP32):
        (tmp_path / "image.bin").write_bytes(content)
        return read_image(tmp_path / "image.bin", board)

    return read


@pytest.mark.parametrize(
    "files", [LITTLEFS, b"\xff" * 4096 + LITTLEFS, bytes(510) + b"\x55\xaa"], ids=range(3)
)
def test_a_micropython_board_keeps_its_files(read, files):
    old, new = image_bytes(1), image_bytes(2)
    with Bootloader(flash_with(old, files)) as chip:
        assert "already" in write_image(read(old), chip.port, ESP32).outcome
        assert chip.writes == 0
        assert "files are kept" in write_image(read(new), chip.port, ESP32).outcome
    assert chip.flash.rstrip(b"\xff") == flash_with(new, files)


def test_other_firmware_leaves_a_blank_sector_for_micropython_to_format(read):
    with Bootloader(b"other firmware" * 200_000) as chip:
        assert "other firmware" in write_image(read(image_bytes()), chip.port, ESP32).outcome
    assert chip.flash[0x1000:].startswith(image_bytes())
    assert chip.flash[FILES_AT : FILES_AT + 4096] == b"\xff" * 4096


@pytest.mark.parametrize(
    ("flash", "words"),
    [
        (flash_with(image_bytes(1, files_at=0x300000), LITTLEFS, 0x300000), "start at 0x300000"),
        (
            flash_with(
                image_bytes(1, more=partition(1, 0x280000, 8192, b"vfs")), LITTLEFS, 0x280000
            ),
            "start at 0x280000",
        ),
        (flash_with(image_bytes(1), b"torn"), "filesystem is damaged"),
    ],
    ids=range(3),
)
def test_files_are_lost_only_on_request(read, flash, words):
    with Bootloader(flash) as chip:
        with pytest.raises(UsageError, match=f"{words}.*dd --erase"):
            write_image(read(image_bytes()), chip.port, ESP32)
        assert chip.flash.rstrip(b"\xff") == flash
        write_image(read(image_bytes()), chip.port, ESP32, erase=True)
    assert chip.flash.strip(b"\xff") == image_bytes().rstrip(b"\xff")


def test_a_chip_on_its_own_usb_port_leaves_its_bootloader_by_the_watchdog(read, monkeypatch):
    resets = []
    usb = ESPLoader.ESPRESSIF_VID, ESPLoader.USB_JTAG_SERIAL_PID
    monkeypatch.setattr(ESPLoader, "get_usb_vid_pid", lambda _: usb)
    monkeypatch.setattr("esptool.cmds.reset_chip", lambda _, mode: resets.append(mode))
    with Bootloader(b"") as chip:
        assert write_image(read(image_bytes()), chip.port, ESP32) == ("Wrote the image.", True)
    assert resets == ["watchdog-reset"]


def test_such_a_port_is_found_again_under_its_new_name(monkeypatch):
    clock = SimpleNamespace(now=0.0)
    clock.monotonic, clock.sleep = lambda: clock.now, lambda s: setattr(clock, "now", clock.now + s)

    def usb_ports():
        board = ["ttyACM0"] if 0.5 < clock.now < 1.5 else ["ttyACM1"] if 3 < clock.now < 9 else []
        return [SimpleNamespace(device=each) for each in ["ttyUSB0", *board]]

    monkeypatch.setattr(ports, "time", clock)
    monkeypatch.setattr(ports, "usb_ports", usb_ports)
    assert ports.returned_port({"ttyUSB0"}) == "ttyACM1"
    clock.now = 10
    with pytest.raises(BideError, match="Press RESET, and run this again without --image"):
        ports.returned_port({"ttyUSB0"})


def test_another_chip_is_not_written(read):
    c3 = load_profile("esp32-c3")
    image = read(image_bytes(offset=0, chip_id=5), c3)
    assert (image.offset, image.app_offset) == (0, 0x10000)
    with Bootloader(b"") as chip, pytest.raises(UsageError, match=r"ESP32-C3, but .* is an ESP32$"):
        write_image(image, chip.port, c3)
    assert chip.writes == 0


def test_a_port_that_is_gone(read, tmp_path):
    with pytest.raises(BideError, match=r"esptool failed .* Check --port; hold BOOT"):
        write_image(read(image_bytes()), str(tmp_path / "ttyUSB0"), ESP32)


def test_an_image_that_is_padded_to_address_0(read):
    assert read(b"\xff" * 0x1000 + image_bytes()) == read(image_bytes())


@pytest.mark.parametrize(
    ("content", "board", "words"),
    [
        (b"", "esp32", "is not an ESP32 image"),
        (b"<html>" * 10_000, "esp32", "is not an ESP32 image"),
        (image_bytes(), "esp32-s3", "is for another chip"),
        (b"\xe9" + bytes(100_000), "esp32", "only a part of an image"),
        (image_bytes()[:0x9000], "esp32", "only a part of an image"),
        (image_bytes(), "pico-w", "BOOTSEL"),
    ],
    ids=range(6),
)
def test_a_wrong_image(read, content, board, words):
    with pytest.raises(UsageError, match=words):
        read(content, load_profile(board))

"""Real esptool against a simulated bootloader, with images that have only the right headers."""

import random

import pytest

from bide.errors import BideError, UsageError
from bide_tools.flash.image import read_image, write_image
from bide_tools.flash.profiles import load_profile
from support.flashing.bootloader import Bootloader

ESP32 = load_profile("esp32")
FILES_AT = 0x200000


def image_bytes(seed=0, offset=0x1000, chip_id=0):
    bootloader = (b"\xe9" + bytes(11) + bytes([chip_id]) + bytes(11)).ljust(
        0x8000 - offset, b"\xff"
    )
    nvs, app = b"\xaa\x50\1\2\0\x90\0\0" + bytes(24), b"\xaa\x50\0\0\0\0\1\0" + bytes(24)
    table = (nvs + app).ljust(0x8000, b"\xff")
    program = b"\xe9" + bytes(79) + b"micropython" + random.Random(seed).randbytes(1001)
    return bootloader + table + program


@pytest.fixture
def read(tmp_path):
    def read(content, board=ESP32):
        (tmp_path / "image.bin").write_bytes(content)
        return read_image(tmp_path / "image.bin", board)

    return read


def test_a_bare_board_is_erased_and_one_with_micropython_keeps_its_files(read):
    first, second = image_bytes(1), image_bytes(2)
    with Bootloader(b"other firmware" * 200_000) as chip:
        assert "Erased" in write_image(read(first), chip.port, ESP32)
        assert chip.flash.strip(b"\xff") == chip.flash[0x1000:][: len(first)] == first
        chip.flash[FILES_AT : FILES_AT + 5] = b"files"
        assert "already" in write_image(read(first), chip.port, ESP32)
        assert chip.writes == 1
        write_image(read(second), chip.port, ESP32)
        assert chip.flash[0x1000:].startswith(second)
        assert chip.flash[FILES_AT:].startswith(b"files")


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

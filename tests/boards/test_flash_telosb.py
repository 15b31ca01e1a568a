"""`bide flash --board telosb`."""

import os
import re
import subprocess
import threading
from pathlib import Path

import pytest
import serial

from bide.config import load_config
from bide.errors import BideError, UsageError
from bide_tools.flash.telosb.config import EXAMPLE, parse_mote
from bide_tools.flash.telosb.deploy import flash_telosb
from support.motes.bootloader import Bootloader
from support.motes.cable import Cable, up
from support.motes.simulator import Simulator
from support.processes import bide

OWN = 'name = "a"\nevery = "250ms"\nchannels.x = { low = 0, high = 5 }\n'


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def cable(tmp_path):
    with Cable(tmp_path / "mote") as plugged:
        yield plugged


@pytest.mark.parametrize(
    ("toml", "complaint"),
    [
        (EXAMPLE.replace("par_light", "par_lite"), "channels.light: .* did you mean 'par_light'"),
        (EXAMPLE.replace("30s", "1500ms"), "whole seconds"),
        (EXAMPLE.replace("telosb/1", "a/#"), "name: "),
        (EXAMPLE.replace("solar =", "LIGHT ="), "a name of its own"),
        ('name = "a"\n[channels]', "1 to 16"),
        ("outbox_bytes = 10\n" + OWN, "between 328 and"),
        (OWN.replace("5 }", "1000 }"), "655.35 apart at most"),
        (OWN.replace("5 }", "nan }"), "finite"),
        (OWN + "[wifi]", "unknown key 'wifi'"),
    ],
)
def test_a_wrong_file_is_refused(toml, complaint):
    with pytest.raises(UsageError, match=complaint):
        parse_mote(toml)


def test_the_manuals_files_load():
    page = (Path(__file__).parents[2] / "docs" / "reference" / "telosb.md").read_text("utf-8")
    bare, own = re.findall(r"```toml node.toml\n(.*?)```", page, re.DOTALL)
    assert bare == EXAMPLE
    assert parse_mote(own).inputs is None


def test_without_clang_out_still_writes_the_sources(tmp_path):
    done = bide("flash", "--board", "telosb", "--out", "out", env=os.environ | {"PATH": ""})
    assert (done.returncode, "apt install clang lld" in done.stderr) == (0, True)
    assert (tmp_path / "out" / "node.toml").read_text() == EXAMPLE
    assert "#define BIDE_CHANNELS 4\n" in (tmp_path / "out" / "bide_tables.h").read_text()
    assert (tmp_path / "out" / "core" / "agent.c").exists()


def test_channels_of_ones_own_need_a_program(tmp_path, cable):
    (tmp_path / "node.toml").write_text(OWN)
    with pytest.raises(UsageError, match="pass --out DIR"):
        flash_telosb(None, str(cable.path), None, 0)


@pytest.mark.full
@pytest.mark.parametrize("channels", [1, 16])
@pytest.mark.parametrize("target", [[], ["--target=msp430"]], ids=["host", "msp430"])
def test_the_core_compiles_alone_with_no_warning(channels, target, tmp_path):
    more = (f'channels."é*/{at}\\\\" = {{ low = -1, high = 1 }}\n' for at in range(1, channels))
    (tmp_path / "node.toml").write_text(OWN + "".join(more), "utf-8")
    flash_telosb(None, None, tmp_path / "out", 0)
    strict = ["-std=c99", "-pedantic", "-Wall", "-Wextra", "-Werror", "-ffreestanding"]
    subprocess.run(["clang", *target, *strict, "-c", "out/bide.c"], check=True)


def plug_in(mote, monkeypatch):
    monkeypatch.setattr(serial, "serial_for_url", lambda *_, **__: mote)
    return mote


@pytest.mark.full
def test_the_bootloader_gets_the_image_that_out_builds(tmp_path, cable, monkeypatch, capsys):
    mote, done = plug_in(Bootloader(), monkeypatch), threading.Event()

    def announce():
        while not done.wait(0.05):
            if not mote.is_open:
                cable.write(up("telosb/1", b""))

    speaker = threading.Thread(target=announce)
    speaker.start()
    try:
        flash_telosb(None, str(cable.path), None, 30)
    finally:
        done.set()
        speaker.join()
    assert mote.state == "running"
    said, _, table = capsys.readouterr().out.partition("\n")
    (tmp_path / "bide.toml").write_text(table)
    (line,) = load_config(tmp_path / "bide.toml").serial
    assert ("is sending" in said, line.port, line.baud) == (True, str(cable.path), 4800)
    flash_telosb(None, None, tmp_path / "out", 0)
    with Simulator(tmp_path / "out" / "telosb.elf") as simulator:
        assert simulator.read(0x4000, 0xC000) == mote.memory[0x4000:]


@pytest.mark.full
@pytest.mark.parametrize(
    ("fault", "complaint"),
    [
        ({"stuck_at": 0x4001}, "does not hold what was written"),
        ({"chip": 0xF149}, "it is no TelosB"),
        ({}, "nothing came from telosb/1"),
    ],
)
def test_a_faulty_mote_is_reported(fault, complaint, cable, monkeypatch):
    mote = plug_in(Bootloader(**fault), monkeypatch)
    with pytest.raises(BideError, match=complaint):
        flash_telosb(None, str(cable.path), None, 0.1)
    assert not mote.is_open


@pytest.mark.full
def test_a_port_with_no_bootloader_is_reported(cable, monkeypatch):
    done = bide("flash", "--board", "telosb", "--port", cable.path)
    assert done.returncode
    assert str(cable.path) in done.stderr
    with serial.Serial(str(cable.path), exclusive=True), pytest.raises(UsageError, match="in use"):
        flash_telosb(None, str(cable.path), None, 0)
    plug_in(Bootloader(), monkeypatch).write = len
    with pytest.raises(BideError, match="no bootloader answers"):
        flash_telosb(None, str(cable.path), None, 0)

"""Real mpremote against real MicroPython, whose flash is littlefs."""

import os
import random
from types import SimpleNamespace

import pytest
import serial

from bide.errors import BideError, UsageError
from bide_tools.doctor import serial_ports
from bide_tools.flash import device as device_module
from bide_tools.flash.bundle import MARK
from bide_tools.flash.compatibility import check_compatibility
from bide_tools.flash.copying import copy_changes
from bide_tools.flash.device import Device
from bide_tools.flash.node import Node
from bide_tools.flash.ports import find_port
from bide_tools.flash.profiles import load_profile
from support.flashing.board import Board, Cable

BUSY = MARK + b"\nimport time\nwhile True: time.sleep(0.01)\n"


def bundle_of(seed):
    noise = random.Random(seed).randbytes
    names = ("a", "b", "port/c")
    files = {f"bide_code/{name}.mpy": b"M\6\0\x1f" + noise(1200) for name in names}
    return files | {"main.py": BUSY + b"# %d" % seed}


def copy(board, bundle):
    with Device(board.port, has_reset_line=True) as device:
        return copy_changes(device, bundle)


@pytest.fixture
def board(micropython, tmp_path):
    with Board(micropython, tmp_path) as plugged:
        yield plugged


@pytest.mark.full
def test_only_what_differs_is_copied(board):
    bundle = bundle_of(1)
    assert copy(board, bundle).copied == list(bundle)
    assert copy(board, bundle) == ([], [], {})
    board.run("open('bide_code/a.mpy', 'w').close()")
    del bundle["bide_code/port/c.mpy"]
    assert copy(board, bundle) == (["bide_code/a.mpy"], ["bide_code/port/c.mpy"], {})
    assert board.files() == bundle


@pytest.mark.full
def test_the_users_files_are_kept(board):
    mine = {"main.py": b"1", "main.py.old": b"2", "lib/soil.py": b"3", "outbox/1": b"4"}
    board.run(
        "os.mkdir('lib'); os.mkdir('outbox')\n"
        f"for path, content in {mine}.items():\n with open(path, 'wb') as file: file.write(content)"
    )
    board.run("os.mkdir('lib/bide_node'); open('lib/bide_node/released.mpy', 'w').close()")
    bundle = bundle_of(1) | {"bide_code/soil.mpy": b"M"}
    moved = copy(board, bundle).set_aside
    assert moved == {"main.py": "main.py.old.old"}
    assert board.files() == bundle | {moved.get(path, path): each for path, each in mine.items()}


@pytest.mark.full
def test_a_power_cut_leaves_the_old_node_and_the_next_run_goes_on(board):
    old, new = bundle_of(1), bundle_of(2)
    copy(board, old)
    sent = bytearray()

    def cut_in_the_third_file(data):
        sent.extend(data)
        if b"w(" not in sent.partition(b"f=open('bide_code/port/c.mpy.new")[2][600:]:
            return data
        board.tamper = lambda data: data
        return None

    board.tamper = cut_in_the_third_file
    with pytest.raises(BideError, match=r"lost the board .* run this again"):
        copy(board, new)
    assert board.files().items() >= old.items()
    assert copy(board, new).copied == ["bide_code/port/c.mpy", "main.py"]
    assert board.files() == new


@pytest.mark.full
def test_ctrl_c_in_mid_file_can_be_run_again(board):
    bundle = bundle_of(1)

    def interrupt(*_):
        device.run("f = open('bide_code/a.mpy.new', 'wb'); f.write(b'half')")
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt), Device(board.port, False) as device:
        copy_changes(device, bundle, interrupt)
    copy(board, bundle)
    assert board.files() == bundle


def test_a_byte_that_changes_on_the_wire_is_found(board):
    board.tamper = lambda data: data.replace(b"Q", b"R")
    with pytest.raises(BideError, match=r"/bide_code/a.mpy.new reads back wrong"):
        copy(board, bundle_of(1) | {"bide_code/a.mpy": b"Q"})
    assert "main.py" not in board.files()


def test_a_full_flash(micropython, tmp_path):
    with Board(micropython, tmp_path, blocks=8) as board, pytest.raises(BideError, match="is full"):
        copy(board, bundle_of(1) | {"bide_code/a.mpy": bytes(b"x" * 20_000)})


def test_a_board_that_cannot_run_the_bundle(board):
    def check(header=b"M\6\0", **settings):
        node = Node("n", load_profile("esp32"), settings, [], None)
        return check_compatibility(device, node, {"lib/a.mpy": header})

    with Device(board.port, False) as device:
        assert check(wifi={}) == []
        assert "cannot load xtensawin code" in check(b"M\6" + bytes([10 << 2 | 3]))[0]
        device.run("sys.path.remove('/fakes')")
        with pytest.raises(UsageError, match="has no dht module"):
            check(sensors=[{"module": "bide_node.port.drivers.dht22"}])
        with pytest.raises(UsageError, match="has no camera module; install a build"):
            check(camera={})
        device.run("class sys:\n class implementation:\n  version = 1, 18, 0\n  _mpy = 5")
        with pytest.raises(UsageError, match=r"1\.18 does not load \.mpy version 6; get .*--image"):
            check()
        device.run("sys.implementation._machine = 'Generic ESP32S3 module with ESP32-S3'")
        with pytest.raises(UsageError, match=r"--board is the ESP32, but .* 'Generic ESP32S3"):
            check()


def test_a_port_with_no_micropython_or_in_use(monkeypatch):
    monkeypatch.setattr(device_module, "PATIENCE_SECONDS", 0)
    with Cable() as cable:
        with pytest.raises(UsageError, match=r"no MicroPython answers .* give --image"):
            Device(cable.port, True).__enter__()
        with serial.Serial(cable.port, exclusive=True), pytest.raises(UsageError, match="in use"):
            Device(cable.port, True).__enter__()


def test_a_programmer_that_wires_dtr_and_rts_straight_to_the_chip(board, monkeypatch):
    """The ESP32-CAM-MB does, so its chip runs only while both are clear (MicroPython PR 17532)."""
    lines, changes = {}, []

    def set_line(name, is_set):
        lines[name] = is_set
        changes.append((lines.get("dtr", True), lines.get("rts", True)))

    monkeypatch.setattr(serial.Serial, "_update_dtr_state", lambda port: set_line("dtr", port.dtr))
    monkeypatch.setattr(serial.Serial, "_update_rts_state", lambda port: set_line("rts", port.rts))
    board.tamper = lambda data: b"" if any(lines.values()) else data
    with Device(board.port, has_reset_line=True, may_need_dtr=False) as device:
        assert device.evaluate("6 * 7") == 42
        # Any other ESP32 board is reset by RTS without DTR.
        assert changes[:4] == [(True, True), (True, True), (True, False), (False, False)]


def test_finding_the_port(monkeypatch, tmp_path):
    ports = []
    monkeypatch.setattr(serial_ports, "comports", lambda: ports)
    with Cable() as first, Cable() as second:
        with pytest.raises(UsageError, match="no USB serial port: plug the board in"):
            find_port(None)
        ports.append(SimpleNamespace(device=first.port, vid=0x10C4, description="CP2102"))
        assert find_port(None) == first.port
        for wrong in (tmp_path / "ttyUSB9", tmp_path):
            with pytest.raises(
                UsageError, match=f"no serial port {wrong}; choose from {first.port}"
            ):
                find_port(str(wrong))
        ports.append(SimpleNamespace(device=second.port, vid=0x1A86, description="CH340"))
        with pytest.raises(UsageError, match=r"choose a board with --port: .*CH340"):
            find_port(None)
        monkeypatch.setattr(os, "access", lambda *_: False)
        with pytest.raises(UsageError, match=r"no permission to open .* sudo usermod -aG"):
            find_port(second.port)

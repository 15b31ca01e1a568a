"""From `bide flash` to a result: real mpremote, MicroPython, littlefs, Mosquitto and gateway."""

import json
import re
import subprocess
import sys
import tomllib
from contextlib import contextmanager

import pytest

from bide.errors import UsageError
from bide_tools.flash import first_frame
from bide_tools.flash.bundle import build, write_folder
from bide_tools.flash.extra import REQUIREMENTS
from bide_tools.flash.mip_package import package_json
from bide_tools.flash.node import load_node
from bide_tools.flash.profiles import load_profile, profile_names
from support.certificates import Authority
from support.firmware import FIRMWARE, on_a_board
from support.flashing.board import Board
from support.flashing.nodes import WIFI, flash, node_file
from support.processes import GatewayProcess, eventually, free_port
from support.sizes import sizes

QUERY = '[queries]\nq = "SELECT AVG(battery) FROM * [ENOUGH 2 READINGS EACH] GROUP BY source"\n'
SENSORS = 'sensors = [{ driver = "bme280" }, { driver = "battery", pin = 35 }]\n'
BUNDLE_BYTES = 40 * 1024


@pytest.fixture
def hub(tmp_path):
    """A gateway whose own broker wants logins, with `plain` and `secure` URLs."""
    plain, secure = (f"127.0.0.1:{free_port()}" for _ in range(2))
    broker = f"[broker]\nlisten = '{plain}'\ntls_listen = '{secure}'\n"
    toml = f"{broker}username = 'gateway'\npassword = 'swordfish'\n{QUERY}"
    with GatewayProcess(tmp_path, None, toml) as gateway:
        gateway.plain, gateway.secure = f"mqtt://{plain}", f"mqtts://{secure}"
        yield gateway


def route(url, rest="gateway = 'bide.toml'"):
    return WIFI + f"broker = {{ url = '{url}', {rest} }}\n"


def first_value(gateway):
    return eventually(lambda: [each for each in gateway.export() if each["used"]])[0]["value"]


def to_folder(file, board="esp32"):
    flash("--config", file, "--out", file.parent / "out", board=board)
    return file.parent / "out"


def compiled_bytes(folder):
    return sum(each.stat().st_size for each in folder.rglob("*.mpy"))


@contextmanager
def running(micropython, folder):
    """A bundle, straight from its folder. Gives the console."""
    command = [micropython, "-c", "import rig; rig.run_main()"]
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen(command, cwd=folder, env=on_a_board("nowhere"), **options) as node:
        try:
            yield node.stdout
        finally:
            node.kill()


@pytest.mark.full
def test_a_flashed_node_sleeps_and_reaches_its_gateway_over_tls(
    micropython, tmp_path, hub, monkeypatch
):
    monkeypatch.setattr(first_frame, "GATEWAY_SECONDS", 60)
    file = node_file(tmp_path, "every = '1s'\nsleep = 'deep'\n" + SENSORS, route(hub.secure))
    with Board(micropython, tmp_path, blocks=128) as board:
        first = flash("--config", file, "--port", board.port)
        assert "lab/7 is sending, and the gateway has answered" in first.stdout
        assert first_value(hub) == 3.7
        again = flash("--config", file, "--port", board.port, "--wait", 0)
        assert "Copied 0," in again.stdout
        file.write_text(file.read_text().replace("pin = 35", "pin = 34"))
        assert "Copied 1," in flash("--config", file, "--port", board.port, "--wait", 0).stdout
    password = json.loads((tmp_path / "bide.logins.json").read_text())["nodes"][0]["password"]
    for secret in (password, "correct horse"):
        assert secret not in first.output + hub.log


def test_a_node_with_a_wrong_password_is_refused(micropython, tmp_path, hub):
    file = node_file(tmp_path, SENSORS, route(hub.plain, "username = 'gateway', password = 'no'"))
    with running(micropython, to_folder(file)) as console:
        assert "refused the connection; check the password" in console.readline()


@sizes("mistake", "authority", "name")
def test_a_node_does_not_trust_another_broker(micropython, tmp_path, hub, mistake):
    Authority(tmp_path)
    trust = "gateway = 'bide.toml'" + ", ca_file = 'ca.crt'" * (mistake == "authority")
    node = load_node(node_file(tmp_path, SENSORS, route(hub.secure, trust)), load_profile("esp32"))
    node.settings["tls"]["server_name"] = "bide-broker" if mistake == "authority" else "elsewhere"
    write_folder(build(node), tmp_path / "out")
    with running(micropython, tmp_path / "out") as console:
        words = "not correctly signed" if mistake == "authority" else "does not match"
        assert words in console.readline()


def test_a_clock_that_was_never_set_is_given_a_date_for_certificates(micropython, tmp_path):
    Authority(tmp_path)
    file = node_file(tmp_path, SENSORS, route("mqtts://hub.test", "ca_file = 'ca.crt'"))
    program = (
        "import rig, sys; from bide_node.port.tls import wrapper; sys.path[0] = 'bide_code'\n"
        "for date in (0, 4_102_531_200 + 5400): wrapper('ca.der', 'x', date)\n"
        "print(*[each[:5] for each in rig.board.dates])"
    )
    options = {"cwd": to_folder(file), "env": on_a_board(), "text": True}
    assert (
        subprocess.check_output([micropython, "-c", program], **options) == "(2100, 1, 2, 5, 1)\n"
    )


def test_the_manuals_own_driver(micropython, tmp_path, gateway, broker):
    manual = (FIRMWARE.parent / "docs" / "reference" / "sensors.md").read_text("utf-8")
    (tmp_path / "soil.py").write_text(re.search(r"```python\n(.*?)```", manual, re.DOTALL)[1])
    own = "sensors = [{ driver = 'soil.py', options.pin = 34, names.soil = 'battery' }]\n"
    url = f"broker.url = 'mqtt://{broker.address}'\n"
    running_gateway = gateway(QUERY)
    with running(micropython, to_folder(node_file(tmp_path, f"every = '50ms'\n{own}", WIFI + url))):
        assert first_value(running_gateway) == 56.1


@pytest.mark.full
def test_the_manuals_driver_keeps_its_state_through_deep_sleep(
    micropython, tmp_path, gateway, broker
):
    manual = (FIRMWARE.parent / "docs" / "reference" / "sensors.md").read_text("utf-8")
    (tmp_path / "tally.py").write_text(re.findall(r"```python\n(.*?)```", manual, re.DOTALL)[1])
    own = "every = '1s'\nsleep = 'deep'\nsensors = [{ driver = 'tally.py' }]\n"
    route = WIFI + f"broker.url = 'mqtt://{broker.address}'\n"
    query = "SELECT MAX(count) FROM * [ENOUGH 3 READINGS EACH] GROUP BY source"
    running_gateway = gateway(f"queries.q = '{query}'")
    with running(micropython, to_folder(node_file(tmp_path, own, route))):
        eventually(lambda: any((each["value"] or 0) >= 3 for each in running_gateway.export()))


@pytest.mark.full
def test_a_bundle_with_every_kind_of_sensor_delivers(micropython, tmp_path, gateway, broker):
    rest = """every = "1s"
        sleep = "deep"
        sensors = [
            { driver = "sht3x", power_pin = 25 },
            { driver = "ds18b20", pin = 4, names.temperature = "water" },
            { driver = "switch", pin = 32, invert = true },
            { driver = "pulses", pin = 33 },
        ]"""
    route = WIFI + f"broker.url = 'mqtt://{broker.address}'\n"
    fields = "MAX(temperature), MAX(water), MAX(switch), MAX(pulses)"
    running_gateway = gateway(f"queries.q = 'SELECT {fields} FROM * [ENOUGH 3 READINGS]'")
    with running(micropython, to_folder(node_file(tmp_path, rest, route))):
        results = eventually(lambda: [each for each in running_gateway.export() if each["used"]])
    assert {each["name"]: each["value"] for each in results} == {
        "max_temperature": 25,
        "max_water": -10.12,
        "max_switch": 1,
        "max_pulses": 0,
    }


def test_a_camera_node_starts(micropython, tmp_path, broker, client):
    camera = "[camera]\nsize = 'QQVGA'\nformat = 'grey'\n"
    file = node_file(tmp_path, camera, WIFI + f"broker.url = 'mqtt://{broker.address}'\n")
    with running(micropython, to_folder(file, "esp32-cam")):
        assert eventually(lambda: client.payloads("bide/camera/up/lab/7"))


@pytest.mark.parametrize("board", profile_names())
def test_an_example_is_written_where_there_is_no_board(tmp_path, board):
    printed = flash("--out", tmp_path, board=board).stdout
    compiled = compiled_bytes(tmp_path)
    assert f"{compiled:,} bytes of .mpy" in printed
    assert (tmp_path / "bide_code/bide_start.mpy").stat().st_mode & 0o777 == 0o600
    assert compiled <= BUNDLE_BYTES or board == "esp32-cam"
    assert (tmp_path / "bide_code/bide_camera_viper.mpy").exists() == (board == "esp32-cam")


def test_a_node_with_every_feature_fits_in_40_kb_and_a_larger_one_is_told(tmp_path):
    (tmp_path / "bide.toml").write_text("[broker]\ntls_listen = '127.0.0.1:8883'")
    rest = "sleep = 'deep'\ntraits.place = 'pond'\n" + SENSORS
    file = node_file(tmp_path, rest, route("mqtts://127.0.0.1"))
    assert flash("--config", file, "--out", tmp_path).stderr == ""
    assert compiled_bytes(tmp_path) <= BUNDLE_BYTES
    more = """{ driver = "ds18b20", pin = 4, names.temperature = "a" },
        { driver = "dht22", pin = 5, names = { temperature = "b", humidity = "c" } },
        { driver = "sht3x", names = { temperature = "d", humidity = "e" } },
        { driver = "large.py" },"""
    (tmp_path / "large.py").write_text(f"TABLE = {'x' * 8000!r}\ndef sensors(): ...")
    file.write_text(file.read_text().replace("sensors = [", "sensors = [" + more))
    said = flash("--config", file, "--out", tmp_path).stderr
    assert f"is {compiled_bytes(tmp_path) - BUNDLE_BYTES:,} bytes over the budget of 40 KiB" in said


def test_only_the_tools_that_a_step_needs_are_asked_for(tmp_path, monkeypatch):
    project = tomllib.loads((FIRMWARE.parent / "pyproject.toml").read_text("utf-8"))["project"]
    pins = project["dependencies"] + project["optional-dependencies"]["flash"]
    assert {*REQUIREMENTS.values()} <= {each.partition(";")[0].strip() for each in pins}
    without = "import sys; sys.modules.update(mpremote=None, esptool=None, msp430=None)"
    program = f"{without}; from bide_tools.cli import main; main()"
    command = [sys.executable, "-c", program, "flash", "--board", "esp32", "--out", tmp_path]
    subprocess.run(command, cwd=tmp_path, check=True)
    assert compiled_bytes(tmp_path)
    for module in REQUIREMENTS:
        monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(UsageError, match=r"pip install 'mpremote\S+ 'esptool\S+$"):
        flash("--port", tmp_path / "port", "--image", tmp_path / "image.bin")


def test_package_json_lists_the_whole_firmware():
    remedy = "run python -m bide_tools.flash.mip_package > firmware/package.json"
    assert (FIRMWARE / "package.json").read_text() == package_json() + "\n", remedy


@pytest.mark.full
def test_mip_installs_a_node(micropython, tmp_path, gateway, broker):
    url = f"broker.url = 'mqtt://{broker.address}'\n"
    file = node_file(tmp_path, "every = '100ms'\n" + SENSORS, WIFI + url)
    settings = load_node(file, load_profile("esp32")).settings
    (tmp_path / "main.py").write_text(f"from bide_node.port.board import main\nmain({settings})")
    running_gateway = gateway(QUERY)
    with Board(micropython, tmp_path, blocks=256) as board:
        board.mpremote("mip", "install", FIRMWARE / "package.json")
        board.mpremote("fs", "cp", tmp_path / "main.py", ":main.py")
        board.run("pass")
        assert first_value(running_gateway) == 3.7

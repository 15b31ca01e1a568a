"""Every key of the release's TOML files: the gateway's, a node's, a mote's and a board's.

The TOML files were written for commit 3a4ba2c, and between them use each of its keys.
configuration.json is what `loaded` gave for the gateway's files there. None is ever made again.
"""

import shutil
import tomllib

import msgspec
import pytest

from bide.config import load_config
from support.additions import INTERFACE, changes, released
from support.processes import bide

RELEASED = released("configuration.json")
GATEWAY_CHOICES = {
    'control.strategy = "{}"': "bide aqua oslr odlr oda ode",
    'cameras.faces.model = "{}"': "sface classical",
    'sources = [{{ topic = "a/#", format = "{}" }}]': (
        "auto json tasmota zigbee2mqtt esphome rtl_433 ttn senml"
    ),
    'sensors.temperature = "{}"': "bme280 dht22 ds18b20 sht11",
    'outputs.email = {{ host = "localhost", from = "a@b.org", to = ["a@b.org"], '
    'security = "{}" }}': "starttls tls none",
}
# A line that ends so gives a key the value that it has when it is left out.
DEFAULT = "# default"


def plain(value):
    if isinstance(value, msgspec.Struct):
        fields = msgspec.structs.fields(value)
        return {each.encode_name: plain(getattr(value, each.name)) for each in fields}
    if isinstance(value, dict):
        return {key: plain(each) for key, each in value.items()}
    if isinstance(value, tuple | list):
        return [plain(each) for each in value]
    return value.replace(str(INTERFACE), "") if isinstance(value, str) else value


def loaded(name):
    return plain(load_config(INTERFACE / "gateway" / name))


@pytest.mark.parametrize("name", RELEASED)
def test_a_gateways_file_means_what_it_meant(name):
    assert changes(RELEASED[name], loaded(name)) == []


@pytest.mark.parametrize("line", GATEWAY_CHOICES)
def test_a_key_takes_each_of_its_released_choices(line, tmp_path):
    for choice in GATEWAY_CHOICES[line].split():
        text = line.format(choice)
        (tmp_path / "bide.toml").write_text(text)
        assert changes(tomllib.loads(text), plain(load_config(tmp_path / "bide.toml"))) == []


@pytest.fixture
def nodes(tmp_path):
    return shutil.copytree(INTERFACE / "nodes", tmp_path / "nodes")


def flashed(board, file):
    """The files that `bide flash` writes."""
    out = file.parent / "out"
    board = file.parent / board if board.endswith(".toml") else board
    done = bide("flash", "--board", board, "--config", file, "--out", out)
    assert done.returncode == 0, done.stderr
    files = {path: path.read_bytes() for path in out.rglob("*") if path.is_file()}
    shutil.rmtree(out)
    assert files
    # A default of 1 is written as 1.0 when the file gives it.
    return {
        path: content.replace(b".0,", b",").replace(b".0}", b"}") for path, content in files.items()
    }


@pytest.mark.parametrize(
    ("board", "name"),
    [
        ("esp32", "drivers.toml"),
        ("esp32-c3", "login.toml"),
        ("esp32-s3", "admitted.toml"),
        ("pico-w", "serial.toml"),
        ("profile.toml", "serial.toml"),
        ("esp32-cam", "camera.toml"),
        ("esp32-cam", "grey_camera.toml"),
        ("telosb", "telosb.toml"),
    ],
)
def test_a_nodes_file_is_taken_and_has_the_same_defaults(board, name, nodes):
    file = nodes / name
    with_defaults_written = flashed(board, file)
    lines = file.read_text(encoding="utf-8").splitlines()
    kept = [line for line in lines if not line.endswith(DEFAULT)]
    if kept != lines:
        file.write_text("\n".join(kept), encoding="utf-8")
        assert flashed(board, file) == with_defaults_written

import re
import ssl
import time
from pathlib import Path

import pytest

from bide.errors import UsageError
from bide.service.broker.logins import Logins
from bide_tools.flash.node import load_node
from bide_tools.flash.profiles import load_profile, profile_names
from support.certificates import Authority
from support.flashing.nodes import BROKER, PROBE, WIFI, flash, node_file
from support.processes import free_port

ESP32 = load_profile("esp32")
GATEWAY = """
[broker]
listen = "127.0.0.1:1883"
tls_listen = "0.0.0.0:8883"
username = "gateway"
password = "swordfish"
"""


def sensors(*tables):
    return "sensors = [" + ", ".join(f"{{ {each} }}" for each in tables) + "]\n"


def refusal(file, board=ESP32):
    with pytest.raises(UsageError) as caught:
        load_node(file, board)
    assert str(caught.value).startswith(f"{file}: ")
    assert "correct horse" not in str(caught.value)
    return str(caught.value)


@pytest.mark.parametrize("name", profile_names())
def test_each_figure_has_a_source_or_is_called_assumed(name):
    board = load_profile(name)
    for figure in [*board.power.figures.values(), *board.power.reported.values()]:
        is_cited = bool(figure.measured and figure.source.startswith("https://"))
        assert is_cited != bool(figure.assumed)
    assert {board.pins.sda, board.pins.scl} <= set(board.pins.digital)


def test_a_board_is_found_however_it_is_spelled():
    assert load_profile("ESP32_S3") == load_profile("esp32s3") == load_profile("esp32-s3")


def test_the_firmwares_settings(tmp_path):
    rest = 'every = "1m"\nsleep = "deep"\nradio_budget = "5s"\ntraits.place = "pond"\n' + sensors(
        'driver = "ds18b20", pin = 4, rom = "28FF641E8216C3A1", names.temperature = "water"',
        'driver = "bme280"',
        'driver = "soil.py", options.pin = 35',
    )
    (tmp_path / "soil.py").write_text("def sensors(pin, gain=1): ...")
    route = WIFI + 'broker.url = "mqtt://me:p%40ss@hub.test:1884"\n'
    node = load_node(node_file(tmp_path, rest, route), ESP32)
    assert node.own_drivers == [tmp_path / "soil.py"]
    assert node.settings == {
        "name": "lab/7",
        "every_ms": 60_000,
        "sleep": "deep",
        "radio_ms": 5000,
        "spill": "outbox",
        "watchdog_ms": 60_000,
        "traits": {"place": "pond"},
        "wifi": {"ssid": "home", "password": "correct horse"},
        "broker": {"host": "hub.test", "port": 1884, "username": "me", "password": "p@ss"},
        "sensors": [
            {
                "module": "bide_node.port.drivers.ds18b20",
                "options": {"pin": 4, "rom": "28ff641e8216c3a1"},
                "names": {"temperature": "water"},
            },
            {
                "module": "bide_node.port.drivers.bme280",
                "options": {"sda": 21, "scl": 22, "address": 0x76},
                "names": {},
            },
            {"module": "soil", "options": {"pin": 35}, "names": {}},
        ],
    }


@pytest.mark.parametrize(
    ("rest", "words"),
    [
        ("", "needs a [[sensors]] table"),
        (PROBE + "evry = '1s'", "unknown key 'evry'; did you mean 'every'?"),
        (PROBE + "every = 30", "every: expected text in quotes"),
        (PROBE + "every = '2d'", "every: it can be a day at most"),
        (PROBE + "every = '100ms'\nsleep = 'deep'", "a node that sleeps needs at least"),
        (PROBE + "every = '500ms'", "sensors[1]: a ds18b20 needs every to be at least 1"),
        (PROBE + "sleep = true", "sleep: expected 'none', 'light', 'deep' or 'auto'"),
        (PROBE + "sleep = 'yes'", "sleep: expected 'none', 'light', 'deep' or 'auto'"),
        (PROBE + "sleep = 'deep'\nspill = false", "spill: a node that sleeps needs it"),
        (PROBE + "radio_budget = 'short'", "radio_budget: 'short' is not a duration"),
        (PROBE + "radio_budget = '10ms'", "radio_budget: no frame gets through"),
        ("[[sensors]]\ndriver = 'sht3x'\nevery = '1m'", "put it above the first table"),
        (sensors("driver = 'adc', pin = 34, unit = \"\\t\""), "has a control character"),
        (sensors("driver = 'sht3x', names.humidity = \"a\\n\""), "has a control character"),
        (sensors("driver = '~no-one/soil.py'"), "cannot read"),
        (PROBE + "traits.place = ''", "trait 'place'"),
        (PROBE + "traits.accuracy = nan", "traits: a node takes no dates"),
        (PROBE + "serial = { tx = 17, rx = 16 }", "has no use for [wifi] or [broker]"),
        (PROBE + "[camera]", "cannot have sensors"),
        ("[camera]", "the ESP32 has none"),
        ("camera.quality = 0", "camera setting 'quality': expected 1 to 100"),
        (sensors("pin = 4"), "sensors[1]: driver: expected one of adc, battery, bme280"),
        (sensors("driver = 'dht11'"), "did you mean 'dht22'?"),
        (sensors("driver = 'dht22'"), "sensors[1]: lacks the key `pin`"),
        (sensors("driver = 'dht22', pin = 'D4'"), "pin: expected a whole number"),
        (sensors("driver = 'dht22', pin = 34"), "pin 34 of the ESP32 cannot be a DHT22's line"),
        (sensors("driver = 'pulses', pin = 12"), "the board does not start while it is high"),
        (sensors("driver = 'switch', pin = 0"), "may not start while it is low"),
        (sensors("driver = 'switch', pin = 4, wake_source = 1"), "unknown key 'wake_source'"),
        (sensors("driver = 'switch', pin = 4, power_pin = 5"), "is watched all the time"),
        (sensors("driver = 'switch', pin = 5") + "sleep = 'deep'", "a contact that wakes the"),
        (sensors("driver = 'pulses', pin = 4, scale = 0"), "scale: with 2 decimals, expected 0.01"),
        (sensors("driver = 'sht3x', power_pin = 34"), "cannot be a power pin"),
        (sensors("driver = 'sht3x', power_pin = 21"), "pin 21 is already I²C's data"),
        (sensors("driver = 'sht3x', warm_up = '1s'"), "for a sensor that has a power_pin"),
        (sensors("driver = 'sht3x', power_pin = 4, warm_up = 'soon'"), "warm_up: 'soon' is not"),
        (sensors("driver = 'sht3x', power_pin = 4, warm_up = '30s'"), "every: the sensors need"),
        (sensors("driver = 'battery', pin = 25"), "cannot be an analogue input; choose from 32"),
        (sensors("driver = 'battery', pin = 35, divider = 0"), "divider: expected"),
        (sensors("driver = 'adc', pin = 35, scale = 10000"), "with 3 decimals, low to high must"),
        (sensors("driver = 'adc', pin = 35, scale = inf"), "must be finite"),
        (sensors("driver = 'sht3x', address = 44"), "address: it is at 0x44 or 0x45"),
        (sensors("driver = 'sht3x', sda = 22"), "pin 22 is already I²C's data"),
        (sensors("driver = 'sht3x'", "driver = 'sht3x'"), "give each its own address"),
        (sensors("driver = 'sht3x'", "driver = 'bme280'"), "sensors[2]: another sensor gives 'te"),
        (sensors("driver = 'sht3x'", "driver = 'dht22', pin = 21"), "pin 21 is already"),
        (sensors(*["driver = 'ds18b20', pin = 4"] * 2), "give each its own rom"),
        (sensors("driver = 'ds18b20', pin = 4, rom = '28ff'"), "rom: expected 16 hex digits"),
        (sensors("driver = 'sht3x', names.temp = 'air'"), "did you mean 'temperature'?"),
        (sensors("driver = 'my-probe.py'"), "Python cannot import a file named"),
        (sensors("driver = 'soil.py', options.since = 2026-01-01"), "takes no dates"),
    ],
)
def test_a_mistake_is_named(tmp_path, rest, words):
    assert words in refusal(node_file(tmp_path, rest))


@pytest.mark.parametrize(
    ("route", "words"),
    [
        (WIFI, "needs both [wifi] and [broker]"),
        (BROKER + "wifi = { ssid = 'x', password = 'short' }\n", "wifi: password: WPA takes 8"),
        (BROKER + "wifi = { ssid = 'x', password = 12345678 }\n", "wifi.password: expected"),
        (WIFI + "broker.url = 'hub.test'\n", "broker: url: expected one like"),
        (WIFI + "broker.url = 'mqtt://0.0.0.0'\n", "needs the broker's name"),
        (WIFI + "broker.url = 'mqtts://hub.test'\n", "needs ca_file or gateway"),
        (WIFI + "broker = { url = 'mqtts://hub.test', ca_file = 'no' }\n", "ca_file: cannot read"),
        (WIFI + BROKER + "broker.gateway = 'none.toml'\n", "broker: cannot read"),
        (WIFI + BROKER + "broker.gateway = '~no-one/bide.toml'\n", "broker: cannot read"),
        (WIFI + BROKER + "broker.gateway = 'bide.toml'\n", "which no board can reach"),
        (WIFI + BROKER + "broker.gateway = 'other.toml'\n", "cannot change the node's login"),
        (WIFI + "broker = { url = 'mqtts://hub.test:1', gateway = 'bide.toml' }\n", "port is 1,"),
        ("serial = { uart = 0, tx = 17, rx = 16 }\n", "serial: uart: choose from 1, 2"),
        ("serial = { tx = 4, rx = 16 }\n", "sensors[1]: pin 4 is already the UART's tx"),
    ],
)
def test_a_mistake_in_the_route_is_named(tmp_path, route, words):
    (tmp_path / "bide.toml").write_text(GATEWAY)
    (tmp_path / "other.toml").write_text(f"broker.url = 'mqtt://me:secret@127.0.0.1:{free_port()}'")
    assert words in refusal(node_file(tmp_path, route=route))
    assert not Logins(str(tmp_path / "bide.db")).read()


@pytest.mark.parametrize("name", ["", "lab/+", "lab/#", " lab", "a\\nb", "x" * 65])
def test_a_name_that_is_no_topic(tmp_path, name):
    assert "cannot name a node" in refusal(node_file(tmp_path, name=name))


def test_a_pico_cannot_sleep_deeply(tmp_path):
    file = node_file(tmp_path, PROBE + "sleep = 'deep'")
    assert "use 'light'" in refusal(file, load_profile("pico-w"))


def test_a_picos_uart_has_pins_of_its_own(tmp_path):
    pico, probe = load_profile("pico-w"), sensors("driver = 'battery', pin = 26")
    file = node_file(tmp_path, probe, "serial = { tx = 0, rx = 1 }\n")
    assert "UART 1 cannot use these pins: uart = 0 has tx in [0, 12," in refusal(file, pico)
    file = node_file(tmp_path, probe, "serial = { uart = 0, tx = 0, rx = 1 }\n")
    assert load_node(file, pico).settings["serial"]["id"] == 0


@pytest.mark.parametrize(
    ("name", "source", "words"),
    [
        ("soil", None, "soil.py: No such file"),
        ("soil", "\ndef sensors(pin:", "soil.py, line 2: "),
        ("soil", "\0", "soil.py, line 1: "),
        ("soil", "def sensor(pin): ...", "needs a function sensors()"),
        ("soil", "def sensors(pins): ...", "takes no 'pin'; did you mean 'pins'?"),
        ("soil", "def sensors(pin, gain, wet=1): ...", "needs options.gain"),
        ("soil", "def sensors(*, dry, **rest): ...", "needs options.dry"),
        ("dht", "def sensors(pin): ...", "a board has a 'dht' of its own"),
        ("soil", "from probes import soil as sensors", None),
        ("soil", "def sensors(**options): ...", None),
    ],
)
def test_a_driver_of_ones_own_is_checked(tmp_path, name, source, words):
    if source:
        (tmp_path / f"{name}.py").write_text(source)
    file = node_file(tmp_path, sensors(f"driver = '{name}.py', options.pin = 4"))
    assert words in refusal(file) if words else load_node(file, ESP32).own_drivers


def test_a_gateway_gives_a_login_and_its_certificate_but_no_key(tmp_path):
    (tmp_path / "bide.toml").write_text(GATEWAY)
    route = WIFI + "broker = { url = 'mqtts://hub.test', gateway = 'bide.toml' }\n"
    file = node_file(tmp_path, route=route)
    node = load_node(file, ESP32)
    login = Logins(str(tmp_path / "bide.db")).read()["lab/7"]
    assert node.settings["broker"]["password"] == login.password != "swordfish"
    (der,) = node.access.files.values()
    assert (tmp_path / "bide.broker.pem").read_text().endswith(ssl.DER_cert_to_PEM_cert(der))
    assert load_node(file, ESP32) == node
    assert "Revoked the login of lab/7" in flash("--config", file, "--revoke").stdout
    assert load_node(file, ESP32).settings["broker"]["password"] != login.password


def test_a_private_authority(tmp_path):
    authority = Authority(tmp_path)
    file = node_file(
        tmp_path, route=WIFI + "broker = { url = 'mqtts://hub', ca_file = 'ca.crt' }\n"
    )
    tls = load_node(file, ESP32).settings["tls"]
    assert tls["server_name"] == "hub"
    assert 0 <= tls["not_before_s"] - time.time() + 5 <= 86_405
    authority.file.write_text(2 * authority.file.read_text())
    assert "holds 2 certificates" in refusal(file)


@pytest.mark.parametrize(
    ("board", "rest", "words"),
    [
        ("esp32-c3", sensors("driver = 'sht3x', power_pin = 20"), "console uses it"),
        ("esp32-c3", sensors("driver = 'switch', pin = 3", "driver = 'pulses', pin = 4"), "only 1"),
        ("pico-w", sensors("driver = 'pulses', pin = 4"), "none of the Raspberry Pi Pico W's pins"),
    ],
)
def test_pins_that_a_board_cannot_spare(tmp_path, board, rest, words):
    assert words in refusal(node_file(tmp_path, rest + "sleep = 'light'"), load_profile(board))


@pytest.mark.parametrize(
    ("board", "rest", "words"),
    [
        ("esp32", sensors("driver = 'sht3x', scl = 12"), "choose from 0, 2, 4, 5, 13, 14"),
        ("esp32", PROBE + "serial = { tx = 13, rx = 12 }", "does not start while it is high"),
        ("esp32-cam", sensors("driver = 'dht22', pin = 12"), "does not start while it is high"),
        ("esp32-s3", sensors("driver = 'ds18b20', pin = 45"), "does not start while it is high"),
        ("esp32-c3", sensors("driver = 'sht3x', sda = 20"), "console uses it"),
    ],
)
def test_a_risky_pin_that_the_release_took_gets_a_warning(tmp_path, capsys, board, rest, words):
    file = node_file(tmp_path, rest, "" if "serial" in rest else WIFI + BROKER)
    assert load_node(file, load_profile(board)).settings["sensors"]
    (warning,) = capsys.readouterr().err.splitlines()
    assert warning.startswith(f"Warning: {file}: pin ") and words in warning


def test_a_dht22_on_a_power_pin_is_always_read_twice(tmp_path):
    dht22 = sensors("driver = 'dht22', pin = 4, power_pin = 25")
    (sensor,) = load_node(node_file(tmp_path, dht22 + "every = '4s'"), ESP32).settings["sensors"]
    assert sensor["options"]["reads_twice"]
    assert "the sensors need 3 seconds" in refusal(node_file(tmp_path, dht22 + "every = '3s'"))


def test_the_settings_that_save_charge(tmp_path):
    wifi = "wifi = { ssid = 'home', lease = '2h', fallback = { ssid = 'shed', hidden = true } }\n"
    rest = "sleep = 'deep'\n" + sensors(
        "driver = 'dht22', pin = 4, power_pin = 25",
        "driver = 'adc', pin = 34, power_pin = 25, warm_up = '200ms'",
        "driver = 'switch', pin = 35",
        "driver = 'pulses', pin = 36",
    )
    settings = load_node(node_file(tmp_path, rest, wifi + BROKER), ESP32).settings
    assert settings["wifi"] == {
        "ssid": "home",
        "password": "",
        "fallback": {"ssid": "shed", "password": "", "hidden": True},
        "lease_ms": 7_200_000,
    }
    dht22, adc, switch, pulses = settings["sensors"]
    assert (dht22["power"], adc["power"]) == ((25, 1000), (25, 200))
    assert (switch["options"]["wake_source"], pulses["options"]["wake_source"]) == (1, 2)


@pytest.mark.parametrize(("every", "reads_twice"), [("2s", False), ("4s", False), ("5s", True)])
def test_a_dht22_is_read_twice_if_its_period_has_room(tmp_path, every, reads_twice):
    file = node_file(tmp_path, f"every = '{every}'\n" + sensors("driver = 'dht22', pin = 4"))
    assert load_node(file, ESP32).settings["sensors"][0]["options"]["reads_twice"] == reads_twice


def test_the_manuals_node_files(tmp_path):
    (tmp_path / "bide.toml").write_text(GATEWAY.replace("127.0.0.1", "0.0.0.0"))
    Authority(tmp_path)
    pages = (Path(__file__).parents[3] / "docs").rglob("*.md")
    manual = "".join(page.read_text("utf-8") for page in pages)
    blocks = re.findall(r"^```toml node\n(.*?)^```", manual, re.MULTILINE | re.DOTALL)
    assert blocks
    for block in blocks:
        (tmp_path / "node.toml").write_text(block, "utf-8")
        board = load_profile("esp32-cam") if "[camera]" in block else ESP32
        assert load_node(tmp_path / "node.toml", board).name


@pytest.mark.parametrize(("line", "timeout_ms"), [("", 60_000), ("watchdog = false\n", 0)])
def test_a_camera_has_a_watchdog(tmp_path, line, timeout_ms):
    node = load_node(node_file(tmp_path, line + "[camera]"), load_profile("esp32-cam"))
    assert node.settings["watchdog_ms"] == timeout_ms


@pytest.mark.parametrize(
    ("board", "keys", "between_ticks", "in_a_long_rest"),
    [
        ("esp32", "every = '30s'", "light", "deep"),
        ("esp32", "every = '1m'", "deep", "deep"),
        ("esp32-c3", "every = '1m'", "light", "deep"),
        ("esp32-c3", "every = '5m'", "deep", "deep"),
        # Frozen code loads faster, but the boot before it is the same.
        ("esp32-c3", "every = '1m'\nfrozen = true", "light", "deep"),
        ("pico-w", "every = '1h'", "light", "light"),
    ],
)
def test_auto_sleep_depends_on_the_board_and_the_period(
    tmp_path, board, keys, between_ticks, in_a_long_rest
):
    file = node_file(tmp_path, f"sleep = 'auto'\n{keys}\n{PROBE}")
    settings = load_node(file, load_profile(board)).settings
    is_too_short = settings["every_ms"] <= settings.get("deep_from_ms", 0)
    assert ("light" if is_too_short else settings["sleep"]) == between_ticks
    assert settings["sleep"] == in_a_long_rest

"""`bide battery`, and the model that the other commands share with it."""

import json
from pathlib import Path

import numpy as np
import pytest
from msgspec.structs import asdict
from typer.testing import CliRunner

import bide_boards
from bide.errors import UsageError
from bide.settings import Settings
from bide_tools.battery.estimate import estimate
from bide_tools.battery.model import Hardware, sleep_settings, steady
from bide_tools.battery.readings import Signals
from bide_tools.battery.setup import load_setup
from bide_tools.cli import app
from bide_tools.emulator.instructions import load
from bide_tools.flash.profiles import load_profile
from support.certificates import Authority
from support.flashing.nodes import BROKER, PROBE, WIFI, flash, node_file

ROOT = Path(__file__).parents[2]
TEN = "SELECT AVG(temperature) FROM * [ENOUGH 10 READINGS EACH] GROUP BY source"
HOURLY = "SELECT TIME_AVG(temperature) FROM * [RANGE 1 HOUR] GROUP BY source"
PACED = HOURLY + " QUALITY error <= 0.05"
FROST = "IF temperature < 1 GROUP BY source THEN 'frost'"
START = 1_767_225_600


def run(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).stdout


@pytest.fixture
def life(tmp_path):
    """The estimate for a node that reads once a minute, over some values, without advice."""

    def of(*queries, values=(20,) * 600, board="esp32-c3", keys="sleep = 'auto'", **route):
        file = node_file(tmp_path, f"every = '1m'\n{keys}\n{PROBE}", **route)
        named = {f"q{number}": text for number, text in enumerate(queries)}
        setup = load_setup(file, load_profile(board), 1460, named, Settings(live=True))
        times = 1000.0 * (START + 60 * np.arange(len(values)))
        return estimate(setup, Signals("s", {"temperature": (times, np.array(values, float))}))

    return of


def walk(count, step):
    return 20 + np.random.default_rng(7).normal(0, step, count).cumsum()


def test_each_part_by_hand(life):
    found = life(TEN, board="esp32")
    assert found.sleep == "deep"
    assert found.a_day == {"readings": 1440, "boots": 1440} | dict.fromkeys(
        ("joins", "messages", "acknowledgements"), 144
    )
    counts = load()["flashed"]
    work_mc = (9 * counts["quick"] + counts["send"]) / 80e6 * 67
    parts = {
        "sleep": 0.005,
        "wake": (10 * 26.5 + work_mc) / 600,
        "sensors": 0.75 * (1.5 + 0.8) / 60,
        "radio": (100.2 + 8.4 + 14) / 600 + (204.3 - 100.2) / (6 * 3600),
        "board": 0.05,
        "self_discharge": 0.04,
    }
    assert asdict(found.parts_ma) == pytest.approx(parts)
    assert found.days == pytest.approx(0.8 * 1460 / sum(parts.values()) / 24)
    assert found.days_low < found.days
    # It sends each minute, loads no agent and waits for no answer.
    plain = parts | {
        "wake": (26.5 + counts["quick"] / 80e6 * 67) / 60,
        "radio": (100.2 + 8.4) / 60 + (204.3 - 100.2) / (6 * 3600),
    }
    assert found.baseline_days == pytest.approx(0.8 * 1460 / sum(plain.values()) / 24)


def test_a_rule_costs_a_join_only_when_it_changes_or_checks_in(life):
    calm, frosty = life(FROST), life(FROST, values=([5] * 15 + [-5] * 15) * 20)
    assert calm.a_day["joins"] == pytest.approx(24)
    assert frosty.a_day["joins"] == pytest.approx(96, abs=3)
    assert calm.baseline.every_ms == frosty.baseline.every_ms == 60_000


def test_a_node_that_no_query_chooses_is_said_to_be_on_standby(life):
    query = "SELECT AVG(temperature) FROM ANY 1 OF * [RANGE 1 HOUR] COVERING (0, 0)"
    assert life(query, keys="sleep = 'auto'\ntraits = { x = 50, y = 0, range = 9 }").on_standby
    assert not life(query, keys="sleep = 'auto'\ntraits = { x = 5, y = 0, range = 9 }").on_standby


def test_late_results_share_joins_and_acknowledgements(life):
    a_day = life(HOURLY + " QUALITY age <= 2 HOURS", values=(20,) * 1440).a_day
    # The node also confirms its command, once.
    assert (a_day["joins"], a_day["acknowledgements"], a_day["messages"]) == (13, 13, 25)


def test_the_baseline_is_as_slow_as_the_error_allows_unless_a_rule_forbids_it(life):
    calm, rough = life(PACED, values=walk(600, 0.005)), life(PACED, values=walk(600, 0.05))
    assert calm.baseline.every_ms > rough.baseline.every_ms > 60_000
    assert rough.baseline.inside >= rough.baseline.bide_inside
    assert calm.a_day["readings"] < rough.a_day["readings"]
    assert calm.on_change.days > rough.on_change.days
    assert life(PACED, FROST, values=walk(600, 0.005)).baseline.every_ms == 60_000


def test_auto_outlasts_both_kinds_of_sleep_where_the_pace_varies(life):
    values = np.concatenate([np.full(400, 20), walk(200, 0.1)])
    days = {
        sleep: life(PACED, values=values, keys=f"sleep = '{sleep}'").days
        for sleep in ("auto", "light", "deep")
    }
    assert days["auto"] > max(days["light"], days["deep"])


@pytest.mark.parametrize("name", ["esp32", "esp32-s3", "esp32-c3", "esp32-cam"])
@pytest.mark.parametrize("frozen", [False, True])
def test_auto_changes_to_deep_sleep_where_that_starts_to_last_longer(name, frozen):
    board = load_profile(name)
    hardware = Hardware(board, frozen=frozen)
    for seconds in (0.95, 1.05) * np.array(hardware.deep_from_ms("quick") / 1000):
        light, deep = (hardware.days(steady(s, seconds, 1, 0, False)) for s in ("light", "deep"))
        is_deep = sleep_settings(board, "auto", 1000 * seconds, frozen) == {"sleep": "deep"}
        assert is_deep == (deep > light)


def test_the_route_decides_what_the_radio_takes(life, tmp_path):
    Authority(tmp_path)
    wifi = life(TEN).parts_ma.radio
    tls = 'broker = { url = "mqtts://hub.test", ca_file = "ca.pem" }\n'
    assert life(TEN, route=WIFI + tls).parts_ma.radio == pytest.approx(wifi + 140 / 600)
    assert life(TEN, route="serial = { tx = 2, rx = 3 }\n").parts_ma.radio == 0
    awake = life(TEN, keys="")
    assert (awake.sleep, awake.parts_ma.radio) == ("none", pytest.approx(21.47 + 8.4 / 600))


def test_a_fast_node_is_best_off_connected():
    days = Hardware(load_profile("esp32"), 1460).best_days(100, 100, 100, is_plain=True)
    assert days == pytest.approx(0.8 * 1460 / (31.12 + 8.4 + 0.05 + 0.04) / 24, rel=0.03)


def test_a_released_profile_keeps_its_figures_and_borrows_the_rest():
    power = load_profile(str(ROOT / "tests/release/fixtures/interface/nodes/profile.toml")).power
    assert (power.light_sleep_ma.value, power.join_mc.value) == (1.5, 200)
    assert power.active_ma == load_profile("pico-w").power.active_ma


@pytest.mark.parametrize(
    ("old", "new", "complaint"),
    [
        ("reported.join_mc", "reported.joins_mc", "there is no 'joins_mc'"),
        ("value = 80000", "value = 0", "instructions_per_ms"),
        ("usable_share]\nvalue = 0.8", "usable_share]\nvalue = 80", "usable_share"),
    ],
)
def test_a_mistake_in_a_profile_is_named(tmp_path, old, new, complaint):
    text = Path(bide_boards.__file__).with_name("esp32.toml").read_text("utf-8")
    (tmp_path / "own.toml").write_text(text.replace(old, new), "utf-8")
    with pytest.raises(UsageError, match=complaint):
        load_profile(str(tmp_path / "own.toml"))


def write_recording(folder, minutes, head="temperature"):
    rows = "".join(f"{START + 60 * at},{20 + at % 2}\n" for at in minutes)
    (folder / "log.csv").write_text(f"time,{head}\n{rows}")
    return folder / "log.csv"


def test_the_json_of_a_recording_with_a_long_gap(tmp_path):
    data = write_recording(tmp_path, [*range(100), *range(5000, 5100)])
    file = node_file(
        tmp_path, f"every = '1m'\n{PROBE}", WIFI + BROKER + 'broker.gateway = "no.toml"\n'
    )
    options = ("--board", "esp32", "--config", file, "-q", TEN, "--data", data, "--json")
    found = json.loads(run("battery", *options))
    assert found["days_low"] < found["days"] < found["advice"][0]["days"]
    assert found["advice"][0]["change"] == 'Set sleep = "auto"'
    assert found["baseline_days"] == found["baseline"]["days"]
    assert list(found["parts_ma"]) == [
        "sleep",
        "wake",
        "sensors",
        "radio",
        "board",
        "self_discharge",
    ]
    assert found["run_seconds"] == 60 * (200 + 19)


@pytest.mark.parametrize(
    ("rest", "options", "complaint"),
    [
        (PROBE, ["-q", TEN.replace("temperature", "humidity")], "humidity"),
        (PROBE, ["-q", TEN.replace("*", "'shed/*'")], "no source matches 'shed/\\*'"),
        (PROBE, ["--every", "1m"], "a node's period is in its file"),
        (PROBE, ["--data", "log.csv"], "it has no 'temperature'"),
        (PROBE, ["--data", "log.csv", "--source", "x"], "--source: none matches 'x'"),
        ("sensors = [{ driver = 'dht22', pin = 4 }]", ["--data", "log.csv"], "covers 9 of the"),
        ("sensors = [{ driver = 'dht22', pin = 6 }]", [], r"node.toml: sensors\[1\]"),
        ("[camera]", [], "a camera never sleeps"),
        (
            "sensors = [{ driver = 'switch', pin = 4, name = 'humidity' }]",
            ["--data", "log.csv"],
            "most values of 'humidity' are outside the sensor's 0 to 1;",
        ),
        (
            "every = '1d'\n" + PROBE,
            ["-q", HOURLY.replace("HOUR", "MINUTE")],
            "a window ends every 1 minute, but the node reads only every 1 day",
        ),
    ],
)
def test_a_mistake_is_named(tmp_path, monkeypatch, rest, options, complaint):
    monkeypatch.chdir(tmp_path)
    node_file(tmp_path, rest)
    write_recording(tmp_path, range(5), "humidity")
    with pytest.raises(UsageError, match=complaint):
        run("battery", "--board", "esp32", *options)


def test_windows_that_are_shorter_than_a_tick_shorten_the_run(tmp_path):
    file = node_file(tmp_path, "every = '1d'\nsleep = 'auto'\n" + PROBE)
    setup = load_setup(file, load_profile("esp32"), 2000, {"q": HOURLY}, Settings(live=True))
    assert Signals().at_ticks(setup).seconds == 3000 * 3600


def test_no_low_figure_is_put_down_to_users_who_reported_none(tmp_path):
    file = node_file(tmp_path, "sleep = 'auto'\n" + PROBE)
    flashed = flash("--config", file, "--out", tmp_path / "out", board="pico-w").stdout
    assert "on 2,000 mAh (modelled)." in flashed


def test_flash_and_explain_give_the_same_days(tmp_path):
    # Explain knows of no sensor, and this one takes no time.
    file = node_file(tmp_path, "sleep = 'auto'\nsensors = [{ driver = 'battery', pin = 3 }]")
    flashed = flash("--config", file, "--out", tmp_path / "out", board="esp32-c3").stdout
    explained = run("query", "explain", TEN, "--beta", 1, "--board", "esp32-c3")
    for said in (flashed, explained):
        assert "lasts about 100 days on 2,000 mAh (modelled; 59 days with" in said

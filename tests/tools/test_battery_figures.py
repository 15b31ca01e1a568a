"""The manual's figures on battery life are the model's, and meet the targets that it says."""

import re
import shlex
from pathlib import Path

import pytest
from typer.testing import CliRunner

from bide.inputs.files.options import ReadOptions
from bide.inputs.recording import open_recording
from bide.settings import Settings
from bide_tools.battery.estimate import estimate
from bide_tools.battery.model import Hardware
from bide_tools.battery.readings import Signals, recorded
from bide_tools.battery.setup import load_setup
from bide_tools.cli import app
from bide_tools.flash.profiles import load_profile
from support.flashing.nodes import PROBE, node_file

DOCS = Path(__file__).parents[2] / "docs"
PAGE = (DOCS / "reference" / "battery.md").read_text("utf-8")
TEN, FROST, HOURLY, PACED, LATE = re.search("```sql\n(.*?)\n```", PAGE, re.DOTALL)[1].splitlines()
NUMBER = r"\d+(?:\.\d+)?"


@pytest.fixture
def life(tmp_path):
    def of(board, keys, *queries, data=None):
        file = node_file(tmp_path, f"sleep = 'auto'\n{keys}")
        named = {f"q{number}": text for number, text in enumerate(queries)}
        setup = load_setup(file, load_profile(board), 2000, named, Settings(live=True))
        if data is None:
            return estimate(setup, Signals())
        with open_recording([data], ReadOptions()) as recording:
            return estimate(setup, recorded(recording, "*", setup.channels, setup.fields))

    return of


def assert_is_a_row(found, start):
    row = next(line for line in PAGE.splitlines() if line.startswith(start))
    shown = [float(each) for each in re.findall(NUMBER, row.removeprefix(start))[:4]]
    figures = [found.days, found.days_low, found.baseline_days, found.on_change.days]
    assert shown == pytest.approx(figures, abs=1, rel=0.01)


@pytest.mark.parametrize(
    ("board", "pin", "target", "row"),
    [
        ("esp32-c3", 3, 90, "| Four channels every 30 s, 10 readings a window | ESP32-C3 |"),
        ("esp32", 34, 45, "| The same | ESP32 |"),
    ],
)
def test_four_channels_every_30_seconds(life, board, pin, target, row):
    sensors = f"sensors = [{{ driver = 'bme280' }}, {{ driver = 'battery', pin = {pin} }}]"
    found = life(board, sensors, TEN)
    assert found.days >= target
    assert_is_a_row(found, row)


def test_a_frost_watch_with_hourly_means(life):
    found = life("esp32-c3", f"every = '1m'\n{PROBE}", FROST, HOURLY)
    assert found.days >= max(200, 5 * found.baseline_days)
    assert_is_a_row(found, "| A frost watch each minute, with hourly means | ESP32-C3 |")


@pytest.mark.full
def test_half_hour_means_of_an_intel_mote(life, data):
    sensor, mote = "sensors = [{ driver = 'sht3x' }]", min(data.glob("intel_lab/Node01.txt*"))
    prompt = life("esp32-c3", sensor, PACED, data=mote)
    assert prompt.days >= 220
    assert prompt.baseline.bide_inside >= 0.95
    late = life("esp32-c3", f"frozen = true\n{sensor}", LATE, data=mote)
    assert late.days == pytest.approx(int(re.search(r"in place of (\d+)", PAGE)[1]), rel=0.01)


@pytest.mark.full
def test_the_guide_shows_what_its_command_prints(tmp_path, monkeypatch):
    guide = (DOCS / "guides" / "flash-a-node.md").read_text("utf-8")
    (tmp_path / "node.toml").write_text(re.search("```toml node\n(.*?)```", guide, re.DOTALL)[1])
    command, shown = re.search(r"\$ bide (battery .*?)\n(.*?)```", guide, re.DOTALL).groups()
    monkeypatch.chdir(tmp_path)
    printed = CliRunner().invoke(app, shlex.split(command), catch_exceptions=False).stdout
    assert re.sub(NUMBER, "", printed) == re.sub(NUMBER, "", shown)
    # A recount of the emulator's instructions may move a last digit.
    for ours, theirs in zip(re.findall(NUMBER, printed), re.findall(NUMBER, shown), strict=True):
        assert abs(int(ours.replace(".", "")) - int(theirs.replace(".", ""))) <= 2


@pytest.mark.parametrize("board", ["esp32", "esp32-s3", "esp32-c3"])
def test_the_times_from_which_auto_sleeps_deeply(board):
    flashed, frozen = (Hardware(load_profile(board), frozen=each) for each in (False, True))
    page = (DOCS / "reference" / "sleep.md").read_text("utf-8")
    row = re.search(rf"^\| {flashed.board.title}[ ,].*", page, re.MULTILINE)[0]
    times_ms = (
        flashed.deep_from_ms("quick"),
        flashed.deep_from_ms("full"),
        frozen.deep_from_ms("full"),
    )
    shown_ms = [1000 * int(each) for each in re.findall(r"(\d+) s", row)]
    assert shown_ms == pytest.approx(times_ms, rel=0.05)

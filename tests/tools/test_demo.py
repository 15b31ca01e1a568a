import json
import os
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from bide.errors import UsageError
from bide.service import programs
from bide.vision import extra
from bide_tools.demo import footage, script, show
from support.processes import bide
from support.sizes import sizes


def check(counts, runtime, nodes):
    assert list(counts)[:5] == ["runtime", "nodes", "readings", "messages", "results"]
    assert (counts["runtime"], counts["nodes"]) == (runtime, nodes)
    assert counts["readings"] >= 9 * counts["messages"] > 0
    assert counts["results"] > nodes


@sizes("seconds", 2, 4)
def test_real_nodes_and_the_fallback_count_the_same_readings(monkeypatch, capsys, caplog, seconds):
    real = json.loads(bide("demo", "--headless", "--json", "--seconds", seconds).stdout)
    check(real, "micropython", 6)

    def unavailable():
        raise programs.ProgramUnavailableError("micropython is not installed")

    monkeypatch.setattr(show, "find_micropython", unavailable)
    show.show([], headless=True, as_json=True, seconds=seconds)
    fallback = json.loads(capsys.readouterr().out)
    check(fallback, "cpython", 6)
    assert fallback["readings"] == real["readings"]
    assert "in this process" in caplog.text


@pytest.mark.parametrize(("count", "seconds"), [(1, 2), pytest.param(9, 4, marks=pytest.mark.full)])
def test_the_intel_motes(data, count, seconds):
    motes = sorted(data.glob("intel_lab/Node*.gz"))[:count]
    done = bide("demo", "--headless", "--json", "--seconds", seconds, "--data", *motes)
    check(json.loads(done.stdout), "micropython", count)


@pytest.mark.full
def test_a_standby_takes_over_and_the_camera_films():
    counts = json.loads(bide("demo", "--headless", "--json").stdout)
    check(counts, "micropython", 6)
    takeover, camera = counts["takeover"], counts["camera"]
    assert takeover["successor"] != takeover["killed"]
    assert 0 < takeover["takeover_ms"] <= 3 * takeover["silence_ms"] + takeover["check_in_ms"]
    check_ins = 1 + takeover["watched_ms"] // takeover["check_in_ms"]
    assert takeover["standby_messages"] <= check_ins < takeover["active_messages"]
    assert camera["origin"] == "a generated scene"
    assert 0 < camera["bytes_sent"] < camera["bytes_jpeg"] / 3


@pytest.mark.full
def test_the_camera_films_a_video(data):
    video = data / "video" / "book.mkv"
    counts = json.loads(
        bide("demo", "--headless", "--json", "--seconds", 5, "--video", video).stdout
    )
    assert (counts["camera"]["origin"], counts["takeover"]) == ("book.mkv", None)
    assert counts["camera"]["frames"] > 0


def test_without_the_vision_extra_only_a_video_is_refused(monkeypatch, caplog, tmp_path):
    with pytest.raises(UsageError, match="cannot read"):
        footage.shoot(tmp_path / "missing.avi", tmp_path)
    monkeypatch.setattr(extra, "find_spec", lambda _: None)
    assert footage.shoot(None, tmp_path) is None
    assert "going on without the camera" in caplog.text
    with pytest.raises(UsageError, match="vision extra"):
        footage.shoot(tmp_path / "missing.avi", tmp_path)


def test_every_channel_of_the_sample_has_a_unit():
    parts = script.write_script([], ticks=50, every_ms=10).parts
    units = {channel[:2] for part in parts for channel in part.channels}
    assert dict(units) == {
        "temperature": "°C",
        "humidity": "%",
        "wind_speed": "m/s",
        "pressure": "hPa",
    }


def test_the_weather_lasts_as_long_as_a_long_demo():
    parts = script.write_script([], ticks=10_000, every_ms=10).parts
    assert len(parts) == 6
    assert all(9_950 < len(part.tape) <= 10_000 for part in parts)


@pytest.mark.full
def test_a_wheel_holds_all_that_the_demo_needs(tmp_path):
    root = Path(__file__).parents[2]
    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path]
    subprocess.run(build, cwd=root, check=True, capture_output=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(tmp_path / "site")
    installed = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(tmp_path / "site")}}
    where = "import bide, bide_node, bide_tools; print(bide, bide_node, bide_tools)"
    paths = subprocess.check_output([sys.executable, "-c", where], text=True, **installed)
    assert paths.count(str(tmp_path)) == 3
    counts = json.loads(bide("demo", "--headless", "--json", "--seconds", 2, **installed).stdout)
    check(counts, "micropython", 6)

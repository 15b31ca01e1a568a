import csv
import gzip
import json
from dataclasses import replace
from datetime import datetime, timedelta

import numpy as np
import pytest
from typer.testing import CliRunner

from bide.errors import UsageError
from bide_tools.cli import app
from bide_tools.report import plotting
from bide_tools.report.tables import Table
from bide_tools.reproduce import datasets
from bide_tools.reproduce.stopping import experiments
from support.processes import bide

ROWS = 2000


@pytest.fixture
def folder(tmp_path):
    """Made-up readings, laid out as the public sets are. The mote loses every third row."""
    values = 20 + np.random.default_rng(5).normal(0, 0.1, (ROWS, 3)).cumsum(axis=0).round(3)
    start = datetime(2004, 3, 1)
    mote = "".join(
        f"{start + timedelta(seconds=30 * (at + at // 2))} {at} 1 {x} {y} {z} 2.7\n"
        for at, (x, y, z) in enumerate(values)
    )
    station = "Station Year\n" + "".join(
        f"2 2007 09 15 00 00 00 {1189807560 + 120 * at} {x} 0 NaN {y} 0 0 0 0 0\n"
        for at, (x, y, _) in enumerate(values)
    )
    data = tmp_path / "data"
    for name in ("intel_lab", "sensorscope"):
        (data / name).mkdir(parents=True)
    (data / "intel_lab/Node01.txt.gz").write_bytes(gzip.compress(mote.encode()))
    (data / "sensorscope/stbernard-meteo-2.txt").write_text(station)
    np.savetxt(data / "intel_lab/temps_52motes_gapfilled.txt", values)
    return data


@pytest.fixture
def reproduce(folder, monkeypatch):
    """The command, in the folder above the data, with one step of each experiment."""
    whole = experiments.experiments
    monkeypatch.setattr(
        experiments,
        "experiments",
        lambda data: [replace(each, steps=each.steps[:1]) for each in whole(data)],
    )
    monkeypatch.chdir(folder.parent)

    def run(*options):
        return CliRunner().invoke(app, ["reproduce", "stopping", *options], catch_exceptions=False)

    return run


@pytest.mark.full
def test_writes_tables_and_figures(reproduce, tmp_path):
    done = reproduce()
    out = tmp_path / "reproduction/stopping"
    assert done.stdout == (out / "tables.md").read_text(encoding="utf-8")
    assert [each.read_bytes()[:4] for each in out.glob("*.png")] == [b"\x89PNG"] * 6


@pytest.mark.full
def test_without_matplotlib_gives_the_tables(reproduce, tmp_path, monkeypatch):
    monkeypatch.setattr(plotting, "can_draw", lambda: False)
    done = reproduce("--out", "out", "--json")
    tables = json.loads(done.stdout)
    first = tables["dqm"][0]
    assert (first["n"], first["beta"], first["operator"]) == (10, 0.1, "AVG")
    assert first["delay"] == pytest.approx(10 / 0.1, rel=0.1)
    assert first["SWM_empty_%"] == pytest.approx(100 * 0.9**10, abs=3)
    for name, rows in tables.items():
        with (tmp_path / f"out/{name}.csv").open(encoding="utf-8") as file:
            assert [list(row) for row in csv.DictReader(file)] == [list(row) for row in rows]
    assert "pip install matplotlib" in done.stderr
    assert not list((tmp_path / "out").glob("*.png"))


def test_reads_fields_and_real_loss(folder):
    loaded = datasets.load(folder)
    (mote,), (station,) = loaded.motes, loaded.stations
    assert mote.heard()[:7].tolist() == [True, True, False, True, True, False, True]
    assert list(station.fields) == ["temperature", "humidity"]
    assert station.complete("humidity").tolist() == mote.complete("humidity").tolist()
    assert mote.complete("light") == pytest.approx(loaded.dense_field[:, 2])


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("intel_lab/Node01.txt.gz", b"plain text", "cannot read"),
        ("intel_lab/Node02.txt", b"1 2 3\n", "fewer than 2,000 rows"),
        ("intel_lab/temps_52motes_gapfilled.txt", b"1 x\n" * ROWS, "could not convert"),
        ("intel_lab/temps_52motes_gapfilled.txt", b"1 nan\n" * ROWS, "it has gaps"),
    ],
    ids=["not gzip", "too short", "not numbers", "gaps"],
)
def test_a_wrong_file_is_named(folder, name, content, cause):
    (folder / name).write_bytes(content)
    with pytest.raises(UsageError, match=cause) as error:
        datasets.load(folder)
    assert name in str(error.value)


def test_says_which_sets_to_get(tmp_path, monkeypatch):
    (tmp_path / "here").mkdir()
    monkeypatch.chdir(tmp_path / "here")
    monkeypatch.delenv("BIDE_DATA", raising=False)
    done = bide("reproduce", "stopping")
    assert (done.returncode, done.stdout) == (2, "")
    for words in ("--data", "Intel Berkeley Lab", "SensorScope"):
        assert words in done.stderr
    assert not list((tmp_path / "here").iterdir())


def test_names_only_the_set_that_is_lacking(folder):
    (folder / "sensorscope/stbernard-meteo-2.txt").unlink()
    with pytest.raises(UsageError, match="SensorScope") as error:
        datasets.load(folder)
    assert "Intel" not in str(error.value)


@pytest.mark.full
def test_refuses_a_file_for_a_folder_before_the_work(reproduce, tmp_path):
    (tmp_path / "taken").touch()
    with pytest.raises(UsageError, match="--out taken"):
        reproduce("--out", "taken")


def test_markdown():
    table = Table("name", "Title.", [{"n": 20_000, "error": 0.012345}, {"n": 1, "error": np.nan}])
    assert table.markdown().splitlines()[4:] == [
        "| n      | error  |",
        "| ------ | ------ |",
        "| 20,000 | 0.0123 |",
        "| 1      | -      |",
    ]


def test_the_environment_can_name_the_data_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("BIDE_DATA", "elsewhere")
    done = bide("reproduce", "stopping")
    assert done.returncode == 2
    assert "cannot find the public data sets in --data elsewhere" in done.stderr

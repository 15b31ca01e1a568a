"""Each benchmark does its work and checks it, at a small size. No time is asserted."""

import json
import os
import sys

import pytest

from bide.errors import BideError
from bide_tools.bench import history, ingest, month, nodes, poll, replay, sources, start
from bide_tools.bench.processes import run
from bide_tools.cli import bench as command
from support.processes import bide

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the benchmarks read /proc")


def test_a_child_is_charged_its_own_memory_and_its_failure_is_told(tmp_path):
    ballast = bytearray(b"x") * (150 << 20)
    program = "import time; held = bytearray(b'x') * (40 << 20); time.sleep(0.5)"
    assert 40 < run("it", [sys.executable, "-c", program], tmp_path / "log").peak_mib < 100
    del ballast
    with pytest.raises(BideError, match="it failed: no good"):
        run("it", [sys.executable, "-c", "exit('no good')"], tmp_path / "log")


@pytest.mark.full
@pytest.mark.parametrize(
    ("benchmark", "sizes", "rows"),
    [
        (start, (1,), 1),
        (replay, (5000,), 5),
        (sources, (200, 20, 8), 2),
        (ingest, (50, 1, 1), 4),
        (nodes, (10, 2, 3), 1),
        (poll, (20, 1), 1),
    ],
)
def test_both_sides_are_measured(benchmark, sizes, rows):
    table = benchmark.measure(*sizes)
    assert len(table.rows) == rows
    assert all(row["bide_MiB"] > 5 and row["baseline_MiB"] > 1 for row in table.rows)


@pytest.mark.full
def test_a_simulated_day_gives_a_window_for_each_frame(tmp_path):
    (row,) = month.simulate(3, 1, tmp_path)
    assert (row["day"], row["frames"] // 3) == (1, 8)


def test_without_node_the_other_rows_are_given(monkeypatch, capsys):
    monkeypatch.setenv("PATH", os.devnull)
    monkeypatch.setattr(sys.modules[command.__module__], "_USUAL", ("nodes", "start"))
    monkeypatch.setattr(start.measure, "__defaults__", (1,))
    with pytest.raises(RuntimeError) as ended:
        command(json=True)
    printed = capsys.readouterr()
    assert (ended.value.exit_code, list(json.loads(printed.out))) == (1, ["start"])
    assert "left out nodes: Node-RED is the baseline here; install Node.js" in printed.err


def test_an_unknown_name_lists_the_known():
    done = bide("bench", "fast")
    assert (done.returncode, "start, replay" in done.stderr) == (2, True)


@pytest.mark.full
def test_history_is_measured_against_its_baselines():
    rows = history.measure(sources=2, days=1, chart_days=50).rows
    assert [row["unit"] for row in rows if row["ratio"] > 0] == ["s", "MiB", "ms", "ms"]

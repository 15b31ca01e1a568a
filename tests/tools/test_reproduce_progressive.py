import json
from dataclasses import replace
from statistics import fmean

import pytest
from typer.testing import CliRunner

from bide_tools.cli.reproduce import reproduce
from bide_tools.report import plotting
from bide_tools.reproduce.progressive import experiments, stability
from bide_tools.reproduce.progressive.simulation import Frame, Link, Setup, simulate
from support.processes import bide

# The largest n for which n · 12.5 ms · (1 + FProb) / 2 fits into 100 ms.
STABLE_STREAMS = {"conventional": 8, "0.1": 14, "0.3": 12, "0.5": 10, "0.7": 9, "1.0": 8}


@pytest.mark.parametrize(
    ("settings", "delays_ms"),
    [
        ({"streams": 1, "levels": 1}, [22.5]),
        ({"streams": 1, "levels": 5}, [22.5]),
        ({"streams": 1, "final_chance": 0}, [11.25]),
        ({"streams": 2, "levels": 1}, [32.5, 45]),
        ({"streams": 2, "levels": 1, "phases": "spread"}, [22.5, 22.5]),
        ({"streams": 2, "levels": 1, "gateway_mbps": 100}, [22.5, 35]),
        ({"streams": 3, "levels": 1, "processors": 2}, [42.5, 42.5, 55]),
        # The first camera's second level waits for the second camera's first.
        ({"streams": 2}, [28.75, 35]),
    ],
)
def test_delays_worked_out_by_hand(settings, delays_ms):
    setup = Setup(**{"phases": "together", "seconds": 0.2} | settings)
    assert [1000 * each.delay for each in simulate(setup, 0)] == pytest.approx(delays_ms * 2)


def test_a_transfer_slows_while_another_shares_the_link():
    link, arrivals = Link(Setup(levels=1)), []
    link.send(0, Frame(0, 0, 1))
    link.send(0.004, Frame(0.004, 1, 1))
    # This one waits for its camera's first, and takes no share meanwhile.
    link.send(0.005, Frame(0.005, 0, 1))
    for _ in range(3):
        arrivals += [1000 * link.next_arrival, link.receive().camera]
    assert arrivals == pytest.approx([16, 0, 24, 1, 30, 0])


@pytest.mark.parametrize("levels", [2, 5])
def test_fprob_is_the_share_that_reaches_the_last_level(levels):
    finished = simulate(Setup(levels=levels, final_chance=0.3), 0)
    assert fmean(each.level == levels for each in finished) == pytest.approx(0.3, abs=0.02)


@pytest.mark.parametrize(("method", "streams"), STABLE_STREAMS.items())
def test_the_stable_counts_are_found_by_simulating(method, streams):
    assert stability.most_stable_streams(experiments.METHODS[method]) == streams


def test_other_limits_are_found_too():
    setup = Setup(levels=1, seconds=5)
    assert stability.most_stable_streams(replace(setup, processors=2)) == 10
    assert stability.most_stable_streams(replace(setup, processors=2, gateway_mbps=100)) == 16
    assert stability.most_stable_streams(replace(setup, camera_mbps=0.5)) == 0
    assert stability.shortest_stable_interval_ms(replace(setup, streams=4)) == 50


def test_without_matplotlib_the_tables_are_written(tmp_path, monkeypatch):
    whole = experiments.experiments()
    first_steps = [replace(each, steps=each.steps[:1]) for each in whole]
    monkeypatch.setattr(experiments, "experiments", lambda: first_steps)
    monkeypatch.setattr(plotting, "can_draw", lambda: False)
    done = CliRunner().invoke(reproduce, ["progressive", "--out", str(tmp_path), "--json"])
    assert json.loads(done.stdout)["max_stable_streams"] == {"conventional": 8}
    assert {each.stem for each in tmp_path.glob("*.csv")} == {each.name for each in whole}


@pytest.mark.full
def test_the_whole_reproduction(tmp_path):
    done = bide("reproduce", "progressive", "--json", "--out", tmp_path)
    assert json.loads(done.stdout)["max_stable_streams"] == STABLE_STREAMS
    assert {each.stem for each in tmp_path.glob("*.png")} == {"course", "sweeps", "processors"}

import json
import subprocess
import sys
from statistics import fmean

import numpy as np
import pytest

from bide.errors import UsageError
from bide.settings import ControlConfig
from bide_tools.reproduce.selection import loss, recordings, site, zone
from bide_tools.reproduce.selection.scoring import Tariff, matched, spans, switches
from bide_tools.simulate.testbed import Activity, Testbed

MADE_UP = recordings.Recordings([20 + np.sin(np.arange(1000) / 9)], [np.arange(30) * (0.3 + 0.4j)])
HEADER = "Beach Name,Measurement Timestamp,Water Temperature\n"


def test_a_second_alarm_for_one_visit_is_false_and_one_alarm_serves_one_visit():
    assert spans([True, False, True, True]) == [(0, 1), (2, 4)]
    assert matched([(0, 9)], [(0, 3), (5, 9)]) == matched([(0, 3), (5, 9)], [(0, 9)]) == 1
    assert matched([(0, 3), (8, 9)], [(3, 8)]) == 0
    assert switches([None, "a", None, "a", "b", "a"]) == 2


def test_check_ins_and_probes_are_charged():
    bed = Testbed(ControlConfig(check_in="10s"), 1000)
    for name, energy in {"serves": 1, "rests": 2}.items():
        bed.add_node(name, ["x"], {"energy": energy})
    bed.set_query("q", "SELECT AVG(x) FROM ANY 1 OF * [RANGE 1 MINUTE]")
    for _ in range(200):
        bed.tick({"serves": (1,), "rests": (1,)})
    assert (bed.serving("q"), bed.activity("serves").attempts) == ("serves", 200)
    # An announcement, a confirmation and 20 check-ins, each answered; and the command.
    assert bed.activity("rests") == Activity(attempts=4, frames=22, receptions=23, wakings=2)
    assert Tariff(1000, 100, 10, 1, 0.5).joules(bed.activity("rests"), 200) == 6.532


def test_a_route_keeps_its_tracks_pace_and_an_accuracy_holds_95_in_100():
    draw = np.random.default_rng(0)
    route = site.route(draw, MADE_UP.tracks, 5000)
    assert np.median(abs(np.diff(route))) == pytest.approx(1)
    told = np.array(site.Locator("a", 0j, 999, 1, 2).readings(draw, route)) @ [1, 1j]
    assert np.mean(abs(told - route) <= 2) == pytest.approx(0.95, abs=0.01)


def test_the_static_baseline_suffers_all_of_its_sensors_poor_spells():
    lake = loss.lake(MADE_UP, 3)
    (question, *_), figures = lake.questions, loss.run(lake, "oslr", 1)
    best = min((s for s in lake.sensors if s.covers(question.point)), key=lambda s: s.losses[0])
    assert figures["switches"] == 0
    assert figures["violation"] == np.mean(best.losses > question.loss_limit) > 0
    assert figures["lost"] == pytest.approx(best.readings.count(None) / len(best.readings))
    assert loss.run(lake, "bide", 2) == loss.run(lake, "bide", 2)


def test_looking_ahead_keeps_the_policy_for_little_more_than_the_least_energy():
    works = zone.works(MADE_UP, 0)
    bide, ode = (zone.run(works, strategy, 1) for strategy in ("bide", "ode"))
    assert bide["violation"] < 0.01 < ode["violation"]
    assert bide["least_energy"] < bide["energy"] < 1.15 * bide["least_energy"]


@pytest.mark.parametrize(
    ("water", "track", "words"),
    [
        (None, "", "cannot find the public data sets in --data"),
        ("", "1 2 3", "obsmat.txt is not the expected data set: line 1"),
        ("", "1 1 nan 0 0 0 0 0", "line 1: expected eight numbers"),
        ("", "", "nobody walks"),
        ("a,b\n1,2", None, "no column 'Measurement Timestamp'"),
        (HEADER + "a,yesterday,20", None, "line 2"),
        (HEADER + "a,08/30/2013 08:00:00 AM,20", None, "no beach has 1,000"),
    ],
)
def test_other_files_are_refused(tmp_path, water, track, words):
    track = "1 1 0 0 0 0 0 0\n2 1 9 0 0 0 0 0" if track is None else track
    for name, text in {
        "water/chicago_beach_sensors.csv": water,
        "tracks/obsmat.txt": track,
    }.items():
        if text is not None:
            (tmp_path / name).parent.mkdir()
            (tmp_path / name).write_text(text)
    with pytest.raises(UsageError, match=words):
        recordings.load(tmp_path)


@pytest.mark.full
def test_the_command_prints_a_row_for_each_scenario_strategy_and_count(data, tmp_path):
    for name in ("water", "tracks"):
        (tmp_path / name).symlink_to((data / name).resolve())
    options = ["--json", "--seeds", "1", "--data", tmp_path, "--out", tmp_path / "out"]
    command = [sys.executable, "-m", "bide_tools", "reproduce", "selection", *options]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    rows = json.loads(done.stdout)
    keys = "scenario", "strategy", "queries", "energy", "switches", "violation", "f_score"
    assert {tuple(row) for row in rows} == {keys}
    assert len({(row["scenario"], row["strategy"], row["queries"]) for row in rows}) == 40
    energy = lambda name: fmean(row["energy"] for row in rows if row["strategy"] == name)  # noqa: E731
    assert energy("oda") > 2 * energy("ode")
    assert "modelled" in done.stderr
    assert (tmp_path / "out" / "zone.csv").exists()

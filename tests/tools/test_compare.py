import json
import shlex

import numpy as np
import pytest
from typer.testing import CliRunner

from bide.errors import UsageError
from bide_node.gateway_side import decode
from bide_tools.battery.model import Hardware, steady
from bide_tools.cli import app
from bide_tools.compare import plot, traffic
from bide_tools.compare.hiding import Trial, hidden_share, hide
from bide_tools.compare.series import Series
from bide_tools.flash.profiles import load_profile
from support.processes import bide, json_lines

START = 1_767_225_600


def walk(count):
    return (20 + np.random.default_rng(7).normal(0, 0.1, count).cumsum()).round(2)


@pytest.fixture
def recording(tmp_path):
    def write(values, head="temperature", ticks=None, name="readings.csv"):
        rows = zip(ticks or range(len(values)), values, strict=True)
        path = tmp_path / name
        path.write_text(f"time,{head}\n" + "".join(f"{START + 60 * at},{x}\n" for at, x in rows))
        return path

    return write


def run(*arguments):
    return CliRunner().invoke(app, ["compare", *map(str, arguments)], catch_exceptions=False)


def compare(*arguments):
    """The JSON, and its methods by name."""
    found = json.loads(run(*arguments, "--json").stdout)
    return found, {f"{each['method']} {each['operator']}": each for each in found["methods"]}


def series(values, ticks):
    return Series("s", 60_000, False, 1000 * (START + 60 * np.array(ticks)), np.array(values))


def test_errors_on_a_ramp_that_loses_every_third_reading(recording):
    ticks = [at for at in range(900) if at % 3 != 2]
    found, methods = compare(recording(range(600), ticks=ticks), "--readings", 2)
    assert (found["hidden"], found["hidden_as_own_gaps"]) == (pytest.approx(1 / 3, abs=0.01), True)
    assert len(methods) == 11
    # Straight lines are exact on a ramp.
    assert methods["Bide TIME_AVG"]["error"] == 0
    assert methods["Bide AVG"]["error"] > 0.1
    assert methods["Bide AVG"]["delay_seconds"] == pytest.approx(180, rel=0.01)
    assert methods["fixed AVG"]["window"] == "[RANGE 3 TICKS]"
    assert methods["SWM AVG"]["delay_seconds"] == 60
    assert methods["count AVG"]["delay_seconds"] == pytest.approx(90, rel=0.01)
    assert methods["SWM AVG"]["messages"] == round(600 * (1 - found["hidden"]))
    assert methods["Bide AVG"]["messages"] == methods["SWM AVG"]["messages"] // 2


def test_with_nothing_hidden_only_send_on_change_errs(recording):
    _, methods = compare(recording(walk(500)), "--loss", "0%")
    assert [name for name, each in methods.items() if each["error"]] == ["on change AVG"]
    assert (methods["Bide AVG"]["messages"], methods["IMM AVG"]["messages"]) == (50, 500)
    assert methods["on change AVG"]["messages"] == pytest.approx(50, rel=0.2)


def test_heavy_loss_empties_sliding_windows_but_not_bides(recording):
    found, methods = compare(recording(walk(3000)), "--loss", "0.9", "--change", "0.5")
    assert found["hidden"] == pytest.approx(0.9, abs=0.02)
    assert methods["SWM AVG"]["empty"] == pytest.approx(0.9**10, abs=0.06)
    assert methods["Bide AVG"]["empty"] == methods["EMAM AVG"]["empty"] == 0
    assert methods["on change AVG"]["window"].endswith("USING CHANGE 0.5")


def test_the_report_states_its_method_and_a_query_that_runs(recording, tmp_path):
    path = recording(walk(300), head="Water temp (deep)")
    done = bide("compare", path, "--plot", tmp_path / "plot.svg")
    assert "hidden, at random" in " ".join(done.stdout.split())
    assert "fixed TIME_AVG" in (tmp_path / "plot.svg").read_text()
    suggested = shlex.split(done.stdout.splitlines()[-1])
    results = json_lines(bide("replay", path, *suggested, "--format", "jsonl").stdout)
    assert [each["used"] for each in results] == [10] * 30


def test_every_window_in_the_table_is_one_that_replay_takes(recording):
    path = recording(walk(100))
    found, methods = compare(path, "--source", "read*")
    queries = [f"SELECT AVG(temperature) FROM * {each['window']}" for each in methods.values()]
    options = [part for each in (*queries, found["suggested_query"]) for part in ("-q", each)]
    done = CliRunner().invoke(app, ["replay", str(path), *options, "--format", "jsonl"])
    assert len({each["query"] for each in json_lines(done.stdout)}) == 12


def test_takes_a_temperature_or_else_the_liveliest_field(recording):
    rows = [f"1,{at},{at % 5}" for at in range(100)]
    assert compare(recording(rows, "door,power,air_temp"))[0]["field"] == "air_temp"
    assert compare(recording(rows, "door,power,fan"))[0]["field"] == "power"
    assert compare(recording(rows, "door,power,fan"), "--field", "Fan")[0]["field"] == "fan"


def test_a_preset_keeps_error_values_out(recording):
    values = np.where(np.arange(200) % 50 == 25, -127, 20)
    found, methods = compare(recording(values), "--sensor", "temperature=ds18b20")
    assert (found["readings"], methods["Bide AVG"]["error"]) == (196, 0)


def test_the_limit_is_shared_among_sources(recording):
    paths = [recording(walk(800), name=f"{name}.csv") for name in "ab"]
    found, _ = compare(*paths, "--limit", 1000)
    assert (found["sources"], found["readings"], found["partial"]) == (["a", "b"], 1000, True)


@pytest.mark.parametrize("values", [walk(7), [5] * 40, 1e30 * walk(40), 1e-9 * walk(40)])
def test_short_flat_and_extreme_recordings(recording, values):
    assert "largely chance" in " ".join(run(recording(values)).stdout.split())


def test_an_outage_hides_no_more_than_a_deadline():
    ticks = [*range(2000), *range(1_000_000, 1_002_000)]
    gappy = series(walk(4000), [at + at // 4 for at in ticks])
    trials, as_own_gaps = hide([gappy], 10, None)
    assert as_own_gaps
    assert 0.19 < hidden_share(trials) < 0.26


def test_bytes_are_those_of_frames_that_a_gateway_can_read():
    values = walk(40)
    trial = Trial(series(values, range(40)), np.arange(40) % 2 == 0)
    plan = traffic.plan_of("SELECT AVG(x) FROM * [ENOUGH 10 READINGS EACH] GROUP BY source")
    frames = traffic.frames(trial, plan)
    summaries = [next(decode(each).frame.summaries()) for each in frames]
    assert [(each.count, each.first / 100) for each in summaries] == [
        (10, values[0]),
        (10, values[20]),
    ]
    assert traffic.traffic([trial], plan) == (2, sum(map(len, frames)))


def test_battery_life_is_the_models(recording):
    _, methods = compare(recording(walk(500)), "--loss", "0%", "--battery", 1460)
    # Each node sleeps deeply, and reads once a minute. The other is a plain one.
    esp32 = Hardware(load_profile("esp32"), 1460)
    for name, messages, is_plain in (("Bide AVG", 50, False), ("SWM AVG", 500, True)):
        activity = steady("deep", 500 * 60, 500, messages, is_plain)
        assert methods[name]["battery_days"] == pytest.approx(esp32.days(activity))


def test_battery_life_of_another_board(recording):
    text = " ".join(run(recording(walk(100)), "--board", "pico-w").stdout.split())
    assert "modelled, not measured: on 2,000 mAh, one Raspberry Pi Pico W would last" in text


def test_without_matplotlib_gives_the_table(recording, tmp_path, monkeypatch):
    monkeypatch.setattr(plot, "can_draw", lambda: False)
    done = run(recording(walk(100)), "--plot", tmp_path / "plot.png")
    assert "Bide TIME_AVG" in done.stdout
    assert "pip install matplotlib" in done.stderr


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--field", "temprature"], "--field: .* did you mean 'temperature'"),
        (["--source", "pond/*"], "--source: none matches"),
        (["--sensor", "wind=ds18b20"], "--sensor: there is no field 'wind'"),
        (["--loss", "30"], "--loss 30: expected a share"),
        (["--loss", "some"], "--loss some: expected a share"),
        (["--change", "inf"], "--change inf"),
        (["--readings", "50"], "at least 150 .* the longest has 100; lower --readings"),
        (["--readings", "30", "--loss", "95%"], "too few readings are left"),
        (["--board", "uno"], "--board: there is no 'uno'; choose from: esp32, "),
        (["--plot", "plot.txt"], "must end in .png"),
        (["--plot", "nowhere/plot.png"], "there is no folder nowhere"),
    ],
)
def test_mistakes(recording, options, message):
    with pytest.raises(UsageError, match=message):
        run(recording(walk(100)), *options)

"""Users' own functions and operators, from Python and from a plug-in."""

import sys

import pytest

from bide import UsageError, register_function, register_operator, run_query
from bide.config import load_config
from bide.query.parser import parse
from support.engines import Live, replay, series, values
from support.processes import bide, eventually, json_lines

HOUR = " FROM * [RANGE 1 HOUR]"
READINGS = [{"time": f"2026-01-05 08:00:{10 * n:02}", "x": x} for n, x in enumerate([3, 0, 4])]
DOUBLE = "import bide\nbide.register_function('double', lambda x: 2 * x)\n"


@pytest.fixture(autouse=True)
def _forget_the_plugins(monkeypatch, own_registrations):
    monkeypatch.setattr(sys, "path", list(sys.path))
    yield
    for name in ("mine", "yours"):
        sys.modules.pop(name, None)


class SumOfSquares:
    def __init__(self):
        self.total = 0

    def add(self, value):
        self.total += value * value

    def merge(self, other):
        self.total += other.total

    def result(self):
        return self.total


def test_a_function_works_inside_and_outside_operators_and_in_conditions():
    register_function("scale", lambda x, by=2: x * by)
    query = f"SELECT SUM(SCALE(x)), scale(MAX(x), 10){HOUR} WHERE SCALE(x) != 6"
    results = run_query(READINGS, query)
    assert {each.name: each.value for each in results} == {"sum_scale_x": 8, "scale_max_x_10": 40}
    assert values(run_query(READINGS, "IF SCALE(x) > 5 THEN 'a'")) == [True, False, True]
    with pytest.raises(UsageError, match=r"expected SCALE\(x, \[by\]\)"):
        parse(f"SELECT AVG(SCALE(x, 1, 2)){HOUR}")


@pytest.mark.parametrize("operator", [SumOfSquares, lambda xs: sum(x * x for x in xs)])
def test_an_operator_slides_pools_sources_and_survives_a_restart(operator):
    register_operator("SQUARES", operator)
    rows = sorted(series([1, 2, 3]) + series([10], "b"))
    query = "SELECT SQUARES(x) FROM * [RANGE 20 SECONDS SLIDE 10 SECONDS]"
    assert values(replay(query, rows))[:3] == [101, 105, 13]
    live = Live("SELECT SQUARES(x) FROM * [RANGE 1 MINUTE]")
    live.send(0, "a", 3)
    live.restart()
    live.send(10, "a", 4)
    live.wait_until(100)
    assert values(live.stored()) == [25]


def test_an_accumulator_that_cannot_be_pickled_is_null_only_across_a_restart(caplog):
    class Local(SumOfSquares):
        pass

    register_operator("SQUARES", Local)
    live = Live("SELECT SQUARES(x) FROM * [RANGE 1 MINUTE]")
    live.send(0, "a", 3)
    live.wait_until(5)
    live.store.commit(checkpoint=True)
    live.restart(10)
    live.send(70, "a", 4)
    live.wait_until(130)
    assert values(live.results) == [None, 16]
    assert "cannot be pickled" in caplog.text


@pytest.mark.parametrize(
    ("function", "words"),
    [
        (lambda x: 12 / x, r"failed on 0.0: ZeroDivisionError.*test_plugins.py, line"),
        (lambda x: 12 / x if x else "no", "returned 'no', not a number"),
    ],
)
def test_a_failure_gives_null_and_one_warning(function, words):
    register_function("SHARE", function)
    with pytest.warns(UserWarning, match=words) as warnings:
        (result,) = run_query(READINGS, f"SELECT SUM(SHARE(x)){HOUR}")
    assert (result.value, result.rejected, len(warnings)) == (7, 1, 1)


def test_an_accumulator_that_fails_gives_null_rather_than_part_of_an_answer():
    class Fragile(SumOfSquares):
        def add(self, value):
            super().add(1 / value)

    register_operator("FRAGILE", Fragile)
    with pytest.warns(UserWarning, match="failed in add"):
        assert values(run_query(READINGS, f"SELECT FRAGILE(x), SUM(x){HOUR}")) == [None, 7]


@pytest.mark.parametrize(
    ("files", "names", "words"),
    [
        ({}, ["mine"], "there is no module 'mine', either in"),
        ({"mine": ""}, ["mine.py"], "such as 'my_functions' for the file"),
        ({"mine": "import absent_package"}, ["mine"], r"'absent_package' \(.*mine.py, line 1\)"),
        ({"mine": "\ndef f(:"}, ["mine"], r"SyntaxError.*mine.py, line 2"),
        ({"mine": "raise SystemExit"}, ["mine"], "cannot load 'mine': SystemExit"),
        ({"mine": DOUBLE.replace("double", "avg")}, ["mine"], "AVG: the name is built in"),
        ({"mine": DOUBLE.replace("double", "a b")}, ["mine"], "expected a name"),
        ({"mine": "import bide\nbide.register_operator('a', dict)"}, ["mine"], "no add method"),
        ({"mine": DOUBLE, "yours": DOUBLE}, ["mine", "yours"], "'mine' already has it"),
        ({"json": DOUBLE}, ["json"], "another module is already called 'json'"),
    ],
)
def test_a_bad_plug_in_is_named(tmp_path, files, names, words):
    for name, text in files.items():
        (tmp_path / f"{name}.py").write_text(text)
    (tmp_path / "bide.toml").write_text(f"plugins = {names}")
    with pytest.raises(UsageError, match=f"bide.toml: plugins: .*{words}"):
        load_config(tmp_path / "bide.toml")


def test_replay_takes_plug_ins_from_the_configuration(tmp_path):
    (tmp_path / "mine.py").write_text(DOUBLE)
    (tmp_path / "bide.toml").write_text("plugins = ['mine']")
    (tmp_path / "a.csv").write_text("time,x\n2026-01-05 08:00,4\n2026-01-05 08:01,5\n")
    arguments = (tmp_path / "a.csv", "-q", f"SELECT SUM(DOUBLE(x)){HOUR}", "--format", "jsonl")
    done = bide("replay", *arguments, "--config", tmp_path / "bide.toml")
    assert [each["value"] for each in json_lines(done.stdout)] == [18]
    assert "`plugins`" in bide("replay", *arguments).stderr


@pytest.mark.full
def test_a_stored_query_waits_for_its_plug_in_and_the_others_run(gateway, client, tmp_path):
    (tmp_path / "mine.py").write_text(DOUBLE)
    running = gateway(
        "plugins = ['mine']\n[[sources]]\ntopic = 'sensors/+'\n"
        "[queries]\nplain = 'SELECT SUM(x) FROM * [LAST 1 READING]'"
    )
    with_plug_in, options = running.config.read_text(), ("--config", running.config)
    for name in ("kept", "unwanted"):
        text = "SELECT SUM(DOUBLE(x)) FROM * [LAST 1 READING]"
        assert bide("query", "add", name, text, *options).returncode == 0

    running.stop()
    running.config.write_text(with_plug_in.replace("['mine']", "[]"))
    running.start()
    assert "the stored query 'kept' is not running" in running.log
    assert bide("query", "list", *options).stdout.count("its plug-in is gone") == 2
    assert bide("query", "remove", "unwanted", *options).returncode == 0
    client.publish("sensors/a", {"x": 1})
    eventually(lambda: client.results("plain"))

    running.stop()
    running.config.write_text(with_plug_in)
    running.start()
    client.publish("sensors/a", {"x": 21})
    eventually(lambda: 42 in [each["value"] for each in client.results("kept")])
    assert "unwanted" not in bide("query", "list", *options).stdout

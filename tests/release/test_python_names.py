"""The public Python names of the release, with their parameters and fields.

python_names.json is what `describe` gave for each name on commit 3a4ba2c. It is never made again.
"""

import inspect
import json
import pkgutil
import subprocess
import sys
from importlib import import_module

import msgspec
import pytest

from bide.config import Config
from bide.engine import Dropped, Engine
from bide.events import Clock, Description, End, Reading, Refusal, SetQuery
from bide.records import Result
from bide.service.journal import JournalledEngine, replay_journal
from bide.service.store.reader import StoreReader
from bide.service.store.writer import Store
from bide.settings import Settings
from support.additions import changes, released

RELEASED = released("python_names.json")
MINUTE_MS = 60_000
START_MS = 1_767_600_000_000


def describe(thing):
    if isinstance(thing, int | str):
        return {"value": thing}
    if not (inspect.isclass(thing) or inspect.isroutine(thing)):
        return {}
    if inspect.isclass(thing) and issubclass(thing, Exception):
        return {}
    parameters = inspect.signature(thing).parameters.values()
    return {
        "parameters": {
            each.name: describe_parameter(place, each) for place, each in enumerate(parameters)
        }
    }


def describe_parameter(place, parameter):
    facts = {} if parameter.kind is parameter.KEYWORD_ONLY else {"place": place}
    if parameter.default is not parameter.empty or parameter.kind.name.startswith("VAR_"):
        facts["optional"] = True
    if isinstance(parameter.default, int | float | str | tuple | None):
        facts["default"] = repr(parameter.default)
    return facts


@pytest.mark.parametrize("name", RELEASED["names"])
def test_a_released_name_is_where_it_was_and_takes_what_it_took(name):
    old, new = RELEASED["names"][name], describe(pkgutil.resolve_name(name))
    assert changes(old, new) == []
    if "parameters" in old:
        added = new["parameters"].keys() - old["parameters"].keys()
        assert [each for each in added if "optional" not in new["parameters"][each]] == []


@pytest.mark.parametrize("module", RELEASED["__all__"])
def test_a_module_lists_what_it_listed(module):
    assert set(RELEASED["__all__"][module]) <= set(import_module(module).__all__)


def test_the_example_starts_as_a_module():
    command = [sys.executable, "-u", "-m", "bide_tools.examples.danger_zone"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as example:
        first_line = example.stdout.readline()
        example.kill()
    assert first_line


def events():
    query = "SELECT AVG(temperature) FROM * [RANGE 1 MINUTE] GROUP BY source"
    yield START_MS, SetQuery("mean", query)
    yield START_MS, Description("lab", every_ms=20_000, units={"temperature": "°C"})
    for tick, value in enumerate([20.0, None, 21.0]):
        time_ms = START_MS + 20_000 * tick
        yield time_ms, Reading("lab", time_ms, {"temperature": value})
    yield START_MS + 50_000, Refusal("lab", "not JSON")
    yield START_MS + MINUTE_MS + 30_000, Clock()


def means(effects):
    results = [each for each in effects if isinstance(each, Result)]
    return [(r.query, r.source, r.start_ms, r.value, r.used, r.expected) for r in results]


def test_a_program_drives_the_engine():
    engine = Engine(Settings(zone="UTC"))
    effects = [effect for now_ms, event in events() for effect in engine.step(now_ms, event)]
    assert engine.due_ms > engine.now_ms == START_MS + MINUTE_MS + 30_000
    assert means(effects) == [("mean", "lab", START_MS, 20.5, 2, 3)]
    rest = engine.step(engine.now_ms, End())
    assert means(rest) == [("mean", "lab", START_MS + MINUTE_MS, None, 0, 3)]

    [dropped] = [each for each in effects if isinstance(each, Dropped)]
    assert (dropped.source, dropped.reason) == ("lab", "not JSON")
    assert (list(engine.sources), list(engine.plans)) == (["lab"], ["mean"])
    assert (engine.settings.zone, str(engine.zone)) == ("UTC", "UTC")
    assert engine.dropped == {"not JSON": 1}


def test_a_program_keeps_a_journal_and_replays_it(tmp_path):
    settings = Config(timezone="Europe/Berlin").settings(live=True)
    with Store(tmp_path / "bide.db") as store:
        journalled = JournalledEngine(store, settings, START_MS)
        for now_ms, event in events():
            journalled.step(now_ms, event)
        results = [each for each in journalled.commit() if isinstance(each, Result)]
        assert list(journalled.engine.plans) == ["mean"]

    assert means(results) == [("mean", "lab", START_MS, 20.5, 2, 3)]
    assert json.loads(msgspec.json.encode(results[0]))["start"] == "2026-01-05T09:00:00+01:00"
    with StoreReader.open(tmp_path / "bide.db") as reader:
        assert list(replay_journal(reader)) == list(reader.all_results()) == results

"""All of the job that needs no Flink: the export, the split, the engines and the refusals."""

import re
from collections import defaultdict

import pytest
from msgspec.structs import replace

from bide.core.times import DAY_MS, HOUR_MS
from bide.errors import UsageError
from bide.service.journal_files import export_journal, files_in, read_file
from bide_tools.flink.keying import split
from bide_tools.flink.shard import Shard
from support.engines import Live, at, bounds
from support.forks import Fork
from support.processes import bide, eventually

QUERY = "SELECT SUM(x) FROM * [RANGE 1 HOUR] GROUP BY source"


def run(folder, queries, shards=3, keep_ms=DAY_MS, stored=None):
    engines = defaultdict(lambda: Shard(queries, keep_ms))
    stored = defaultdict(dict) if stored is None else stored
    parts = (each for path in files_in(folder) for each in split(read_file(path), shards))
    return [result for key, part in parts for result in engines[key].take(part, stored[key])]


def export(live, folder, site=""):
    return export_journal(live.store, folder, site, live.engine.settings)


@pytest.mark.parametrize(("shards", "site"), [(1, ""), (5, "north")])
def test_shards_give_every_result_and_revision_of_the_gateway(
    tmp_path, story, queries, shards, site
):
    results = story(tmp_path, site).tell(files=6).live.results
    expected = [replace(each, source=f"{site}/{each.source}".lstrip("/")) for each in results]
    assert any(each.revision for each in expected)
    assert sorted(map(repr, run(tmp_path, queries, shards))) == sorted(map(repr, expected))


@pytest.mark.parametrize("seconds", [-400, 4000])
def test_shards_follow_a_step_of_the_clock(tmp_path, story, queries, seconds):
    told = story(tmp_path)
    told.play(65)
    told.live.step_clock(seconds)
    told.seconds += seconds
    told.play(60)
    told.export()
    assert sorted(map(repr, run(tmp_path, queries))) == sorted(map(repr, told.live.results))


def test_an_export_can_begin_where_the_journal_was_pruned(tmp_path, story, queries, monkeypatch):
    told = story(tmp_path)
    told.play(30)
    _, pruned = told.live.store.journal_span()
    told.play(90)
    span = pruned, told.live.store.journal_span()[1]
    monkeypatch.setattr(told.live.store, "journal_span", lambda: span)
    told.export()

    def medians(results):
        whole = (each for each in results if each.name == "median_x" and bounds(each)[0] >= 480)
        return {(each.source, each.end): (each.value, each.expected) for each in whole}

    assert medians(run(tmp_path, queries)) == medians(told.live.results)
    assert len({source for source, _ in medians(told.live.results)}) == 6


def test_state_is_bounded_and_what_is_pruned_is_not_revised(tmp_path):
    live, stored = Live(QUERY, every=1800), defaultdict(dict)
    live.add_node("n")
    for half_hour in range(200):
        live.send(half_hour * 1800, "a", 1)
        if half_hour % 10 == 9:
            export(live, tmp_path)
    for hours in (80, 98):
        live.send(hours * 3600 + 1, "a", 5, arrives=199 * 1800)
    live.wait_until(199 * 1800 + 9)
    live.send(199 * 1800 + 9, "a", 0)
    export(live, tmp_path)
    results = run(tmp_path, {"q1": QUERY}, 1, keep_ms=2 * HOUR_MS, stored=stored)
    assert [(each.start_ms, each.value) for each in results if each.revision] == [
        (at(98 * 3600), 7)
    ]
    # An hourly chunk each of samples, windows and panes.
    assert sum(map(len, stored.values())) <= 3 * (24 + 2 + 2)


def test_a_folder_is_for_one_store(tmp_path):
    live, other = Live(QUERY), Live(QUERY)
    other.store.save_note("client_id", "other")
    assert [path.name for path in export(live, tmp_path)] == ["0000000001.json"]
    assert export(live, tmp_path) == []
    with pytest.raises(UsageError, match="another store's journal"):
        export(other, tmp_path)
    with pytest.raises(UsageError, match="exported as the site '', not 'north'"):
        export(live, tmp_path, "north")
    (tmp_path / "0000000001.json").write_text("{")
    with pytest.raises(UsageError, match=r"0000000001\.json is damaged"):
        export(live, tmp_path)


@pytest.mark.full
def test_a_running_gateway_is_exported_as_it_goes(tmp_path, gateway, client):
    running, folder = gateway('[[sources]]\ntopic = "sensors/+"'), tmp_path / "journal"
    options = ["--config", running.config, "--journal", folder, "--site", "north"]
    exporter = Fork(["export", *options, "--every", "100ms"], tmp_path / "out", tmp_path / "err")
    rule = {"q": "IF x > 1 GROUP BY source THEN 'up'"}
    try:
        eventually(lambda: folder.exists() and files_in(folder))
        client.publish("sensors/a", {"x": 2})
        (result,) = eventually(lambda: run(folder, rule))
        exporter.terminate()
        assert exporter.wait() == 0
    finally:
        exporter.kill()
    assert (result.source, result.value) == ("north/a", True)
    assert (tmp_path / "out").read_text().split() == list(map(str, files_in(folder)))


@pytest.mark.parametrize(
    ("query", "removed", "problem"),
    [
        ("SELECT AVG(x) FROM * [RANGE 1 HOUR]", None, "'q1' cannot be keyed.*add GROUP BY source"),
        ("SELECT AVG(x) FROM * [ENOUGH 5 READINGS] GROUP BY source", None, "READINGS EACH"),
        ("SELECT AVG(x) FROM ANY 2 OF * [RANGE 1 HOUR] GROUP BY source", None, "controller"),
        (QUERY, 1, "lacks 0000000001.json"),
        (QUERY, None, "flink run --pyModule bide_tools"),
    ],
)
def test_refusals(tmp_path, query, removed, problem):
    live = Live()
    for seconds in (0, 10):
        live.send(seconds, "a", 1)
        export(live, tmp_path)
    if removed:
        (tmp_path / f"{removed:010}.json").unlink()
    done = bide("flink", tmp_path, "-q", query, "--out", "out", "--checkpoints", "checkpoints")
    assert done.returncode == 2
    assert re.search(problem, done.stderr)

"""What history does at the edges of a span, and with what the store has lost or renamed."""

import pytest

from bide import run_history, run_query
from bide.config import load_config
from bide.core.times import format_time, parse_span, parse_time, parse_zone
from bide.errors import UsageError
from bide.events import Description, Rename, Replace, Retire, SetQuery
from bide.query.parser import parse
from bide.service.history.backfills import compute, seam_ms
from bide.service.history.charts import draft_chart
from bide.service.history.shapes import Backfill
from bide.service.history.trials import try_rule
from bide.service.store import archive, readings
from bide.service.store.archive import StoredArchive
from release.recordings import as_json, assert_match, copy_store, latest, load
from support.engines import Live, at, bounds, reading, values
from support.past import export, past, prune, span

SUMS = "SELECT SUM(x) FROM * [RANGE 1 MINUTE] GROUP BY source"
SUMMARISED = "SELECT AVG(x) FROM * [ENOUGH 6 READINGS EACH] GROUP BY source"


def fed(*queries, until=300):
    live = Live(*queries)
    for seconds in range(0, until, 10):
        live.send(seconds, "a", 1)
    return live


def summarised():
    """Three summaries of a minute each. The second has a frost."""
    live = Live(SUMMARISED)
    live.add_node("n")
    for tick in range(18):
        live.tick(tick * 10, "n", -3 if tick == 8 else 4)
    assert [bool(each.block) for each in live.store.all_samples()] == [True] * 3
    return live


def test_a_span_gives_whole_windows_but_for_the_one_that_is_open_at_its_end():
    live = fed()
    found = [(*bounds(each), each.value, each.closed_by) for each in past(live, SUMS, 90, 200)]
    assert found == [(60, 120, 6, "clock"), (120, 180, 6, "clock"), (180, 240, 2, "end")]
    assert [each.closed_by for each in past(live, SUMS, 60, 120)] == ["clock"]


@pytest.mark.parametrize(
    ("selected", "value"),
    [("DURATION(x > 0)", 25), ("INTEGRAL(x)", 25 / 3600), ("INTEGRAL(x, HOLD)", 25 / 3600)],
)
def test_the_open_window_counts_no_time_beyond_the_span(selected, value):
    *_, last = past(fed(), f"SELECT {selected} FROM * [RANGE 1 MINUTE]", 60, 205)
    assert (bounds(last), last.value) == ((180, 240), pytest.approx(value))
    assert (last.used, last.expected) == (3, 3)


def test_a_rule_that_is_tried_before_the_first_reading_is_not_simply_quiet():
    live = fed()
    trial = try_rule(live.store, live.settings, "r", "IF x = 1 THEN 'r'", span(-600, -300))
    first = format_time(at(0))
    assert trial.notes == [f"The span has no readings: its sources were first heard at {first}."]


@pytest.mark.parametrize(
    ("since", "wanted"),
    [(35, [(35, False), (60, True)]), (60, [(60, True)]), (75, [(75, True)])],
)
def test_a_threshold_is_filled_and_charted_with_its_state_at_the_start(since, wanted):
    live, rule = Live(), "IF x > 5 THEN 'high'"
    for seconds in range(0, 100, 10):
        live.send(seconds, "a", 9 if seconds >= 60 else 1)
    live.step(SetQuery("new", rule, at(90)))
    live.store.commit()
    progress = Backfill(at(since), at(90), at(since))
    for batch in compute(live.store, live.settings, "new", rule, progress):
        live.store.save_past_results(batch.rows)
    filled = live.store.results_between("new", *span(0, 89), None)
    drafted = draft_chart(live.store, live.settings, "new", rule, span(since, 90), 100).results
    for results in (filled, drafted):
        assert [(bounds(each)[0], each.value) for each in results] == wanted


def test_a_value_from_long_before_the_span_is_held():
    live, day = Live(), 86_400
    live.step(Description("door", on_change=True))
    live.send(0, "door", 1)
    live.send(9 * day, "door", 0)
    held = past(live, "SELECT TIME_AVG(x, HOLD) FROM * [RANGE 1 DAY]", 7 * day, 8 * day)
    assert values(held) == [1]
    trial = try_rule(live.store, live.settings, "r", "IF x = 1 THEN 'open'", span(7 * day, 8 * day))
    assert (trial.count, trial.true_ms) == (0, day * 1000)
    assert trial.notes == ["It had fired before this span, and was still true in it."]


def test_the_order_holds_across_the_index_and_runs_of_any_size(monkeypatch):
    monkeypatch.setattr(readings, "_MOST_UNINDEXED", 16)
    monkeypatch.setattr(archive, "_RUN_SAMPLES", 2)
    monkeypatch.setattr(archive, "_MOST_RUN_SAMPLES", 3)
    live = Live()
    for arrives in range(40):
        live.send(arrives * 7 % 10, f"s{arrives % 3}", arrives, arrives=10 + arrives)
    stored = StoredArchive(live.store)
    runs = list(stored.in_order(stored.sources, *span()))
    assert len(runs) == 10
    assert [each for run in runs for each in run] == list(live.store.all_samples())


def test_a_result_says_that_its_readings_were_pruned():
    live = fed()
    prune(live, before=90)
    asked = past(live, SUMS, 0, 180)
    assert [(*bounds(each), each.flags) for each in asked] == [
        (60, 120, ("pruned",)),
        (120, 180, ()),
    ]
    assert asked.notes == [f"The readings from before {format_time(at(90))} have been pruned."]


@pytest.mark.parametrize(
    ("query", "wanted", "flags"),
    [
        ("SELECT MIN(x) FROM * [RANGE 1 MINUTE]", [4, -3, 4], ()),
        ("SELECT MIN(x) FROM * [RANGE 90 SECONDS]", [4, -3], ("straddled",)),
        ("SELECT MEDIAN(x) FROM * [RANGE 3 MINUTES]", [None], ("summarised",)),
        ("SELECT MIN(x) FROM * [LAST 1 READINGS]", [4, -3, 4], ("summarised",)),
        ("IF x < 2 THEN 'frost'", [False, True, False], ("summarised",)),
    ],
)
def test_summaries_serve_or_say_that_they_cannot(query, wanted, flags):
    asked = past(summarised(), query)
    results = list(asked)
    assert (values(results), {each.flags for each in results}) == (wanted, {flags})
    assert bool(asked.notes) == bool(flags)


@pytest.mark.parametrize("format", ["csv", "jsonl"])
def test_an_export_replays_its_summaries(format, tmp_path):
    path, lowest = (
        export(summarised(), tmp_path / f"e.{format}"),
        "SELECT MIN(x) FROM * [RANGE 1 DAY]",
    )
    assert values(run_query(path, lowest)) == [-3]
    assert values(run_query(path, lowest, sensors={"x": {"min": 0}})) == [4]
    with pytest.warns(UserWarning, match="summaries were not counted"):
        path.write_text(path.read_text().replace("stored", "other"))
        run_query(path, "SELECT MIN(x_min) FROM * [RANGE 1 DAY]")


def test_an_export_is_not_calibrated_twice_and_keeps_odd_names(tmp_path):
    config = tmp_path / "bide.toml"
    config.write_text('calibration."*".time = { offset = 1 }')
    live = Live(calibration=load_config(config).calibration)
    live.send(0, "=a", {"time": 1})
    live.send(10, "=a", {"time": 2})
    path = export(live, tmp_path / "e.csv")
    (result,) = run_query(path, SUMS.replace("(x)", "(time)"), config=config)
    assert (result.source, result.value) == ("=a", 5)


def test_history_follows_a_rename_a_replacement_and_a_retirement():
    live = fed(SUMS, until=60)
    live.step(Rename("a", "shed"))
    for seconds in range(60, 120, 10):
        live.send(seconds, "spare", 10)
    live.step(Replace("shed", "spare"))
    for seconds in (120, 130):
        live.wait_until(seconds)
        live.step(reading(seconds, "spare", 10))
    live.step(Retire("shed"))
    live.send(180, "other", 100)
    live.wait_until(250)
    found = [(each.source, each.value) for each in past(live, SUMS, end=240)]
    assert found[0] == ("shed", 6)
    assert found == [(each.source, each.value) for each in live.store.all_results()]
    assert values(past(live, SUMS.replace("*", "'a'"), end=180)) == [6, None, 20]


def test_a_released_store_gives_its_own_results(tmp_path):
    held, path = load("store/held.json"), copy_store("store", tmp_path)
    (tmp_path / "bide.toml").write_text("")
    before = path.read_bytes()
    names = [name for name, text in held["queries"].items() if "[RANGE" in text]
    released = latest(each for each in held["results"] if each["query"] in names)
    found = as_json(run_history(tmp_path / "bide.toml", names))
    ends = {(each["query"], each["source"], each["end"]) for each in released}
    found = latest(each for each in found if (each["query"], each["source"], each["end"]) in ends)
    assert_match(found, [{key: each[key] for key in ("value", "used")} for each in released])
    assert path.read_bytes() == before


def backfill(live, text):
    seam = seam_ms(parse(text), live.engine.sources.values(), live.now_ms)
    live.step(SetQuery("new", text, seam))
    # The worker takes a while.
    live.wait_until((live.now_ms - at(0)) / 1000 + 3)
    for batch in compute(live.store, live.settings, "new", text, Backfill(at(0), seam, at(0))):
        live.store.save_past_results(batch.rows)


@pytest.mark.parametrize("window", ["RANGE 1 MINUTE", "ENOUGH 4 READINGS WITHIN 1 MINUTE"])
def test_a_backfill_and_its_query_count_each_reading_once(window):
    live = fed(until=100)
    live.add_node("n")
    for seconds in (100, 110):
        live.tick(seconds, "n", 1, connected=False)
    live.wait_until(115)
    backfill(live, f"SELECT SUM(x) FROM * [{window}] GROUP BY source")
    for seconds in range(120, 240, 10):
        live.tick(seconds, "n", 1)
    live.wait_until(600)
    totals = {"a": 0, "n": 0}
    for result in live.store.all_results("new"):
        totals[result.source] += result.value or 0
    assert totals == {"a": 10, "n": live.engine.sources["n"].readings}


def test_a_query_with_a_backfill_publishes_no_window_from_before_it():
    live = fed(until=120)
    live.wait_until(125)
    backfill(live, "IF SUM(x) > 0 WITHIN 1 MINUTE THEN 'on'")
    live.wait_until(170)
    assert (live.results, values(live.store.all_results())[-1]) == ([], True)


def test_a_late_reading_revises_a_backfilled_result():
    live = fed(until=150)
    backfill(live, SUMS)
    live.send(5, "a", 100, arrives=155)
    live.wait_until(160)
    assert [(each.value, each.revision) for each in live.store.all_results()] == [(106, 1), (6, 0)]


@pytest.mark.parametrize(
    ("text", "wanted"),
    [
        ("2026-03-01", "2026-03-01T00:00:00+01:00"),
        ("2026-04", "2026-04-01T00:00:00+02:00"),
        ("2026-03-01 06:30", "2026-03-01T06:30:00+01:00"),
        ("2026-03-01T06:30Z", "2026-03-01T07:30:00+01:00"),
        ("yesterday", "2026-03-29T00:00:00+01:00"),
        ("today", "2026-03-30T00:00:00+02:00"),
        ("36h", "2026-03-28T23:00:00+01:00"),
        ("1772323200000", "2026-03-01T01:00:00+01:00"),
    ],
)
def test_times(text, wanted):
    zone = parse_zone("Europe/Berlin")
    now_ms = parse_time("2026-03-30T12:00", zone, 0)
    assert format_time(parse_time(text, zone, now_ms), zone) == wanted


@pytest.mark.parametrize(
    "text", ["", "03/04/2026", "2026-02-30", "1772323200", "-7d", "0001-01-01"]
)
def test_what_is_not_a_time(text):
    with pytest.raises(UsageError, match="is not a time"):
        parse_span(text, None, parse_zone("UTC"), 0)


def test_an_age_that_may_be_minutes_or_months_is_refused():
    with pytest.raises(UsageError, match="may be minutes or months"):
        parse_time("1M", parse_zone("UTC"), 0)

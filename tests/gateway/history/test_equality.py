"""History over a store equals the live results, and a replay of the store's export."""

import random
import warnings

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bide import run_query
from bide.config.loader import WindowsConfig
from bide.core.times import NEVER
from bide.events import Description
from bide.query.parser import parse
from bide.query.plan import Enough, Instant, Last, Range, Since
from support.engines import Live, at, reading
from support.faults.queries import draw
from support.past import export, past

EXAMPLES = 2
# Results are compared up to here. The run goes on, until the nodes have sent all before it.
END_SECONDS, RUN_SECONDS = 600, 840
SOURCES = "room/a", "room/b", "visitor/c"
CONFIG = {
    "tags": {"room/a": {"floor": "1"}, "room/b": {"floor": "2"}, "visitor/*": {"floor": "1"}},
    # A reading that came within the grace after another one's expiry would hide that expiry.
    "windows": WindowsConfig(dormant_after="2m", grace="500ms"),
}
SUMMARISED = "SELECT AVG(x), MIN(t) FROM 'room/a' [ENOUGH 6 READINGS EACH] GROUP BY source"
KINDS = "range", "since", "enough", "last", "threshold", "pattern", "policy"

# Hypothesis mixes in integers from whichever modules are loaded, so that runs would differ.
seeds = st.binary(min_size=11, max_size=11)


def kind_of(plan):
    if plan.selection:
        return "policy"
    if isinstance(plan.window, Instant):
        return "pattern" if plan.window.followed_by else "threshold"
    return {Range: "range", Since: "since", Enough: "enough", Last: "last"}[type(plan.window)]


def draw_query(kind, chance, wanted=lambda plan: True):
    while not (kind_of(plan := parse(draw(chance))) == kind and wanted(plan)):
        pass
    return plan.text


def is_blind_to_arrivals(plan):
    """A batch arrives after newer readings of other sources, and only windows by time wait."""
    expires = isinstance(plan.window, Instant) and plan.window.within and kind_of(plan) != "pattern"
    if isinstance(plan.window, Enough) and plan.having:
        # HAVING would hide that a window closed before a batch came.
        return False
    is_timed = not isinstance(plan.window, Instant | Last)
    return is_timed or ("source" in plan.group_by and not expires)


class Recorded(Live):
    """Keeps what its sources sent, with the times."""

    def __init__(self, *queries):
        self.heard = []
        # When a source first came back from being dormant.
        self.woke_ms = NEVER
        super().__init__(*queries, **CONFIG)

    def step(self, event):
        if hasattr(event, "source"):
            self.heard.append(((self.now_ms - at(0)) / 1000, event))
            source = self.engine.sources.get(event.source)
            if source and source.life.stage == "dormant":
                self.woke_ms = min(self.woke_ms, self.now_ms)
        return super().step(event)


def run_live(queries, chance, nodes=()):
    """Readings go missing or are impossible, and devices may be lost, go dormant and return.

    None goes dormant beside a node, since it would also leave the windows that wait for a batch.
    """
    live = Recorded(*queries)
    devices = [name for name in SOURCES if name not in nodes]
    for name in nodes:
        live.add_node(name, fields=["x", "t", "door"])
    silent_from = {name: chance.randrange(6, 60) for name in devices}
    silent_ticks = {name: chance.choice([0, 12] if nodes else [0, 12, 30]) for name in devices}
    for tick in range(RUN_SECONDS // 10):
        for name in nodes:
            row = chance.randrange(1, 45_000), chance.gauss(20, 2), chance.randrange(2)
            live.tick(tick * 10, name, *(None if chance.random() < 0.1 else each for each in row))
        for seconds, name in enumerate(devices, tick * 10 + 1):
            values = {
                "x": chance.choice([chance.randrange(1, 100_000)] * 15 + [None, float("nan")]),
                "t": chance.choice([round(chance.gauss(20, 2), 1)] * 15 + [-999]),
                "door": chance.randrange(2),
            }
            is_silent = 0 <= tick - silent_from[name] < silent_ticks[name]
            if not is_silent and chance.random() < 0.9:
                live.wait_until(seconds)
                if name not in live.engine.sources:
                    live.step(Description(name, 10_000, units={"x": "", "t": "°C", "door": ""}))
                live.step(reading(seconds, name, values))
    return live


def comparable(results, start=0, end=END_SECONDS):
    """Sums may differ in their last digits, because runs of readings are cut elsewhere."""
    rows = []
    for result in results:
        if at(start) < result.end_ms <= at(end):
            row = msgspec.structs.asdict(result) | {"query": None, "revision": None}
            floats = (key for key in row if type(row[key]) is float)
            row |= {key: pytest.approx(row[key], rel=1e-6, abs=1e-6) for key in floats}
            rows.append(((result.end_ms, result.group, result.name, result.start_ms), row))
    return [row for _, row in sorted(rows, key=lambda each: each[0])]


def closed(results):
    return [result for result in results if "early" not in result.flags]


def until_waking(results, live):
    """After dormancy, only a gateway still knows the usual step from which margins are made."""
    return [each if each.end_ms <= live.woke_ms else without_margin(each) for each in results]


def without_margin(result):
    flags = tuple(flag for flag in result.flags if flag not in ("borderline", "error_exceeded"))
    return msgspec.structs.replace(result, margin=None, flags=flags)


def bare(result):
    """Only history can know that a summary which is yet to come reaches back into a window."""
    return msgspec.structs.replace(result, expected=0, flags=(), margin=None)


def assert_export_equals_history(live, queries, folder, format):
    with warnings.catch_warnings(action="error"):
        warnings.filterwarnings("ignore", "query ")
        replayed = run_query(
            export(live, folder / f"export.{format}"), queries, config=folder / "c"
        )
    for number, query in enumerate(queries, 1):
        own = [each for each in replayed if each.query == f"q{number}"]
        assert comparable(own) == comparable(past(live, query)), query


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("exports")
    (folder / "c").write_text('windows.dormant_after = "2m"')
    return folder


@settings(max_examples=EXAMPLES)
@given(seed=seeds, format=st.sampled_from(["csv", "jsonl"]))
def test_devices(folder, seed, format):
    chance = random.Random(seed)
    queries = [draw_query(kind, chance) for kind in KINDS for _ in range(1 + (kind != "policy"))]
    live = run_live(queries, chance)
    for name, query in live.queries.items():
        stored = until_waking(live.store.all_results(name), live)
        assert comparable(until_waking(past(live, query), live)) == comparable(stored), query
        # A baseline may remember more than history reads before the span.
        if kind_of(plan := parse(query)) in ("range", "since", "threshold") and not plan.baseline:
            start = chance.randrange(END_SECONDS)
            later = until_waking(past(live, query, start), live)
            assert comparable(later, start) == comparable(stored, start), (query, start)
    assert_export_equals_history(live, queries, folder, format)


@pytest.mark.parametrize("kind", KINDS[:-1])
@settings(max_examples=EXAMPLES)
@given(seed=seeds)
def test_batches_of_nodes(folder, kind, seed):
    chance = random.Random(seed)
    query = draw_query(kind, chance, is_blind_to_arrivals)
    live = run_live([query], chance, nodes=SOURCES[:2])
    # Whether a rule fires early depends on whether a batch also ends the window.
    found, stored = (closed(each) for each in (past(live, query), live.store.all_results()))
    # An ENOUGH window that closed before a batch came keeps its bounds, and so moves later ones.
    late_ms = [each.start_ms for each in stored if each.revision and kind == "enough"]
    # A node that watches a rule itself may keep its batch until it checks in.
    sent_ms = [live.engine.sources[name].watermark.complete_ms for name in SOURCES[:2]]
    end = (min([at(END_SECONDS), *late_ms, *sent_ms]) - at(0)) / 1000
    assert comparable(found, end=end) == comparable(stored, end=end), query
    assert_export_equals_history(live, [query], folder, "csv")


@settings(max_examples=EXAMPLES)
@given(seed=seeds, format=st.sampled_from(["csv", "jsonl"]))
def test_summaries_of_nodes(folder, seed, format):
    """A second gateway overhears the summaries, and runs the queries that were not asked live."""
    chance = random.Random(seed)
    live = run_live([SUMMARISED], chance, nodes=SOURCES[:1])
    assert sum(bool(each.block) for each in live.store.all_samples()) >= 4
    assert comparable(past(live, SUMMARISED)) == comparable(live.store.all_results())
    queries = [draw_query(kind, chance) for kind in KINDS]
    assert_export_equals_history(live, [SUMMARISED, *queries], folder, format)
    # The node does not follow this gateway's plan, and so sends later than it expects.
    patient = CONFIG | {"windows": WindowsConfig(lost_after="1h")}
    overhearing = Live(*queries[:2], **patient)
    for seconds, event in live.heard:
        overhearing.wait_until(seconds)
        overhearing.step(event)
    for name, query in overhearing.queries.items():
        found, stored = (
            closed(past(overhearing, query)),
            closed(overhearing.store.all_results(name)),
        )
        assert comparable(map(bare, found)) == comparable(map(bare, stored)), query


@pytest.mark.full
@settings(max_examples=12)
@given(seed=seeds, format=st.sampled_from(["csv", "jsonl"]), kind=st.sampled_from(KINDS[:-1]))
def test_more_stories(folder, seed, format, kind):
    test_devices.hypothesis.inner_test(folder, seed, format)
    test_batches_of_nodes.hypothesis.inner_test(folder, kind, seed)
    test_summaries_of_nodes.hypothesis.inner_test(folder, seed, format)

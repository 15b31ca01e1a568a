"""Where a query accepts late results, a node that sleeps sends several windows at a time."""

import math
from itertools import pairwise

import pytest

from bide_node.limits import HOLDS_FRAMES
from support.fleets import Fleet

HOUR = 3600
MEANS = "SELECT TIME_AVG(x) FROM * [RANGE 30 MINUTES] GROUP BY source"
TENS = "SELECT AVG(x) FROM * [ENOUGH 10 READINGS EACH] GROUP BY source"


class Sleepers(Fleet):
    """Its nodes turn their radios on only for a frame that must go."""

    def __init__(self, *queries, silence="5m", **traits):
        super().__init__(*queries, control={"silence": silence}, every=30)
        self.radio_times = []
        self.sleepers.add("a")
        self.node("a", lambda seconds: 20 + math.sin(seconds / 5000), **traits)

    def tick(self, seconds, name, *row, connected):
        super().tick(seconds, name, *row, connected=False)
        if self.nodes[name].must_send:
            self.radio_times.append(seconds)
            self.exchange(name)


def sleepers(*queries, **options):
    return Sleepers(*queries, **options, **{HOLDS_FRAMES: 1})


def gaps(fleet):
    return {later - earlier for earlier, later in pairwise(fleet.radio_times[2:])}


@pytest.mark.parametrize(
    ("query", "gap"),
    [(f"{MEANS} QUALITY loss <= 0.5", 2 * HOUR), (f"{TENS} QUALITY loss <= 0.5", 100 * 30)],
    ids=["clock", "enough"],
)
def test_the_results_are_the_same_and_the_node_is_never_thought_lost(query, gap):
    late, prompt = sleepers(f"{query} AND age <= 2 HOURS"), Sleepers(query, silence="2h")
    for end in range(600, 12 * HOUR + 1, 600):
        late.run_until(end)
        assert late.engine.sources["a"].state(late.now_ms, 0) != "lost"
        assert late.serving() == ["a"]
    prompt.run_until(12 * HOUR)
    assert gaps(late) == {gap}
    assert late.engine.sources["a"].tags == {}
    answers = late.answers()
    assert len(answers) > 20
    assert {each.revision for each in answers} == {0}
    for ours, theirs in zip(answers, prompt.answers(), strict=False):
        assert (ours.start, ours.end, ours.used) == (theirs.start, theirs.end, theirs.used)
        assert ours.value == pytest.approx(theirs.value)


def test_a_paced_node_takes_the_same_readings():
    fleet = sleepers(f"{MEANS} QUALITY error <= 0.05 AND age <= 2 HOURS")
    fleet.run_until(12 * HOUR)
    assert gaps(fleet) == {2 * HOUR}
    assert fleet.taken["a"] < 12 * 120 / 5
    prompt = sleepers(f"{MEANS} QUALITY error <= 0.05")
    prompt.run_until(12 * HOUR)
    assert fleet.answers() == prompt.answers() != []


def test_a_node_that_dies_is_lost_once_its_frames_are_overdue():
    fleet = sleepers(f"{MEANS} QUALITY age <= 2 HOURS")
    fleet.run_until(4 * HOUR + 60)
    fleet.kill("a")
    fleet.run_until(8 * HOUR)
    assert fleet.engine.sources["a"].state(fleet.now_ms, 0) == "lost"


@pytest.mark.parametrize(
    ("queries", "options", "gap"),
    [
        ([f"{MEANS} QUALITY error <= 0.05"], {}, 1800),
        ([f"{MEANS} QUALITY age <= 45 MINUTES"], {}, 1800),
        ([f"{MEANS} QUALITY age <= 10 MINUTES"], {}, 600),
        ([f"{MEANS} QUALITY error <= 0.05"], {"silence": "10m"}, 600),
        ([f"{MEANS} QUALITY age <= 2 HOURS", MEANS], {}, 300),
    ],
    ids=["no age", "under two windows", "under one", "a set silence", "another query"],
)
def test_how_often_it_sends_otherwise(queries, options, gap):
    fleet = sleepers(*queries, **options)
    fleet.run_until(4 * HOUR)
    assert max(gaps(fleet)) == gap


def test_a_released_node_is_not_sent_a_command_that_it_would_refuse():
    fleet = Sleepers(f"{MEANS} QUALITY age <= 2 HOURS")
    fleet.run_until(2 * HOUR)
    assert fleet.nodes["a"]._plan.duty.ID == 0
    assert max(gaps(fleet)) == 300

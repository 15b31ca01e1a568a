"""Nodes watch rules themselves: they send little, and no change of a rule comes late."""

import random
from itertools import groupby, pairwise

import pytest

from bide.config.loader import NodesConfig
from bide.core.calibration import Calibration
from bide.core.presets import Preset
from bide.events import Clock
from bide_node.limits import HOLDS_FRAMES
from support.engines import Live, values

HOURLY = "SELECT AVG(x) FROM * [RANGE 1 HOUR] GROUP BY source"
SLEEPING, RELEASED = {HOLDS_FRAMES: 1}, None


class Watched(Live):
    """One node that reads each minute. `changes` has the minute at which each truth was known."""

    def __init__(self, rule, *others, traits=SLEEPING, **config):
        super().__init__(rule, *others, every=60, **config)
        self.add_node("n", traits=traits)
        self.minute, self.sent_at, self.changes = 0, [], []

    def read(self, readings):
        for reading in readings:
            known = len(self.results)
            if self.tick(self.minute * 60, "n", reading):
                self.sent_at.append(self.minute)
            self.wait_until(self.minute * 60 + 59)
            for result in self.results[known:]:
                last = self.changes[-1][1] if self.changes else False
                if result.query == "q1" and result.value is not last:
                    self.changes.append((self.minute, result.value))
            self.minute += 1
        return self


@pytest.mark.parametrize("traits", [SLEEPING, RELEASED])
@pytest.mark.parametrize(
    ("rule", "config"),
    [
        ("IF x < 1", {}),
        ("IF x + 0.3 < 1.3", {}),
        ("IF 33.8 > x * 1.8 + 32", {}),
        ("IF ABS(x - 11) > 10", {}),
        ("IF x < 0.7", {"calibration": {"n": {"x": Calibration(offset=-0.3)}}}),
        ("IF x > -2", {"calibration": {"n": {"x": Calibration(scale=-2)}}}),
        ("IF MIN(x) < 1 WITHIN 10 MINUTES", {}),
        ("IF MAX(0 - x) > -1 [RANGE 10 MINUTES SLIDE 1 MINUTE]", {}),
    ],
)
def test_a_frost_watch_with_hourly_means_costs_a_frame_an_hour(rule, config, traits):
    node = Watched(f"{rule} THEN 'frost'", HOURLY, traits=traits, **config)
    node.read([5] * 150 + [1, 1.01, 5] * 12)
    assert [minute for minute in node.sent_at if minute > 20] == [59, 119, 179]
    assert node.changes == []
    assert node.read([0.99]).changes == [(186, True)]


def test_the_all_clear_of_a_windowed_rule_does_not_wait_for_the_check_in():
    node = Watched("IF MIN(x) < 1 WITHIN 10 MINUTES THEN 'frost'").read([5] * 63 + [0] + [5] * 50)
    assert node.changes == [(63, True), (83, False)]


def test_a_door_that_opens_briefly_costs_no_frame_under_sustained():
    node = Watched("IF x > 8 SUSTAINED 10 MINUTES GROUP BY source THEN 'warm'")
    node.read([4] * 5 + ([12] * 10 + [4] * 2) * 4)
    assert node.sent_at == [0]
    assert node.read([12, None] * 6 + [4]).changes == [(63, True), (65, False)]


def test_a_short_run_that_a_check_in_has_shown_is_taken_back():
    node = Watched("IF x > 8 SUSTAINED 10 MINUTES GROUP BY source THEN 'warm'")
    node.read([4] * 57 + [12] * 6 + [7.99] * 20)
    assert (node.sent_at, node.changes) == ([0, 60, 63], [])


RULES = [
    "IF x > 8",
    "IF x < 1",
    "IF x <= 0",
    "IF x > 8 HYSTERESIS 1",
    "IF x = 1",
    "IF NOT x BETWEEN 1 AND 8",
    "IF ROUND(x / 2) - 1 >= 3",
    "IF x > 8 SUSTAINED 3 MINUTES",
    "IF x > 8 SUSTAINED 150 SECONDS HYSTERESIS 0.5",
    "IF x BETWEEN 0.9 AND 8 SUSTAINED 4 MINUTES",
    "IF x < 1 OR x > 8 SUSTAINED 2 MINUTES",
    "IF x = 1 SUSTAINED 2 MINUTES",
]


@pytest.mark.parametrize("traits", [SLEEPING, RELEASED])
@pytest.mark.parametrize("rule", RULES)
def test_an_alarm_comes_as_soon_as_if_every_reading_were_sent(rule, traits):
    dice, readings = random.Random(rule), [4]
    while len(readings) < 120:
        value = dice.choice([None, -1, 0, 0.01, 0.99, 1, 1, 1.01, 4, 7.2, 7.9, 8, 8.01, 9, 9])
        readings += [value] * dice.choice([1, 1, 2, 5])
    rule += " GROUP BY source THEN 'r'"
    routine = "SELECT MAX(x) FROM * [RANGE 7 MINUTES]"
    watching = Watched(rule, routine, traits=traits).read(readings)
    talking = Watched(rule, "SELECT MAX(x) FROM * [RANGE 1 MINUTE]").read(readings)
    assert len(talking.changes) > 1
    for (minute, truth), (soonest, same) in zip(watching.changes, talking.changes, strict=True):
        # A value inside the band that passes through exactly 1 clears like a switch. The node then
        # reports that by its patience, of 10 readings.
        is_by_chance = not truth and readings[soonest] == 1 and ("x <= 0" in rule or "OR" in rule)
        assert truth is same
        assert minute == soonest or (is_by_chance and minute < soonest + 10)
    assert len(watching.sent_at) < 0.6 * len(talking.sent_at)


def test_a_crossing_that_was_rejected_as_a_spike_is_followed_up():
    node = Watched("IF x > 30 THEN 'hot'", sensors={"x": "ds18b20"}).read([5] * 5 + [90] * 20)
    assert node.changes == [(7, True)]
    assert node.sent_at[-1] < 10


def test_a_new_plan_does_not_lose_the_all_clear():
    node = Watched("IF x > 8 THEN 'warm'").read([9, 9])
    node.set_query("q2", HOURLY)
    assert node.read([7.9, 4]).changes == [(0, True), (3, False)]


def test_a_quiet_nodes_reading_does_not_expire_by_its_preset():
    config = {"sensors": {"x": "own"}, "presets": {"own": Preset(expiry="5m")}}
    node = Watched("IF x > 8 THEN 'warm'", **config).read([9] * 70 + [None] * 60)
    assert node.changes == [(0, True), (120, None)]


@pytest.mark.parametrize("traits", [SLEEPING, RELEASED])
@pytest.mark.parametrize("window", ["RANGE 1 DAY", "ENOUGH 500 READINGS EACH"])
@pytest.mark.parametrize(("check_in", "minutes"), [(None, 60), ("20m", 20)])
def test_a_node_checks_in_whatever_its_windows_are(window, check_in, minutes, traits):
    query = f"SELECT COUNT(x) FROM * [{window}] GROUP BY source"
    node = Watched(query, traits=traits, nodes=NodesConfig(check_in)).read([5] * 130)
    assert {later - earlier for earlier, later in pairwise([-1, *node.sent_at])} == {minutes}


def test_a_rule_starts_at_once_and_leaves_a_long_window_in_step():
    node = Watched("SELECT COUNT(x) FROM * [ENOUGH 40 READINGS EACH] GROUP BY source")
    node.read([5] * 10).set_query("frost", "IF x < 1 THEN 'frost'")
    node.read([5, 0])
    assert [key for key, _ in groupby(values(node.results))] == [False, True]
    node.read([0] * 28).step(Clock())
    assert (node.sent_at[-1], node.results[-1].value) == (39, 40)

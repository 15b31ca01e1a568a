"""Devices whose clocks are wrong, from their payloads to the results."""

import json
import time
import urllib.request
from itertools import cycle

import pytest

from bide.config.loader import WindowsConfig
from bide.engine import Warn, device_clocks
from bide.inputs.decoder import Decoder
from bide.inputs.source_config import SourceConfig
from bide_tools.client import ApiClient
from support.engines import ORIGIN, Live, bounds, values
from support.processes import bide, eventually

MINUTE, HOUR, DAY, YEAR = 60, 3600, 86_400, 365 * 86_400
EPOCH = -ORIGIN // 1000


class Site(Live):
    """A gateway with one device. All times are seconds after ORIGIN."""

    def __init__(self, *queries, every=None, **windows):
        self.warnings = []
        super().__init__(*queries, windows=WindowsConfig(**windows))
        self._decoder = Decoder([SourceConfig("sensors/+", every=every)])

    def publish(self, arrives, stated, x, duplicate=False, **others):
        self.wait_until(arrives)
        payload = json.dumps({"time": stated - EPOCH, "x": x, **others}).encode()
        for event in self._decoder.decode("sensors/a", payload, self.now_ms, duplicate=duplicate):
            self.warnings += [each.detail for each in self.step(event) if isinstance(each, Warn)]

    @property
    def times(self):
        return [(each.time_ms - ORIGIN) / 1000 for each in self.store.all_samples()]

    @property
    def fault(self):
        return device_clocks.describe(self.engine.sources["a"].clock)


@pytest.mark.parametrize("restarts", [False, True])
@pytest.mark.parametrize(
    ("error", "fault", "misplaced"),
    [
        (10, "10 seconds fast", 0),
        (2 * HOUR, "2 hours fast", 0),
        (-10 * MINUTE, "10 minutes slow", 2),
        (-5 * HOUR, "5 hours slow", 2),
        (-5 * YEAR, "5.0 years slow", 0),
        (EPOCH + HOUR, "56.0 years slow", 0),
    ],
)
def test_a_wrong_clock_is_noticed_and_corrected_until_it_is_set(error, fault, misplaced, restarts):
    site = Site(every="1m")

    def publish(arrives, stated):
        site.publish(arrives, stated, arrives)
        if restarts:
            site.restart()

    live, backlog = range(0, 10 * MINUTE, MINUTE), range(10 * MINUTE, 3 * HOUR, 5 * MINUTE)
    for second in live:
        publish(second, second + error)
    assert (site.fault, site.engine.sources["a"].beta) == (fault, 1)
    for number, second in enumerate(backlog):
        publish(3 * HOUR + number / 100, second + error)
    assert site.fault == fault
    publish(4 * HOUR, 4 * HOUR)
    assert site.fault is None
    expected = [*(each + error for each in live[:misplaced]), *live[misplaced:], *backlog, 4 * HOUR]
    assert site.times == pytest.approx(expected, abs=0.001)
    assert len(site.warnings) == 1


@pytest.mark.parametrize("speed", [2, 10, 10_000])
@pytest.mark.parametrize("age", [HOUR, 300 * DAY])
def test_a_real_backlog_lands_at_its_own_times(age, speed):
    site = Site()
    times = [-age + number * 30 for number in range(40)]
    for number, second in enumerate(times):
        site.publish(number * 30 / speed, second, number)
        assert site.fault is None
    assert site.times == times


def test_a_backlog_sent_between_fresh_readings_is_no_slow_clock():
    site = Site()
    for second in range(0, 600, 60):
        site.publish(second, second, 1)
        site.publish(second + 1, second - HOUR, 2)
    assert site.times == [*range(-HOUR, 600 - HOUR, 60), *range(0, 600, 60)]


def test_a_feed_that_really_is_late_can_be_believed():
    site = Site(clock_tolerance="never")
    for second in range(0, 600, 60):
        site.publish(second, second - 2 * YEAR, 1)
    assert site.times == list(range(-2 * YEAR, 600 - 2 * YEAR, 60))


@pytest.mark.parametrize("slow", [10 * MINUTE, 270])
def test_a_slow_clock_makes_one_call(slow):
    site = Site("IF x > 30 WITHIN 5 MINUTES THEN 'hot'")
    for minute in range(20):
        site.publish(minute * MINUTE, minute * MINUTE - slow, 35)
        site.restart()
    assert values(site.results) == [True]
    site.wait_until(25 * MINUTE)
    assert values(site.results) == [True, None]


def test_a_rule_does_not_join_readings_that_are_far_apart_in_a_backlog():
    live = Live("IF x > 30 AND y > 30 WITHIN 5 MINUTES THEN 'both'")
    live.send(0, "a", {"x": 35, "y": 0}, arrives=DAY)
    live.send(HOUR, "a", {"y": 35}, arrives=DAY)
    assert True not in values(live.results)
    live.send(HOUR + MINUTE, "a", {"x": 35}, arrives=DAY)
    assert live.results[-1].value is True


def test_a_clock_that_is_months_slow_makes_no_endless_window():
    site = Site("SELECT AVG(x) FROM * [ENOUGH 10 READINGS EACH]")
    for minute in range(60):
        site.publish(minute * MINUTE, minute * MINUTE - 200 * DAY, minute)
    assert {each.revision for each in site.results} == {0}
    assert [(each.used, bounds(each)[1] - bounds(each)[0]) for each in site.results[-4:]] == [
        (10, 10 * MINUTE)
    ] * 4


@pytest.mark.parametrize("error", [10, HOUR, -HOUR, -5 * YEAR, EPOCH + HOUR])
def test_the_same_payload_twice_is_one_reading(error):
    site = Site()
    for second in range(0, 600, 60):
        site.publish(second, second + error, 1)
        site.publish(second + 1, second + error, 1)
        site.publish(second + 20, second + error, 1, duplicate=True)
    assert len(site.times) == 10


@pytest.mark.parametrize("is_running", [True, False])
def test_a_clock_stuck_in_2021_gives_windows_of_ten(is_running):
    site = Site("SELECT AVG(x) FROM * [ENOUGH 10 READINGS EACH]")
    for minute, x in zip(range(101), cycle([20, 20.5, 21, 21])):
        site.publish(minute * MINUTE, -5 * YEAR + is_running * minute * MINUTE, x)
    site.wait_until(101 * MINUTE)
    found = [(each.used, each.revision, each.flags) for each in site.results]
    assert found == [(10, 0, ("clock_estimated",))] * 10
    assert bounds(site.results[0]) == (0, 10 * MINUTE)
    assert site.fault == ("5.0 years slow" if is_running else "stopped")
    site.stored()


def test_a_stopped_clock_with_a_steady_value_goes_on_counting():
    site = Site()
    for minute in range(10):
        site.publish(minute * MINUTE, -5 * YEAR, 1)
        site.publish(minute * MINUTE + 0.2, -5 * YEAR, 1)
    # The second cannot yet be told from a copy.
    assert site.times == [0, *range(2 * MINUTE, 10 * MINUTE, MINUTE)]


def test_a_numbered_message_is_a_copy_however_late_it_comes_under_a_stopped_clock():
    site = Site()
    for seq in range(10):
        site.publish(seq * MINUTE, -5 * YEAR, 1, seq=seq)
        site.publish(seq * MINUTE + 40, -5 * YEAR, 1, seq=seq)
    assert site.times == list(range(0, 10 * MINUTE, MINUTE))


def test_a_clock_that_starts_again_at_each_reboot():
    site = Site()
    for minute in range(12):
        site.publish(minute * MINUTE, EPOCH + 5 + minute % 4 * MINUTE, 1)
    assert site.times == list(range(0, 12 * MINUTE, MINUTE))


def test_a_gateway_whose_own_clock_was_wrong_believes_the_device_again():
    site = Site()
    for minute in range(5):
        site.publish(minute * MINUTE, DAY + minute * MINUTE, 1)
    site.step_clock(DAY)
    site.publish(DAY + 5 * MINUTE, DAY + 5 * MINUTE - 1, 1)
    assert (site.fault, site.times[-1]) == (None, DAY + 5 * MINUTE - 1)


@pytest.mark.parametrize("announces", [True, False])
def test_frames_that_waited_through_a_short_power_cut_are_on_time(announces):
    live = Live("SELECT MEDIAN(x) FROM * [ENOUGH 2 READINGS EACH] GROUP BY source", every=2)
    agent = live.add_node("n")
    for tick in range(8):
        live.tick(2 * tick, "n", tick, connected=tick < 4)
    assert len(agent.outbox.frames) == 2
    # The board's clock goes on from the end of its last frame.
    live.wait_until(16 + 92)
    agent.clock_error_ms -= 92_000
    if announces:
        agent.known_to_gateway = False
        agent.rewind()
    live.exchange("n")
    for tick in range(54, 60):
        live.tick(2 * tick, "n", tick)
    samples = [each for each in live.store.all_samples() if each.values]
    assert len(samples) == 14
    assert [each.time_ms - ORIGIN for each in samples] == [
        2000 * each.values["x"] for each in samples
    ]


def test_a_wrong_clock_is_shown_for_its_source(gateway, client):
    running = gateway('sources = [{ topic = "sensors/+" }]')
    client.publish("sensors/right", {"time": time.time(), "x": 1})
    client.publish("sensors/wrong", {"time": time.time() + 2 * HOUR, "x": 1})
    eventually(lambda: "'wrong': wrong clock: it is 2 hours fast" in running.log)
    right, wrong = ApiClient(running.url, None).status().sources
    assert (right.clock, right.clock_offset_ms) == (None, None)
    assert wrong.clock_offset_ms == pytest.approx(2 * HOUR * 1000, rel=0.01)
    assert "The clock of wrong is 2 hours fast" in bide("status", "--config", running.config).stdout
    with urllib.request.urlopen(running.url + "/metrics") as response:
        lines = response.read().decode().splitlines()
    (line,) = [each for each in lines if each.startswith("bide_source_clock_offset_seconds")]
    assert line.startswith('bide_source_clock_offset_seconds{source="wrong"} 7')

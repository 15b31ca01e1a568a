"""Deep and light sleep, on MicroPython in virtual time."""

import random

import pytest

from bide_node.agent import Agent
from bide_node.channel import MISSING, Channel
from bide_node.duty import Serve, Standby
from bide_node.gateway_side import encode_config
from bide_node.plan import decode_config
from bide_node.wire import unpack
from bide_tools.emulator.wakes import Wakes
from support.engines import bounds

EACH = "SELECT AVG(x), TIME_AVG(y) FROM * [ENOUGH 10 READINGS EACH] GROUP BY source"
AWAKE = {"sleep": "none"}


def walk(ticks, loss=0.3):
    dice, value, tape = random.Random(ticks), 20, []
    for _ in range(ticks):
        value += dice.gauss(0, 0.1)
        tape.append(None if dice.random() < loss else round(value, 2))
    return tape


def frames(life):
    return list(life.frames.values())


@pytest.mark.parametrize(
    "query",
    [
        EACH,
        "SELECT MEDIAN(x) FROM * [ENOUGH 7 READINGS AGING 0.95 COST 0.1] GROUP BY source",
        "SELECT MAX(y) FROM * [RANGE 10 MINUTES]",
        "IF x > 20.1 THEN 'r'; SELECT MAX(y) FROM * [RANGE 9 MINUTES]",
        "IF x > 20 SUSTAINED 2 MINUTES FROM 'n' THEN 'r'; SELECT MAX(y) FROM * [RANGE 9 MINUTES]",
    ],
    ids=["summaries", "daqm", "clock", "trigger", "sustained"],
)
def test_a_node_that_reboots_between_readings_is_one_that_never_sleeps(live, query):
    tape = walk(100)
    awake = live(query, tape, channels="xy", settings=AWAKE)
    assert awake.boots == 1
    assert len(awake.frames) > 3
    assert awake.results
    for sleep in ("light", "deep"):
        asleep = live(query, tape, channels="xy", settings={"sleep": sleep})
        assert frames(asleep) == frames(awake)
        assert asleep.results == awake.results
    assert asleep.boots > len(asleep.read) == 99
    assert asleep.writes == awake.writes == 0


@pytest.mark.parametrize(
    "query",
    [
        EACH,
        "SELECT MAX(y) FROM * [RANGE 10 MINUTES]",
        "SELECT MAX(y) FROM * [RANGE 20 MINUTES] QUALITY interval <= 2 MINUTES AND loss <= 0.9",
    ],
    ids=["summaries", "clock", "resting"],
)
def test_the_agent_is_loaded_only_for_a_frame(live, query):
    life = live(query, walk(100, loss=0.3 * ("QUALITY" not in query)), channels="xy")
    # Besides those, it starts once, and it steps early through a rest in which a frame ends.
    assert len(life.frames) < len(life.loaded) <= 1 + len(life.frames) * (1 + ("QUALITY" in query))
    assert life.boots > 3 * len(life.frames)


def test_the_battery_model_names_the_wake_ups_that_the_firmware_makes(live):
    tape = walk(200)
    life = live("IF x > 20.1 THEN 'warm'", tape)
    agent = Agent([Channel("x")], 30_000, 7, 30_000, {})
    plan = decode_config(life.configs[-1])[2]
    agent.configure(encode_config(7, 0, plan))
    wakes = Wakes(agent, deep=True)
    kinds = [wakes.step([MISSING if each is None else round(each * 100)]) for each in tape[1:]]
    assert {"quick", "send"} <= set(kinds)
    assert [tick for tick, kind in enumerate(kinds, 1) if kind != "quick"] == life.loaded[1:]


@pytest.mark.full
def test_only_long_rests_are_deep_and_the_battery_model_knows_which(live):
    paced = Serve(patience=200, safe_rest=3)
    paced.rest, paced.bounds = 15, {0: 100}
    query, tape = "SELECT TIME_AVG(x) FROM * [RANGE 20 MINUTES] GROUP BY source", walk(200, 0.1)
    options = {"query": query, "tape": tape, "command": lambda seq: paced}
    awake = live(**options, settings=AWAKE)
    mixed = live(**options, settings={"deep_from_ms": 100_000})
    assert (frames(mixed), mixed.read) == (frames(awake), awake.read)
    agent = Agent([Channel("x")], 30_000, 7, 30_000, {})
    plan = decode_config(mixed.configs[-1])[2]
    agent.configure(encode_config(7, 0, plan))
    wakes, kinds = Wakes(agent, deep=True, deep_from_ms=100_000), []
    for value in tape[1:]:
        kinds.append(wakes.step([MISSING if value is None else round(value * 100)]))
        while agent.next_message(0):
            agent.configure(encode_config(7, agent.outbox.acknowledged + 1, plan))
    boots = kinds.count("full") + kinds.count("send")
    assert min(boots, kinds.count("light")) > 5
    # The board also boots at power-on, and for a reading that falls after the tape's end.
    assert mixed.boots - boots in (1, 2)


def test_frames_that_may_be_late_share_a_radio_wake(live):
    query = "SELECT AVG(x) FROM * [RANGE 10 MINUTES] GROUP BY source QUALITY age <= 30 MINUTES"
    options = {"tape": walk(130, loss=0), "clocks": ["real", "real"]}
    prompt = live(query, **options, settings=AWAKE).results
    assert len(prompt) == 6
    for sleep in ("light", "deep"):
        late = live(query, **options, settings={"sleep": sleep})
        assert [(each.start, each.value) for each in late.results] == [
            (each.start, pytest.approx(each.value)) for each in prompt
        ]
        assert sorted(set(late.heard_ticks)) == [0, 1, 59, 119]


def test_held_frames_that_got_no_answer_go_with_the_next_frame(live):
    query = "SELECT COUNT(x) FROM * [RANGE 10 MINUTES] GROUP BY source QUALITY age <= 30 MINUTES"
    life = live(query, [1] * 130, range(55, 65), clocks=["real", "real"])
    assert sorted(set(life.heard_ticks)) == [0, 1, 79, 119]


def test_a_power_cut_loses_no_frame_that_is_held_back(live):
    query = "SELECT COUNT(x) FROM * [RANGE 10 MINUTES] GROUP BY source QUALITY age <= 1 HOUR"
    life = live(query, [1] * 130, clocks=["real", "real"], cut_at_ms=70 * 30_000 + 9000)
    # The cut falls in the fourth window, which alone is short.
    assert [each.used for each in life.results] == [19, 20, 20, 9, 20, 20]


@pytest.mark.full
def test_commands_outlast_sleep_and_rests_are_slept_through(live):
    paced, standby = Serve(patience=200, safe_rest=3), Standby(patience=200, safe_rest=3)
    paced.rest, paced.bounds = 15, {0: 100}
    standby.rest, standby.probes = 50, 2
    options = {
        "query": "SELECT TIME_AVG(x) FROM * [RANGE 20 MINUTES] GROUP BY source",
        "tape": walk(380, loss=0.1),
        "command": lambda seq: paced if seq < 6 else standby if seq < 10 else None,
    }
    awake, asleep = live(**options, settings=AWAKE), live(**options)
    assert (frames(asleep), asleep.read) == (frames(awake), awake.read)
    assert asleep.results == awake.results
    assert len({unpack(each).duty_id for each in frames(asleep)}) == 3
    paced_gaps = {b - a for a, b in zip(asleep.read, asleep.read[1:]) if b < 180}
    assert len(paced_gaps) > 3
    assert asleep.boots <= len(asleep.read) + len(asleep.frames) + 2 < 250


def test_times_are_right_though_the_clock_was_never_set(live):
    tape = list(range(40))
    results = live("SELECT MIN(x) FROM * [ENOUGH 10 READINGS EACH] GROUP BY source", tape).results
    assert [(bounds(each)[0] / 30, each.value) for each in results] == [(1, 1), (11, 11), (21, 21)]
    assert all("clock_estimated" in each.flags for each in results)


def test_a_board_that_boots_too_slowly_for_its_period_sleeps_lightly_instead(live):
    life = live(EACH, [1] * 40, channels="xy", boot_ms=31_000, settings={"watchdog_ms": 0})
    assert life.read == list(range(3, 40))


def test_a_full_batch_fits_in_rtc_memory(live):
    tape = [random.Random(tick).uniform(-40_000, 40_000) for tick in range(150)]
    life = live("SELECT MEDIAN(a) FROM * [RANGE 1 DAY]", tape, channels="abcdefgh")
    assert life.boots > len(life.read)
    assert 1024 < life.rtc_bytes <= 2048


@pytest.mark.full
def test_a_state_that_outgrows_rtc_memory_sleeps_lightly(live):
    options = {"query": EACH, "tape": walk(60), "channels": [*"xy", *map("c{}".format, range(30))]}
    life = live(**options)
    # The empty summaries at a window's start fit. The open ones, later in the window, do not.
    assert len(life.read) - life.boots > 3 * len(life.frames)
    assert frames(life) == frames(live(**options, settings=AWAKE)) != []


def test_damaged_rtc_memory_costs_only_the_open_window(live):
    query = "SELECT COUNT(x) FROM * [ENOUGH 10 READINGS EACH] GROUP BY source"
    life = live(query, [1] * 40, damage_at_boot=14)
    assert len({boot for boot, _ in life.frames}) == 2
    assert [each.value for each in life.results] == [10, 10, 10]


def test_a_silent_gateway_cannot_keep_the_node_awake(live):
    life = live(EACH, [1] * 45, range(5, 25), channels="xy", settings={"radio_ms": 5000})
    assert 5000 <= life.longest_wake_ms - 400 <= 5200
    assert [each.used for each in life.results] == [10] * 8


def test_the_radio_is_on_only_for_frames_and_ever_more_rarely_in_vain(live):
    settings = {"serial": None, "wifi": {"ssid": "home", "password": "wrong"}, "radio_ms": 5000}
    life = live(EACH, [1] * 600, settings=settings)
    assert "cannot join home (status 202)" in life.console
    assert "wrong" not in life.console
    times = [each for each in life.radio if each > 30_000]
    ons, offs = times[::2], times[1::2]
    assert {off - on for on, off in zip(ons, offs)} == {5000}
    assert {on // 30_000 % 10 for on in ons} == {0}
    assert ons[1] - ons[0] == 300_000
    assert 900_000 <= ons[-1] - ons[-2] <= 1_500_000

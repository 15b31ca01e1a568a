import random

import pytest

from bide.alarms.alarm import FINAL_STATES, TRANSITIONS, State, Trigger
from bide.core.life import Stage
from bide.core.times import HOUR_MS
from bide.errors import UsageError
from bide.events import Reading, Rename, Retire
from bide.service.store import alarms as stored_alarms
from bide.service.store.alarms import AlarmFilter
from bide.service.store.pruning import prune_results
from support.bench import START_MS

FROST = "IF temperature < 1 THEN 'frost' GROUP BY source"
COLD = "IF AVG(temperature) < 1 WITHIN 10 SECONDS THEN 'cold' GROUP BY source"


def feed(bench, *temperatures, source="shed"):
    """One for each window. None is a window with no reading."""
    for temperature in temperatures:
        if temperature is not None:
            bench.read(source, temperature=temperature)
        bench.wait(10, stride=5)


def history(bench, **wanted):
    return bench.store.alarms.history(AlarmFilter(**wanted))


def test_every_alarm_can_clear_and_end_and_only_recovery_sends_an_all_clear():
    assert {State.CLEARED, State.ENDED, State.DISMISSED} == FINAL_STATES
    for state in set(State) - FINAL_STATES:
        for trigger in (Trigger.RECOVERED, Trigger.WITHDRAWN):
            assert TRANSITIONS[state, trigger][0] in FINAL_STATES
    clearing = {trigger for (_, trigger), (_, sent) in TRANSITIONS.items() if sent == "cleared"}
    assert clearing == {Trigger.RECOVERED}


def test_an_alarm_opens_with_its_reading_reminds_and_clears(bench):
    bench.begin("timezone = 'Europe/Berlin'", frost=FROST)
    feed(bench, 5, -0.5, -2)
    bench.wait(3600, stride=600)
    feed(bench, 4)
    opened, reminder, cleared = bench.news()
    assert (opened["title"], opened["time"]) == ("frost: shed", "2026-01-05T09:00:10+01:00")
    assert "shed: temperature was -0.5 °C at 09:00 on 5 Jan." in opened["text"]
    assert (opened["sources"], opened["reading"]["value"]) == (["shed"], -0.5)
    assert (reminder["title"], reminder["reading"]["unit"]) == ("Reminder: frost: shed", "°C")
    assert (cleared["title"], cleared["reading"]["value"]) == ("Cleared: frost: shed", 4)
    assert {each["alarm_id"] for each in (opened, reminder, cleared)} == {"1"}
    assert [(each.state, each.reading.value) for each in history(bench)] == [("cleared", -0.5)]


@pytest.mark.parametrize(
    ("condition", "expected"),
    [
        ("temperature < 1", "b: temperature was -3 °C"),
        ("humidity > 99 OR temperature < 1", "b: temperature was -3 °C"),
        ("NOT temperature > 1 GROUP BY source", "b: temperature was -3 °C"),
        (
            "MAX(humidity) > 99 OR MIN(temperature) < 1 WITHIN 10 SECONDS",
            "b: MIN(temperature) was -3",
        ),
        ("AVG(temperature) < 4 WITHIN 10 SECONDS", "\nAVG(temperature) was 3 °C"),
        ("COUNT(*) > 2 WITHIN 10 SECONDS", "\nCOUNT(*) was 3 at"),
    ],
)
def test_an_alarm_names_the_source_and_the_value_that_raised_it(bench, condition, expected):
    bench.begin(q=f"IF {condition} THEN 'q'")
    for source, temperature in {"a": 5, "b": -3, "c": 7}.items():
        bench.read(source, temperature=temperature, humidity=50)
    bench.wait(15, stride=5)
    assert expected in bench.news()[0]["text"]


def test_a_rule_over_a_window_calls_at_the_frost_and_only_once(bench):
    bench.begin(q="IF MIN(temperature) < 1 WITHIN 10 MINUTES THEN 'frost' GROUP BY source")
    feed(bench, 5)
    bench.read("shed", temperature=0.5)
    assert "shed: MIN(temperature) was 0.5 °C" in bench.news()[0]["text"]
    for _ in range(3):
        bench.wait(500, stride=100)
        bench.read("shed", temperature=5)
    assert bench.titles() == ["Cleared: frost: shed"]


@pytest.mark.parametrize(
    ("condition", "quoted"),
    [
        ("COUNT(*) = 0 WITHIN 10 SECONDS", "shed: COUNT(*) was 0 at"),
        ("temperature > 8 SUSTAINED 15 SECONDS", "shed: temperature was 9 °C"),
    ],
)
def test_a_rule_that_time_alone_makes_true_quotes_its_value(bench, condition, quoted):
    bench.begin(q=f"IF {condition} GROUP BY source THEN 'q'")
    feed(bench, 9, 9, None, None)
    assert quoted in bench.news()[0]["text"]


def test_a_threshold_on_a_source_that_is_lost_stays_open(bench):
    bench.begin(frost=FROST)
    feed(bench, -1)
    bench.wait(600, stride=100)
    (alarm,) = bench.alarms.open()
    assert (bench.titles(), bool(alarm.unknown_since_ms)) == (["frost: shed"], True)
    feed(bench, 5)
    assert bench.titles() == ["Cleared: frost: shed"]


@pytest.mark.parametrize(("seconds", "stage"), [(600, Stage.LOST), (86_400, Stage.DORMANT)])
def test_a_rule_does_not_call_twice_when_its_source_returns(bench, seconds, stage):
    bench.begin(frost=FROST)
    feed(bench, -1)
    (alarm,) = bench.alarms.open()
    bench.wait(seconds, stride=seconds // 6)
    assert bench.engine.sources["shed"].life.stage is stage
    assert bench.titles().count("frost: shed") == 1
    feed(bench, -1, -1)
    assert bench.titles() == []
    assert [each.id for each in history(bench)] == [alarm.id]
    feed(bench, 5)
    assert bench.titles() == ["Cleared: frost: shed"]


def test_a_rule_whose_reading_has_expired_calls_again_at_the_next(bench):
    bench.begin(frost="IF temperature < 1 WITHIN 15 SECONDS THEN 'frost' GROUP BY source")
    feed(bench, -1, None, None, -1)
    assert bench.titles() == ["frost: shed"] * 2


def test_acknowledging_stops_reminders_and_a_snooze_ends_in_one_through_kills(bench):
    bench.begin(frost=FROST)
    feed(bench, -1)
    feed(bench, -1, source="barn")
    bench.alarms.acknowledge(1)
    bench.alarms.snooze(2, 5 * HOUR_MS)
    bench.crash(down_seconds=4 * 3600)
    bench.wait(1800, stride=600)
    assert (len(bench.news()), bench.states()) == (2, ["acknowledged", "snoozed"])
    bench.crash(down_seconds=48 * 3600)
    bench.wait(3)
    assert bench.titles() == ["Reminder: frost: barn"]
    feed(bench, 5)
    assert bench.titles() == ["Cleared: frost: shed"]
    with pytest.raises(UsageError, match="alarm 1 has already cleared"):
        bench.alarms.snooze(1, 1000)


def test_a_clock_that_is_set_back_does_not_silence_reminders(bench):
    bench.begin(frost=FROST)
    feed(bench, -1)
    bench.alarms.on_second(bench.now_ms - 100 * HOUR_MS)
    bench.alarms.on_second(bench.now_ms - 99 * HOUR_MS)
    assert bench.titles() == ["frost: shed", "Reminder: frost: shed"]


def test_a_rule_that_turns_unknown_is_no_all_clear(bench):
    bench.begin(cold=COLD)
    feed(bench, -1, None, None)
    bench.wait(3600, stride=600)
    _, reminder = bench.news()
    assert "The rule has been unknown since 08:00" in reminder["text"]
    assert bench.states() == ["open"]
    feed(bench, 5, 5)
    assert bench.titles() == ["Cleared: cold: shed"]


def test_late_readings_that_turn_the_newest_window_back_and_forth_do_not_flap(bench):
    bench.begin(cold=COLD)
    feed(bench, -1)
    bench.wait(2)
    for ago, temperature in enumerate((20, -40, 60, -80), 5):
        bench.read("shed", ago=ago, temperature=temperature)
        bench.wait()
    feed(bench, -1)
    assert bench.titles() == ["cold: shed"]


def test_a_sensor_whose_readings_all_come_late_still_opens_and_clears(bench):
    bench.begin(cold=COLD)
    feed(bench, 5)
    bench.wait(15, stride=5)
    for temperature in (-1, -1, 5, 5):
        bench.read("shed", ago=8, temperature=temperature)
        bench.wait(10, stride=2)
    assert bench.titles() == ["cold: shed", "Cleared: cold: shed"]


@pytest.mark.parametrize(
    "text",
    [
        None,
        "IF temperature > 30 THEN 'heat' GROUP BY source",
        "IF temperature < -10 THEN 'frost'",
        "IF temperature < 1 SUSTAINED 1 HOUR THEN 'frost' GROUP BY source",
        "SELECT MIN(temperature) AS frost FROM * [RANGE 1 HOUR] GROUP BY source",
    ],
)
def test_an_alarm_ends_with_no_all_clear_when_its_rule_goes(bench, text):
    bench.begin(frost=FROST)
    feed(bench, -1)
    bench.set_queries(frost=text)
    feed(bench, -1)
    assert (bench.titles(), [each.state for each in history(bench)]) == (["frost: shed"], ["ended"])


@pytest.mark.parametrize("rule", [FROST, COLD])
@pytest.mark.parametrize("is_restarted", [False, True])
def test_a_revised_rule_keeps_its_alarm_until_the_new_text_is_false(bench, rule, is_restarted):
    def revise(level):
        text = rule.replace("< 1", f"< {level}")
        if is_restarted:
            bench.settle()
            bench.begin(q=text)
        else:
            bench.set_queries(q=text)
        feed(bench, -1, -1, -1)
        return [(each["alarm_id"], each["transition"]) for each in bench.news()]

    bench.begin(q=rule)
    feed(bench, -1, -1)
    bench.alarms.acknowledge(1)
    assert (revise(0), bench.states()) == ([("1", "opened")], ["acknowledged"])
    assert (revise(-10), bench.states()) == ([("1", "cleared")], [])


@pytest.mark.parametrize(
    "condition",
    ["temperature < 1", "temperature < 1 FROM 'shed'", "MIN(temperature) < 1 WITHIN 20 SECONDS"],
)
def test_a_sound_source_does_not_clear_the_alarm_of_a_revised_rule(bench, condition):
    rule = f"IF {condition} THEN 'q'"
    bench.begin(q=rule)
    feed(bench, -1)
    bench.set_queries(q=rule.replace("< 1", "< 0"))
    for _ in range(4):
        bench.read("office", temperature=20)
        feed(bench, -1)
    assert {each["transition"] for each in bench.news()} == {"opened"}
    assert bench.states() == ["open"]


def test_revising_a_rule_does_not_lose_the_alarm_of_a_silent_source(bench):
    bench.begin(frost=FROST)
    feed(bench, -1)
    bench.set_queries(frost=FROST.replace("< 1", "< 0"))
    bench.wait(3700, stride=600)
    assert bench.titles() == ["frost: shed", "Reminder: frost: shed"]


def test_an_alarm_ends_when_its_group_has_no_source_left(bench):
    rule = FROST.replace("BY source", "BY room")
    bench.begin("tags.shed.room = 'north'", frost=rule)
    feed(bench, -1)
    assert bench.states() == ["open"]
    bench.settle()
    bench.begin("tags.shed.room = 'south'", frost=rule)
    bench.wait()
    assert history(bench)[-1].state == "ended"


@pytest.mark.parametrize("grouping", ["", "GROUP BY source", "GROUP BY room"])
@pytest.mark.parametrize("change", [Retire("beds/1"), Rename("beds/1", "spares/1")])
def test_an_alarm_ends_when_its_rule_no_longer_reads_the_source(bench, grouping, change):
    rule = f"IF temperature < 1 FROM 'beds/*' {grouping} THEN 'q'"
    bench.begin("tags.'*'.room = 'north'", q=rule)
    feed(bench, 5, source="office")
    feed(bench, -1, source="beds/1")
    bench.step(change)
    if isinstance(change, Rename):
        bench.alarms.on_source_renamed(change.source, change.to)
    bench.wait()
    assert (len(bench.news()), history(bench)[0].state) == (1, "ended")


@pytest.mark.parametrize("sources", ["*", "ANY 1 OF * GROUP BY source", "ANY 1 OF *"])
def test_a_rule_with_a_policy_names_the_real_source(bench, sources):
    bench.begin(q=f"IF temperature < 1 FROM {sources} QUALITY loss <= 0.5 THEN 'q'")
    feed(bench, 5, 5, 5, -1, -1, -1)
    ((alarm,), (message,)) = bench.alarms.open(), bench.news()
    assert (alarm.sources, message["reading"]["value"]) == (("shed",), -1)


@pytest.mark.parametrize(
    "rule",
    [
        "IF temperature < 1 FROM ANY 1 OF * THEN 'q'",
        "IF temperature < 1 FROM ANY 1 OF * MONITOR SEQUENTIAL THEN 'q'",
        "IF MIN(temperature) < 1 WITHIN 1 HOUR FROM ANY 1 OF * THEN 'q'",
        "IF AVG(temperature) < 1 WITHIN 20 SECONDS FROM ANY 1 OF * THEN 'q'",
    ],
)
def test_after_a_handover_the_alarm_names_the_source_that_took_over(bench, rule):
    bench.begin(q=rule)
    feed(bench, 5, 5, source="first")
    feed(bench, *[5] * 8, source="second")
    bench.crash()
    feed(bench, -1, -1, -1, -1, source="second")
    assert [alarm.sources for alarm in bench.alarms.open()] == [("second",)]


def test_a_window_that_two_sources_served_blames_neither(bench):
    bench.begin(q="IF AVG(temperature) < 1 WITHIN 2 MINUTES FROM ANY 1 OF * THEN 'q'")
    feed(bench, -9, -9, source="first")
    feed(bench, *[2] * 11, source="second")
    assert [alarm.sources for alarm in bench.alarms.open()] == [()]


def test_a_patterns_match_is_a_firing_that_needs_no_answer(bench):
    bench.begin(p="IF door > 0 FOLLOWED BY motion > 0 WITHIN 1 MINUTE THEN 'entry'")
    for door, motion in [(1, 0), (1, 1), (0, 0)] * 2:
        bench.read("hall", door=door, motion=motion)
        bench.wait()
    assert ["acknowledge" in each["text"] for each in bench.news()] == [False, False]
    assert (bench.states(), len(history(bench))) == ([], 2)


@pytest.mark.parametrize("rule", [FROST, COLD])
def test_a_kill_before_or_after_any_commit_neither_loses_nor_repeats_a_message(bench, rule):
    chance, temperatures = random.Random(1), [5, -1, -1, 5, -1, 5, 5]
    bench.begin(q=rule)
    for temperature in temperatures:
        if chance.random() < 0.5:
            # The reading is not acknowledged, so it comes again. All but the commit is done.
            bench.settle()
            bench.journalled.step(bench.now_ms, Reading("shed", bench.now_ms, {"temperature": -9}))
            bench.store.outbox.write()
            bench.kill()
            bench.begin(q=rule)
        bench.read("shed", temperature=temperature)
        bench.crash()
        bench.wait(10, stride=5)
    bench.wait(60, stride=10)
    told = [(each["alarm_id"], each["transition"]) for each in bench.news()]
    assert told == [("1", "opened"), ("1", "cleared"), ("2", "opened"), ("2", "cleared")]


@pytest.mark.parametrize("rule", [FROST, COLD])
def test_a_rule_that_was_true_before_alarms_were_stored_is_adopted_in_silence(bench, rule):
    bench.begin(q=rule)
    feed(bench, -1, -1)
    bench.news()
    bench.store.connection.execute("DELETE FROM alarms")
    bench.store.connection.execute("DELETE FROM notes WHERE key = 'alarms_adopted'")
    bench.crash()
    feed(bench, -1, -1)
    assert (bench.news(), bench.states()) == ([], ["open"])


def test_history_is_picked_by_span_source_and_rule_and_follows_a_rename(bench):
    bench.begin(frost=FROST, hard=FROST.replace("< 1", "< -5"))
    feed(bench, -1, 5, 5, -9)
    feed(bench, -1, source="barn")

    def ids(**wanted):
        return [each.id for each in history(bench, **wanted)]

    assert (ids(), ids(count=1, before_id=4)) == ([4, 3, 2, 1], [3])
    assert (ids(source="barn"), len(ids(rule="frost", source="shed"))) == ([4], 2)
    assert ids(from_ms=START_MS + 5000, to_ms=START_MS + 30_000) == [1]
    assert ids(from_ms=START_MS + 10**9) == [4, 3, 2]
    bench.alarms.on_source_renamed("shed", "barn")
    assert (ids(source="shed"), ids(source="barn"), len(bench.states())) == ([], [4, 3, 2, 1], 2)


def test_closed_alarms_are_bounded_and_pruned_but_open_ones_and_ids_stay(bench, monkeypatch):
    monkeypatch.setattr(stored_alarms, "KEPT_CLOSED_ALARMS", 2)
    bench.begin(frost=FROST)
    feed(bench, -1, source="barn")
    feed(bench, *[-1, 5] * 4)
    assert [each.id for each in history(bench)] == [5, 4, 1]
    list(prune_results(bench.store, bench.now_ms, bench.now_ms))
    bench.crash()
    feed(bench, -1)
    assert [each.id for each in history(bench)] == [6, 1]

"""What a message carries, and what becomes of a wrong one."""

import zlib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from bide.config import load_config
from bide.core.traits import Traits
from bide.engine import AnswerSite, Dropped
from bide.errors import UsageError
from bide.events import Description, SiteParcel
from bide.forwarding.messages import (
    SiteMessage,
    decode_answer,
    decode_message,
    encode,
    encode_message,
)
from bide.records import Block, Digest, Sample
from support.engines import Live, at, reading
from support.sites import Link

QUERY = "SELECT AVG(x), COUNT(x) FROM * [RANGE 1 MINUTE]"


def linked(*queries, **config):
    return Link("north", Live(**config), Live(*queries), {"every": "1s"})


def send(link, seconds, source="a", value=1, **options):
    link.site.send(seconds, source, value, **options)
    link.above.wait_until(seconds)
    link.talk()


def readings_above(link):
    return [(each.time_ms, each.values) for each in link.above.store.all_samples() if each.values]


def test_sources_keep_their_units_tags_periods_and_traits():
    link = linked(tags={"a": {"room": "hall"}}, traits={"a": Traits(energy=2)})
    link.site.step(Description("a", 30_000, units={"x": "°C"}))
    send(link, 0)
    link.above.restart()
    source = link.above.engine.sources["north/a"]
    assert (source.every_ms, source.units, source.traits.energy) == (30_000, {"x": "°C"}, 2)
    assert source.tags == {"site": "north", "room": "hall"}
    assert link.above.engine.configurations() == []


def test_a_site_is_told_only_the_queries_that_may_concern_it():
    globs = ("north/a", "n*", "*/a", "south/*", "northern/*")
    above = Live(*(f"SELECT SUM(x) FROM '{glob}' [RANGE 1 HOUR]" for glob in globs))
    (answer,) = above.step(SiteParcel("north", encode_message(SiteMessage(1, store=1, number=1))))
    told = {each.text.split("'")[1] for each in decode_answer(answer.payload).asked}
    assert told == {"north/a", "n*", "*/a"}


def test_a_message_that_comes_twice_counts_once():
    link = linked(QUERY)
    send(link, 0)
    send(link, 10)
    for message in link.messages:
        link.above.step(SiteParcel("north", message))
    assert len(readings_above(link)) == 2


def test_a_name_belongs_to_whoever_had_it_first():
    link = linked(QUERY)
    link.above.send(0, "north/a", 5)
    send(link, 1, "a")
    send(link, 2, "b")
    link.above.send(3, "north/b", 5)
    assert readings_above(link) == [(at(0), {"x": 5}), (at(2), {"x": 1})]
    assert link.above.engine.dropped["name taken"] == 2


def test_a_step_of_the_sites_clock_doubles_nothing():
    link = linked()
    link.site.set_query("own", "SELECT SUM(x) FROM * [RANGE 1 HOUR]")
    for seconds in (0, 10, 20):
        link.passes = lambda seconds=seconds: seconds < 20
        send(link, seconds, value=seconds)
    last_id = link.site.store.last_sample_id()
    link.site.step_clock(600)
    assert link.site.store.last_sample_id() == last_id + 3
    link.sender.backlog.note_move(last_id, 600_000)
    link.restart_site()
    link.passes = lambda: True
    send(link, 630, value=30)
    assert [values["x"] for _, values in readings_above(link)] == [0, 10, 20, 30]


def test_a_site_that_goes_back_to_an_older_store_loses_nothing_new():
    link = linked()
    for seconds in (0, 10, 20):
        send(link, seconds, value=seconds)
    older = Live()
    older.send(0, "a", 0)
    older.store.save_note("forwarding", link.site.store.note("forwarding"))
    link = Link("north", older, link.above, link.options)
    for seconds in (30, 40, 50):
        send(link, seconds, value=seconds)
    assert [values["x"] for _, values in readings_above(link)] == [0, 10, 20, 30, 40, 50]


def test_a_site_keeps_its_data_while_the_clock_above_is_far_behind():
    link = linked(QUERY)
    link.site.send(7200, "a", 1)
    link.talk()
    assert (readings_above(link), link.above.engine.dropped) == ([], {"site's clock": 1})
    link.above.step_clock(7200)
    send(link, 7210)
    assert [time_ms for time_ms, _ in readings_above(link)] == [at(7200), at(7210)]


def test_messages_shrink_until_a_slow_link_carries_them():
    link = Link("north", Live(), Live(), {"readings": True})
    link.passes = lambda: not link.messages or len(link.messages[-1]) < 1000
    link.site.step(Description("a", 1))
    for number in range(400):
        link.site.step(reading(number / 1000, "a", 1))
    for seconds in range(1, 40):
        link.site.wait_until(seconds)
        link.talk()
    assert max(map(len, link.messages)) > 1000
    assert len(readings_above(link)) == 400


def test_a_loop_is_refused(caplog):
    alone = Live()
    link = Link("north", alone, alone, {})
    send(link, 0)
    send(link, 10)
    assert list(alone.engine.sources) == ["a"]
    assert "is it a loop?" in caplog.text


def first_load():
    link = linked(QUERY)
    send(link, 0)
    return next(message for each in link.messages if (message := decode_message(each)).batch)


def block(**changes):
    digest = Digest(2, 2, 0, 1, 1, (at(0), 1), (at(1), 1), 0, 0, 0, 0, 0, 0)
    return Block(at(0), at(2), {"x": replace(digest, **changes)}, {}, 0, None)


@pytest.mark.parametrize(
    "sample",
    [
        Sample("a", at(0), {"x": float("nan")}),
        Sample("a", 1 << 60, {"x": 1}),
        Sample("a", at(0), {"unheard_of": 1}),
        Sample("a", at(1), {}, block=block(count=0)),
        Sample("a", at(1), {}, block=block(spread=-1)),
        Sample("a", at(1), {}, block=block(first=(0, 1))),
    ],
)
def test_an_unsound_sample_is_dropped(sample):
    message, above = first_load(), Live(QUERY)
    batch = replace(message.batch, samples=[sample, Sample("a", at(1), {}, block=block())])
    effects = above.step(SiteParcel("north", encode_message(replace(message, batch=batch))))
    assert [each.reason for each in effects if isinstance(each, Dropped)] == ["bad parcel"]
    above.wait_until(70)
    assert [each.value for each in above.results] == [1, 2]


@settings(max_examples=30)
@given(st.lists(st.tuples(st.integers(0, 999), st.integers(0, 255)), min_size=1, max_size=3))
def test_damage_never_raises(changes):
    payload, above = bytearray(encode(first_load())), Live(QUERY)
    for place, byte in changes:
        payload[place % len(payload)] = byte
    effects = above.step(SiteParcel("north", zlib.compress(payload)))
    above.wait_until(130)
    assert any(isinstance(each, AnswerSite) for each in effects) or isinstance(effects[0], Dropped)


@pytest.mark.parametrize("payload", [b"", b"{}", zlib.compress(bytes(17 << 20), 1)], ids=len)
def test_what_is_no_message_is_dropped(payload):
    (effect,) = Live().step(SiteParcel("north", payload))
    assert effect.reason == "bad parcel"


@pytest.mark.parametrize(
    ("table", "problem"),
    [
        ('site = "a/b"\nurl = "mqtt://h"', "forward: 'a/b' cannot name a site"),
        ('site = "a"', "forward: lacks the key"),
        ('site = "a"\nurl = "http://h"', "forward: .*url"),
        ('site = "a"\nurl = "mqtt://h"\nevery = "2d"', "forward: every: expected from 1s to 1d"),
        ('site = "a"\nurl = "mqtt://h"\nca_file = "c"', "forward: ca_file is for"),
    ],
)
def test_a_wrong_table_is_refused(tmp_path, table, problem):
    (tmp_path / "bide.toml").write_text(f"[forward]\n{table}")
    with pytest.raises(UsageError, match=problem):
        load_config(tmp_path / "bide.toml")

import random
from itertools import pairwise

import pytest

from bide.events import Description
from bide.inputs.period import infer_period


def arrivals(seed, period, slots, loss, jitter):
    chance = random.Random(seed)
    heard = (slot for slot in range(slots) if chance.random() >= loss)
    return [period * (slot + chance.uniform(-jitter, jitter)) for slot in heard]


def gaps_ms(times):
    return [round(1000 * (later - earlier)) for earlier, later in pairwise(times)]


@pytest.mark.parametrize("period", [0.5, 30, 300, 3600])
@pytest.mark.parametrize(("loss", "jitter"), [(0, 0), (0, 0.2), (0.5, 0.1), (0.85, 0.03)])
def test_the_base_period_survives_loss_and_jitter(period, loss, jitter):
    for seed in range(5):
        found = infer_period(gaps_ms(arrivals(seed, period, 600, loss, jitter)))
        assert found == (period * 1000, True), f"seed {seed}"


@pytest.mark.parametrize(
    ("gaps", "period"),
    [
        ([50], 50),
        ([60.2, 89.9, 150.1], 30),
        ([30, 30, 30, 86_400], 30),
        ([60] * 30 + [7, 53], 60),
        ([0.02, 0.03, 599.95] * 4, 600),
    ],
)
def test_few_gaps_outages_extra_readings_and_bursts(gaps, period):
    assert infer_period(round(gap * 1000) for gap in gaps).every_ms == period * 1000


@pytest.mark.parametrize("seed", range(10))
def test_a_live_period_settles_early_and_stays(feed, seed):
    lab = feed("lab/+")
    for count, at in enumerate(arrivals(seed, 30, 600, loss=0.6, jitter=0.02)):
        events = lab.send("lab/7", {"x": 1}, at)
        assert count <= 12 or not any(isinstance(event, Description) for event in events)
    assert lab.of(Description)[-1].every_ms == 30_000


def test_a_new_period_is_followed(feed):
    lab = feed("lab/+")
    for at in [*range(0, 1000, 10), *range(1000, 7000, 60)]:
        lab.send("lab/7", {"x": 1}, at)
    assert [told.every_ms for told in lab.of(Description)] == [None, 10_000, 60_000]


def test_delayed_arrivals_do_not_change_a_period(feed):
    lab = feed("lab/+")
    for at in range(0, 1000, 10):
        lab.send("lab/7", {"x": 1}, at)
    for count in range(200):
        lab.send("lab/7", {"x": 1}, 3003 + count / 10, delayed=True)
    for at in range(3030, 4000, 10):
        lab.send("lab/7", {"x": 1}, at)
    assert [told.every_ms for told in lab.of(Description)] == [None, 10_000]


def test_a_delayed_backlog_with_its_own_times_gives_the_period(feed):
    lab = feed("lab/+")
    for count in range(20):
        body = {"x": 1, "time": lab.NOW_MS // 1000 + 10 * count}
        lab.send("lab/7", body, 1000 + count / 10, delayed=True)
    assert [told.every_ms for told in lab.of(Description)] == [None, 10_000]


def test_fields_in_separate_messages_share_one_period(feed):
    home = feed("home/+/+")
    for at in range(0, 600, 60):
        home.send("home/hall/temperature", "20", at)
        home.send("home/hall/humidity", "40", at + 15)
    assert home.of(Description)[-1].every_ms == 60_000


@pytest.mark.parametrize(
    ("regular", "changing", "on_change"),
    [(False, True, True), (False, False, False), (True, True, False)],
)
def test_on_change_needs_uneven_gaps_and_no_repeats(read, regular, changing, on_change):
    chance, time, rows = random.Random(3), 0, []
    for count in range(200):
        time += 60 if regular else 1 + round(chance.expovariate(1 / 300))
        rows.append(f"{time},{count if changing else count // 3}\n")
    assert read("time,x\n" + "".join(rows)).descriptions["log"].on_change == on_change

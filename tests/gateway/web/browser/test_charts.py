"""What the charts draw and read out."""

import time
from itertools import pairwise

import pytest

from bide.core.times import MINUTE_MS, format_time
from bide.records import ClosedWindow, Result
from bide.service.store.writer import Store
from support.processes import eventually
from support.web import SENSORS, WITH_ROOMS, Sensor

pytestmark = pytest.mark.full

MEANS = "SELECT AVG(t) AS mean FROM * [RANGE 1 MINUTE] GROUP BY source"
RULE = "IF AVG(t) > 5 [RANGE 1 MINUTE] GROUP BY source THEN 'mean'"

# How many pixels of a column, at a share of the plot's width, have a colour: solid, and as a wash.
INK = """(plot, [share, name]) => {
  const canvas = plot.querySelector("canvas"), area = plot.querySelector(".u-over");
  const x = Math.round(area.offsetLeft + share * area.offsetWidth);
  const { data } = canvas.getContext("2d").getImageData(x, area.offsetTop, 1, area.offsetHeight);
  const colour = getComputedStyle(plot).getPropertyValue(name).match(/\\w\\w/g);
  const counts = { solid: 0, wash: 0 };
  for (let at = 0; at < data.length; at += 4) {
    const matches = colour.every((hex, part) => Math.abs(parseInt(hex, 16) - data[at + part]) < 8);
    if (matches && data[at + 3]) counts[data[at + 3] > 128 ? "solid" : "wash"]++;
  }
  return counts;
}"""


@pytest.fixture
def with_history(gateway, tmp_path):
    """Starts a gateway whose store has a window a minute for each source, up to two hours ago."""

    def start(text, by_source):
        minutes = max(map(len, by_source.values()))
        first_ms = (int(time.time()) // 60 - 120 - minutes) * MINUTE_MS
        with Store(tmp_path / "bide.db") as store:
            store.save_query("q", text, first_ms)
            for source, answers in by_source.items():
                for minute, answer in enumerate(answers):
                    bounds = first_ms + minute * MINUTE_MS, first_ms + (minute + 1) * MINUTE_MS
                    times = map(format_time, bounds)
                    if answer != "missing":
                        result = Result(
                            "q", source, "mean", *times, *answer, 3, 4, 1, "clock", 0, ()
                        )
                        store.save_window(ClosedWindow("q", source, *bounds, "clock"), [result])
            store.commit()
        return gateway(f'queries.q = "{text}"')

    return start


def ink(page, share, colour="--series-0"):
    return page.locator(".plot").evaluate(INK, [share, colour])


def test_a_line_has_its_band_and_breaks_at_gaps(with_history, visit, expect):
    answers = [(20, 2), (20, 2), (None, None), (24, None), (24, None), "missing"]
    answers += [(22, 0.5), (22, 0.5), (21, 0.5), (21.123, 0.25)]
    page = visit(with_history(MEANS, {"a": answers}).url)
    expect(page.locator(".entry .value")).to_have_text("21.12 ± 0.25")
    expect(page.locator(".entry .detail")).to_have_text("3 of 4 used · 1 rejected")

    # Ten windows, each drawn at its end: 0.15 lies between the first and the second.
    wide, narrow, bare = (eventually(lambda at=at: ink(page, at)) for at in (0.15, 0.75, 0.45))
    assert wide["solid"] and narrow["solid"] and bare["solid"]
    assert wide["wash"] / narrow["wash"] == pytest.approx(2 / 0.5, rel=0.2)
    assert bare["wash"] <= 2
    for gap in (0.25, 0.35, 0.55, 0.65):
        assert ink(page, gap) == {"solid": 0, "wash": 0}

    page.locator(".plot").focus()
    for key, value in [("Home", "20 ± 2"), ("ArrowRight", "20 ± 2"), ("ArrowRight", "no value")]:
        page.keyboard.press(key)
        expect(page.locator(".entry .value")).to_have_text(value)
    page.keyboard.press("Escape")
    expect(page.locator(".entry .value")).to_have_text("21.12 ± 0.25")

    page.emulate_media(color_scheme="dark")
    expect(page.locator("body")).to_have_css("background-color", "rgb(15, 20, 19)")
    eventually(lambda: ink(page, 0.15)["solid"])

    page.get_by_label("Time shown").select_option("Last hour")
    expect(page.get_by_text("No result in this time.")).to_be_visible()
    page.get_by_label("Time shown").select_option("Last 24 hours")
    expect(page.locator(".entry .value")).to_have_text("21.12 ± 0.25")


def test_a_window_that_waited_out_a_silence_is_not_joined_to_the_last(
    gateway, tmp_path, visit, expect
):
    text = "SELECT AVG(t) AS mean FROM * [ENOUGH 10 READINGS]"
    first_ms = (int(time.time()) // 60 - 600) * MINUTE_MS
    with Store(tmp_path / "bide.db") as store:
        store.save_query("q", text, first_ms)
        for start, end in pairwise([*range(0, 70, 10), *range(430, 500, 10)]):
            bounds = first_ms + start * MINUTE_MS, first_ms + end * MINUTE_MS
            figures = 12345.7, None, 10, end - start, 0, "enough", 0, ()
            result = Result("q", None, "mean", *map(format_time, bounds), *figures)
            store.save_window(ClosedWindow("q", "", *bounds, "enough"), [result])
        store.commit()
    page = visit(gateway(f'queries.q = "{text}"').url)
    expect(page.locator(".entry .value")).to_have_text("12,345.7")
    assert [bool(ink(page, share)["solid"]) for share in (0.07, 0.5, 0.93)] == [True, False, True]


def test_a_rule_is_drawn_as_states(with_history, visit, expect):
    page = visit(with_history(RULE, {"a": [(False, None), (True, None), (None, None)]}).url)
    expect(page.locator(".entry .value")).to_have_text("unknown")
    colours = ("--calm", "--raised", "--faint")
    for window, wanted in enumerate(colours):
        share = (window + 0.5) / 3
        assert [each for each in colours if ink(page, share, each)["solid"]] == [wanted]


def test_among_many_groups_a_few_stand_out(with_history, visit, expect):
    page = visit(with_history(MEANS, {f"lab/{n}": [(n, 0.4)] * 4 for n in range(1, 31)}).url)
    expect(page.locator(".entry .group")).to_have_text([f"lab/{n}" for n in range(1, 31)])

    def colours_drawn():
        return sum(bool(ink(page, 0.6, f"--series-{n}")["solid"]) for n in range(8))

    assert colours_drawn() == 3
    page.get_by_role("button", name="lab/20").press("Enter")
    expect(page.get_by_role("button", pressed=True)).to_contain_text("lab/20")
    eventually(lambda: colours_drawn() == 1)


def test_results_arrive_live_and_a_revision_replaces_its_point(gateway, client, visit, expect):
    page = visit(gateway(WITH_ROOMS).url)
    expect(page.get_by_text("Waiting for a result.")).to_be_visible()
    attic = Sensor(client, "attic")
    attic.fill_window()
    expect(page.locator(".entry .detail")).to_have_text("3 of 4 used")
    expect(page.locator(".entry .value")).to_contain_text("21")
    attic.report(2, temperature=25)
    expect(page.locator(".entry .detail")).to_contain_text("revised")
    page.locator(".plot").press("Home")
    expect(page.locator(".entry .value")).to_have_text("22 ± 0")


def test_a_threshold_holds_its_state(gateway, client, visit, expect):
    page = visit(gateway(SENSORS + "queries.q = \"IF t > 30 WITHIN 1 HOUR THEN 'hot'\"").url)
    attic = Sensor(client, "attic")
    attic.report(0, t=20)
    expect(page.locator(".entry .value")).to_have_text("false")
    attic.report(1, t=40)
    expect(page.locator(".entry .value")).to_have_text("true")
    assert ink(page, 0.1, "--calm")["solid"]
    assert ink(page, 0.95, "--raised")["solid"]

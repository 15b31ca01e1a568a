"""Looking back: spans, gestures, readouts, revisions, trials and the report."""

import re
import time
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from bide.core.times import DAY_MS, HOUR_MS, MINUTE_MS
from support.past import fill_store
from support.processes import eventually
from support.web import SENSORS, WITH_ROOMS, ask, get

pytestmark = pytest.mark.full

PHONE = {"viewport": {"width": 390, "height": 760}, "has_touch": True, "is_mobile": True}
DESKTOP = {"viewport": {"width": 1280, "height": 800}}
# The browser is in UTC. The gateway is where it is now about noon, so no day ends during a test.
ZONE = ZoneInfo(f"Etc/GMT{time.gmtime().tm_hour - 12 or -1:+d}")
TODAY = datetime.now(ZONE).replace(hour=0, minute=0, second=0, microsecond=0)
TODAY_MS = int(TODAY.timestamp()) * 1000
# Ten minutes of heat, from 03:00 three days ago.
SPIKE_MS = TODAY_MS - 3 * DAY_MS + 3 * HOUR_MS
DAILY = "SELECT MAX(temperature) AS t FROM * [RANGE 1 DAY] GROUP BY source"
HOT = "IF temperature > 50 GROUP BY source THEN 'hot'"


def temperature(name, time_ms):
    """A day that was N days ago rises by the hour, to 2.3 above 20 + N."""
    days, rest_ms = divmod(time_ms - TODAY_MS, DAY_MS)
    is_spike = 0 <= time_ms - SPIKE_MS < 10 * MINUTE_MS
    return 60 if is_spike else round(20 - days + rest_ms // HOUR_MS / 10, 1)


@pytest.fixture
def running(gateway, tmp_path):
    span = TODAY_MS - 8 * DAY_MS, int(time.time()) * 1000
    fill_store(tmp_path / "bide.db", ["attic"], *span, 10 * MINUTE_MS, temperature)
    return gateway(f'timezone = "{ZONE.key}"\n' + SENSORS.replace("1m", "10m"))


def add_with_past(running, name, text):
    ask(running.url, "POST", "/api/queries", {"name": name, "text": text, "since": "8d"})
    eventually(lambda: get(running, f"/api/queries/{name}")["backfill"]["state"] == "done")


def day(days_ago, rest):
    date = TODAY - timedelta(days=days_ago)
    return re.compile(rf"^{date:%a},? {date.day} {date:%b}t?, {rest}$")


def place(page, share):
    """The point on the screen at this share of the plot's width."""
    page.locator(".plot").scroll_into_view_if_needed()
    box = page.locator(".u-over").bounding_box()
    return {"x": box["x"] + share * box["width"], "y": box["y"] + box["height"] / 2}


def share_of_last(days, time_ms):
    return 1 - (time.time() * 1000 - time_ms) / (days * DAY_MS)


class Fingers:
    """Real touch input, which Playwright itself offers only as a tap."""

    def __init__(self, page):
        self._page, self._session = page, page.context.new_cdp_session(page)

    def send(self, kind, *shares):
        points = [place(self._page, share) | {"id": at} for at, share in enumerate(shares)]
        self._session.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})


def hours_shown(page):
    """From the start of yesterday, as the address has them."""
    bounds = page.evaluate("['from', 'to'].map(at => new URLSearchParams(location.search).get(at))")
    times = (datetime.fromisoformat(each) for each in bounds if each)
    return [round((each - TODAY) / timedelta(hours=1)) + 24 for each in times]


@pytest.mark.parametrize("device", [PHONE, DESKTOP], ids=["phone", "desktop"])
def test_a_new_user_adds_a_query_and_reads_off_yesterday(running, visit, expect, device, tmp_path):
    page = visit(running.url, **device)
    when, value = page.locator("figcaption .when"), page.locator(".entry .value")
    page.get_by_role("button", name="New query").click()
    page.get_by_label("Name", exact=True).fill("daily")
    page.locator("#editor-text").fill(DAILY)
    page.get_by_role("button", name="Try it on the past").click()
    expect(page.locator("#editor .entry .value").first).to_be_visible()
    page.screenshot(path=tmp_path / "trial.png")
    page.get_by_role("button", name="Add").click()
    expect(page.get_by_role("article", name="daily")).to_be_in_viewport()

    page.get_by_label("Time shown").select_option("Last 7 days")
    expect(when).to_have_text(day(1, "all day"))
    point = page.touchscreen.tap if device is PHONE else page.mouse.move
    for days_ago, hour, highest in [(5, 3, "27.3"), (3, 21, "60"), (2, 3, "24.3")]:
        point(**place(page, share_of_last(7, TODAY_MS - days_ago * DAY_MS + hour * HOUR_MS)))
        expect(when).to_have_text(day(days_ago, "all day"))
        expect(value).to_have_text(re.compile(rf"^{highest}( ±|$)"))
    page.screenshot(path=tmp_path / "week.png")

    page.get_by_label("Time shown").select_option("Yesterday")
    page.reload()
    expect(page.get_by_label("Time shown")).to_have_value("yesterday")
    expect(when).to_have_text(day(1, "all day"))
    point(**place(page, 0.1))
    expect(page.locator(".shade")).to_be_visible()
    expect(when).to_have_text(day(1, "all day"))
    expect(value).to_have_text(re.compile(r"^23\.3( ±|$)"))
    page.screenshot(path=tmp_path / "yesterday.png")

    page.get_by_label("Time shown").select_option("A date")
    page.get_by_label("Date shown").fill(f"{TODAY - timedelta(days=5):%F}")
    page.get_by_role("button", name="Later").click()
    expect(when).to_have_text(day(4, "all day"))
    page.get_by_label("Time shown").select_option("Last hour")
    expect(when).to_have_text(day(1, "all day"))
    assert page.evaluate("document.documentElement.scrollWidth") == device["viewport"]["width"]


def test_fingers_read_pinch_and_pan(running, visit, expect, tmp_path):
    add_with_past(running, "q", DAILY.replace("1 DAY", "1 HOUR"))
    page = visit(running.url, **PHONE)
    when, fingers = page.locator("figcaption .when"), Fingers(page)
    page.get_by_label("Time shown").select_option("Yesterday")
    expect(when).to_have_text(day(1, "23:00–00:00"))
    fingers.send("touchStart", 2.5 / 24)
    for hour in (6, 15):
        fingers.send("touchMove", (hour + 0.5) / 24)
        expect(when).to_have_text(day(1, f"{hour:02}:00–{hour + 1:02}:00"))
        expect(page.locator(".entry .value")).to_contain_text(f"{21 + hour / 10:.1f}")
    fingers.send("touchEnd")

    for start, end, hours in [
        ((0.4, 0.6), (0.3, 0.7), [6, 18]),
        ((0.5, 0.75), (0.25, 0.5), [9, 21]),
    ]:
        fingers.send("touchStart", *start)
        fingers.send("touchMove", *end)
        fingers.send("touchEnd")
        eventually(lambda hours=hours: hours_shown(page) == hours)
    page.screenshot(path=tmp_path / "pinched.png")

    page.mouse.move(**place(page, 0.25))
    page.mouse.down()
    page.mouse.move(**place(page, 0.75))
    page.mouse.up()
    eventually(lambda: hours_shown(page) == [3, 15])
    page.get_by_label("End of the span").fill(f"{TODAY - timedelta(days=1):%F}T05:00")
    expect(when).to_have_text(day(1, "04:00–05:00"))
    page.go_back()
    expect(when).to_have_text(day(1, "1[34]:00–1[45]:00"))


def test_a_thinned_week_keeps_its_first_day_and_its_peak(running, visit, expect, tmp_path):
    add_with_past(running, "q", "SELECT AVG(temperature) FROM * [RANGE 10 MINUTES]")
    page = visit(running.url, **DESKTOP)
    page.get_by_label("Time shown").select_option("Last 30 days")
    expect(page.get_by_text("Each point sums up 1 h.")).to_be_visible()
    page.locator(".plot").press("Home")
    expect(page.locator(".entry .value")).to_have_text(re.compile(r"^29\."))
    page.screenshot(path=tmp_path / "thinned.png")
    page.mouse.move(**place(page, share_of_last(30, SPIKE_MS - 2 * HOUR_MS)))
    for _ in range(5):
        page.keyboard.press("ArrowRight")
        if page.locator(".entry .detail").inner_text().endswith("60"):
            break
    expect(page.locator(".entry .detail")).to_have_text("mean of 6 results, from 23.3 to 60")
    expect(page.locator("figcaption .when")).to_have_text(day(3, "03:00–04:00"))


def test_a_rule_is_tried_and_its_brief_alarm_can_be_tapped(running, visit, expect, tmp_path):
    page = visit(running.url, **PHONE)
    page.get_by_role("button", name="New query").tap()
    page.get_by_label("Name", exact=True).fill("hot")
    page.locator("#editor-text").fill(HOT)
    page.get_by_role("button", name="Try it on the past").tap()
    expect(page.locator("#editor-verdict")).to_contain_text("would have fired once in 7 days")
    expect(page.locator("#editor-verdict li")).to_contain_text("03:00:00, for 10 min")
    page.get_by_role("button", name="Add").tap()
    expect(page.get_by_role("article", name="hot")).to_be_visible()
    eventually(lambda: get(running, "/api/queries/hot")["backfill"]["state"] == "done")
    page.get_by_label("Time shown").select_option("Last 7 days")
    expect(page.locator("figcaption .when")).to_contain_text("03:10")
    page.touchscreen.tap(**place(page, share_of_last(7, SPIKE_MS) + 0.03))
    expect(page.locator(".entry .value")).to_have_text("true")
    expect(page.locator("figcaption .when")).to_have_text(day(3, "03:00–03:10"))
    page.screenshot(path=tmp_path / "alarm.png")


def test_an_earlier_texts_result_is_marked(running, visit, expect, tmp_path):
    add_with_past(running, "q", DAILY)
    page, lowest = visit(running.url, **DESKTOP), DAILY.replace("MAX", "MIN")
    entry = page.locator(".entry")
    page.get_by_label("Time shown").select_option("Last 7 days")
    expect(entry).to_contain_text("23.3")
    ask(running.url, "PUT", "/api/queries/q", {"text": lowest})
    expect(entry).to_contain_text("earlier text23.3")
    expect(page.locator(".revisions code")).to_have_text(DAILY)
    page.screenshot(path=tmp_path / "revised.png")

    ask(running.url, "DELETE", "/api/queries/q")
    add_with_past(running, "q", lowest)
    expect(entry.locator(".value")).to_have_text(re.compile(r"^21( ±|$)"))
    expect(entry).not_to_contain_text("earlier text")


def test_a_card_shows_how_far_its_past_is_filled(gateway, visit, expect):
    running = gateway(WITH_ROOMS)
    page, status = visit(running.url), get(running, "/api/status")
    # A real one is over too soon to be seen.
    status["queries"][0]["backfill"] = {"state": "running", "from_ms": 0, "done_ms": 1, "to_ms": 4}
    page.route("**/api/status*", lambda route: route.fulfill(json=status))
    expect(page.get_by_text("Filling its past: 25%")).to_be_visible()


def test_a_months_report_opens(running, visit, expect):
    page = visit(running.url, **PHONE)
    page.get_by_role("button", name="Monthly report").tap()
    page.get_by_label("Month", exact=True).select_option(f"{TODAY - timedelta(days=1):%Y-%m}")
    page.get_by_label("Allowed ranges").fill("temperature")
    page.get_by_role("button", name="Make the report").tap()
    expect(page.locator("#report .problem")).to_contain_text("temperature")
    page.get_by_label("Allowed ranges").fill("temperature=2..8")
    page.get_by_role("button", name="Make the report").tap()
    with page.expect_download() as saved:
        page.get_by_role("link", name="Save it as CSV").tap()
    assert "attic,temperature" in saved.value.path().read_text("utf-8")
    with page.context.expect_page() as opened:
        page.get_by_role("link", name="Open the report").tap()
    expect(opened.value.locator("body")).to_contain_text("attic")

"""The editor, the fleet and the page's states."""

import pytest

from bide.service.store.writer import Store
from support.processes import eventually
from support.web import (
    MISSPELT,
    PEAK,
    PHONE,
    ROOMS,
    SENSORS,
    WITH_ROOMS,
    Sensor,
    ask,
    get,
    running_queries,
)

pytestmark = pytest.mark.full


def tab_to(page, name):
    """Presses Tab until the button with this name has the focus."""
    button = page.get_by_role("button", name=name, exact=True)
    button.click(trial=True)
    for _ in range(30):
        if button.evaluate("button => button === document.activeElement"):
            return
        page.keyboard.press("Tab")
    pytest.fail(f"Tab never reaches {name}")


def press(page, name):
    tab_to(page, name)
    page.keyboard.press("Enter")


def test_the_editor_works_by_keyboard(gateway, visit, expect):
    running = gateway(SENSORS)
    page = visit(running.url)
    keys, verdict = page.keyboard, page.locator("#editor-verdict")
    expect(page.get_by_text("No query is running")).to_be_visible()
    expect(page.get_by_text("No source has been heard yet")).to_be_visible()

    press(page, "New query")
    keys.type("mean")
    keys.press("Tab")
    keys.type("-- 🌡\n" + MISSPELT)
    expect(verdict).to_contain_text("Line 3, column 9.")
    expect(verdict.locator("mark")).to_have_text("ENOGH")
    with page.expect_response("**/api/queries"):
        keys.press("Control+Enter")
    # A refusal selects the wrong word, so that typing mends it.
    expect(page.locator("#editor-text")).to_have_js_property("selectionEnd", 6 + 24 + 13)
    keys.type("ENOUGH")
    expect(verdict).to_contain_text("T = 3")
    keys.press("Control+Enter")
    expect(page.get_by_role("article", name="mean")).to_be_visible()
    assert running_queries(running) == {"mean": "-- 🌡\n" + MISSPELT.replace("ENOGH", "ENOUGH")}

    press(page, "Edit mean")
    keys.press("ControlOrMeta+A")
    keys.type(PEAK)
    press(page, "Revise")
    expect(page.get_by_role("heading", name="max_temperature")).to_be_visible()
    assert running_queries(running) == {"mean": PEAK}

    press(page, "Edit mean")
    press(page, "Remove")
    assert running_queries(running) == {"mean": PEAK}
    press(page, "Yes, remove it")
    expect(page.get_by_text("No query is running")).to_be_visible()
    expect(page.get_by_role("button", name="New query")).to_be_focused()


def test_every_example_is_a_sound_query(gateway, client, visit, expect):
    running = gateway(SENSORS)
    Sensor(client, "attic").report(0, **{"pm2.5": -3.5})
    eventually(lambda: get(running, "/api/status")["sources"])
    page = visit(running.url)
    expect(page.get_by_role("rowheader", name="attic")).to_be_visible()
    for number in range(4):
        page.get_by_role("button", name="New query").click()
        page.locator("#editor-examples button").nth(number).click()
        expect(page.locator("#editor-verdict")).to_contain_text("It reads 1 source")
        page.keyboard.press("Escape")


def test_changing_a_filed_query_says_that_it_will_not_last(gateway, visit, expect):
    page = visit(gateway(WITH_ROOMS).url)
    page.get_by_role("button", name="Edit rooms").click()
    expect(page.locator("#editor-text")).to_have_value(ROOMS)
    expect(page.locator("#editor-filed")).to_be_visible()
    page.locator("#editor-text").fill(PEAK)
    page.get_by_role("button", name="Revise").click()
    expect(page.locator("#notice")).to_contain_text("goes back to the file's text")
    expect(page.locator(".badge:not(.policy)")).to_have_text("changed until the next start")


def test_the_fleet_puts_trouble_first(gateway, client, visit, expect):
    page = visit(gateway(SENSORS + 'sensors.temperature = "ds18b20"').url)
    Sensor(client, "attic").fill_window(battery=90)
    Sensor(client, "cellar").report(0, temperature=-127, battery=5)
    expect(page.locator("#sources bdi")).to_have_text(["cellar", "attic"])
    cellar, attic = (page.locator("#sources tr").nth(row) for row in range(2))
    expect(cellar.locator("[data-title=Rejected]")).to_have_text("1 error value")
    expect(cellar.locator("[data-title=Battery]")).to_have_text("5 %, low")
    expect(attic.locator(".state")).to_have_text("online")
    # Of two gaps one was double, and a gap has a weight of 1 in 16.
    expect(attic.locator("[data-title^=Usable]")).to_have_text(f"{1 / (1 + 1 / 16):.2f}")
    page.get_by_label("Filter sources").fill("ATT")
    expect(page.locator("#sources bdi")).to_have_text(["attic"])


def test_nothing_is_wider_than_a_phone(gateway, client, visit, expect):
    running = gateway(WITH_ROOMS)
    Sensor(client, "a_very_long_name_" * 3).fill_window(battery=50, humidity=40)
    page = visit(running.url, viewport={"width": 320, "height": 640}, has_touch=True)
    expect(page.locator(".plot canvas")).to_be_visible()
    assert page.evaluate("document.documentElement.scrollWidth") == 320
    assert 250 < page.locator(".plot canvas").bounding_box()["width"] < 320
    page.get_by_role("button", name="Edit rooms").tap()
    expect(page.locator("#editor-verdict li").first).to_be_visible()
    assert page.locator("#editor").evaluate("box => box.scrollWidth <= box.clientWidth")
    expect(page.get_by_role("button", name="Revise")).to_be_in_viewport(ratio=1)


def test_a_double_tap_does_not_remove_a_query(gateway, visit, expect):
    running = gateway(WITH_ROOMS)
    page = visit(running.url, **PHONE)
    page.get_by_role("button", name="Edit rooms").tap()
    # Both taps in one turn of the page, the second on the very button that confirms.
    page.evaluate("['editor-remove', 'removal-yes'].map(id => document.getElementById(id).click())")
    page.get_by_role("button", name="Keep it").tap()
    expect(page.get_by_role("button", name="Revise")).to_be_visible()
    assert running_queries(running) == {"rooms": ROOMS}


def test_a_stale_editor_does_not_overwrite_a_newer_text(gateway, visit, expect):
    running, mine = gateway(WITH_ROOMS), PEAK.replace("MAX", "MIN")
    page = visit(running.url, **PHONE)
    page.get_by_role("button", name="Edit rooms").tap()
    ask(running.url, "PUT", "/api/queries/rooms", {"text": PEAK})
    page.locator("#editor-text").fill(mine)
    page.get_by_role("button", name="Revise").tap()
    expect(page.locator("#editor-verdict pre")).to_have_text(PEAK)
    assert running_queries(running) == {"rooms": PEAK}
    page.get_by_role("button", name="Go on with mine").tap()
    page.get_by_role("button", name="Revise").tap()
    expect(page.get_by_text("Revised rooms.")).to_be_in_viewport(ratio=1)
    assert running_queries(running) == {"rooms": mine}

    # Well before it would have gone of itself.
    ask(running.url, "DELETE", "/api/queries/rooms")
    expect(page.get_by_text("No query is running")).to_be_visible()
    assert page.locator("#notice").inner_text() == ""


def test_a_silent_gateway_does_not_show_as_live(gateway, visit, expect):
    page = visit(gateway(WITH_ROOMS).url)
    expect(page.locator("#connection")).to_have_text("Live")
    page.route("**/api/status*", lambda route: None)
    expect(page.locator("#connection")).to_have_text("Not answering")


def test_lengths_and_days_are_exact(gateway, visit):
    page = visit(gateway(SENSORS).url)
    periods = """async () => {
      const { period, duration } = await import("./static/format.js");
      return [...[150000, 1500, 60000, 90000000].map(period), duration(150400)];
    }"""
    assert page.evaluate(periods) == ["2 min 30 s", "1.5 s", "1 min", "25 h", "2 min 30 s"]
    day_lengths = """async (days) => {
      const { setZone, startOf, addDays } = await import("./static/zone.js");
      return days.map(([zone, day]) => {
        setZone(zone);
        return (startOf(addDays(day, 1)) - startOf(day)) / 3600000;
      });
    }"""
    # Santiago's clocks skip midnight itself.
    days = [("Europe/Berlin", "2026-03-29"), ("Europe/Berlin", "2026-10-25")]
    days += [("America/Santiago", "2026-09-05"), ("America/Santiago", "2026-09-06")]
    assert page.evaluate(day_lengths, [list(each) for each in days]) == [23, 25, 24, 23]


def test_a_source_keeps_its_colour_and_a_missing_tag_is_named(gateway, client, visit, expect):
    alone = ROOMS.replace("*", "cellar")
    tagged = ROOMS.replace("BY source", "BY source, room")
    queries = f'queries.alone = "{alone}"\nqueries.tagged = "{tagged}"\n'
    page = visit(gateway(WITH_ROOMS + queries).url)
    for name in ("attic", "cellar"):
        Sensor(client, name).fill_window()
    labels = ["cellar", "attic", "cellar", "attic, no room", "cellar, no room"]
    expect(page.locator(".entry .group")).to_have_text(labels)
    colours = page.locator(".swatch").evaluate_all("all => all.map(each => each.style.color)")
    assert colours[0] == colours[2] != colours[1]


def test_a_query_whose_plug_in_is_gone_can_be_seen_and_removed(gateway, tmp_path, visit, expect):
    with Store(tmp_path / "bide.db") as store:
        store.save_query("kept", "SELECT SUM(DOUBLE(x)) FROM * [LAST 1 READING]", 0)
        store.commit()
    page = visit(gateway(SENSORS).url)
    expect(page.get_by_role("article", name="kept")).to_contain_text("its plug-in is gone")
    page.get_by_role("button", name="Edit kept").click()
    page.get_by_role("button", name="Remove").click()
    page.get_by_role("button", name="Yes, remove it").click()
    expect(page.get_by_text("No query is running")).to_be_visible()


def test_the_page_says_when_it_is_cut_off_and_recovers(gateway, broker, client, visit, expect):
    running = gateway(WITH_ROOMS)
    page = visit(running.url)
    connection = page.locator("#connection")
    expect(connection).to_have_text("Live")
    assert running.stop() == 0
    expect(connection).to_have_text("Disconnected")
    expect(page.locator("#trouble")).to_contain_text("What you see is from")
    Sensor(client, "attic").fill_window()
    running.start()
    expect(page.locator(".entry .value")).to_contain_text("21")
    expect(page.locator("#trouble")).to_be_hidden()
    broker.stop()
    expect(connection).to_have_text("No broker")

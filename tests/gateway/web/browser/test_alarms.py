"""The alarms panel, at the sizes of a desktop and a phone."""

import pytest

from support.web import HOSTILE_NAME, SENSORS, get

pytestmark = pytest.mark.full

FROST = "queries.frost = \"IF temperature < 1 THEN 'frost' GROUP BY source\"\n"
DESKTOP = {"viewport": {"width": 1280, "height": 900}}
PHONE = {"viewport": {"width": 360, "height": 740}, "is_mobile": True, "has_touch": True}


@pytest.mark.parametrize("screen", [DESKTOP, PHONE], ids=["desktop", "phone"])
def test_alarms_are_answered_and_their_firings_listed(gateway, client, visit, expect, screen):
    running = gateway(SENSORS + FROST)
    page = visit(running.url, **screen)
    panel = page.get_by_role("region", name="Alarms")
    expect(panel).to_contain_text("None is open")
    for name in (*(f"bay{number}" for number in range(6)), HOSTILE_NAME):
        client.publish(f"sensors/{name}", {"temperature": -2.5})
    expect(panel).to_contain_text("7 open, 7 need attention")
    expect(page).to_have_title("(7) Bide")
    expect(panel.locator(".alarm").first).to_contain_text(
        f"{HOSTILE_NAME}: temperature was -2.5 °C"
    )
    expect(panel.locator(".alarm")).to_have_count(5)

    panel.get_by_role("button", name="Show all 7").click()
    panel.get_by_role("button", name="Acknowledge frost: bay0").click()
    panel.get_by_role("combobox", name="Snooze frost: bay5").select_option("8h")
    expect(panel).to_contain_text("7 open, 5 need attention")
    states = {each["title"]: each["state"] for each in get(running, "/api/alarms")}
    assert (states["frost: bay0"], states["frost: bay5"]) == ("acknowledged", "snoozed")

    client.publish("sensors/bay1", {"temperature": 5})
    panel.get_by_text("Firings, newest first").click()
    panel.get_by_role("combobox", name="Whose firings").select_option("frost")
    expect(panel.locator(".firing", has_text="bay1")).to_contain_text("Cleared after")
    expect(panel.locator(".firing")).to_have_count(7)
    assert page.evaluate("document.documentElement.scrollWidth") <= screen["viewport"]["width"]
    assert page.evaluate("window.ran") is None

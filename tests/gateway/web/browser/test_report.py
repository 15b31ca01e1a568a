"""The report as the gateway serves it, on a phone and on paper."""

import pytest

from bide.core.times import DAY_MS, HOUR_MS
from support.past import fill_store

pytestmark = pytest.mark.full

MARCH_MS = 1_740_787_200_000


def test_the_report_has_its_style_and_fits_a_phone(gateway, visit, expect, tmp_path):
    span = MARCH_MS, MARCH_MS + 31 * DAY_MS
    fill_store(
        tmp_path / "bide.db", ["fridge"], *span, HOUR_MS, lambda _, at: 9 if at == MARCH_MS else 4
    )
    url = f"{gateway('').url}/api/report?month=2025-03&range=temperature=2..8"
    page = visit(url, viewport={"width": 390, "height": 800})
    expect(page.locator("h1")).to_have_text("Report for March 2025")
    expect(page.locator("td.bad")).to_have_text(["9", "1 h"])
    expect(page.locator("td.bad").first).to_have_css("font-weight", "700")
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    assert page.pdf(format="A4").count(b"/Type /Page\n") == 1

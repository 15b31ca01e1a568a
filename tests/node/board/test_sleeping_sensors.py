"""Bide's own drivers in a whole sleeping node, against the real engine."""

import pytest

SLEEPS = pytest.mark.parametrize("sleep", ["light", "deep"])


def driver(name, names=None, **options):
    return {"module": f"bide_node.port.drivers.{name}", "options": options, "names": names or {}}


def ticks(count):
    return [0] * count


@SLEEPS
def test_every_tip_of_a_rain_gauge_is_counted(live, sleep):
    # Some tips fall within the DS18B20's conversion, which follows the boot at each 30th second.
    starts_ms = [*range(100_700, 700_000, 7000), *range(720_600, 900_000, 30_000)]
    tips = [(at, at + 60) for at in starts_ms if at % 30_000 > 500]
    rain = driver("pulses", pin=33, wake_source=1) | {"names": {"pulses": "rain"}}
    life = live(
        "SELECT INCREASE(rain) FROM * [RANGE 5 MINUTES] GROUP BY source",
        ticks(45),
        settings={"sleep": sleep, "sensors": [rain, driver("ds18b20", pin=4)]},
        closings={33: tips},
    )
    assert sum(each.value or 0 for each in life.results) == len(tips) > 80
    assert len(life.frames) < 10


@SLEEPS
def test_a_switch_raises_its_alarm_without_waiting_for_the_tick(live, sleep):
    life = live(
        "IF switch = 1 GROUP BY source THEN 'open'",
        ticks(12),
        settings={"sleep": sleep, "sensors": [driver("switch", pin=32, wake_source=1)]},
        closings={32: [(95_000, 95_100), (215_000, 280_000)]},
    )
    assert [each.value for each in life.results] == [False, True, False, True, False]
    for change_seconds in (95, 215, 280):
        assert any(0 <= at - change_seconds < 1.5 for at in life.heard_at_seconds)


@SLEEPS
def test_six_probes_give_every_reading_at_a_period_of_two_seconds(live, sleep):
    probes = {f"28{n:014x}": 20 + n for n in range(6)}
    sensors = [
        driver("ds18b20", {"temperature": f"t{n}"}, pin=4, rom=rom) for n, rom in enumerate(probes)
    ]
    life = live(
        "SELECT AVG(t0), AVG(t5) FROM * [ENOUGH 10 READINGS EACH] GROUP BY source",
        ticks(3),
        settings={"sleep": sleep, "every_ms": 2000, "sensors": sensors},
        probes=probes,
    )
    assert len(life.results) >= 6
    assert {(each.value, each.used, each.expected) for each in life.results} == {
        (20, 10, 10),
        (25, 10, 10),
    }

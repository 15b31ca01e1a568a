import re
from datetime import datetime, timedelta

import pytest

from bide.core.presets import Preset, find_preset
from bide.core.times import parse_zone
from bide.errors import UsageError


def hint(function, *arguments):
    with pytest.raises(UsageError) as caught:
        function(*arguments)
    return str(caught.value).partition("; ")[2]


@pytest.mark.parametrize(
    ("name", "meant"),
    [
        ("Berlin", "Europe/Berlin"),
        ("rome", "Europe/Rome"),
        ("new york", "America/New_York"),
        ("Europe/Berln", "Europe/Berlin"),
        ("Amsterdamm", "Europe/Amsterdam"),
    ],
)
def test_a_misspelt_zone_gets_the_right_one(name, meant):
    assert hint(parse_zone, name) == f"did you mean {meant!r}?"


@pytest.mark.parametrize("name", ["CEST", "PDT", "IST", "AEST", "+05:30", "+25", "Mars/Base", ""])
def test_no_zone_is_guessed_from_an_abbreviation_or_nonsense(name):
    expected = "write a region and city, such as 'Europe/Berlin' or 'America/New_York'"
    assert hint(parse_zone, name) == expected


@pytest.mark.parametrize(
    ("name", "hours"), [("+02:00", 2), ("-0500", -5), ("UTC+2", 2), ("GMT-11", -11), ("+00:00", 0)]
)
def test_an_offset_is_led_to_a_zone_with_that_offset(name, hours):
    zone = parse_zone(re.search(r"Etc/GMT[+-]\d+", hint(parse_zone, name))[0])
    assert zone.utcoffset(datetime(2026, 7, 1)) == timedelta(hours=hours)


@pytest.mark.parametrize("name", ["dht11", "sht31", "bmp280", "ds18s20"])
def test_another_part_is_not_taken_for_a_misspelling(name):
    assert hint(find_preset, name, "temperature", {"tank": Preset()}) == (
        f"choose from bme280, dht22, ds18b20, sht11, tank, or give its range under [presets.{name}]"
    )


def test_a_part_with_other_punctuation_is_recognised():
    assert hint(find_preset, "DHT-22.humidity", "h", {}) == "did you mean 'dht22'?"

"""The wake-up sources of ports/esp32/modesp32.c in MicroPython 1.29.

A C3 has only `wake_on_gpio`. Each call replaces the last one's pins and level.
"""

import rig

_RTC_PINS = (0, 2, 4, 12, 13, 14, 15, 25, 26, 27, 32, 33, 34, 35, 36, 37, 38, 39)
# ESP-IDF's esp_sleep_source_t.
_EXT0 = 2
_EXT1 = 3
_GPIO = 7


def wake_on_ext0(pin, level):
    _arm(_EXT0, (pin,), level)


def wake_on_ext1(pins, level):
    _arm(_EXT1, pins, level)


def wake_on_gpio(pins, level):
    _arm(_GPIO, pins, level)


def _arm(reason, pins, level):
    (pin,) = pins
    if reason != _GPIO and pin._id not in _RTC_PINS:
        raise ValueError("invalid pin")
    rig.board.peripheral("wake_sources", dict)[reason] = pin._id, int(level)

"""The short way through the decoder must give just what the long way does."""

import json
import random

import pytest

from bide.inputs.decoder import Decoder
from bide.inputs.devices.json_layout import JsonLayoutCache
from bide.inputs.period import PeriodEstimator
from bide.inputs.source_config import SourceConfig

START_MS = 1_767_225_600_000
KEYS = (
    "t", "T", "Humidity", "", "seq", "boot", "time", "ts", "date", "value", "unit", "device",
    "sensor", "room", "state", "model", "linkquality", "last_seen", "data", "Time",
)  # fmt: skip
ODD = (None, True, "hall", "yard", "12 °C", "12:30", "2026-01-01", 10**400, 1e308, [1], {"a": 1}, 7)
CONFIGS = (
    SourceConfig("a/+"),
    SourceConfig("#", on_change=True, tags={"room": "lab"}),
    SourceConfig("a/+", name="one", every="5s"),
    SourceConfig("a/+", rename={"t": "temperature"}, units={"temperature": "°F"}),
)


def messages(seed):
    draw, usual = random.Random(seed), {}
    for number in range(150):
        topic, now_ms = draw.choice(("a/b", "a/c")), START_MS + 1000 * number + draw.randint(0, 30)
        if topic not in usual or draw.random() < 0.03:
            keys = draw.sample(KEYS, draw.randint(1, 4))
            usual[topic] = {key: draw.choice(("hall", None, None, None)) for key in keys}
        numbers = (number, round(draw.uniform(-5, 5), 2), now_ms // 1000 - 1, 1)
        body = {key: text or draw.choice(numbers) for key, text in usual[topic].items()}
        if draw.random() < 0.1:
            body[draw.choice(list(body))] = draw.choice(ODD)
        flags = {"retained": draw.random() < 0.05, "duplicate": draw.random() < 0.1}
        yield (topic, json.dumps(body).encode(), now_ms), flags


def decoded(config):
    found = []
    for seed in range(25):
        decoder = Decoder([config], {"c": "b"} if seed % 5 == 0 else {})
        found += [repr(decoder.decode(*message, **flags)) for message, flags in messages(seed)]
    return found


@pytest.mark.parametrize("config", CONFIGS)
def test_the_layout_cache_changes_nothing(config, monkeypatch):
    readings, read = [], JsonLayoutCache.read
    monkeypatch.setattr(
        JsonLayoutCache, "read", lambda *all: readings.append(read(*all)) or readings[-1]
    )
    short = decoded(config)
    assert config.rename or sum(map(bool, readings)) > len(short) / 4
    monkeypatch.setattr(JsonLayoutCache, "of", lambda *_: None)
    monkeypatch.setattr(PeriodEstimator, "keeps_to", lambda *_: False)
    assert short == decoded(config)

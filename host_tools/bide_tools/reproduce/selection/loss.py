"""The paper's static policy: water temperatures from sensors whose loss comes and goes."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from bide.core.times import SECOND_MS
from bide.settings import ControlConfig, StrategyName
from bide_tools.reproduce.selection.recordings import Recordings
from bide_tools.reproduce.selection.scoring import Tariff, f_score, switches
from bide_tools.simulate.testbed import START_MS, Testbed

STRATEGIES: tuple[StrategyName, ...] = ("bide", "aqua", "odlr", "oslr")
# For the first query, the second, and so on.
LOSS_LIMITS = (0.10, 0.15, 0.10, 0.20, 0.15)

_SECONDS = 600
_WINDOW_SECONDS = 5
_SENSORS = 12
_SIDE_METRES = 100
_RANGE_METRES = 40, 70
_LEAST_COVERING = 4
_NOISE_DEGREES = 0.02, 0.1
_ATTEMPT_MJ = 2, 8
# A sensor's sound and poor spells alternate: the mean length in seconds, and the range of loss.
_SOUND = 240, (0.0, 0.06)
_POOR = 80, (0.2, 0.6)


@dataclass(frozen=True)
class Sensor:
    name: str
    place: complex
    range: float
    tariff: Tariff
    # By second: the chance of losing the reading, and the reading or None.
    losses: NDArray[np.float64]
    readings: list[tuple[float] | None]

    def covers(self, point: complex) -> bool:
        return abs(point - self.place) <= self.range

    @property
    def traits(self) -> dict[str, str | float]:
        tariff = self.tariff
        energy = tariff.attempt_mj + (tariff.frame_mj + tariff.reception_mj) / _WINDOW_SECONDS
        return {
            "type": "temperature",
            "x": self.place.real,
            "y": self.place.imag,
            "range": self.range,
            "loss": round(float(self.losses[0]), 3),
            "energy": round(energy, 2),
        }


@dataclass(frozen=True)
class Question:
    point: complex
    level: float
    loss_limit: float

    @property
    def text(self) -> str:
        return (
            f"SELECT COUNT(temperature) FROM ANY 1 OF * [RANGE {_WINDOW_SECONDS} SECONDS]"
            f" WHERE temperature > {self.level:.2f} TYPE 'temperature'"
            f" COVERING ({self.point.real}, {self.point.imag})"
            f" QUALITY loss <= {self.loss_limit:.0%}"
        )


@dataclass(frozen=True)
class Lake:
    """All that a seed decides. It is the same for every strategy and number of queries."""

    truth: NDArray[np.float64]
    sensors: list[Sensor]
    questions: list[Question]


def lake(recordings: Recordings, seed: int) -> Lake:
    draw = np.random.default_rng([1, seed])
    beach = recordings.temperatures[draw.integers(len(recordings.temperatures))]
    truth = beach[draw.integers(len(beach) - _SECONDS) :][:_SECONDS]
    sensors = [_sensor(draw, f"water/{number}", truth) for number in range(_SENSORS)]
    questions: list[Question] = []
    while len(questions) < len(LOSS_LIMITS):
        point = _place(draw)
        if sum(each.covers(point) for each in sensors) >= _LEAST_COVERING:
            # Between two of the recording's steps of 0.1 °C.
            level = round(float(np.quantile(truth, draw.uniform(0.3, 0.7))), 1) + 0.05
            questions.append(Question(point, level, LOSS_LIMITS[len(questions)]))
    return Lake(truth, sensors, questions)


def run(lake: Lake, strategy: StrategyName, queries: int) -> dict[str, float]:
    control = ControlConfig(strategy, silence=f"{_WINDOW_SECONDS}s", check_in="30s")
    bed, sensors = Testbed(control, SECOND_MS), {each.name: each for each in lake.sensors}
    for name, sensor in sensors.items():
        bed.add_node(name, ["temperature"], sensor.traits)
    questions = {f"q{number}": each for number, each in enumerate(lake.questions[:queries])}
    for name, question in questions.items():
        bed.set_query(name, question.text)
    serving: dict[str, list[str | None]] = {name: [] for name in questions}
    for second in range(_SECONDS):
        bed.tick({name: each.readings[second] for name, each in sensors.items()})
        for name, sources in serving.items():
            sources.append(bed.serving(name))
    bed.finish()

    violations = [
        source is None or sensors[source].losses[second] > questions[name].loss_limit
        for name, sources in serving.items()
        for second, source in enumerate(sources)
    ]
    arrived = sum(result.used + result.rejected for result in bed.results)
    return {
        "energy": sum(s.tariff.joules(bed.activity(name), _SECONDS) for name, s in sensors.items()),
        "switches": sum(map(switches, serving.values())),
        "violation": float(np.mean(violations)),
        "f_score": _f_score(bed, lake.truth, questions),
        "lost": 1 - arrived / (queries * _SECONDS),
        "least_violation": _least_violation(lake, queries),
    }


def _f_score(bed: Testbed, truth: NDArray[np.float64], questions: dict[str, Question]) -> float:
    """Each second above the level is an event, and a window reports how many it saw."""
    windows = truth.reshape(-1, _WINDOW_SECONDS)
    true = {name: (windows > each.level).sum(axis=1) for name, each in questions.items()}
    hits = detected = 0
    for result in bed.results:
        if count := int(result.value or 0):
            window = (result.start_ms - START_MS) // SECOND_MS // _WINDOW_SECONDS
            hits += min(count, true[result.query][window])
            detected += count
    return float(f_score(hits, sum(each.sum() for each in true.values()), detected))


def _least_violation(lake: Lake, queries: int) -> float:
    """The share of time in which no sensor at all meets the policy."""
    shares = []
    for question in lake.questions[:queries]:
        losses = [each.losses for each in lake.sensors if each.covers(question.point)]
        shares.append(np.mean(np.min(losses, axis=0) > question.loss_limit))
    return float(np.mean(shares))


def _sensor(draw: np.random.Generator, name: str, truth: NDArray[np.float64]) -> Sensor:
    losses: list[float] = []
    while len(losses) < _SECONDS:
        for mean_seconds, loss in (_SOUND, _POOR):
            losses += [draw.uniform(*loss)] * int(draw.geometric(1 / mean_seconds))
    chances = np.array(losses[:_SECONDS])
    values = truth + draw.normal(0, draw.uniform(*_NOISE_DEGREES), _SECONDS)
    are_lost = draw.random(_SECONDS) < chances
    readings = [None if lost else (v,) for v, lost in zip(values.tolist(), are_lost, strict=True)]
    tariff = Tariff(
        draw.uniform(*_ATTEMPT_MJ), frame_mj=1.5, reception_mj=0.5, waking_mj=2, idle_mw=0.1
    )
    return Sensor(
        name, _place(draw), round(draw.uniform(*_RANGE_METRES)), tariff, chances, readings
    )


def _place(draw: np.random.Generator) -> complex:
    return complex(*draw.integers(_SIDE_METRES, size=2, endpoint=True))

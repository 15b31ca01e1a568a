"""Calibrates a source's readings, and sorts them into usable and rejected.

A preset describes the sensor, so it judges the raw value: a probe's error value of 85 is still
known after an offset. What is physically possible is judged on the calibrated value.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Mapping
from functools import lru_cache

from msgspec import Struct
from msgspec.structs import replace

from bide.core.calibration import UNCALIBRATED
from bide.core.limits import MAX_MAGNITUDE
from bide.core.physics import possible_range
from bide.core.presets import Preset
from bide.core.rows import Rows
from bide.core.times import MINUTE_MS, SECOND_MS
from bide.records import Digest, Point, Sample, Source
from bide.settings import Settings

_ERROR_VALUE_TOLERANCE = 0.005
# Readings this close together may differ by noise alone.
_LEAST_RATE_MINUTES = 10 * SECOND_MS / MINUTE_MS
# A jump that lasts longer than this is a real change of level.
LONGEST_SPIKE_READINGS = 2


class NeighbourhoodState(Struct):
    sources: dict[str, int]
    travel: dict[str, float]


class FieldState(Struct, array_like=True):
    last: Point | None
    spike_readings: int
    repeats: int
    travel_at_change: float


class Neighbourhood:
    """Sums each field's changes over all sources. A sensor is stuck if only the others move."""

    def __init__(self) -> None:
        self.sources: Counter[str] = Counter()
        self.travel: defaultdict[str, float] = defaultdict(float)

    def save(self) -> NeighbourhoodState:
        return NeighbourhoodState(dict(self.sources), dict(self.travel))

    def load(self, state: NeighbourhoodState) -> None:
        self.sources.update(state.sources)
        self.travel.update(state.travel)


class _FieldScreen:
    """Checks one field of one source against its preset."""

    def __init__(self, field: str, preset: Preset, neighbourhood: Neighbourhood) -> None:
        self.preset = preset
        self.expiry_ms = preset.expiry_ms
        self.last: Point | None = None
        self._field = field
        self._neighbourhood = neighbourhood
        self._spike_readings = 0
        self._repeats = 0
        self._travel_at_change = 0.0

    def save(self) -> FieldState:
        return FieldState(self.last, self._spike_readings, self._repeats, self._travel_at_change)

    def load(self, state: FieldState) -> None:
        self.last, self._spike_readings = state.last, state.spike_readings
        self._repeats, self._travel_at_change = state.repeats, state.travel_at_change

    def reason_to_reject(self, time_ms: int, value: float, voltage: float | None) -> str | None:
        preset, last = self.preset, self.last
        if reason := self.reason_to_reject_value(value):
            return reason
        if preset.min_voltage and voltage is not None and voltage < preset.min_voltage:
            return "low_voltage"
        jump = abs(value - last[1]) if last else math.inf
        if value in preset.suspect_values and jump > preset.suspect_jump:
            return "error_value"
        if last and (rate := preset.max_change_per_minute) and jump > rate * _LEAST_RATE_MINUTES:
            is_spike = jump > rate * (abs(time_ms - last[0]) / MINUTE_MS)
            if is_spike and self._spike_readings < LONGEST_SPIKE_READINGS:
                self._spike_readings += 1
                return "too_fast"
        return None

    def reason_to_reject_value(self, value: float) -> str | None:
        preset = self.preset
        for error in preset.error_values:
            if abs(value - error) < _ERROR_VALUE_TOLERANCE:
                return "error_value"
        too_low = preset.min is not None and value < preset.min
        return (
            "out_of_range" if too_low or (preset.max is not None and value > preset.max) else None
        )

    def accept(self, time_ms: int, value: float) -> bool:
        """Remember a usable value. Returns whether the sensor looks stuck."""
        last, self._spike_readings = self.last, 0
        if last and time_ms < last[0]:
            return False
        field, around = self._field, self._neighbourhood
        if self._repeats and last:
            around.travel[field] += value - last[1]
        else:
            around.sources[field] += 1
        if not self._repeats or (last and value != last[1]):
            self._repeats, self._travel_at_change = 0, around.travel[field]
        self._repeats += 1
        self.last = time_ms, value
        if self._repeats < (self.preset.stuck_readings or math.inf) or around.sources[field] < 2:
            return False
        moved = abs(around.travel[field] - self._travel_at_change) / (around.sources[field] - 1)
        return moved >= self.preset.stuck_change


class Screen:
    """Checks one source's readings. A field without a preset need only be physically possible."""

    def __init__(self, source: Source, settings: Settings, neighbourhood: Neighbourhood) -> None:
        presets = settings.presets_of(source.name, source.names.former)
        self.calibration = settings.calibration_of(source.name, source.names.former)
        self._source = source
        self._fields = {
            name: _FieldScreen(name, each, neighbourhood) for name, each in presets.items()
        }
        for name, field in self._fields.items():
            if name in source.latest and source.last_ms is not None:
                raw = self.calibration.get(name, UNCALIBRATED).raw(source.latest[name])
                field.last = source.last_ms, raw

    def save(self) -> dict[str, FieldState]:
        return {name: field.save() for name, field in self._fields.items()}

    def load(self, state: dict[str, FieldState]) -> None:
        """The configuration may have added or removed presets since."""
        for name in state.keys() & self._fields.keys():
            self._fields[name].load(state[name])

    @property
    def filters(self) -> bool:
        """Whether a preset applies to any field that the source has."""
        return not self._fields.keys().isdisjoint(self._source.units)

    def apply(self, time_ms: int, readings: dict[str, float | None], age_ms: int = 0) -> Sample:
        sample, voltage = Sample(self._source.name, time_ms, {}), readings.get("voltage")
        for name, raw in readings.items():
            if raw is not None:
                self.add(sample, name, raw, voltage, age_ms)
        return sample

    def add(
        self, sample: Sample, name: str, raw: float, voltage: float | None, age_ms: int = 0
    ) -> None:
        """Put one field into a sample, as a value or as a rejection. `voltage` is raw too."""
        value, time_ms = raw, sample.time_ms
        if corrections := self.calibration:
            value = corrections[name].apply(raw) if name in corrections else raw
            if voltage is not None and "voltage" in corrections:
                voltage = corrections["voltage"].apply(voltage)
        low, high = _ordinary_range(name, self._source.units.get(name, ""))
        is_ordinary = low <= value <= high
        if not (is_ordinary or abs(value) <= MAX_MAGNITUDE):
            sample.reject(name, "out_of_range" if math.isfinite(value) else "not_finite")
        elif not is_ordinary and self.is_impossible(name, raw):
            sample.reject(name, "out_of_range", raw)
        elif (field := self._fields.get(name)) is None:
            sample.values[name] = value
        elif field.expiry_ms is not None and age_ms > field.expiry_ms:
            sample.reject(name, "expired", raw)
        elif reason := field.reason_to_reject(time_ms, raw, voltage):
            sample.reject(name, reason, raw)
        else:
            sample.values[name] = value
            if field.accept(time_ms, raw):
                sample.flag(name, "stuck")

    def unscreened_range(self, name: str) -> tuple[float, float]:
        """The values that `add` takes as they are. There are none if it must see each one."""
        if name in self._fields or name in self.calibration:
            return math.inf, -math.inf
        return _ordinary_range(name, self._source.units.get(name, ""))

    def calibrate_digest(self, name: str, digest: Digest) -> Digest:
        return digest.calibrated(self.calibration[name]) if name in self.calibration else digest

    def calibrate_forwarded(self, sample: Sample) -> None:
        """A site has screened its samples already, so they only need correcting."""
        for name in self.calibration.keys() & sample.values.keys():
            sample.values[name] = self.calibration[name].apply(sample.values[name])
        if self.calibration and sample.block:
            digests = sample.block.digests.items()
            corrected = {name: self.calibrate_digest(name, each) for name, each in digests}
            sample.block = replace(sample.block, digests=corrected)

    def is_impossible(self, name: str, raw: float) -> bool:
        """Whether nothing can measure this in the field's unit. A preset has the last word."""
        calibration = self.calibration.get(name)
        value = calibration.apply(raw) if calibration else raw
        low, high = possible_range(name, self._source.units.get(name, ""))
        if low <= value <= high:
            return False
        if (field := self._fields.get(name)) is None:
            return True
        is_reversed = calibration is not None and calibration.scale < 0
        own_limit = field.preset.min if (value < low) != is_reversed else field.preset.max
        return own_limit is None and not field.reason_to_reject_value(raw)

    def reason_to_reject_digest(self, name: str, digest: Digest) -> str | None:
        """A bad reading cannot be taken out of a summary, so the whole summary is rejected."""
        if self.is_impossible(name, digest.low) or self.is_impossible(name, digest.high):
            return "out_of_range"
        field = self._fields.get(name)
        if field is None:
            return None
        for value in (digest.low, digest.high):
            if reason := field.reason_to_reject_value(value):
                return reason
            spread = digest.high - digest.low
            if value in field.preset.suspect_values and spread > field.preset.suspect_jump:
                return "error_value"
        return None


def screen_rows(rows: Rows, screens: Mapping[str, Screen]) -> list[Sample]:
    """The same samples as `Screen.apply` gives for each row, made a column at a time."""
    empty_values: list[dict[str, float]] = [{} for _ in rows.sources]
    samples = list(map(Sample, rows.sources, rows.times_ms, empty_values))
    present = [screens[name] for name in set(rows.sources)]
    voltages = rows.columns.get("voltage") or [None] * len(rows)
    for name, column in rows.columns.items():
        lows, highs = zip(*(screen.unscreened_range(name) for screen in present), strict=True)
        low, high = max(lows), min(highs)
        for sample, raw, voltage in zip(samples, column, voltages, strict=True):
            if raw is None:
                continue
            if low <= raw <= high:
                sample.values[name] = raw
            else:
                screens[sample.source].add(sample, name, raw, voltage)
    return samples


@lru_cache(maxsize=4096)
def _ordinary_range(field: str, unit: str) -> tuple[float, float]:
    """A value in this range is finite and physically possible."""
    low, high = possible_range(field, unit)
    return max(low, -MAX_MAGNITUDE), min(high, MAX_MAGNITUDE)

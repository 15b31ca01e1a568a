"""Turns motes' reports into engine events."""

import math
from collections.abc import Iterator, Mapping

from bide.events import InputEvent, Refusal
from bide.inputs.decoder import Decoder
from bide.inputs.devices.message import Sample, fingerprint
from bide.inputs.problems import UnreadableError
from bide.inputs.serial.config import SerialConfig
from bide.inputs.serial.conversions import CONTIKI, Reference, convert
from bide.inputs.serial.limits import REPEAT_MS, REPEAT_PERIODS
from bide.inputs.serial.reader import Misfit, Report
from bide.inputs.source_config import SourceConfig

_TINYOS_VOLTS = 1.5


class MoteDecoder(Decoder):
    """A port's motes get their aliases, periods and units as devices on MQTT do."""

    def __init__(self, config: SerialConfig, aliases: Mapping[str, str]) -> None:
        super().__init__((), aliases)
        self._name = config.name or config.format + "/{node}"
        self._as_source = SourceConfig(config.format, every=config.every)
        self._every_ms = config.every_ms or 0
        self._repeat_ms = min(REPEAT_MS, REPEAT_PERIODS * self._every_ms or REPEAT_MS)
        volts = config.reference_volts
        is_contiki = config.format == "contiki" and not volts
        self._reference = CONTIKI if is_contiki else Reference(volts or _TINYOS_VOLTS)

    def take(self, heard: Report | Misfit, now_ms: int) -> list[InputEvent]:
        source = self._name.replace("{node}", heard.node)
        if isinstance(heard, Misfit):
            return [Refusal(source, heard.reason, heard.detail)]
        events: list[InputEvent] = []
        try:
            for sample in self._samples(source, heard, now_ms):
                events += self._take_sample(sample, self._as_source, now_ms, retained=False)
        except UnreadableError as error:
            events.append(Refusal(source, error.reason, error.detail))
        return events

    def _samples(self, source: str, report: Report, now_ms: int) -> Iterator[Sample]:
        """An array's last reading is timed now, and each earlier one a period before the next."""
        kind, members = report.kind, report.members
        number = members[kind.sequence_member][0] if kind.sequence_member else math.nan
        for age in reversed(range(kind.readings)):
            counts = {
                field: float(members[member][-1 - age])
                for member, field in kind.fields.items()
                if age < len(members[member])
            }
            sample = Sample(source, now_ms - age * self._every_ms)
            for field, value in convert(counts, kind.conversions, self._reference).items():
                sample.set(field, value, kind.field_units.get(field, ""))
            if math.isfinite(number):
                sample.identity = fingerprint(number, age, counts)
                sample.repeat_ms = self._repeat_ms
            yield sample

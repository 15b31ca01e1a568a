"""Captures from `mosquitto_sub -F %j` or `%J`, decoded just as they would have been live."""

import json
import re
from collections.abc import Iterable
from functools import partial
from typing import TypeGuard

from msgspec.structs import replace

from bide.events import Description, Presence, Reading, Refusal
from bide.inputs.decoder import Decoder
from bide.inputs.files.intake import Intake, Timed
from bide.inputs.problems import UnreadableError, quote
from bide.inputs.source_config import SourceConfig

_TOPIC_AND_PAYLOAD = re.compile(r"[A-Za-z][^,;\t{]*/[^,;\t{ ]+ ([^,;\t{]*\{.*|[^ ,;\t]+)\s*")


def lacks_times(first_lines: list[str]) -> bool:
    """Whether this was captured with -v."""
    return all(_TOPIC_AND_PAYLOAD.fullmatch(line[:300]) for line in first_lines[:10])


def is_captured(record: object) -> TypeGuard[dict[str, object]]:
    return isinstance(record, dict) and "tst" in record and "topic" in record


class Capture:
    """Turns a capture's records into events, with the decoder that a gateway uses."""

    def __init__(self, intake: Intake) -> None:
        self._intake = intake
        self._times = intake.timestamps()
        sources = intake.options.sources or (SourceConfig("#"),)
        # The recording infers periods itself, from the whole of the file.
        self._new_decoder = partial(
            Decoder, sources, zone=intake.options.zone, infer=False, memory={}
        )
        self._decoder = self._new_decoder()

    def preview(self, records: Iterable[object]) -> None:
        """Learn units and shared names first, so that they apply from the first message on."""
        decoder = self._new_decoder()
        for record in filter(is_captured, records):
            decoder.decode(str(record["topic"]), _payload(record), 0)

    def read(self, record: dict[str, object]) -> list[Timed]:
        stamp, topic = record["tst"], str(record["topic"])
        # Some versions write a Z between the local time and its offset.
        if isinstance(stamp, str):
            stamp = stamp.replace("Z+", "+").replace("Z-", "-")
        arrival_ms = self._times.read(stamp)
        retained = str(record.get("retain")).lower() in ("1", "true")
        events = self._decoder.decode(topic, _payload(record), arrival_ms, retained=retained)
        found: list[Timed] = []
        for event in events:
            if isinstance(event, Refusal):
                raise UnreadableError(event.reason, event.detail or quote(topic))
            facts = self._intake.source(event.source)
            match event:
                case Description():
                    facts.add_fields(event.units, event.units)
                    facts.tags |= event.tags
                    facts.every_ms, facts.on_change = event.every_ms, event.on_change
                case Presence():
                    found.append((arrival_ms, Presence(facts.name, event.online)))
                case Reading():
                    values = self._intake.without_missing(event.values)
                    found.append((event.time_ms, replace(event, source=facts.name, values=values)))
        if not found:
            raise UnreadableError("retained" if retained else "not a reading", quote(topic))
        return found


def _payload(record: dict[str, object]) -> bytes:
    payload = record.get("payload")
    text = "" if payload is None else payload if isinstance(payload, str) else json.dumps(payload)
    return text.encode(errors="replace")

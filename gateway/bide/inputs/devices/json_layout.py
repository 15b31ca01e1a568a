"""Most devices send the same flat JSON each time, with other numbers. Its layout is found once."""

from datetime import tzinfo
from typing import Self

import msgspec

from bide.events import Reading
from bide.inputs.device_clock import believed_time
from bide.inputs.devices import format_of, plain
from bide.inputs.devices.message import Message, Sample, label
from bide.inputs.names import field_name

# A longer message is not worth the memory, for each of thousands of topics.
_MAX_BYTES = 1024
_decode = msgspec.json.Decoder(dict[str, int | float | str]).decode


class JsonLayoutCache:
    """Reads a topic's next message as `plain` would, if it is like the last."""

    __slots__ = ("_fields", "_fixed", "_keys", "_roles", "_zone")

    def __init__(self, body: dict[str, object], zone: tzinfo) -> None:
        self._zone = zone
        self._keys = list(body)
        self._roles, others = plain.roles(body)
        self._fields = [(key, field_name(key)) for key in others if not isinstance(body[key], str)]
        varying = {*self._roles, *(key for key, _ in self._fields)}
        # The source's name, and labels.
        self._fixed = [(key, value) for key, value in body.items() if key not in varying]

    @classmethod
    def of(cls, message: Message, payload: bytes, sample: Sample, zone: tzinfo) -> Self | None:
        """`sample` is what came of the message."""
        body, config = message.body, message.config
        if len(payload) > _MAX_BYTES or config.paths or config.rename or config.units:
            return None
        if not isinstance(body, dict) or {*map(type, body.values())} - {int, float, str}:
            return None
        if format_of(message) != "json" or plain.keys_depend_on_values(body):
            return None
        layout = cls(body, zone)
        return layout if [name for _, name in layout._fields] == list(sample.values) else None

    def read(self, source: str, payload: bytes, now_ms: int, redelivered: bool) -> Reading | None:
        """None unless it is like the last."""
        if len(payload) > _MAX_BYTES:
            return None
        values: dict[str, float | None] = {}
        try:
            body = _decode(payload)
            if list(body) != self._keys:
                return None
            for key, name in self._fields:
                values[name] = body[key] * 1.0  # type: ignore[operator]
        except (msgspec.DecodeError, UnicodeError, TypeError, OverflowError):
            return None
        for key, value in self._fixed:
            if body[key] != value:
                return None
        time_key, seq_key, boot_key = self._roles
        stamp = body[time_key] if time_key else None
        seq = label(body[seq_key]) if seq_key else None
        boot = label(body[boot_key]) if boot_key else None
        time_ms = believed_time(self._zone, now_ms, stamp) if time_key else None
        identity, repeat_ms = plain.identify(values, time_ms, stamp, seq, boot, True, redelivered)
        return Reading(source, now_ms if time_ms is None else time_ms, values, identity, repeat_ms)

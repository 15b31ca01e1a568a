"""How a part of the engine saves its state, so that a restart changes nothing.

A part with mutable state has `save`, which returns a record of plain data, and `load`, which puts
that record into a newly built part. A parent's record holds those of its children. Neither method
reads the history or has effects.

The simulation in the tests compares a restored engine with the running one, attribute by
attribute. A class lists in `UNSAVED` the attributes that may differ, such as caches.
"""

from functools import cache
from typing import Any, Protocol, get_type_hints

import msgspec

_encode = msgspec.msgpack.Encoder().encode


class Stateful(Protocol):
    def save(self) -> Any: ...


class Part(Stateful, Protocol):
    def load(self, state: Any) -> None: ...


def pack(part: Stateful) -> bytes:
    """For a parent that cannot name the type of a child's record."""
    return _encode(part.save())


def unpack(part: Stateful, packed: bytes) -> Any:
    """The record that `pack` made, checked against the type that this part's `save` returns."""
    kind: type = type(part)
    return _decoder(kind).decode(packed)


@cache
def _decoder(kind: Any) -> msgspec.msgpack.Decoder[Any]:
    return msgspec.msgpack.Decoder(get_type_hints(kind.save)["return"])

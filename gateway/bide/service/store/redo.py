"""Brings a checkpoint up to date after a crash, by stepping through the journal's tail again.

A step depends on its event and on what it reads from the history. The history has moved on since,
so a live engine's reads are recorded, and a redo gets the recorded answers. Its writes and its
effects are dropped: they were committed with the events.
"""

from collections.abc import Callable, Iterable, Iterator
from functools import cache, partial
from typing import Any, NamedTuple, cast, get_args, get_origin, get_type_hints

import msgspec

from bide.core.history import History, SampleLog
from bide.engine import Engine, checkpoint
from bide.events import Event

_encode = msgspec.msgpack.Encoder().encode
_decode_event = msgspec.msgpack.Decoder(Event).decode
_WRITES = ("save", "forget")


class Answer(NamedTuple):
    """What one read returned: a value, or as many items of an iterator as the engine took."""

    method: str
    is_iterator: bool
    encoded: list[bytes]


class Intercepted:
    """Stands in for a History or a SampleLog, and passes its reads through `read`.

    It goes by the methods' names, so that a new method needs no change here.
    """

    def __init__(self, target: History | SampleLog, read: Callable[..., Any]) -> None:
        self._target = target
        self._read = read

    def __getattr__(self, name: str) -> Any:
        found = getattr(self._target, name)
        if name == "samples":
            return lambda *log: Intercepted(found(*log), self._read)
        if callable(found) and not name.startswith(_WRITES):
            found = partial(self._read, name, found)
        # The next use finds it without this call.
        setattr(self, name, found)
        return found


class Recorder:
    """Gives an engine a history that notes its answers while `is_on` is set."""

    def __init__(self, history: History, most_bytes: int) -> None:
        self.history = cast(History, Intercepted(history, self._read))
        self.is_on = False
        self._most_bytes = most_bytes
        self._answers: list[Answer] = []
        self._bytes = 0

    def take(self) -> list[Answer] | None:
        """The answers since the last call, or None if there were too many to keep."""
        answers, is_whole = self._answers, self._bytes <= self._most_bytes
        self._answers, self._bytes = [], 0
        return answers if is_whole else None

    def _read(self, name: str, method: Callable[..., Any], *values: Any, **named: Any) -> Any:
        found = method(*values, **named)
        if not self.is_on:
            return found
        answer = Answer(name, isinstance(found, Iterator), [])
        self._answers.append(answer)
        note = partial(self._note, answer)
        return map(note, found) if answer.is_iterator else note(found)

    def _note(self, answer: Answer, value: object) -> object:
        if self._bytes <= self._most_bytes:
            answer.encoded.append(_encode(value))
            self._bytes += len(answer.encoded[-1])
        return value


class _Past(History):
    remembers = True

    def __init__(self, state: bytes) -> None:
        self._state = state

    def engine_state(self) -> bytes:
        return self._state


def redo(state: bytes, events: Iterable[tuple[int, bytes]], answers: Iterator[Answer]) -> bytes:
    """The state after these events. Raises ValueError if they do not lead where they once did."""

    def read(name: str, method: Callable[..., Any], *_: object, **__: object) -> Any:
        if name == "engine_state":
            return method()
        answer = next(answers, None)
        if answer is None or answer.method != name:
            raise ValueError("the journal was written by an engine that worked differently")
        values = map(_decoder(name, answer.is_iterator).decode, answer.encoded)
        return values if answer.is_iterator else next(values)

    saved = checkpoint.decode(state)
    engine = Engine(saved.settings, cast(History, Intercepted(_Past(state), read)), saved.now_ms)
    engine.keep_queries()
    for now_ms, encoded in events:
        engine.step(now_ms, _decode_event(encoded))
    if next(answers, None):
        raise ValueError("the journal was written by an engine that worked differently")
    return engine.save()


@cache
def _decoder(method: str, is_iterator: bool) -> msgspec.msgpack.Decoder[Any]:
    kind = get_type_hints(getattr(History, method, None) or getattr(SampleLog, method))["return"]
    if get_origin(kind) in (Iterable, Iterator):
        (item,) = get_args(kind)
        kind = item if is_iterator else list[item]  # type: ignore[valid-type]
    return msgspec.msgpack.Decoder(kind)

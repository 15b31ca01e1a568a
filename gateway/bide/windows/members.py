"""The sources of a window group, and their streams."""

from collections.abc import Mapping
from copy import copy

from msgspec import Struct

from bide.core.limits import KEPT_FORMER_MEMBERS
from bide.records import Source, SourceCounters
from bide.windows.context import Context
from bide.windows.stream import Stream, StreamState


class MembersState(Struct, array_like=True):
    names: list[str]
    former: list[str]
    copies: dict[str, Source]
    # The source's name, the input's place in the plan, and the stream's own state.
    streams: list[tuple[str, int, StreamState]]


class Members:
    """A source that has left is remembered, because a revision still needs its panes."""

    def __init__(self, context: Context) -> None:
        self.sources: dict[str, Source] = {}
        # The streams of the current members: all of them, and by source.
        self.streams: list[Stream] = []
        self.streams_of: dict[str, list[Stream]] = {}
        # With those of former members.
        self.by_key: dict[str, Stream] = {}
        self._context = context
        self._former: list[str] = []
        # Copies of the sources that the engine may forget, or has forgotten.
        self._copies: dict[str, Source] = {}

    def save(self) -> MembersState:
        inputs = self._context.plan.inputs
        streams = [
            (each.source.name, inputs.index(each.input), each.save())
            for each in self.by_key.values()
        ]
        return MembersState(list(self.sources), self._former, self._copies, streams)

    def load(self, state: MembersState, sources: Mapping[str, Source]) -> None:
        self._former, self._copies = state.former, state.copies
        self.sources = {name: self._copies.get(name) or sources[name] for name in state.names}
        self.streams_of = {name: [] for name in state.names}
        for name, place, saved in state.streams:
            source = self._copies.get(name) or sources[name]
            stream = Stream(self._context, source, self._context.plan.inputs[place])
            stream.load(saved)
            self._add(stream)

    def join(self, source: Source) -> list[Stream]:
        """Take a source that is new or has changed, and return the streams that this adds."""
        name = source.name
        if name in self._former:
            self.forget(name)
        self._copies.pop(name, None)
        self._replace(source)
        known = {stream.input for stream in self.streams_of.setdefault(name, [])}
        inputs = (each for each in self._context.plan.inputs_from(source) if each not in known)
        return [self._add(Stream(self._context, source, each)) for each in inputs]

    def detach(self, name: str) -> None:
        """From now on, go by a copy of what this member's results need to know about it."""
        source = self.sources[name]
        counters = SourceCounters(first_ms=source.first_ms, last_ms=source.last_ms)
        self._copies[name] = Source(
            *(name, source.every_ms, source.on_change),
            tags=source.tags,
            names=source.names,
            counters=counters,
            life=copy(source.life),
        )
        self._replace(self._copies[name])

    def leave(self, name: str) -> None:
        self.detach(name)
        del self.sources[name], self.streams_of[name]
        self.streams = [stream for stream in self.streams if stream.source.name != name]
        self._former.append(name)
        if len(self._former) > KEPT_FORMER_MEMBERS:
            self.forget(self._former[0])

    def rename(self, old: str, source: Source) -> None:
        """Follow a member that has been renamed. Its streams keep their keys."""
        name = source.name
        if name in self.sources:
            # A retired source had the name.
            self.leave(name)
        if name in self._former:
            self.forget(name)
        if known := self._copies.pop(old, None):
            known.name, known.names = name, source.names
            self._copies[name] = known
        if old in self.sources:
            self.sources[name] = self.sources.pop(old)
            self.streams_of[name] = self.streams_of.pop(old)
        self._former = [name if each == old else each for each in self._former]
        for stream in self.by_key.values():
            if stream.source.name == name:
                stream.group = self._context.group_of(stream.source)

    def _add(self, stream: Stream) -> Stream:
        self.by_key[stream.key] = stream
        if stream.source.name in self.sources:
            self.streams.append(stream)
            self.streams_of[stream.source.name].append(stream)
        return stream

    def _replace(self, source: Source) -> None:
        self.sources[source.name] = source
        for stream in self.streams_of.get(source.name, ()):
            stream.source = source

    def forget(self, name: str) -> None:
        """Drop a former member for good."""
        self._former.remove(name)
        del self._copies[name]
        self.by_key = {key: each for key, each in self.by_key.items() if each.source.name != name}

"""What each source is called, and has been called."""

from collections.abc import Callable, Sequence

from msgspec.structs import replace

from bide.core.history import History
from bide.records import Names, Source


class Directory:
    """Writes the sources' `names`, and indexes them. It holds nothing that those do not."""

    UNSAVED = ("replaced", "former", "_senders", "_first_names")

    def __init__(self, all_sources: Callable[[], Sequence[Source]], history: History) -> None:
        self._all_sources = all_sources
        self._history = history
        self.index()

    def index(self) -> None:
        # Each of these three gives a source's present name.
        self.replaced: dict[str, str] = {}
        self.former: dict[str, str] = {}
        self._senders: dict[str, str] = {}
        self._first_names: set[str | None] = set()
        for source in self._all_sources():
            if (names := source.names) != Names():
                self.replaced |= dict.fromkeys(names.replaced, source.name)
                self.former |= dict.fromkeys(names.former, source.name)
                self._senders |= dict.fromkeys(names.senders, source.name)
                self._first_names.add(names.first)

    def name_for(self, sender: str) -> str | None:
        """The source that this sender's messages belong to. None if it has been replaced."""
        return None if sender in self.replaced else self._senders.get(sender, sender)

    def note_new(self, source: Source) -> None:
        """A new source may have a name that another had first, and still has as its key."""
        key = source.name
        while key in self._first_names:
            key += "'"
        if key != source.name or key in self.former:
            self._take_name(source.name)
            self._set(source, Names(first=key))

    def note_rename(self, before: Source, source: Source, keeps_sender: bool) -> None:
        """`before` is a copy of the source from before it got its new name."""
        self._take_name(source.name)
        former = (*source.names.former, before.name)
        senders = before.senders if keeps_sender else ()
        self._set(source, Names(before.key, former, senders, before.names.replaced))

    def shut_out(self, retired: Source, heir: Source) -> None:
        """The heir has taken a retired source's name, so that one's device must not be mixed in."""
        own = (each for each in retired.senders if self.name_for(each) == retired.name)
        replaced = (*heir.names.replaced, *retired.names.replaced, *own)
        heir.names = replace(heir.names, replaced=replaced)

    def set_senders(self, source: Source, senders: Sequence[str]) -> None:
        """Listen to these for the source, and no longer to the ones before."""
        before = dict.fromkeys((*source.names.replaced, *source.senders))
        replaced = tuple(each for each in before if each not in senders)
        self._set(source, replace(source.names, senders=tuple(senders), replaced=replaced))

    def pass_senders(self, giver: Source, taker: Source) -> None:
        senders, giver.names = giver.senders, replace(giver.names, senders=())
        self._history.save_source(giver)
        self.set_senders(taker, senders)

    def _take_name(self, name: str) -> None:
        """The name no longer stands for any source that once had it."""
        for source in self._all_sources() if name in self.former else ():
            if name in source.names.former:
                former = tuple(each for each in source.names.former if each != name)
                source.names = replace(source.names, former=former)
                self._history.save_source(source)

    def _set(self, source: Source, names: Names) -> None:
        source.names = names
        self._history.save_source(source)
        self.index()

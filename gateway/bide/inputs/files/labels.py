"""Text beside the readings, such as a room's name. It is a tag if no source ever changes it."""

from collections.abc import Iterable

from bide.inputs.files.intake import SourceFacts
from bide.inputs.limits import MAX_FIELDS
from bide.inputs.names import printable


class Labels:
    """Watches each source's labels, to find those that stay the same."""

    def __init__(self) -> None:
        # The names under which some source has had two texts.
        self.changing: dict[str, None] = {}
        self._seen: dict[str, tuple[SourceFacts, dict[str, str]]] = {}

    def see(self, source: SourceFacts, texts: Iterable[tuple[str, str]]) -> None:
        _, known = self._seen.setdefault(source.name, (source, {}))
        for name, text in texts:
            if name in known or len(known) < MAX_FIELDS:
                text = printable(text)
                # An earlier file may have given the tag.
                if known.setdefault(name, source.tags.get(name, text)) != text:
                    self.changing[name] = None

    def make_tags(self) -> list[str]:
        """Make tags of the labels that never changed, and return the names of the others."""
        for source, known in self._seen.values():
            # Text under a field's name is a failed reading, not a label.
            self.changing |= {name: None for name in known if name in source.units}
        for source, known in self._seen.values():
            for name, text in known.items():
                if name in self.changing:
                    source.tags.pop(name, None)
                elif text and name != "source":
                    source.tags[name] = text
        return list(self.changing)

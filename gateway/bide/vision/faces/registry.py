"""The registered faces: a folder for each person, with a PNG for each portrait."""

import re
import unicodedata
from contextlib import suppress
from hashlib import blake2b
from pathlib import Path
from typing import NamedTuple

from bide.errors import UsageError, suggest

# Only such files are ever read or deleted, whatever else the folder may hold.
_FILES = "*/face-*.png"


class Portrait(NamedTuple):
    name: str
    path: Path


class Registry:
    """A file is named after its content and appears whole, so readers need no lock."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def portraits(self) -> list[Portrait]:
        try:
            paths = sorted(self.folder.glob(_FILES))
        except FileNotFoundError:
            # A person's folder went while it was being listed.
            return self.portraits()
        return [Portrait(_normal(path.parent.name), path) for path in paths]

    def spelling_of(self, name: str) -> str:
        """Some file systems ignore case, so `ada` is the `Ada` who is registered already."""
        name = _normal(name)
        if not re.fullmatch(r'\w[^/\\:*?"<>|]{0,63}(?<![. ])', name) or not name.isprintable():
            raise UsageError(
                f"{name[:80]!r} cannot name a person: use up to 64 characters, starting with a "
                'letter or a digit, with no . or space at the end and none of / \\ : * ? " < > |'
            )
        known = {each.name.casefold(): each.name for each in self.portraits()}
        return known.get(name.casefold(), name)

    def add(self, name: str, png: bytes) -> None:
        home = self.folder / self.spelling_of(name)
        # Faces are personal data.
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        home.mkdir(mode=0o700, exist_ok=True)
        path = home / f"face-{blake2b(png, digest_size=8).hexdigest()}.png"
        partial = path.with_suffix(".partial")
        partial.write_bytes(png)
        partial.replace(path)

    def remove(self, name: str) -> int:
        """Remove a person, and return the number of portraits that were deleted."""
        name, portraits = self.spelling_of(name), self.portraits()
        paths = [each.path for each in portraits if each.name == name]
        if not paths:
            hint = suggest(name, {each.name for each in portraits})
            raise UsageError(f"nobody is registered as {name!r}; {hint}")
        for path in paths:
            path.unlink()
        # It stays if the user keeps other files there.
        with suppress(OSError):
            paths[0].parent.rmdir()
        return len(paths)


def _normal(name: str) -> str:
    return unicodedata.normalize("NFC", name)

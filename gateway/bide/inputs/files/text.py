"""A file as lines of text, however it was compressed or encoded. It can be read more than once."""

import bz2
import codecs
import gzip
import io
import lzma
import shutil
import sys
import tempfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Any, TextIO

from bide.errors import UsageError
from bide.inputs.files import spreadsheet
from bide.inputs.files.options import ReadOptions
from bide.inputs.names import printable

_DECOMPRESSORS: dict[bytes, Callable[[IO[bytes]], Any]] = {
    b"\x1f\x8b": gzip.open,
    b"BZh": bz2.open,
    b"\xfd7zXZ": lzma.open,
}
_BYTE_ORDER_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
_SUFFIXES = (".gz", ".bz2", ".xz")


def _as_western(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeDecodeError)
    return error.object[error.start : error.end].decode("cp1252", "replace"), error.end


# Readings are nearly all ASCII, which leaves a detector too little to go on. Bytes that are
# not UTF-8 are taken as Windows-1252, a superset of printable Latin-1; --encoding overrides it.
codecs.register_error("bide-western", _as_western)


class TextFile:
    """One input. A pipe or a workbook is first copied to a temporary file, as text."""

    def __init__(self, path: str | Path, options: ReadOptions, cleanup: ExitStack) -> None:
        self.name = "standard input" if str(path) == "-" else str(path)
        self._path = Path(path)
        self._encoding = options.encoding
        # Set if the text was written here, so that its separator is known.
        self.separator: str | None = None
        self._open: list[IO[bytes]] = []
        plain = self._path.stem if self._path.suffix.lower() in _SUFFIXES else self._path.name
        self.stem = "stdin" if str(path) == "-" else printable(Path(plain).stem)
        with self._explained():
            if str(path) == "-":
                self._path = _keep(sys.stdin.buffer, cleanup)
            elif not self._path.is_file():
                with self._path.open("rb") as pipe:
                    self._path = _keep(pipe, cleanup)
            with self._path.open("rb") as raw:
                is_workbook = raw.read(4) == spreadsheet.ZIP_SIGNATURE
            if is_workbook:
                workbook, self._path = self._path, _temporary_path(cleanup)
                spreadsheet.write_as_text(workbook, self.name, options.sheet, self._path)
                self._encoding, self.separator = "utf-8", "\t"
            self.size = self._path.stat().st_size

    @property
    def position(self) -> int:
        """How many of the file's own bytes the outermost reader has taken."""
        return self._open[0].tell() if self._open else self.size

    @contextmanager
    def lines(self) -> Iterator[TextIO]:
        with self._explained(), self._path.open("rb") as raw:
            start = raw.peek(8)
            opener = next((v for k, v in _DECOMPRESSORS.items() if start.startswith(k)), None)
            data = opener(raw) if opener else raw
            encoding = self._encoding or self._detect(data.peek(512)[:512])
            errors = "bide-western" if encoding == "utf-8-sig" else "strict"
            self._open.append(raw)
            try:
                with io.TextIOWrapper(data, encoding, errors) as text:
                    yield text
            finally:
                self._open.remove(raw)

    def _detect(self, start: bytes) -> str:
        for mark, encoding in _BYTE_ORDER_MARKS.items():
            if start.startswith(mark):
                return encoding
        if start.startswith((spreadsheet.ZIP_SIGNATURE, b"\xd0\xcf\x11\xe0")):
            raise UsageError(
                f"{self.name} is an old or packed spreadsheet; save it as .xlsx or CSV"
            )
        for encoding, high_bytes in (("utf-16-le", start[1::2]), ("utf-16-be", start[::2])):
            if high_bytes.count(0) > 0.9 * len(high_bytes) and start.count(0) < 0.6 * len(start):
                return encoding
        # NULs alone prove nothing: a logger that loses power leaves runs of them.
        if sum(0 < byte < 9 for byte in start) > 2:
            raise UsageError(f"{self.name} is not a text file; export the readings as CSV")
        return "utf-8-sig"

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (EOFError, zlib.error, lzma.LZMAError, gzip.BadGzipFile) as error:
            raise UsageError(f"{self.name} is damaged or cut short: {error}") from None
        except UnicodeError as error:
            raise UsageError(f"{self.name}: {error}; pass the right --encoding") from None
        except OSError as error:
            raise UsageError(f"cannot read {self.name}: {error.strerror or error}") from None


def _temporary_path(cleanup: ExitStack) -> Path:
    return Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="bide-"))) / "input"


def _keep(stream: IO[bytes], cleanup: ExitStack) -> Path:
    """A pipe can be read only once, so copy it."""
    path = _temporary_path(cleanup)
    with path.open("wb") as copy:
        shutil.copyfileobj(stream, copy)
    return path

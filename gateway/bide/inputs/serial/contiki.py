"""The lines of text that a Contiki program prints."""

import re

from bide.inputs.problems import quote
from bide.inputs.serial.limits import MAX_LINE_BYTES

_NUMBER = r"[-+]?+(?:\d{1,20}+(?:\.\d{1,20}+)?+(?:[eE][-+]?\d{1,3}+)?+|(?i:nan|inf))"
# An id, a Rime address such as 2.0, or an IPv6 or link-layer address.
_ADDRESS = r"[0-9A-Za-z]{1,40}+(?:[.:]{1,2}[0-9A-Za-z]{1,4}+){0,7}"
_LOG_PREFIX = r"(?:\[[A-Z ]{3,4}:[^\]]{0,40}\])?"
_COLOUR = re.compile(r"\x1b\[[\d;]{0,20}m")
_PLACEHOLDER = re.compile(r"\{([A-Za-z_]\w*|)\}", re.ASCII)

# A Bide packet holds no line end, so one whose closing flag was lost spoils a single line.
_PACKET_START = b"\x7e\xb1"
_WHOLE_PACKET = re.compile(rb"\x7e\xb1[^\x7e\r\n]*+\x7e")
_BEGUN_PACKET = re.compile(rb"\x7e\xb1[^\x7e]*+\Z")

# A Collect View line has 30 numbers, of which the first is that count.
_COLLECT_VIEW = {4: "node", 5: "seq", 20: "voltage", 22: "light", 23: "solar"}
_COLLECT_VIEW |= {24: "temperature", 25: "humidity"}
COLLECT_VIEW = "30 " + " ".join(f"{{{_COLLECT_VIEW.get(at, '')}}}" for at in range(1, 30))


class LineSplitter:
    """Whole lines, without the Bide packets that may come between them."""

    def __init__(self) -> None:
        self._open = b""
        # The port may open in the middle of a line, whose rest could be misread as a whole one.
        self._lacks_start = True

    def pause(self) -> None:
        """Note a silence on the port. The next byte to come then starts a whole line."""
        self._lacks_start &= bool(self._open)

    def feed(self, data: bytes) -> list[bytes | None]:
        """None stands for a line that is too long."""
        *lines, rest = re.split(rb"[\r\n]", _WHOLE_PACKET.sub(b"", self._open + data))
        rest = _BEGUN_PACKET.sub(_PACKET_START, rest)
        self._open = rest if len(rest) <= MAX_LINE_BYTES + 2 else rest[: MAX_LINE_BYTES + 1]
        if lines and self._lacks_start:
            self._lacks_start = False
            del lines[0]
        return [line if len(line) <= MAX_LINE_BYTES else None for line in lines if line]


class Template:
    """A line as it is printed, with {name} for each number. Raises ValueError."""

    def __init__(self, text: str, node: str | None) -> None:
        parts = _PLACEHOLDER.split(text.strip())
        texts, names = parts[::2], [name.lower() for name in parts[1::2]]
        self.lengths = {name: 1 for name in names if name}
        if len(self.lengths) < len(names) - names.count(""):
            raise ValueError("two numbers have the same name")
        if "" in texts[1:-1]:
            raise ValueError("two numbers with nothing between them cannot be told apart")
        if "." in texts[1:-1]:
            raise ValueError("a number includes its decimals: write {x} for %d.%02d")
        if "\n" in text.strip():
            raise ValueError("it takes one line; give each its own [[serial.messages]]")
        if stray := re.search(r"%\d*l?[udif]\b|\{[^{}\"]*\}", " ".join(texts)):
            raise ValueError(f"write {{name}} for {quote(stray[0])}, with letters, digits and _")
        pattern = _literal(texts[0])
        for name, after in zip(names, texts[1:], strict=True):
            value = _ADDRESS if name == node else _NUMBER
            pattern += (f"(?P<{name}>{value})" if name else value) + _literal(after)
        self._pattern = re.compile(rf"\s*+{_LOG_PREFIX}\s*+{pattern}\s*+", re.ASCII)

    def read(self, line: str) -> dict[str, str] | None:
        found = self._pattern.fullmatch(_COLOUR.sub("", line))
        return found.groupdict() if found else None


def _literal(text: str) -> str:
    """A pattern for fixed text. printf pads numbers, so any run of spaces matches a space."""
    spaced = r"\s++".join(map(re.escape, re.split(r"\s+", text)))
    return spaced + r"\s*+" if text else ""

"""Reads a JPEG's segments up to its scan. Whatever is not plain baseline raises ValueError."""

from bide_node.camera.limits import MAX_SEGMENTS, MAX_TILES
from bide_node.camera.wire import Layout
from bide_node.limits import const

_BASELINE = const(0xC0)
_PROGRESSIVE = const(0xC2)
_HUFFMAN_TABLES = const(0xC4)
_SCAN = const(0xDA)
_QUANTISERS = const(0xDB)
_RESTART_INTERVAL = const(0xDD)
_AC = const(0x10)


class Header:
    """A JPEG's layout and tables, and where its scan starts."""

    def __init__(self, frame: memoryview) -> None:
        self.restart_groups = 0
        self.dc_tables: list[bytes] = []
        self._quantisers: dict[int, bytes] = {}
        self._tables: dict[int, bytes] = {}
        self._shape = b""
        if bytes(frame[:2]) != b"\xff\xd8":
            raise ValueError("it is no JPEG")
        at = 2
        for _ in range(MAX_SEGMENTS):
            if at + 4 > len(frame):
                raise ValueError("it is cut short")
            marker, end = frame[at + 1], at + 2 + (frame[at + 2] << 8 | frame[at + 3])
            if frame[at] != 0xFF or end < at + 4:
                raise ValueError("its header is damaged")
            if marker == 0xFF:
                at += 1
                continue
            if end > len(frame):
                raise ValueError("it is cut short")
            if marker == _SCAN:
                self.scan_at = end
                self.layout = self._read_scan(bytes(frame[at + 4 : end]))
                return
            if marker < 0xE0:
                self._read_segment(marker, bytes(frame[at + 4 : end]))
            at = end
        raise ValueError("its header has too many segments")

    def codes_like(self, other: "Header") -> bool:
        return (
            self.restart_groups == other.restart_groups
            and self.dc_tables == other.dc_tables
            and self._shape == other._shape
            and self.layout.planes == other.layout.planes
        )

    def _read_segment(self, marker: int, body: bytes) -> None:
        if marker == _BASELINE:
            self._shape = body
        elif marker == _RESTART_INTERVAL and len(body) == 2:
            self.restart_groups = body[0] << 8 | body[1]
        elif marker == _QUANTISERS:
            while body:
                if len(body) < 65 or body[0] > 3 or not body[1]:
                    raise ValueError("a quantisation table is not baseline")
                self._quantisers[body[0]], body = body[1:65], body[65:]
        elif marker == _HUFFMAN_TABLES:
            while body:
                end = 17 + sum(body[1:17])
                self._tables[body[0]], body = body[1:end], body[end:]
        elif marker == _PROGRESSIVE:
            raise ValueError("it is a progressive JPEG")
        else:
            raise ValueError("it is not a baseline JPEG")

    def _read_scan(self, scan: bytes) -> Layout:
        shape = self._shape
        count = shape[5] if len(shape) > 5 else 0
        if count not in (1, 3) or len(shape) != 6 + 3 * count or shape[0] != 8:
            raise ValueError("it is neither 8-bit grey nor YCbCr")
        if len(scan) != 4 + 2 * count or scan[0] != count or scan[-3:] != b"\0\x3f\0":
            raise ValueError("it has more than one scan")
        planes = []
        for index in range(count):
            name, sampling, quantiser = shape[6 + 3 * index : 9 + 3 * index]
            scanned, tables = scan[1 + 2 * index : 3 + 2 * index]
            if name != scanned or name == ord("R") or (index and sampling != 0x11):
                raise ValueError("its planes are not YCbCr as sensors make it")
            try:
                self.dc_tables.append(self._tables[tables >> 4])
                planes.append((self._quantisers[quantiser], self._tables[_AC | tables & 15]))
            except KeyError:
                raise ValueError("a table is missing")
        # A plane that is alone is never interleaved, whatever its sampling factors say.
        across, down = (shape[7] >> 4, shape[7] & 15) if count > 1 else (1, 1)
        if across not in (1, 2) or down not in (1, 2):
            raise ValueError("its chroma is not 4:4:4, 4:2:2, 4:4:0 or 4:2:0")
        layout = Layout(shape[3] << 8 | shape[4], shape[1] << 8 | shape[2], across, down, planes)
        if not 0 < layout.tiles <= MAX_TILES:
            raise ValueError("its size is not between 1 pixel and 1920x1080")
        return layout

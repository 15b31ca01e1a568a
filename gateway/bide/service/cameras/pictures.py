"""Stored pictures: JPEG files in one folder, with a limit on their age and on their total size."""

import re
import threading
from pathlib import Path
from urllib.parse import quote

from bide.core.times import to_datetime

_NAME = re.compile(r"\d{8}T\d{9}Z-[a-z0-9_]+-([\w.~-]+)\.jpg", re.ASCII)


class Pictures:
    """Names start with the time in UTC, so they sort by age. Other files are left alone."""

    def __init__(self, folder: Path, keep_ms: int, keep_bytes: int) -> None:
        self.folder = folder
        self._keep_ms = keep_ms
        self._keep_bytes = keep_bytes
        self._sizes: dict[str, int] = {}
        self._is_listed = False
        self._lock = threading.Lock()

    def save(self, camera: str, field: str, time_ms: int, jpeg: bytes) -> str:
        """Store a picture, and return its name. Raises OSError."""
        name = f"{_stamp(time_ms)}-{field}-{_spell(camera)}.jpg"
        with self._lock:
            self.folder.mkdir(mode=0o700, exist_ok=True)
            self._make_room(time_ms, len(jpeg))
            unfinished = self.folder / "unfinished.tmp"
            unfinished.write_bytes(jpeg)
            unfinished.replace(self.folder / name)
            self._sizes[name] = len(jpeg)
        return name

    def prune(self, now_ms: int) -> None:
        with self._lock:
            self._make_room(now_ms, 0)

    def read(self, name: str) -> bytes | None:
        try:
            return (self.folder / name).read_bytes() if _NAME.fullmatch(name) else None
        except OSError:
            return None

    def newest(self, camera: str | None, count: int) -> list[str]:
        with self._lock:
            self._list()
            names = sorted(self._sizes, reverse=True)
        ending = camera and _spell(camera) + ".jpg"
        return [name for name in names if ending in (None, name.split("-", 2)[2])][:count]

    def _list(self) -> None:
        if not self._is_listed and self.folder.is_dir():
            files = (each for each in self.folder.iterdir() if _NAME.fullmatch(each.name))
            self._sizes = {each.name: each.stat().st_size for each in files}
            self._is_listed = True

    def _make_room(self, now_ms: int, wanted_bytes: int) -> None:
        self._list()
        oldest = _stamp(max(0, now_ms - self._keep_ms))
        excess = sum(self._sizes.values()) + wanted_bytes - self._keep_bytes
        for name in sorted(self._sizes):
            if excess <= 0 and name >= oldest:
                break
            (self.folder / name).unlink(missing_ok=True)
            excess -= self._sizes.pop(name)


def _stamp(time_ms: int) -> str:
    return f"{to_datetime(time_ms):%Y%m%dT%H%M%S}{time_ms % 1000:03d}Z"


def _spell(camera: str) -> str:
    """Safe in a file's name and in a URL, and different for each camera."""
    return quote(camera, safe="").replace("~", "%7E").replace("%", "~")

"""Where frames come from: a board's camera, or a folder of files.

`capture` gives a frame and, for raw grey pixels, their size; it raises OSError or ValueError when
there is none. The frame is good until the next call.
"""

import os

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    Captured = tuple[bytes | memoryview, tuple[int, int] | None]


class BoardCamera:
    """A board's camera, read through micropython-camera-API, which must be in the firmware."""

    def __init__(self, settings: "dict[str, Any]") -> None:
        try:
            import camera  # type: ignore[import-not-found]
        except ImportError:
            raise ValueError(
                "this firmware has no camera module: flash a micropython-camera-API build,"
                " or set 'files' to a folder of frames"
            )
        size = getattr(camera.FrameSize, settings["size"], None)
        if size is None:
            raise ValueError("camera setting 'size': expected a name such as QVGA, VGA or SVGA")
        is_grey = settings["format"] == "grey"
        self._arguments = {
            "pixel_format": camera.PixelFormat.GRAYSCALE if is_grey else camera.PixelFormat.JPEG,
            "frame_size": size,
            "jpeg_quality": settings["quality"],
            # The driver's default would hand out a frame that is one period old.
            "grab_mode": camera.GrabMode.LATEST,
            "fb_count": 2,
        }
        self._arguments.update(settings["driver"])
        self._is_grey = is_grey
        self._driver = camera.Camera
        self._camera: Any = None

    def capture(self) -> "Captured":
        import uctypes

        if not self._camera:
            self._start()
        frame = self._camera.capture()
        if not frame:
            # The next capture resets the sensor, which may have hung.
            self._camera = None
            raise OSError("the sensor gave no frame")
        size = (self._read("pixel_width"), self._read("pixel_height")) if self._is_grey else None
        # The driver's bytes are signed, so 0xFF would read as -1. This views them as unsigned
        # without a copy; MicroPython's memoryview has no `cast`.
        return memoryview(uctypes.bytearray_at(uctypes.addressof(frame), len(frame))), size

    def _start(self) -> None:
        """This is part of a capture, so that the gateway is told why a camera does not start."""
        try:
            self._camera = self._driver(**self._arguments)
        except (OSError, TypeError, ValueError) as error:
            raise OSError(f"the camera does not start ({error}); check its cable and 'driver'")

    def _read(self, name: str) -> int:
        """Older builds have getters where newer ones have properties."""
        getter = getattr(self._camera, "get_" + name, None)
        return int(getter() if getter else getattr(self._camera, name))


class Files:
    """Plays a folder's JPEG files, or for the grey format its PGM files, by name and for ever."""

    def __init__(self, settings: "dict[str, Any]") -> None:
        folder = settings["files"]
        self._is_grey = settings["format"] == "grey"
        endings = ("pgm",) if self._is_grey else ("jpg", "jpeg")
        try:
            names = sorted(os.listdir(folder))
        except OSError:
            raise ValueError(f"camera setting 'files': cannot list {folder}")
        self._paths = [
            f"{folder}/{name}"
            for name in names
            if name[0] != "." and name.lower().split(".")[-1] in endings
        ]
        if not self._paths:
            raise ValueError(f"camera setting 'files': {folder} has no .{endings[0]} file")
        self._played = 0

    def capture(self) -> "Captured":
        path = self._paths[self._played % len(self._paths)]
        self._played += 1
        with open(path, "rb") as file:
            size = _read_pgm_header(file) if self._is_grey else None
            return file.read(), size


def _read_pgm_header(file: "Any") -> "tuple[int, int]":
    words: list[bytes] = []
    while len(words) < 4 and (line := file.readline(256)):
        words += line.split(b"#")[0].split()
    if len(words) != 4 or (words[0], words[3]) != (b"P5", b"255"):
        raise ValueError("it is no 8-bit binary PGM")
    return int(words[1]), int(words[2])

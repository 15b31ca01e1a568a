"""As much of micropython-camera-API as the firmware uses.

It follows src/modcamera.c and src/modcamera_api.c of github.com/cnadler86/micropython-camera-API
at 8df3f70. The sensor films the JPEG files in the folder that $SCENE names.
"""

import os
from array import array

import rig


class FrameSize:
    QQVGA, QVGA, VGA = 1, 6, 10


class PixelFormat:
    GRAYSCALE, JPEG = 3, 4


class GrabMode:
    LATEST = 1


_PIXELS = {FrameSize.QQVGA: (160, 120), FrameSize.QVGA: (320, 240), FrameSize.VGA: (640, 480)}


class Camera:
    def __init__(self, *, pixel_format, frame_size, jpeg_quality, grab_mode, fb_count):
        self.pixel_width, self.pixel_height = _PIXELS[frame_size]
        self._is_grey = pixel_format == PixelFormat.GRAYSCALE
        self._buffer = array("b")
        if self.capture() is None:
            raise OSError("Failed to capture initial frame.")

    def capture(self):
        """Give signed bytes, as mp_camera_hal_capture does, or None if the sensor gives nothing."""
        # The last frame goes back to the driver, which films over it.
        self._buffer[:] = array("b", bytes(len(self._buffer)))
        if self._is_grey:
            frame = bytes(x % 256 for x in range(self.pixel_width)) * self.pixel_height
        elif (frame := self._film()) is None:
            return None
        self._buffer = array("b", frame)
        return memoryview(self._buffer)

    def _film(self):
        folder = os.getenv("SCENE")
        if not (names := folder and sorted(os.listdir(folder))):
            return None
        rig.board.frames_filmed += 1
        with open(f"{folder}/{names[rig.board.frames_filmed % len(names)]}", "rb") as file:
            return file.read()

"""What lies behind the fake `machine`, `network` and `camera`. All four run on MicroPython."""

import struct
import sys
import time


class DeepSleep(BaseException):
    pass


class Bme280:
    """With the worked example of Bosch's BMP280 data sheet, whose formulas this chip shares."""

    def __init__(self):
        self.registers = bytearray(256)
        trim = 27504, 26435, -1000, 36477, -10685, 3024, 2855, 140, -7, 15500, -14600, 6000
        self.registers[0x88:0xA0] = struct.pack("<HhhH8h", *trim)
        # H1 to H6 are 75, 362, 0, 315, 50 and 30.
        self.registers[0xA1] = 75
        self.registers[0xE1:0xE8] = b"\x6a\x01\x00\x13\x2b\x03\x1e"
        self.registers[0xD0] = 0x60
        self.registers[0xF7:0xFF] = b"\x80\0\0\x80\0\0\x80\0"
        self._ready_at = None

    def write(self, data):
        self.registers[data[0]] = data[1]
        if data[0] == 0xF4 and data[1] & 3 and self.registers[0xF2] & 7:
            self._ready_at = time.ticks_add(time.ticks_ms(), 10)

    def read(self, register, length):
        if self._ready_at is not None and time.ticks_diff(time.ticks_ms(), self._ready_at) >= 0:
            self.registers[0xF7:0xFF] = b"\x65\x5a\xc0\x7e\xed\x00\x75\x30"
        return bytes(self.registers[register : register + length])


class Sht3x:
    def __init__(self):
        # 0x92 is the data sheet's own example of a checksum.
        self.answer = b"\x66\x66\x93\xbe\xef\x92"
        self._ready_at = None

    def write(self, data):
        if data == b"\x24\x00":
            self._ready_at = time.ticks_add(time.ticks_ms(), 15)

    def read(self, register, length):
        ready_at, self._ready_at = self._ready_at, None
        if ready_at is None or time.ticks_diff(time.ticks_ms(), ready_at) < 0:
            raise OSError(19)
        return self.answer[:length]


class Rig:
    def __init__(self):
        self.i2c = {0x76: Bme280(), 0x44: Sht3x()}
        self.microvolts = 1_850_000
        self.network = "home", "correct horse"
        self.rtc_memory = b""
        self.has_slept = False
        self.dates = []
        self.watchdog_ms = self.fed_at = None
        self.line = None
        self.frames_filmed = 0

    def sleep(self, length_ms):
        time.sleep_ms(length_ms)

    def radio(self, is_on):
        pass


board = Rig()


def run_main():
    """Until Ctrl-C. A deep sleep forgets all but the RTC's memory."""
    while True:
        try:
            with open("main.py") as file:
                program = file.read()
            exec(program, {"__name__": "__main__"})
            return
        except DeepSleep:
            for name in [name for name in sys.modules if name.startswith("bide_")]:
                del sys.modules[name]
            sys.path.pop(0)
        except KeyboardInterrupt:
            return

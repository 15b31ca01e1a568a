"""What lies behind the fake `machine`, `network` and the like. All run on MicroPython."""

import struct
import sys
import time


class DeepSleep(BaseException):
    pass


class Reset(BaseException):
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


class Ds18b20:
    """By its data sheet, the scratchpad holds 85 °C until a conversion of 750 ms has ended."""

    def __init__(self, celsius):
        self.celsius = celsius
        self.browns_out = False
        self._ready_at = self._count = None

    def convert(self):
        self._ready_at = time.ticks_add(time.ticks_ms(), 750)

    def scratchpad(self):
        if self._ready_at is not None and time.ticks_diff(time.ticks_ms(), self._ready_at) >= 0:
            self._ready_at, self._count = None, round(16 * self.celsius)
        if self._count is None or self.browns_out:
            return struct.pack("<h4xBBx", 85 * 16, 12, 16)
        return struct.pack("<h4xBBx", self._count, 16 - (self._count & 15), 16)


class Dht22:
    """By the AM2302's data sheet, a request gets the values that the last request set off.

    Requests must be 2 s apart. `air` is in tenths of a degree and of a percent.
    """

    def __init__(self):
        self.air = -35, 652
        self._measured = 0, 0
        self._asked_at = None

    def request(self):
        if self._asked_at is not None and time.ticks_diff(time.ticks_ms(), self._asked_at) < 2000:
            raise OSError(116)
        self._asked_at = time.ticks_ms()
        answer, self._measured = self._measured, self.air
        return answer


class AccessPoint:
    def __init__(self, ssid, password, number, rssi=-60, subnet=1, is_hidden=False):
        self.ssid, self.password, self.rssi, self.is_hidden = ssid, password, rssi, is_hidden
        self.bssid, self.channel = b"\x02\xff\0\0\0" + bytes((number,)), 6
        router = f"192.168.{subnet}.1"
        self.lease = f"192.168.{subnet}.203", "255.255.255.0", router, router


class Rig:
    def __init__(self):
        self.i2c = {0x76: Bme280(), 0x44: Sht3x()}
        self.microvolts = 1_850_000
        self.probes = {b"\x28\1\2\3\4\5\6\7": Ds18b20(-10.125)}
        self.dht22 = Dht22()
        # The pin that supplies the I²C device at an address, if that has no supply of its own.
        self.supplies = {}
        # For each pin with a contact, when that is closed, in virtual time.
        self.closings = {}
        self.now_ms = 0
        self.access_points = [AccessPoint("home", "correct horse", 1)]
        self.radio_log = []
        self.has_time_server = True
        # The chip's settings, which a deep sleep clears.
        self.peripherals = {}
        self.wake_reason = 0
        self.rtc_memory = b""
        self.has_slept = False
        self.dates = []
        self.watchdog_ms = self.fed_at = None
        self.line = None
        self.frames_filmed = 0

    def sleep(self, length_ms):
        time.sleep_ms(length_ms)

    def peripheral(self, name, make):
        return self.peripherals.setdefault(name, make())

    def level(self, pin, at_ms):
        return int(not any(start <= at_ms < end for start, end in self.closings.get(pin, ())))

    def radio(self, is_on):
        pass


board = Rig()


def run_main():
    """Until Ctrl-C. A deep sleep or a reset forgets all but the RTC's memory."""
    while True:
        try:
            with open("main.py") as file:
                program = file.read()
            exec(program, {"__name__": "__main__"})
            return
        except (DeepSleep, Reset):
            for name in [name for name in sys.modules if name.startswith("bide_")]:
                del sys.modules[name]
            sys.path.pop(0)
        except KeyboardInterrupt:
            return

"""As much of an ESP32's `machine` as the firmware uses.

It follows modmachine.c, machine_pin.c, machine_rtc.c, machine_timer.c and machine_wdt.c in
ports/esp32 of MicroPython 1.29, and extmod/machine_i2c.c.
"""

import io
import time

import rig

PWRON_RESET = 1
DEEPSLEEP_RESET = 4
TIMER_WAKE = 4


def reset_cause():
    return DEEPSLEEP_RESET if rig.board.has_slept else PWRON_RESET


def reset():
    rig.board.watchdog_ms = None
    rig.board.peripherals.clear()
    rig.board.has_slept = False
    raise rig.Reset


def wake_reason():
    return rig.board.wake_reason


def _sleep(time_ms):
    """A pin wakes the chip by its level, and so at once if it has that level already."""
    board = rig.board
    wakes = [(time_ms, TIMER_WAKE)]
    for reason, (pin, level) in board.peripheral("wake_sources", dict).items():
        changes = [board.now_ms] + [at for span in board.closings.get(pin, ()) for at in span]
        wakes += [
            (at - board.now_ms, reason)
            for at in changes
            if at >= board.now_ms and board.level(pin, at) == level
        ]
    length_ms, board.wake_reason = min(wakes)
    board.sleep(length_ms)


def lightsleep(time_ms):
    assert time_ms > 0
    # As on a C3 or an S3, an output that is not held floats, and its sensor loses its conversion.
    for address, pin in rig.board.supplies.items():
        if address in rig.board.i2c and not Pin(pin)._pad()["hold"]:
            rig.board.i2c[address] = type(rig.board.i2c[address])()
    _sleep(time_ms)


def deepsleep(time_ms):
    assert time_ms > 0, "it would never wake"
    rig.board.watchdog_ms = None
    _sleep(time_ms)
    rig.board.peripherals.clear()
    rig.board.has_slept = True
    raise rig.DeepSleep


class RTC:
    def memory(self, data=None):
        if data is None:
            return rig.board.rtc_memory
        if len(data) > 2048:
            raise ValueError("buffer too long")
        rig.board.rtc_memory = bytes(data)
        return None

    def datetime(self, datetimetuple):
        rig.board.dates.append(datetimetuple)


class WDT:
    def __init__(self, *, timeout):
        rig.board.watchdog_ms = timeout
        self.feed()

    def feed(self):
        rig.board.fed_at = time.ticks_ms()


class Pin:
    IN = 1
    OUT = 3
    OPEN_DRAIN = 7
    PULL_UP = 2

    def __init__(self, id, mode=None):
        assert isinstance(id, int)
        self._id = id
        self.init(mode)

    def init(self, mode=None, pull=-1, *, value=None, hold=None):
        if mode is not None and mode & 2 and self._id >= 34:
            raise ValueError("pin can only be input")
        pad = self._pad()
        # A held pin takes its new value only once `hold` is given again.
        if value is not None and (hold is not None or not pad["hold"]):
            pad["output"] = int(value)
        if hold is not None:
            pad["hold"] = hold

    def __call__(self):
        output = self._pad()["output"]
        return rig.board.level(self._id, rig.board.now_ms) if output is None else output

    def _pad(self):
        return rig.board.peripheral(self._id, lambda: {"output": None, "hold": False})


class Timer:
    def __init__(self, id):
        pass

    def init(self, *, period, callback):
        rig.board.peripheral("timers", list).append((period, callback))


class ADC:
    ATTN_11DB = 3

    def __init__(self, id, *, atten=0):
        self._most = 3_100_000 if atten == 3 else 950_000

    def read_uv(self):
        return min(rig.board.microvolts, self._most)

    def read_u16(self):
        return rig.board.microvolts * 0xFFFF // 3_300_000


class SoftI2C:
    def __init__(self, scl, sda, *, freq=400_000):
        pass

    def writeto(self, addr, buf):
        self._device(addr).write(buf)

    def readfrom(self, addr, nbytes):
        return self._device(addr).read(None, nbytes)

    def writeto_mem(self, addr, memaddr, buf):
        self._device(addr).write(bytes((memaddr,)) + buf)

    def readfrom_mem(self, addr, memaddr, nbytes):
        return self._device(addr).read(memaddr, nbytes)

    def _device(self, address):
        supply = rig.board.supplies.get(address)
        if address not in rig.board.i2c or (supply and not Pin(supply)._pad()["output"]):
            raise OSError(19)
        return rig.board.i2c[address]


class UART(io.IOBase):
    def __init__(self, id, baudrate, *, tx, rx, rxbuf=256):
        pass

    def read(self, nbytes):
        return rig.board.line.read(nbytes)

    def write(self, buf):
        return rig.board.line.write(buf)

    def ioctl(self, request, events):
        """This is how a stream written in Python is polled."""
        return rig.board.line.poll(events) if request == 3 else -22

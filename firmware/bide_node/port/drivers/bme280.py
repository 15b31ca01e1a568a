"""A BME280 on I²C. t1 to h6 are the data sheet's names for the chip's calibration values."""

from struct import unpack

from bide_node.channel import Channel
from bide_node.limits import ON_HOST, const
from bide_node.port.drivers import together

TYPE_CHECKING = False
if TYPE_CHECKING:
    from bide_node.port.sensor import Sensor

_CALIBRATION = const(0x88)
_HUMIDITY_CALIBRATION = const(0xE1)
_ID = const(0xD0)
_HUMIDITY_CONTROL = const(0xF2)
_CONTROL = const(0xF4)
_DATA = const(0xF7)
_BME280 = b"\x60"
# The chip takes one sample of each quantity and then sleeps, so that it does not warm itself.
_ONCE = b"\x01"
_FORCED = b"\x25"
_MEASURE_MS = const(12)
# The temperature's registers hold this after a reset. It would pass for room temperature.
_UNMEASURED = b"\x80\0\0"


def _channels() -> "tuple[Channel, ...]":
    return (
        Channel("temperature", "°C", 2, -40, 85),
        Channel("humidity", "%", 2, 0, 100),
        Channel("pressure", "hPa", 2, 300, 1100),
    )


def sensors(sda: int, scl: int, address: int = 0x76) -> "list[Sensor]":
    from machine import Pin, SoftI2C

    bus = SoftI2C(Pin(scl), Pin(sda), freq=100_000)
    calibration = bytearray(33)

    def read(register: int, length: int) -> bytes:
        return bytes(bus.readfrom_mem(address, register, length))

    def read_calibration() -> bytes:
        return read(_CALIBRATION, 26) + read(_HUMIDITY_CALIBRATION, 7)

    def start() -> int:
        # A BMP280 is often sold as a BME280, and would give nonsense for humidity.
        if read(_ID, 1) != _BME280:
            raise OSError("no BME280")
        # The calibration is most of what there is to read, so it is kept. A chip that has lost
        # its setting has been without power, and may be another one.
        if not any(calibration) or read(_HUMIDITY_CONTROL, 1) != _ONCE:
            fresh = read_calibration()
            # The bus has no checksum, and a wrong bit would spoil every later reading.
            if fresh != read_calibration():
                raise OSError("noise")
            calibration[:] = fresh
            bus.writeto_mem(address, _HUMIDITY_CONTROL, _ONCE)
        bus.writeto_mem(address, _CONTROL, _FORCED)
        return _MEASURE_MS

    def measure() -> "tuple[float, float, float]":
        data = read(_DATA, 8)
        if data[3:6] == _UNMEASURED:
            raise OSError("no power")
        return _compensate(calibration, data)

    sensors = together(measure, *_channels(), start=start)
    sensors[0].state = calibration
    return sensors


def _compensate(calibration: bytearray, data: bytes) -> "tuple[float, float, float]":
    t1, t2, t3, p1, p2, p3, p4, p5, p6, p7, p8, p9 = unpack("<HhhH8h", calibration[:24])
    h1, h2, h3, h4, nibbles, h5, h6 = unpack("<BhBbBbb", calibration[25:])
    h4, h5 = h4 << 4 | nibbles & 15, h5 << 4 | nibbles >> 4

    x = (int.from_bytes(data[3:6], "big") >> 4) / 2**14 - t1 / 2**10
    fine = x * (t2 + x * t3 / 64)

    x = fine / 2 - 64_000
    offset = x * (x * p6 / 2**15 + 2 * p5) / 2**14 + 16 * p4
    gain = p1 * (1 + x * (x * p3 / 2**19 + p2) / 2**19 / 2**15)
    pascals = (2**20 - (int.from_bytes(data[:3], "big") >> 4) - offset) * 6250 / gain
    pascals += (pascals * (pascals * p9 / 2**16 + p8) / 2**15 + p7) / 16

    x = fine - 76_800
    percent = (data[6] << 8 | data[7]) - 64 * h4 - x * h5 / 2**14
    percent *= h2 / 2**16 * (1 + x * h6 / 2**26 * (1 + x * h3 / 2**26))
    percent *= 1 - percent * h1 / 2**19
    return fine / 5120, max(0, min(percent, 100)), pascals / 100


if ON_HOST:
    from bide_node.port.driver_spec import I2cSpec

    class Spec(I2cSpec):
        channels = _channels()
        conversion_ms = _MEASURE_MS
        addresses = (0x76, 0x77)

"""An SHT30, SHT31 or SHT35 on I²C."""

from bide_node.channel import Channel
from bide_node.limits import ON_HOST, const
from bide_node.port.drivers import together

TYPE_CHECKING = False
if TYPE_CHECKING:
    from bide_node.port.sensor import Sensor

# One shot, at high repeatability, with no clock stretching.
_MEASURE = b"\x24\x00"
_MEASURE_MS = const(16)
_CRC_POLYNOMIAL = const(0x131)


def _channels() -> "tuple[Channel, ...]":
    return Channel("temperature", "°C", 2, -40, 125), Channel("humidity", "%", 2, 0, 100)


def sensors(sda: int, scl: int, address: int = 0x44) -> "list[Sensor]":
    from machine import Pin, SoftI2C

    bus = SoftI2C(Pin(scl), Pin(sda), freq=100_000)

    def start() -> int:
        bus.writeto(address, _MEASURE)
        return _MEASURE_MS

    def measure() -> "tuple[float, float]":
        data = bus.readfrom(address, 6)
        return 175 * _fraction(data[:3]) - 45, 100 * _fraction(data[3:])

    return together(measure, *_channels(), start=start)


def _fraction(word: bytes) -> float:
    """Check two bytes against their checksum, and give them as a fraction of full scale."""
    crc = 0xFF
    for byte in word:
        crc ^= byte
        for _ in range(8):
            crc = crc << 1 ^ (_CRC_POLYNOMIAL if crc & 0x80 else 0)
    if crc:
        raise OSError("checksum")
    return (word[0] << 8 | word[1]) / 0xFFFF


if ON_HOST:
    from bide_node.port.driver_spec import I2cSpec

    class Spec(I2cSpec):
        channels = _channels()
        conversion_ms = _MEASURE_MS
        addresses = (0x44, 0x45)

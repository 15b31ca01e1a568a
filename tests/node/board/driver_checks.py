"""Runs on MicroPython: what each driver reads from the rig, in health and in trouble."""

import bench
import esp32
import machine
import rig
from bench import board, time

I2C = {"sda": 21, "scl": 22}
FAILED = 4_194_305
SECOND_ROM = b"\x28\xff\2\3\4\5\6\7"


def table(driver, names=None, power=None, **options):
    found = {"module": "bide_node.port.drivers." + driver, "options": options, "names": names or {}}
    return found | ({"power": power} if power else {})


def open_sensors(tables):
    from bide_node.port.board import _sensors

    return _sensors(tables, {})


def read(sensors):
    from bide_node.port.sensor import read_all

    readings = [0] * len(sensors)
    read_all(sensors, readings, lambda length_ms: length_ms and machine.lightsleep(length_ms))
    return readings


def reader(driver, **options):
    sensors = open_sensors([table(driver, **options)])
    return lambda: read(sensors)


def humidity_in_integers(raw, fine, h1, h2, h3, h4, h5, h6):
    """The BME280 data sheet's other formula, in 1/1024 %."""
    x = fine - 76800
    offset = ((raw << 14) - (h4 << 20) - h5 * x + 16384) >> 15
    gain = ((((x * h6 >> 10) * ((x * h3 >> 11) + 32768) >> 10) + 2097152) * h2 + 8192) >> 14
    x = offset * gain
    return x - (((x >> 15) ** 2 >> 7) * h1 >> 4) >> 12


def check_bme280():
    bme280 = reader("bme280", **I2C)
    temperature, humidity, pressure = bme280()
    assert (temperature, pressure) == (2508, 100_653)
    assert (
        abs(humidity - humidity_in_integers(30_000, 128_422, 75, 362, 0, 315, 50, 30) / 10.24) <= 1
    )
    # This is the id of a BMP280.
    board.i2c[0x76].registers[0xD0] = 0x58
    assert bme280() == [FAILED] * 3
    board.i2c.clear()
    assert reader("bme280", **I2C)() == [FAILED] * 3


def check_a_bme280_that_is_replaced_gets_its_own_calibration():
    bme280 = reader("bme280", **I2C)
    assert bme280()[0] == bme280()[0] == 2508
    other = board.i2c[0x76] = rig.Bme280()
    other.registers[0x89] -= 1
    assert bme280()[0] > 2600


def check_a_bme280_that_loses_power_while_it_converts():
    sensors = open_sensors([table("bme280", **I2C)])
    sensors[0].start()
    board.i2c[0x76] = rig.Bme280()
    assert [sensor.sample() for sensor in sensors] == [FAILED] * 3


def check_sht3x():
    sht3x = reader("sht3x", **I2C)
    assert sht3x() == [2500, 7458]
    board.i2c[0x44].answer = b"\x66\x66\x93\xbe\xee\x92"
    assert sht3x() == [FAILED] * 2


def check_analogue_inputs():
    assert reader("battery", pin=35)() == [3700]
    assert reader("adc", pin=34, name="depth", scale=-100, offset=200, decimals=1)() == [150]
    # A Pico W has no attenuator.
    del machine.ADC.ATTN_11DB
    assert reader("battery", pin=26, divider=3)() == [5550]


def check_ds18b20():
    only = reader("ds18b20", pin=4)
    assert only() == [-1012]
    probe = board.probes[SECOND_ROM] = rig.Ds18b20(21.5)
    assert only() == [FAILED]
    second = reader("ds18b20", pin=4, rom=SECOND_ROM.hex())
    assert second() == [2150]
    probe.celsius = 85
    assert second() == [8500]
    probe.browns_out = True
    assert second() == [FAILED]
    board.probes.clear()
    assert second() == [FAILED]


def check_all_sensors_convert_together():
    board.probes = {bytes([0x28] + [n] * 7): rig.Ds18b20(20 + n) for n in range(6)}
    tables = [table("ds18b20", pin=4, rom=rom.hex()) for rom in sorted(board.probes)]
    sensors = open_sensors(tables + [table("sht3x", **I2C)])
    assert read(sensors) == [2000, 2100, 2200, 2300, 2400, 2500, 2500, 7458]
    assert board.now_ms == 750


def check_a_dht22_gives_the_air_as_it_is_now():
    dht22 = reader("dht22", pin=4)
    assert dht22() == [-35, 652]
    board.now_ms += 600_000
    board.dht22.air = 215, 400
    assert dht22() == [215, 400]
    board.dht22 = None
    assert dht22() == [FAILED] * 2


def check_a_dht22_with_a_short_period_is_asked_once():
    dht22 = reader("dht22", pin=4, reads_twice=False)
    dht22()
    board.now_ms += 2000
    assert (dht22(), board.now_ms) == ([-35, 652], 2000)


def check_a_sensor_is_powered_only_while_it_is_read():
    board.supplies[0x44] = 25
    assert reader("sht3x", **I2C)() == [FAILED] * 2
    powered = reader("sht3x", power=(25, 100), **I2C)
    began_ms = board.now_ms
    assert powered() == [2500, 7458]
    assert (board.now_ms - began_ms, machine.Pin(25)()) == (116, 0)
    board.i2c.clear()
    assert (powered(), machine.Pin(25)()) == ([FAILED] * 2, 0)


class Sleeper:
    """Sleeps as a node does, but takes a reading only when it is told to."""

    def __init__(self, tables, is_deep):
        self._tables, self._is_deep = tables, is_deep
        bench.reboot()
        self.sensors = open_sensors(tables)
        self.urgent_at_ms = []

    def sleep_until(self, until_ms):
        while board.now_ms < until_ms:
            for sensor in self.sensors:
                sensor.arm()
            try:
                (machine.deepsleep if self._is_deep else machine.lightsleep)(
                    until_ms - board.now_ms
                )
            except rig.DeepSleep:
                states = [sensor.state for sensor in self.sensors]
                bench.reboot()
                board.now_ms += 300
                self.sensors = open_sensors(self._tables)
                for at, state in enumerate(states):
                    self.sensors[at].state[:] = state
            if any([sensor.woke() for sensor in self.sensors]):  # noqa: C419
                self.urgent_at_ms.append(board.now_ms)


def bouncing(start_ms, length_ms):
    """A closing whose contacts bounce for 6 ms at each end."""
    end_ms = start_ms + length_ms
    return [(start_ms, start_ms + 2), (start_ms + 6, end_ms), (end_ms + 3, end_ms + 6)]


def closings(starts_ms, length_ms):
    return [each for start_ms in starts_ms for each in bouncing(board.now_ms + start_ms, length_ms)]


def check_pulses_are_counted_awake():
    board.closings[34] = closings(range(1003, 5003, 100), 40)
    rain = reader("pulses", pin=34, scale=0.25)
    assert rain() == [0]
    time.sleep_ms(6000)
    assert rain() == [1000]


def check_pulses_are_counted_through_sleep():
    """A tipping bucket's pulse is over before the board has booted. A meter may rest on one."""
    for is_deep in (False, True):
        began_ms = board.now_ms
        board.closings[34] = closings(range(1000, 21_000, 2000), 60)
        board.closings[35] = closings((2000, 6000), 2000) + closings((12_000,), 30_000)
        gauge, meter = (
            table("pulses", pin=34, wake_source=1),
            table("pulses", pin=35, wake_source=2),
        )
        node = Sleeper([gauge, meter], is_deep)
        assert read(node.sensors) == [0, 0]
        node.sleep_until(began_ms + 30_000)
        assert read(node.sensors) == [1000, 300]
        node.sleep_until(began_ms + 60_000)
        assert (read(node.sensors), node.urgent_at_ms) == ([1000, 300], [])


def check_pulses_wake_a_c3():
    del esp32.wake_on_ext0, esp32.wake_on_ext1
    board.closings[3] = closings(range(1000, 9000, 1000), 60)
    node = Sleeper([table("pulses", pin=3, decimals=0, wake_source=1)], is_deep=True)
    node.sleep_until(10_000)
    assert read(node.sensors) == [8]


def check_a_total_that_no_longer_fits_starts_again_without_losing_a_pulse():
    board.closings[34] = closings(range(50, 1000, 100), 40)
    meter = reader("pulses", pin=34, scale=1_000_000, decimals=0)
    totals = []
    for _ in range(4):
        totals += meter()
        time.sleep_ms(200)
    assert totals == [0, 2_000_000, 4_000_000, 2_000_000], totals


def check_a_switch_wakes_the_board_and_no_change_goes_unreported():
    for is_deep in (False, True):
        began_ms = board.now_ms
        board.closings[4] = closings((5000,), 100) + closings((70_000,), 100_000)
        node = Sleeper([table("switch", pin=4, wake_source=1)], is_deep)
        values = read(node.sensors)
        for tick in range(1, 7):
            node.sleep_until(began_ms + tick * 30_000)
            values += read(node.sensors)
        assert values == [0, 1, 0, 1, 1, 1, 0], values
        assert 5000 <= node.urgent_at_ms[0] - began_ms < 5400


def check_a_switch_that_is_closed_from_the_start():
    board.closings[4] = [(0, 1000)]
    door = reader("switch", pin=4, invert=True)
    assert door() == door() == [0]
    time.sleep_ms(2000)
    assert door() == [1]


bench.run(globals())

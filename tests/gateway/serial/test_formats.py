"""From a line's bytes to the engine's events."""

import math
import random
import struct
import tomllib
import tracemalloc
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bide.config.validation import convert as convert_table
from bide.events import NodeFrame, Reading, Refusal
from bide.inputs.serial.config import SerialConfig
from bide.inputs.serial.conversions import Reference, convert
from bide.inputs.serial.motes import MoteDecoder
from bide.inputs.serial.reader import LineReader, Misfit, Reply, Report
from support.engines import ORIGIN, Live
from support.motes.cable import active_message, down, tinyos_frame, up

PAIR = 'format = "tinyos"\nmessages = [{ type = 0x63, layout = "nx_uint16_t a, b;" }]'
OSCILLOSCOPE = '''
format = "tinyos"
every = "2s"
[[messages]]
type = 0x93
layout = """typedef nx_struct oscilloscope {
  nx_uint16_t id;    /* the mote; not its parent */
  nx_uint16_t count; // of messages
  nx_uint16_t readings[3];
  nxle_int16_t Tilt;
  nx_uint8_t spare[2];
} oscilloscope_t;"""
node = "id"
sequence = "count"
ignore = ["spare"]
rename.readings = "temperature"
convert.temperature = "sht11_temperature"
'''
TEXT = """
format = "contiki"
[[messages]]
line = "from {node}: T={temperature} F, {} lost"
units.temperature = "°F"
[[messages]]
line = "{a} {b}"
"""


class Line:
    def __init__(self, toml, aliases=None):
        config = convert_table(tomllib.loads(f'port = "/dev/mote"\n{toml}'), SerialConfig)
        self.counts = Counter()
        self.reader = LineReader(config, self.counts)
        self.reader.pause()
        self._motes = MoteDecoder(config, aliases or {})

    def events(self, data, now_ms=ORIGIN):
        return [
            event
            for each in self.reader.feed(data)
            for event in (
                self._motes.take(each, now_ms) if isinstance(each, Report | Misfit) else [each]
            )
        ]

    def readings(self, data):
        return [(each.source, each.values) for each in self.events(data) if type(each) is Reading]


def test_a_tinyos_frame():
    data = bytes.fromhex("7E 45 00 FF FF 00 01 04 00 63 03 AD 00 00 1B DB 7E")
    assert Line(PAIR).readings(data) == [("tinyos/1", {"a": 941, "b": 0})]


def test_flags_and_escapes_in_a_payload_and_a_flag_that_two_frames_share():
    data = active_message(0x63, b"\x7e\x7d\x5e\x0a")[:-1] + active_message(0x63, bytes(4), 2)
    assert Line(PAIR + '\nname = "lab/{node}"', {"lab/2": "hall"}).readings(data) == [
        ("lab/1", {"a": 0x7E7D, "b": 0x5E0A}),
        ("hall", {"a": 0, "b": 0}),
    ]


def test_a_numbered_frame_is_answered_each_time_and_read_once():
    line, data = Line(PAIR), active_message(0x63, bytes(4), protocol=b"\x44\x7e")
    reply = Reply(tinyos_frame(b"\x7e", b"\x43"))
    first = line.events(data)
    assert (first[0], type(first[-1])) == (reply, Reading)
    assert line.events(data) == [reply]


def oscilloscope(count):
    payload = struct.pack(">5H", 7, count, 6000, 0xFFFF, 6100) + struct.pack("<h2x", -5)
    return active_message(0x93, payload)


def test_an_array_holds_successive_readings_and_a_copy_counts_once():
    live, line = Live("SELECT AVG(temperature) FROM * [RANGE 1 MINUTE]"), Line(OSCILLOSCOPE)
    description, *readings = line.events(oscilloscope(1), ORIGIN + 10_000)
    assert (description.source, description.every_ms) == ("tinyos/7", 2000)
    readings = [each for each in readings if type(each) is Reading]
    assert [each.time_ms - ORIGIN for each in readings] == [6000, 8000, 10_000]
    assert readings[2].values == {"temperature": 21.4, "tilt": -5}
    line = Line(OSCILLOSCOPE)
    for seconds, count in ((10, 1), (11, 1), (16, 2)):
        live.wait_until(seconds)
        for event in line.events(oscilloscope(count), live.now_ms):
            live.step(event)
    live.wait_until(70)
    (result,) = live.stored()
    assert (result.value, result.used, result.rejected) == (pytest.approx(20.9), 4, 2)


def test_a_message_that_does_not_fit_its_layout_is_refused():
    assert Line(PAIR).events(active_message(0x63, bytes(5))) == [
        Refusal("tinyos/1", "wrong length", "type 99: it has 5 bytes, and its layout 4")
    ]


def test_the_packets_in_tinyos_documentation(data):
    packets = (data / "telosb" / "tinyos_listen_hex.txt").read_text().splitlines()
    line = Line('format = "tinyos"\nmessages = [{ type = 0x25, layout = "nx_uint16_t a, b, c;" }]')
    readings = line.readings(b"".join(tinyos_frame(bytes.fromhex(each)) for each in packets))
    assert readings == [("tinyos/0", {"a": 0, "b": each, "c": each}) for each in range(159, 164)]
    assert line.counts == {"messages": 5, "unread": 5}


def test_real_collect_view_lines(data):
    log = (data / "telosb" / "contiki_collect_view_sensordata.log").read_bytes()
    printed = b"".join(line.partition(b" ")[2] + b"\n" for line in log.splitlines())
    readings = Line('format = "contiki"').readings(printed)
    assert [source for source, _ in readings] == ["contiki/58.246", "contiki/244.229"] + [
        "contiki/58.246"
    ] + ["contiki/2.0"] * 2
    expected = {"voltage": 2.87, "light": 468.6, "solar": 43.6, "temperature": 25.35}
    assert readings[0][1] == pytest.approx(expected | {"humidity": 21.16}, abs=0.05)


@pytest.mark.parametrize(
    ("printed", "expected"),
    [
        (b"from 2.0: T=68 F, 3 lost\n", [("contiki/2.0", {"temperature": 20})]),
        (
            b"from fd00::212:7402: T=  -4.0 F,  0 lost\r\n",
            [("contiki/fd00::212:7402", {"temperature": -20})],
        ),
        (b"\x1b[1;32m[INFO: App ] \x1b[0m1.5\t-2e1 \r", [("contiki/mote", {"a": 1.5, "b": -20})]),
        (b"Rime started with address 2.0\n1 2 3\n1,5 2\n1.-5 2\n\xff1 2\n1 2", []),
        (b"1" + up("n", b"\n1 2\n") + b"2 3\n", [("contiki/mote", {"a": 12, "b": 3})]),
        (b"9" * 5000 + b" 1\n3 4\n", [("contiki/mote", {"a": 3, "b": 4})]),
    ],
)
def test_text_lines(printed, expected):
    assert Line(TEXT).readings(printed) == expected
    line = Line(TEXT)
    assert [each for byte in printed for each in line.readings(bytes([byte]))] == expected


def test_the_end_of_a_line_that_began_before_the_port_opened_is_not_read():
    reader = LineReader(
        SerialConfig("mote", "contiki", messages=Line(TEXT).reader._config.messages), Counter()
    )
    assert reader.feed(b"3.4") == []
    reader.pause()
    assert [each.members["a"] for each in reader.feed(b" 5\n23.4 5\n")] == [(23.4,)]


@pytest.mark.parametrize(
    ("sensor", "count", "value"),
    [
        ("sht11_temperature", 6460, 25),
        ("sht11_humidity", 1500, 50.45),
        ("sht11_humidity", 3500, 100),
        ("par_light", 1024, 2343.75),
        ("solar_light", 1024, 288.375),
        ("supply_voltage", 4000, 2.9297),
        ("chip_temperature", 2935, 25.02),
        ("adc_voltage", 2048, 0.75),
        ("sht11_temperature", 0xFFFF, math.nan),
        ("sht11_humidity", 0, math.nan),
        ("supply_voltage", 4095, math.nan),
        ("par_light", -1, math.nan),
    ],
)
def test_conversions(sensor, count, value):
    converted = convert({"x": count}, {"x": sensor}, Reference(1.5))
    assert converted["x"] == pytest.approx(value, abs=0.005, nan_ok=True)


def test_humidity_is_corrected_by_the_temperature_beside_it():
    sensors = {"t": "sht11_temperature", "h": "sht11_humidity"}
    assert convert({"t": 4460, "h": 1500}, sensors, Reference(1.5)) == {"t": 5, "h": 47.85}


GOOD = {
    "": (up("n", b"\x7e\n"), NodeFrame),
    PAIR: (active_message(0x63, b"\x7e\x7d\0\0"), Reading),
    OSCILLOSCOPE: (oscilloscope(1), Reading),
    TEXT: (b"\n1 2\n", Reading),
}
NOISE = st.lists(
    st.binary(max_size=30)
    | st.sampled_from(
        [
            b"\x7e",
            b"\x7d",
            b"\x7e\xb1",
            b"\n",
            b"1e999 nan\n",
            *(each[:-2] for each, _ in GOOD.values()),
        ]
    )
    | st.builds(tinyos_frame, st.binary(max_size=12), st.sampled_from([b"\x43", b"\x44", b"\x45"]))
    | st.builds(active_message, st.just(0x93), st.binary(min_size=13, max_size=15))
    | st.builds(up, st.text(max_size=3), st.binary(max_size=9)),
    max_size=12,
)


@pytest.mark.parametrize("toml", GOOD, ids=["bide", "pair", "oscilloscope", "text"])
@given(noise=NOISE)
def test_whatever_came_before_the_next_message_is_read(toml, noise):
    line, (good, kind) = Line(toml), GOOD[toml]
    for piece in noise:
        line.events(piece)
    assert type(line.events(good)[-1]) is kind


@pytest.mark.parametrize("toml", ["", PAIR], ids=["bide", "tinyos"])
def test_no_flipped_bit_passes(toml):
    line, good = Line(toml), GOOD[toml][0]
    for at in range(1, len(good) - 1):
        for bit in range(8):
            assert line.events(good[:at] + bytes([good[at] ^ 1 << bit]) + good[at + 1 :]) == []
    assert line.counts["damaged"] >= 8 * (len(good) - 3)


def test_an_echo_of_the_gateways_own_packet_is_passed_over():
    assert Line("").events(down("n", b"x") + up("n", b"y")) == [NodeFrame("n", b"y")]


@pytest.mark.parametrize("start", [b"", b"\x7e\xb1"])
def test_a_line_with_no_end_takes_bounded_memory(start):
    line, endless = Line(TEXT), bytes(random.Random(1).choices(b"0123456789 ", k=4096))
    tracemalloc.start()
    line.events(start)
    for _ in range(400):
        line.events(endless)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 400_000
    assert line.readings(b"\n1 2\n") == [("contiki/mote", {"a": 1, "b": 2})]

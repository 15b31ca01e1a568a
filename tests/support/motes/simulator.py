"""The C core and the bare image, built for the MSP430 and run in mspdebug's simulator."""

import re
import struct
from pathlib import Path
from subprocess import PIPE, Popen

from bide_tools.flash.telosb.build import link, write_sources

BOOT = 0x7E0A7D11
_STACK_TOP, _STACK_BYTES, _PAINT = 0x3900, 512, 0xA5
# The simulator's memory is all RAM, so flash that the program leaves free will do.
_FREE, _SENT = 0x8000, 0xC000


class Simulator:
    def __init__(self, elf):
        self._errors = elf.with_suffix(".errors")
        with self._errors.open("w") as errors:
            command = ["mspdebug", "-q", "-n", "sim"]
            self._process = Popen(command, stdin=PIPE, stdout=PIPE, stderr=errors, text=True)
        self.do(f"prog {elf}")
        self.write(_STACK_TOP - _STACK_BYTES, bytes([_PAINT]) * _STACK_BYTES)
        self.do("simio add tracer probe")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._process.kill()
        self._process.communicate()

    def do(self, command):
        """A sum marks where the answer ends. (Its embedded mode drops commands that come fast.)"""
        self._process.stdin.write(f"{command}\n= 0x70000+0x7654\n")
        self._process.stdin.flush()
        lines = []
        while "0x77654" not in (line := self._process.stdout.readline()):
            assert line, "".join(lines)
            lines.append(line)
        assert not self._errors.stat().st_size, self._errors.read_text()[:200]
        return "".join(lines)

    def write(self, at, data):
        self.do(_writing(at, data))

    def read(self, at, length):
        return _dumped(self.do(f"md {at} {length}"))

    def crystal_cycles(self):
        return int(re.search(r"ACLK: +(\d+)", self.do("simio info probe"))[1])

    def stack_bytes(self):
        """The most that have been in use."""
        return len(self.read(_STACK_TOP - _STACK_BYTES, _STACK_BYTES).lstrip(bytes([_PAINT])))


def _writing(at, data):
    starts = range(0, len(data), 64)
    return "\n".join(f"mw {at + each} {data[each : each + 64].hex(' ')}" for each in starts)


def _dumped(answer):
    return bytes.fromhex("".join(re.findall(r"^\s*\w+: ([0-9a-f ]+?) *\|", answer, re.M)))


def build_core(mote, folder):
    write_sources(mote, folder)
    options = [f"--defsym=mailbox={_FREE}", f"--defsym=sent={_SENT}"]
    link(folder, Path(__file__).with_name("harness.c"), folder / "core.elf", options)
    return folder / "core.elf"


class Core(Simulator):
    """`step` and `receive` are the core's two calls."""

    def __init__(self, elf):
        super().__init__(elf)
        self._cycles = self.last_cycles = 0
        self.do("setbreak await_order")
        self.do("run")

    def step(self, *rows):
        """A step for each row, or with none the introduction. Gives the bytes that were sent."""
        readings = [reading for row in rows for reading in row]
        return self._call(int(bool(rows)), struct.pack(f"<{len(readings)}i", *readings))

    def receive(self, data):
        assert self._call(2, data) == b""

    def _call(self, order, data):
        writing = _writing(_FREE, struct.pack("<HH", order, len(data)) + data)
        answer = self.do(f"{writing}\nrun\nsimio info probe\nmd {_SENT} 2")
        cycles = int(re.search(r"\bMCLK: +(\d+)", answer)[1])
        self.last_cycles, self._cycles = cycles - self._cycles, cycles
        length = int.from_bytes(_dumped(answer), "little")
        return self.read(_SENT + 2, length) if length else b""


class Image(Simulator):
    """The bare image, on the simulator's own timer.

    It has no UART or ADC, so the registers that the image reads are moved into memory. A result
    shares its low byte with the choice of input, and so shows which was converted. Its watchdog
    cannot be cleared, so the image's attempts are counted instead.
    """

    _FLAGS, _RECEIVED, _RESULT = _FREE, _FREE + 1, _FREE + 2

    def __init__(self, mote, folder):
        write_sources(mote, folder)
        moved = {"IFG2": self._FLAGS, "U1RXBUF": self._RECEIVED}
        moved |= {"ADC12MEM0": self._RESULT, "ADC12MCTL0": self._RESULT}
        options = [f"--defsym={name}={at}" for name, at in moved.items()]
        link(folder, folder / "image" / "main.c", folder / "image.elf", options)
        super().__init__(folder / "image.elf")
        self.write(self._FLAGS, bytes((0x20, 0, 0, 0)))
        self.do("simio add timer timer")
        self.do("simio config timer irq0 6")
        self.do("simio config probe verbose")
        self.do("setbreak wait_beats")
        self.do("run")

    def tick(self, high_byte):
        """Run to the end of the next step. Input n counts 256 * high_byte + 16 + n."""
        self.write(self._RESULT + 1, bytes([high_byte]))
        trace = self.do("run")
        self.watchdog_clearings = trace.count("0x0120 0x5a0c")
        return bytes.fromhex("".join(re.findall(r"write\.b => 0x007f 0x(\w\w)", trace)))

    def receive(self, data):
        # Off the breakpoint, to which an interrupt would return.
        self.do("step")
        for byte in data:
            self.write(self._RECEIVED, bytes([byte]))
            self.do("simio config probe trigger 3")
            self.do("step 60")

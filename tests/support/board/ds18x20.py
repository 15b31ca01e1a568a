"""micropython-lib's drivers/sensor/ds18x20/ds18x20.py, over the probes in `rig.board.probes`."""

import rig
from onewire import OneWireError


class DS18X20:
    def __init__(self, onewire):
        pass

    def scan(self):
        return [bytearray(rom) for rom in rig.board.probes]

    def convert_temp(self):
        """This is sent to every probe on the bus, and does not wait."""
        for probe in self._answering():
            probe.convert()

    def read_scratch(self, rom):
        self._answering()
        if bytes(rom) not in rig.board.probes:
            raise Exception("CRC error")
        return rig.board.probes[bytes(rom)].scratchpad()

    def read_temp(self, rom):
        count = int.from_bytes(self.read_scratch(rom)[:2], "little")
        return (count - (count & 0x8000) * 2) / 16

    def _answering(self):
        if not rig.board.probes:
            raise OneWireError
        return rig.board.probes.values()

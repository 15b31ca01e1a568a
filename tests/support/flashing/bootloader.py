"""As much of an ESP32's serial bootloader as esptool needs to write a flash.

It follows docs/en/advanced-topics/serial-protocol.rst of esptool, and the tests run real esptool.
"""

import hashlib
import os
import select
import struct
import zlib

from support.flashing.board import Cable

_READ_REG, _MEM_END, _SECURITY_INFO = 0x0A, 0x06, 0x14
_DEFLATE_BEGIN, _DEFLATE_DATA, _MD5, _ERASE, _READ_FLASH = 0x10, 0x11, 0x13, 0xD0, 0xD2
_SYNC, _ERASE_REGION = 0x08, 0xD1
# The chip's magic number, and the SPI controller's answer: the id of a flash of 4 MB.
_REGISTERS = {0x40001000: 0x00F01D83, 0x3FF42080: 0x1640EF}


class Bootloader(Cable):
    def __init__(self, flash):
        self.flash = bytearray(flash.ljust(4 << 20, b"\xff"))
        self.writes = 0

    def serve(self):
        heard = b""
        while self.is_plugged:
            if select.select([self.wire], [], [], 0.05)[0]:
                *packets, heard = (heard + os.read(self.wire, 65536)).split(b"\xc0")
                for packet in packets:
                    packet = packet.replace(b"\xdb\xdc", b"\xc0").replace(b"\xdb\xdd", b"\xdb")
                    if len(packet) >= 8:
                        self._obey(packet[1], packet[8:])

    def _obey(self, command, data):
        first, second, _, fourth = struct.unpack("<4I", data[:16].ljust(16, b"\0"))
        answer = b""
        if command == _DEFLATE_BEGIN:
            self._at, self._inflater = fourth, zlib.decompressobj()
            self.writes += 1
        elif command == _DEFLATE_DATA:
            plain = self._inflater.decompress(data[16:])
            self.flash[self._at : self._at + len(plain)] = plain
            self._at += len(plain)
        elif command == _MD5:
            answer = hashlib.md5(self.flash[first : first + second]).digest()
        elif command == _ERASE_REGION:
            self.flash[first : first + second] = b"\xff" * second
        elif command == _ERASE:
            self.flash[:] = b"\xff" * len(self.flash)
        value = {_READ_REG: _REGISTERS.get(first, 0), _SYNC: 1}.get(command, 0)
        answer += b"\1\5" if command == _SECURITY_INFO else b"\0\0"
        for _ in range(8 if command == _SYNC else 1):
            self._send(struct.pack("<BBHI", 1, command, len(answer), value) + answer)
        if command == _MEM_END:
            self._send(b"OHAI")
        elif command == _READ_FLASH:
            for at in range(first, first + second, 4096):
                self._send(self.flash[at : min(at + 4096, first + second)])
            self._send(hashlib.md5(self.flash[first : first + second]).digest())

    def _send(self, packet):
        escaped = packet.replace(b"\xdb", b"\xdb\xdd").replace(b"\xc0", b"\xdb\xdc")
        os.write(self.wire, b"\xc0" + escaped + b"\xc0")

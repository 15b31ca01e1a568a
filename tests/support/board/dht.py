"""micropython-lib's drivers/sensor/dht/dht.py, over the device in `rig.board.dht22`."""

import rig


class DHT22:
    def __init__(self, pin):
        self._tenths = 0, 0

    def measure(self):
        if not rig.board.dht22:
            raise OSError(116)
        self._tenths = rig.board.dht22.request()

    def temperature(self):
        return self._tenths[0] * 0.1

    def humidity(self):
        return self._tenths[1] * 0.1

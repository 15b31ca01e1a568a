"""micropython-lib's drivers/bus/onewire/onewire.py, which unix MicroPython lacks."""


class OneWireError(Exception):
    pass


class OneWire:
    def __init__(self, pin):
        pin.init(pin.OPEN_DRAIN, pin.PULL_UP)

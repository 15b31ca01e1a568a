"""MicroPython on an emulated RP2040, for the tests and for `bide bench wake`."""

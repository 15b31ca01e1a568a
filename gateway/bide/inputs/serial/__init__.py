"""The formats that motes send over a serial line."""

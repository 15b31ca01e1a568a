"""A first node file, for the user to edit."""

from bide_tools.flash.profiles import Profile

_HEAD = """\
name = "example/1"
{pace}

[wifi]
ssid = "your network"
password = "your password"

[broker]
url = "mqtt://192.0.2.1:1883"  # the gateway's machine, as the node reaches it
# gateway = "bide.toml"        # if Bide runs the broker, for a login of the node's own

"""
_SENSOR = """\
[[sensors]]
driver = "ds18b20"
pin = 4
"""
_CAMERA = """\
[camera]
size = "VGA"
"""


def example_for(board: Profile) -> str:
    # A board whose camera has taken the analogue pins is there for pictures.
    if board.limits.camera and not board.pins.adc:
        return _HEAD.format(pace='every = "500ms"') + _CAMERA
    return _HEAD.format(pace=f'every = "30s"\nsleep = "{board.limits.deepest_sleep}"') + _SENSOR

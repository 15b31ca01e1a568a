"""TLS that trusts one certificate, and checks the broker's name."""

import sys
import time

import tls

from bide_node.port.clock import wall_ms

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any


def wrapper(
    ca_file: str,
    server_name: str,
    not_before_s: int = 0,
    ntp_host: str = "",
    asks_time: bool = True,
) -> "Callable[[Any], Any]":
    """Give a function that wraps a socket in TLS. `ca_file` lies in the folder of the node's code.

    A certificate's dates are checked, so a clock that is before `not_before_s` is set first. With
    `asks_time`, `ntp_host` is asked even if the clock was set before: a Pico W's stops in light
    sleep (MicroPython issue 16519), and an ESP32's drifts.
    """
    behind_s = not_before_s - wall_ms() // 1000
    if ntp_host and (asks_time or behind_s > 0):
        import ntptime

        ntptime.host = ntp_host
        try:
            ntptime.settime()
        except OSError:
            # A clock that has been set before is probably good enough.
            if behind_s > 0:
                raise
    elif behind_s > 0:
        from machine import RTC

        date: Any = time.gmtime(int(time.time()) + behind_s)
        RTC().datetime(date[:3] + date[6:7] + date[3:6] + (0,))
    context: Any = tls.SSLContext(tls.PROTOCOL_TLS_CLIENT)
    context.verify_mode = tls.CERT_REQUIRED
    with open(f"{sys.path[0]}/{ca_file}", "rb") as file:
        context.load_verify_locations(file.read())
    return lambda plain: context.wrap_socket(
        plain, server_hostname=server_name, do_handshake_on_connect=False
    )

"""As much of an ESP32's `network` as the firmware uses. Sockets are the machine's own.

It follows ports/esp32/network_wlan.c and network_common.c of MicroPython 1.29.
"""

import time

import rig

STA_IF = 0
STAT_CONNECTING = 1001
STAT_NO_AP_FOUND = 201
STAT_WRONG_PASSWORD = 202

_ASSOCIATION_MS = 50
_NO_ADDRESS = ("0.0.0.0",) * 4


class _Station:
    """There is one interface. All but a deep sleep leave its fixed address in place."""

    def __init__(self):
        self.is_active = False
        self.request = self.fixed_address = None


def _station():
    return rig.board.peripheral("station", _Station)


class WLAN:
    def __init__(self, interface_id):
        pass

    def active(self, is_active):
        if is_active != _station().is_active:
            _station().is_active, _station().request = is_active, None
            rig.board.radio(is_active)

    def scan(self):
        if not _station().is_active:
            raise OSError("STA must be active")
        # The driver refuses a scan while it connects, and MicroPython then gives an empty list.
        if _station().request:
            return []
        rig.board.radio_log.append("scan")
        return [
            (
                b"" if each.is_hidden else each.ssid.encode(),
                each.bssid,
                each.channel,
                each.rssi,
                3,
                False,
            )
            for each in rig.board.access_points
        ]

    def connect(self, ssid, key, *, bssid=None):
        if not _station().is_active:
            raise OSError("Wifi Not Started")
        if _station().request:
            raise OSError("Wifi Internal Error")
        if bssid is not None and len(bssid) != 6:
            raise ValueError
        _station().request = ssid, key, bssid, time.ticks_ms()
        way = "fixed" if _station().fixed_address else "dhcp"
        rig.board.radio_log.append(f"{ssid} {bssid[-1] if bssid else 'any'} {way}")

    def isconnected(self):
        if self.status() != STAT_CONNECTING:
            return False
        return time.ticks_diff(time.ticks_ms(), _station().request[3]) >= _ASSOCIATION_MS

    def status(self):
        if not (found := self._access_point()):
            return STAT_NO_AP_FOUND
        return STAT_CONNECTING if found.password == _station().request[1] else STAT_WRONG_PASSWORD

    def ifconfig(self, config=None):
        if config is None:
            leased = self._access_point().lease if self.isconnected() else _NO_ADDRESS
            return _station().fixed_address or leased
        assert len(config) == 4
        _station().fixed_address = tuple(config)
        return None

    def ipconfig(self, *, dhcp4):
        if dhcp4:
            _station().fixed_address = None

    def _access_point(self):
        ssid, _, bssid, _ = _station().request or (None,) * 4
        for each in rig.board.access_points:
            if each.ssid == ssid and bssid in (None, each.bssid):
                return each
        return None

"""The way to a broker over Wi-Fi. The radio is off until a connection is asked for.

A node that stays awake lets the driver pick an access point and keep its DHCP lease. A sleeping
node scans once, and then rejoins the same access point with the same address. It trusts what it
remembers only if its last join led to the broker, so any failure brings back the scan and DHCP.
"""

from bide_node.limits import const

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from bide_node.port.mqtt import Broker, Connection

_JOIN_MS = const(15_000)
# Enough to find a known access point on any channel, and short of a node's budget for its radio.
_QUICK_JOIN_MS = const(4000)
_LEASE_MS = const(43_200_000)
# A broker's address may change, but a DNS look-up blocks, so most connections reuse the last one.
_CONNECTIONS_PER_LOOKUP = const(8)

# Places in `memory`. The channel is 0 for a hidden network, whose access point is not known.
_NETWORK = const(0)
_HAS_WORKED = const(1)
_CHANNEL = const(2)
_BSSID = const(3)
# The node's address, the mask, the router and the DNS server.
_ADDRESSES = const(9)
_RENEW_AT = const(25)
_MEMORY_BYTES = const(30)


class Wifi:
    """Joins a network, looks the broker up, and connects to it. `memory` outlasts a deep sleep."""

    def __init__(self, settings: "dict[str, Any]") -> None:
        self.memory = bytearray(_MEMORY_BYTES)
        self._settings = settings
        self._sleeps = settings.get("sleep", "none") != "none"
        self._wlan: Any = None
        self._broker: Broker | None = None
        self._connection: Connection | None = None
        self._ssid = ""
        self._is_remembered = self._reuses_address = False
        self._give_up_ms = self._connections = 0

    def connect(self, name: str, now_ms: int) -> "Connection | None":
        if self._is_remembered and self._connection and not self._connection.ready:
            self.off()
        broker = self.join(now_ms)
        if not broker:
            return None
        self._connections += 1
        if self._connections % _CONNECTIONS_PER_LOOKUP == 0:
            self._broker = None
        self._connection = broker.connect(name, now_ms)
        return self._connection

    def join(self, now_ms: int) -> "Broker | None":
        """Give the broker, or None while still joining. Only a scan and a DNS look-up block."""
        import network

        from bide_node.port import mqtt

        self._wlan = self._wlan or network.WLAN(network.STA_IF)
        if not self._wlan.isconnected():
            if self._give_up_ms and now_ms >= self._give_up_ms and not self._is_remembered:
                status, ssid = self._wlan.status(), self._ssid
                self.off()
                raise OSError(f"cannot join {ssid} (status {status}); check ssid and password")
            if now_ms >= self._give_up_ms:
                wlan = self._wlan
                # The driver goes on trying the last access point until the radio is turned off.
                if self._ssid:
                    self.off()
                self._begin(wlan, now_ms)
            return None
        settings = self._settings
        if self._give_up_ms and self._sleeps and not self._reuses_address:
            # DHCP's own clients renew at half of the lease. MicroPython does not tell its length.
            renew_s = (now_ms + settings["wifi"].get("lease_ms", _LEASE_MS) // 2) // 1000
            addresses = bytes(map(int, ".".join(self._wlan.ifconfig()).split(".")))
            self.memory[_ADDRESSES:] = addresses + renew_s.to_bytes(5, "big")
        self._give_up_ms = 0
        if not self._broker:
            broker = mqtt.Broker(**settings["broker"])
            if "tls" in settings:
                from bide_node.port.tls import wrapper

                broker.secure = wrapper(asks_time=not self._reuses_address, **settings["tls"])
            self._broker = broker
        return self._broker

    def off(self) -> None:
        wlan, memory = self._wlan, self.memory
        if wlan:
            memory[_HAS_WORKED] = has_worked = bool(self._connection and self._connection.ready)
            if not has_worked and not self._is_remembered:
                memory[_NETWORK] ^= 1
            self._wlan = self._broker = self._connection = None
            self._give_up_ms, self._ssid = 0, ""
            wlan.active(False)
            # A Pico W's radio draws power until it is deinitialised.
            if hasattr(wlan, "deinit"):
                wlan.deinit()

    def _begin(self, wlan: "Any", now_ms: int) -> None:
        memory, first = self.memory, self._settings["wifi"]
        networks = first, first.get("fallback", first)
        self._is_remembered = self._sleeps and bool(memory[_HAS_WORKED])
        renew_s = int.from_bytes(memory[_RENEW_AT:], "big")
        self._reuses_address = self._is_remembered and now_ms // 1000 < renew_s
        self._give_up_ms = now_ms + (_QUICK_JOIN_MS if self._reuses_address else _JOIN_MS)
        self._wlan, self._ssid = wlan, first["ssid"]
        wlan.active(True)
        if self._reuses_address:
            places = range(_ADDRESSES, _RENEW_AT, 4)
            wlan.ifconfig([".".join(map(str, memory[at : at + 4])) for at in places])
        elif self._sleeps:
            # An ESP32 keeps a fixed address through a light sleep.
            wlan.ipconfig(dhcp4=True)
            if not self._is_remembered:
                # With one network, every second try leaves the choice to the driver, in case
                # it is the strongest access point that refuses the node.
                scans = "fallback" in first or not memory[_NETWORK]
                self._choose(networks, wlan.scan() if scans else [])
        where: dict[str, Any] = {}
        if memory[_CHANNEL]:
            where["bssid"] = bytes(memory[_BSSID:_ADDRESSES])
            # Only the Pico W's driver, which is the one with `deinit`, takes a channel.
            if hasattr(wlan, "deinit"):
                where["channel"] = memory[_CHANNEL]
        chosen = networks[memory[_NETWORK]]
        self._ssid = chosen["ssid"]
        wlan.connect(self._ssid, chosen["password"], **where)

    def _choose(self, networks: "Any", found: "list[Any]") -> None:
        """Remember the strongest access point of the network whose turn it is, or of the other."""
        memory = self.memory
        memory[_CHANNEL] = 0
        for number in (memory[_NETWORK], memory[_NETWORK] ^ 1):
            ssid = networks[number]["ssid"].encode()
            if heard := [(each[3], each[2], each[1]) for each in found if each[0] == ssid]:
                _, memory[_CHANNEL], memory[_BSSID:_ADDRESSES] = max(heard)
                memory[_NETWORK] = number
                return
            if networks[number].get("hidden"):
                memory[_NETWORK] = number
                return

"""The way to a broker over Wi-Fi. The radio is off until a connection is asked for."""

from bide_node.limits import const

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from bide_node.port.mqtt import Broker, Connection

_JOIN_MS = const(15_000)
# A broker's address may change, but a DNS look-up blocks, so most connections reuse the last one.
_CONNECTIONS_PER_LOOKUP = const(8)


class Wifi:
    """Joins the network, looks the broker up, and connects to it."""

    def __init__(self, settings: "dict[str, Any]") -> None:
        self._settings = settings
        self._wlan: Any = None
        self._broker: Broker | None = None
        self._give_up_ms = self._connections = 0

    def connect(self, name: str, now_ms: int) -> "Connection | None":
        broker = self.join(now_ms)
        if not broker:
            return None
        self._connections += 1
        if self._connections % _CONNECTIONS_PER_LOOKUP == 0:
            self._broker = None
        return broker.connect(name, now_ms)

    def join(self, now_ms: int) -> "Broker | None":
        """Give the broker, or None while still joining. Only the DNS look-up ever blocks."""
        # Imported here, since most wakes from deep sleep do not use the radio.
        import network

        from bide_node.port import mqtt

        settings = self._settings
        wlan = self._wlan = self._wlan or network.WLAN(network.STA_IF)
        if not wlan.isconnected():
            if not self._give_up_ms:
                self._give_up_ms = now_ms + _JOIN_MS
                self._broker = None
                wlan.active(True)
                wlan.connect(settings["wifi"]["ssid"], settings["wifi"]["password"])
            elif now_ms >= self._give_up_ms:
                status = wlan.status()
                self.off()
                raise OSError(f"cannot join Wi-Fi (status {status}); check ssid and password")
            return None
        self._give_up_ms = 0
        if not self._broker:
            broker = mqtt.Broker(**settings["broker"])
            if "tls" in settings:
                from bide_node.port.tls import wrapper

                broker.secure = wrapper(**settings["tls"])
            self._broker = broker
        return self._broker

    def off(self) -> None:
        wlan, self._wlan, self._give_up_ms = self._wlan, None, 0
        if wlan:
            wlan.active(False)
            # A Pico W's radio draws power until it is deinitialised.
            if hasattr(wlan, "deinit"):
                wlan.deinit()

"""Network addresses in the configuration: `listen` values and brokers' URLs."""

from ipaddress import ip_address
from typing import NamedTuple
from urllib.parse import urlsplit

_DEFAULT_PORTS = {"mqtt": 1883, "mqtts": 8883}


class Address(NamedTuple):
    host: str
    port: int

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    @property
    def is_loopback(self) -> bool:
        try:
            return ip_address(self.host).is_loopback
        except ValueError:
            return self.host == "localhost"

    @property
    def from_here(self) -> "Address":
        """The address at which this machine can reach a server that listens on this one."""
        return Address({"0.0.0.0": "127.0.0.1", "::": "::1"}.get(self.host, self.host), self.port)


def parse_listen(text: str) -> Address:
    try:
        parts = urlsplit("//" + text)
        if parts.hostname and parts.port is not None and not parts.path and not parts.username:
            return Address(parts.hostname, parts.port)
    except ValueError:
        pass
    raise ValueError(f"listen: expected a host and a port, like '127.0.0.1:8080', got {text!r}")


def parse_broker_url(url: str) -> Address:
    try:
        parts = urlsplit(url)
        if parts.scheme in _DEFAULT_PORTS and parts.hostname and parts.path in ("", "/"):
            return Address(parts.hostname, parts.port or _DEFAULT_PORTS[parts.scheme])
    except ValueError:
        pass
    # The message leaves out the URL, which may hold a password.
    raise ValueError("url: expected one like 'mqtt://127.0.0.1:1883', or mqtts:// for TLS")

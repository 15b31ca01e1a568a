"""A node's TOML file. The firmware trusts its settings, so every mistake has to be caught here."""

import re
from pathlib import Path
from typing import Annotated, Any, get_args

from msgspec import Meta, Struct

from bide.config.broker import BrokerConfig
from bide.core.times import table_duration
from bide.service.broker.logins import check_node_name
from bide_node.camera.settings import complete
from bide_node.limits import MAX_EVERY_MS
from bide_node.traits import encode_traits
from bide_tools.flash.profiles import Sleep

USUAL_FILE = Path("node.toml")
_MAX_SSID_BYTES = 32
_USUAL_EVERY = "30s"
# Waking takes about a second, and a faster node would never get to sleep.
LEAST_SLEEPING_EVERY_MS = 1000
_LEAST_RADIO_MS = 1000


class Network(Struct, frozen=True):
    ssid: str
    password: str = ""
    hidden: bool = False

    def __post_init__(self) -> None:
        if not 0 < len(self.ssid.encode()) <= _MAX_SSID_BYTES:
            raise ValueError(f"ssid: a network's name has 1 to {_MAX_SSID_BYTES} bytes")
        is_key = re.fullmatch("[0-9a-fA-F]{64}", self.password)
        if self.password and not is_key and not 8 <= len(self.password.encode()) <= 63:
            raise ValueError("password: WPA takes 8 to 63 characters; an open network has none")

    @property
    def settings(self) -> dict[str, Any]:
        hidden = {"hidden": True} if self.hidden else {}
        return {"ssid": self.ssid, "password": self.password, **hidden}


class Wifi(Network, frozen=True):
    """The first network, a second one to fall back on, and how long the router lends an address."""

    fallback: Network | None = None
    lease: str | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self._lease_settings()

    @property
    def settings(self) -> dict[str, Any]:
        fallback = {"fallback": self.fallback.settings} if self.fallback else {}
        return super().settings | fallback | self._lease_settings()

    def _lease_settings(self) -> dict[str, int]:
        return {} if self.lease is None else {"lease_ms": table_duration("lease", self.lease)}


class Broker(Struct, frozen=True):
    """Where the broker is as the node sees it, and either a login or the gateway that gives one."""

    url: str
    gateway: str | None = None
    username: str | None = None
    password: str | None = None
    ca_file: str | None = None
    ntp_host: str = ""

    def __post_init__(self) -> None:
        address = self.config.address
        if ":" in address.host or address.host == "0.0.0.0":
            raise ValueError("url: a node needs the broker's name, or its IPv4 address")
        if self.gateway is not None and self.config.credentials:
            raise ValueError("gateway gives the node its own login; leave out the username")
        if self.config.uses_tls and not (self.ca_file or self.gateway):
            raise ValueError(
                "mqtts:// needs ca_file or gateway, since a board has no root certificates"
            )
        if self.ntp_host and not self.config.uses_tls:
            raise ValueError("ntp_host is only for the dates of certificates, with mqtts://")

    @property
    def config(self) -> BrokerConfig:
        return BrokerConfig(
            self.url, username=self.username, password=self.password, ca_file=self.ca_file
        )


class Serial(Struct, frozen=True):
    tx: int
    rx: int
    uart: int = 1
    baud: Annotated[int, Meta(ge=300, le=5_000_000)] = 115_200


class NodeFile(Struct, frozen=True):
    """The top-level keys and tables of a node's file."""

    name: str
    every: str | None = None
    sleep: object = "none"
    radio_budget: str | None = None
    spill: bool = True
    watchdog: bool = True
    frozen: bool = False
    wifi: Wifi | None = None
    broker: Broker | None = None
    serial: Serial | None = None
    # Their keys depend on the driver, so `sensor_settings` checks them.
    sensors: tuple[dict[str, Any], ...] = ()
    camera: dict[str, Any] | None = None
    traits: dict[str, str | int | float] = {}

    def __post_init__(self) -> None:
        check_node_name(self.name)
        encode_traits(self.traits)
        if self.sleep not in (*get_args(Sleep), "auto"):
            raise ValueError("sleep: expected 'none', 'light', 'deep' or 'auto'")
        self._check_route()
        if self.camera is not None:
            self._check_camera(self.camera)
        elif not self.sensors:
            raise ValueError("a node needs a [[sensors]] table, or [camera]")
        if self.every_ms < LEAST_SLEEPING_EVERY_MS and self.sleep != "none":
            raise ValueError("every: a node that sleeps needs at least '1s'")
        if self.sleep != "none" and not self.spill:
            raise ValueError("spill: a node that sleeps needs it")
        budget = self.radio_budget
        if budget is not None and duration_ms("radio_budget", budget) < _LEAST_RADIO_MS:
            raise ValueError("radio_budget: no frame gets through in less than '1s'")

    @property
    def every_ms(self) -> int:
        return duration_ms("every", _USUAL_EVERY if self.every is None else self.every)

    @property
    def camera_settings(self) -> dict[str, Any]:
        return ({} if self.every is None else {"every_ms": self.every_ms}) | (self.camera or {})

    def _check_route(self) -> None:
        if self.serial and (self.broker or self.wifi):
            raise ValueError("a node with [serial] has no use for [wifi] or [broker]")
        if not self.serial and not (self.broker and self.wifi):
            raise ValueError("a node needs both [wifi] and [broker], or else [serial]")

    def _check_camera(self, camera: dict[str, Any]) -> None:
        if self.sensors or self.serial or self.traits or self.sleep != "none":
            raise ValueError("a node with [camera] cannot have sensors, serial, traits or sleep")
        if self.every is not None and "every_ms" in camera:
            raise ValueError("give either every or camera.every_ms")
        complete(self.camera_settings)


def duration_ms(key: str, text: str) -> int:
    length_ms = table_duration(key, text)
    if length_ms > MAX_EVERY_MS:
        raise ValueError(f"{key}: it can be a day at most")
    return length_ms

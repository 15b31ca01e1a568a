"""The [broker] table of the configuration."""

import re
from pathlib import Path
from typing import Self
from urllib.parse import unquote, urlsplit

from msgspec import Struct
from msgspec.structs import replace

from bide.config.addresses import Address, parse_broker_url, parse_listen

# On Bide's own broker, usernames with this prefix belong to nodes.
NODE_USER_PREFIX = "node/"
_FILE_KEYS = ("ca_file", "certificate_file", "key_file")


class BrokerConfig(Struct, frozen=True):
    """With no `url`, Bide runs a Mosquitto of its own on `listen`, and on `tls_listen` with TLS."""

    url: str | None = None
    listen: str = "127.0.0.1:1883"
    username: str | None = None
    password: str | None = None
    # The authority that signed the certificate at `url`, if the system does not trust it.
    ca_file: str | None = None
    tls_listen: str | None = None
    # Without these two, Bide makes a certificate for `tls_listen`.
    certificate_file: str | None = None
    key_file: str | None = None

    def __post_init__(self) -> None:
        addresses = [each for each in (self.address, self.tls_address) if each]
        if self.password and not self.credentials:
            raise ValueError("a password needs a username")
        if self.ca_file and not self.uses_tls:
            raise ValueError("ca_file is for a url that starts with mqtts://")
        if (self.certificate_file is None) != (self.key_file is None):
            raise ValueError("certificate_file and key_file go together")
        if self.certificate_file is not None and not self.tls_listen:
            raise ValueError("certificate_file needs tls_listen, such as '0.0.0.0:8883'")
        if self.url is None:
            self._check_own_broker(addresses)
        elif self.tls_listen:
            raise ValueError("tls_listen is for the broker that Bide runs; leave out url")

    def __repr__(self) -> str:
        return f"<BrokerConfig for {self.address}>"

    @property
    def address(self) -> Address:
        return parse_listen(self.listen) if self.url is None else parse_broker_url(self.url)

    @property
    def tls_address(self) -> Address | None:
        try:
            return None if self.tls_listen is None else parse_listen(self.tls_listen)
        except ValueError as error:
            raise ValueError(f"tls_{error}") from None

    @property
    def uses_tls(self) -> bool:
        return urlsplit(self.url or "").scheme == "mqtts"

    @property
    def credentials(self) -> tuple[str, str] | None:
        parts = urlsplit(self.url or "")
        username = self.username or unquote(parts.username or "")
        return (username, self.password or unquote(parts.password or "")) if username else None

    def within(self, folder: Path) -> Self:
        """A copy whose relative paths are resolved against this folder."""
        files = {key: file for key in _FILE_KEYS if (file := getattr(self, key)) is not None}
        return replace(
            self, **{key: str(folder / Path(file).expanduser()) for key, file in files.items()}
        )

    def _check_own_broker(self, addresses: list[Address]) -> None:
        if not (self.username and self.password):
            if not all(each.is_loopback for each in addresses):
                raise ValueError(
                    "a broker that listens beyond loopback needs a username and a password"
                )
            if self.username:
                raise ValueError("a username needs a password")
        elif not re.fullmatch(r"[^:\s#][^:\s]*", self.username):
            raise ValueError("username: Mosquitto allows no colon or space in it, or # first")
        elif self.username.startswith(NODE_USER_PREFIX):
            raise ValueError(f"username: those that start with {NODE_USER_PREFIX} are for nodes")
        if self.tls_address == self.address and self.address.port:
            raise ValueError("listen and tls_listen need different ports")

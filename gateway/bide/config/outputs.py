"""The [outputs] tables. Error messages never repeat a value: it may be secret."""

import re
from typing import Annotated, Literal
from urllib.parse import urlsplit

from msgspec import Meta, Struct, field

from bide.config.addresses import Address

_HEADER_NAME = re.compile(r"[A-Za-z0-9_-]+")
_HEADER_VALUE = re.compile(r"[ -~]*")
_MAILBOX = re.compile(
    r"[\w!#$%&'*+/=?^`{|}~-]+(\.[\w!#$%&'*+/=?^`{|}~-]+)*@[\w-]+(\.[\w-]+)*", re.A
)
_SMTP_PORTS = {"starttls": 587, "tls": 465, "none": 25}


class HomeAssistantConfig(Struct, frozen=True):
    discovery_prefix: str = "homeassistant"
    status_topic: str = "homeassistant/status"

    def __post_init__(self) -> None:
        for key in self.__struct_fields__:
            topic: str = getattr(self, key)
            if not (re.fullmatch(r"[^+#]{0,200}[^+#/]", topic) and topic.isprintable()):
                raise ValueError(f"{key}: expected a topic with no + or #, and no / at its end")


class InfluxConfig(Struct, frozen=True):
    """A `bucket` picks version 2 of the write API, and a `database` version 1."""

    url: str
    bucket: str | None = None
    org: str | None = None
    token: str | None = None
    database: str | None = None
    retention_policy: str | None = None
    username: str | None = None
    password: str | None = None

    def __post_init__(self) -> None:
        _check_url(self.url, "http://127.0.0.1:8086")
        parts = urlsplit(self.url)
        if parts.query or parts.path.rstrip("/").endswith("/write"):
            raise ValueError("url: give the server's address alone; Bide adds the write endpoint")
        if bool(self.bucket) == bool(self.database):
            raise ValueError("give either a bucket (InfluxDB 2 and 3) or a database (InfluxDB 1)")
        if self.org and self.database:
            raise ValueError("org goes with a bucket, not with a database")
        if self.retention_policy and self.bucket:
            raise ValueError("retention_policy goes with a database, not with a bucket")
        if bool(self.username) != bool(self.password) or (self.token and self.username):
            raise ValueError("give either a token, or a username and a password")
        if not _HEADER_VALUE.fullmatch(self.token or ""):
            raise ValueError("token: expected one line of ASCII")


class WebhookConfig(Struct, frozen=True):
    url: str
    # Names of queries. None means every rule.
    rules: tuple[str, ...] | None = None
    headers: dict[str, str] = {}
    picture: bool = False

    def __post_init__(self) -> None:
        _check_url(self.url, "https://example.org/hook")
        for name, value in self.headers.items():
            if not _HEADER_NAME.fullmatch(name):
                raise ValueError("headers: a name may have only letters, digits, - and _")
            if not _HEADER_VALUE.fullmatch(value):
                raise ValueError(f"headers.{name}: expected one line of ASCII")


class EmailConfig(Struct, frozen=True):
    host: str
    sender: str = field(name="from")
    to: tuple[str, ...]
    security: Literal["starttls", "tls", "none"] = "starttls"
    port: Annotated[int, Meta(ge=1, le=65535)] | None = None
    username: str | None = None
    password: str | None = None
    # Certificates to trust in place of the system's. Relative to the store's folder.
    ca_file: str | None = None
    # Names of queries. None means every rule.
    rules: tuple[str, ...] | None = None
    picture: bool = True

    def __post_init__(self) -> None:
        if not re.fullmatch(
            r"([\w-]{1,63}\.)*[\w-]{1,63}|(?=.*:.*:)[\da-fA-F:.]+", self.host, re.A
        ):
            raise ValueError("host: expected a name like 'smtp.example.org', with no port")
        if not self.to:
            raise ValueError("to: list at least one address")
        for key, mailbox in (("from", self.sender), *(("to", each) for each in self.to)):
            if not _MAILBOX.fullmatch(mailbox):
                raise ValueError(f"{key}: expected a bare address in ASCII, like 'me@example.org'")
        if bool(self.username) != bool(self.password):
            raise ValueError("give both a username and a password, or neither")
        if not _HEADER_VALUE.fullmatch(f"{self.username}{self.password}"):
            raise ValueError("the username and the password must each be one line of ASCII")
        if self.security == "none" and self.ca_file:
            raise ValueError("ca_file goes with security = 'starttls' or 'tls'")
        if self.security == "none" and self.password and not self.address.is_loopback:
            raise ValueError("security = 'none' would send the password in the clear")
        if self.security != "tls" and self.port == _SMTP_PORTS["tls"]:
            raise ValueError("port 465 needs security = 'tls'")

    @property
    def address(self) -> Address:
        return Address(self.host, self.port or _SMTP_PORTS[self.security])


class OutputsConfig(Struct, frozen=True):
    """The register of outputs. Each field is a table, and names a module in service/outputs."""

    homeassistant: HomeAssistantConfig | None = None
    influx: InfluxConfig | None = None
    webhooks: tuple[WebhookConfig, ...] = ()
    email: EmailConfig | None = None

    def __post_init__(self) -> None:
        if len({each.url for each in self.webhooks}) < len(self.webhooks):
            raise ValueError("two webhooks have the same url; list their rules in one")


def _check_url(url: str, example: str) -> None:
    if not re.fullmatch(r"[!-~]*", url):
        raise ValueError("url: percent-encode its spaces, and whatever is not ASCII")
    try:
        parts = urlsplit(url)
        host = (parts.hostname or "").encode("idna")
        if parts.scheme in ("http", "https") and host and parts.port != 0:
            return
    except ValueError:
        pass
    raise ValueError(f"url: expected one like {example!r}")

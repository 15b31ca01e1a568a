"""The [outputs] tables. Error messages never repeat a value: it may be secret."""

import re
from typing import Annotated, Literal
from urllib.parse import urlsplit

from msgspec import Meta, Struct, field

from bide.config.addresses import Address
from bide.core.templates import BodyFormat, Markup, check_template
from bide.core.times import table_duration

_HEADER_NAME = re.compile(r"[A-Za-z0-9_-]+")
_HEADER_VALUE = re.compile(r"[ -~]*")
_MAILBOX = re.compile(
    r"[\w!#$%&'*+/=?^`{|}~-]+(\.[\w!#$%&'*+/=?^`{|}~-]+)*@[\w-]+(\.[\w-]+)*", re.A
)
_SMTP_PORTS = {"starttls": 587, "tls": 465, "none": 25}


class HomeAssistantConfig(Struct, frozen=True):
    discovery_prefix: str = "homeassistant"
    status_topic: str = "homeassistant/status"
    # Whether cameras' pictures are published too.
    cameras: bool = False

    def __post_init__(self) -> None:
        for key in ("discovery_prefix", "status_topic"):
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
    readings: bool = False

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


class NotifierConfig(Struct, frozen=True, kw_only=True):
    """The keys of every output that tells people about alarms."""

    # None means for health alarms only.
    all_clears: bool | None = None
    reminders: bool = False
    # None means unless the output names its `rules`.
    health: bool | None = None
    # The least time between two messages about the same alarm.
    min_interval: str | None = None
    template: str | None = None

    def __post_init__(self) -> None:
        _duration_ms("min_interval", self.min_interval)
        check_template("template", self.template or "")

    @property
    def min_interval_ms(self) -> int:
        return _duration_ms("min_interval", self.min_interval)


class WebhookConfig(NotifierConfig, frozen=True):
    url: str
    # Names of queries. None means every rule.
    rules: tuple[str, ...] | None = None
    headers: dict[str, str] = {}
    picture: bool = False
    format: BodyFormat = "json"
    markup: Markup = "none"

    def __post_init__(self) -> None:
        super().__post_init__()
        _check_url(self.url, "https://example.org/hook")
        _check_headers(self.headers)
        if self.template is None:
            if (self.format, self.markup) != ("json", "none"):
                raise ValueError("format and markup describe a template; add one")
            return
        if self.picture:
            raise ValueError("a template has no place for a picture; leave out one of them")
        if "$" in urlsplit(self.url).netloc:
            raise ValueError("url: with a template, a $ may stand only in its path and query")
        check_template("template", self.template, self.format)
        secrets = {"url": self.url} | {f"headers.{key}": each for key, each in self.headers.items()}
        for key, text in secrets.items():
            try:
                check_template(key, text)
            except ValueError:
                raise ValueError(f"{key}: a $ must start a known name; write $$ for a $") from None


class EmailConfig(NotifierConfig, frozen=True):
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
    subject: str = "[Bide] $title"
    markup: Literal["none", "html"] = "none"

    def __post_init__(self) -> None:
        super().__post_init__()
        _check_title("subject", self.subject)
        self._check_addresses()
        self._check_login()
        if self.markup != "none" and self.template is None:
            raise ValueError("markup describes a template; add one")

    def _check_addresses(self) -> None:
        if not re.fullmatch(
            r"([\w-]{1,63}\.)*[\w-]{1,63}|(?=.*:.*:)[\da-fA-F:.]+", self.host, re.A
        ):
            raise ValueError("host: expected a name like 'smtp.example.org', with no port")
        if not self.to:
            raise ValueError("to: list at least one address")
        for key, mailbox in (("from", self.sender), *(("to", each) for each in self.to)):
            if not _MAILBOX.fullmatch(mailbox):
                raise ValueError(f"{key}: expected a bare address in ASCII, like 'me@example.org'")

    def _check_login(self) -> None:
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


class AppriseConfig(NotifierConfig, frozen=True, kw_only=True):
    url: str
    # Names of queries. None means every rule.
    rules: tuple[str, ...] | None = None
    picture: bool = False
    title: str = "$title"
    all_clears: bool | None = True
    reminders: bool = True
    health: bool | None = True

    def __post_init__(self) -> None:
        super().__post_init__()
        _check_title("title", self.title)
        if not re.fullmatch(r"\w{2,32}://\S+", self.url):
            raise ValueError("url: expected one Apprise URL, like 'ntfys://ntfy.sh/my-topic'")


class SwitchConfig(Struct, frozen=True):
    """A relay that follows a rule. With no `on_unknown`, an unknown rule leaves it as it is."""

    rule: str
    topic: str
    on_true: str
    on_false: str
    on_unknown: str | None = None
    # Under GROUP BY source, the one source to follow.
    source: str | None = None
    min_interval: str | None = None
    repeat: str | None = None
    retain: bool = False

    def __post_init__(self) -> None:
        if not (re.fullmatch(r"[^+#$][^+#]{0,999}", self.topic) and self.topic.isprintable()):
            raise ValueError("topic: expected one like 'cmnd/fan/POWER', with no + or #")
        if self.on_true == self.on_false:
            raise ValueError("on_true and on_false are the same, so it would never switch")
        _duration_ms("min_interval", self.min_interval)
        _duration_ms("repeat", self.repeat)

    @property
    def min_interval_ms(self) -> int:
        return _duration_ms("min_interval", self.min_interval)

    @property
    def repeat_ms(self) -> int:
        return _duration_ms("repeat", self.repeat)


class HeartbeatConfig(Struct, frozen=True):
    url: str
    every: str = "1m"
    headers: dict[str, str] = {}

    def __post_init__(self) -> None:
        _check_url(self.url, "https://example.org/ping")
        _check_headers(self.headers)
        _duration_ms("every", self.every)

    @property
    def every_ms(self) -> int:
        return _duration_ms("every", self.every)


class OutputsConfig(Struct, frozen=True):
    """The register of outputs. Each field is a table, and names a module in service/outputs."""

    homeassistant: HomeAssistantConfig | None = None
    influx: InfluxConfig | None = None
    webhooks: tuple[WebhookConfig, ...] = ()
    email: EmailConfig | None = None
    apprise: tuple[AppriseConfig, ...] = ()
    mqtt: tuple[SwitchConfig, ...] = ()
    heartbeat: HeartbeatConfig | None = None

    def __post_init__(self) -> None:
        if len({each.url for each in self.webhooks}) < len(self.webhooks):
            raise ValueError("two webhooks have the same url; list their rules in one")
        if len({each.url for each in self.apprise}) < len(self.apprise):
            raise ValueError("two apprise tables have the same url; list their rules in one")
        if len({each.topic for each in self.mqtt}) < len(self.mqtt):
            raise ValueError("two mqtt tables have the same topic; join their rules with OR")


def _duration_ms(key: str, text: str | None) -> int:
    return 0 if text is None else table_duration(key, text)


def _check_title(key: str, template: str) -> None:
    check_template(key, template)
    if not template.isprintable():
        raise ValueError(f"{key}: expected one line")


def _check_headers(headers: dict[str, str]) -> None:
    for name, value in headers.items():
        if not _HEADER_NAME.fullmatch(name):
            raise ValueError("headers: a name may have only letters, digits, - and _")
        if not _HEADER_VALUE.fullmatch(value):
            raise ValueError(f"headers.{name}: expected one line of ASCII")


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

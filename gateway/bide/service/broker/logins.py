"""Each node's own login to the gateway's broker, and the topics that it may use."""

import secrets
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal
from urllib.parse import quote

import msgspec

from bide.config.broker import NODE_USER_PREFIX
from bide.errors import UsageError
from bide.forwarding import messages
from bide.forwarding.messages import check_site_name
from bide.service.secret_files import locked, read_secret, write_secret
from bide_node.limits import MAX_TEXT_BYTES
from bide_node.wire import DOWN_TOPIC, UP_TOPIC

_CAMERA_UP_TOPIC = "bide/camera/up/"
_CAMERA_DOWN_TOPIC = "bide/camera/down/"
_PASSWORD_BYTES = 18
# This suffix marks a site's login. A node's name cannot contain it.
_SITE_SUFFIX = "/#"


def check_node_name(name: str) -> None:
    """The name must be safe at the end of a topic, and of a line in the broker's ACL file."""
    fits = 0 < len(name.encode()) <= MAX_TEXT_BYTES and name.isprintable()
    if not fits or name != name.strip() or "+" in name or "#" in name:
        raise ValueError(
            f"{name[:80]!r} cannot name a node: use 1 to {MAX_TEXT_BYTES} bytes, "
            "with no + or #, and no space at either end"
        )


def topics_of(name: str, camera: bool) -> tuple[str, str]:
    """The topic on which a node or site publishes, and the one on which it is answered."""
    if (site := name.removesuffix(_SITE_SUFFIX)) != name:
        return messages.UP_TOPIC + site, messages.DOWN_TOPIC + site
    up, down = (_CAMERA_UP_TOPIC, _CAMERA_DOWN_TOPIC) if camera else (UP_TOPIC, DOWN_TOPIC)
    return up + name, down + name


class Login(msgspec.Struct, frozen=True):
    name: str
    password: str
    camera: bool = False

    def __post_init__(self) -> None:
        if self.is_site:
            check_site_name(self.name.removesuffix(_SITE_SUFFIX))
        else:
            check_node_name(self.name)
        if not self.password:
            raise ValueError("a password is empty")

    @property
    def is_site(self) -> bool:
        return self.name.endswith(_SITE_SUFFIX)

    @property
    def username(self) -> str:
        if self.is_site:
            return "site/" + quote(self.name.removesuffix(_SITE_SUFFIX))
        return NODE_USER_PREFIX + quote(self.name)


class _Stored(msgspec.Struct):
    version: Literal[1]
    nodes: list[Login]


class Logins:
    """The logins file beside the store. `bide flash` writes it, and the gateway watches it.

    It holds the passwords themselves, so that a node keeps its own when it is flashed again.
    """

    def __init__(self, store: str) -> None:
        self.path = Path(store).with_suffix(".logins.json")

    def stamp(self) -> object:
        """A value that changes whenever the file does."""
        try:
            status = self.path.stat()
        except OSError:
            return None
        return status.st_ino, status.st_ctime_ns, status.st_size

    def read(self) -> dict[str, Login]:
        stored = read_secret(self.path, _Stored)
        return {login.name: login for login in stored.nodes} if stored else {}

    def grant(
        self, name: str, camera: bool = False, register: Callable[[Login], object] = id
    ) -> Login:
        """Add a login, or return the existing one with its password unchanged.

        `register` tells a broker that does not read this file. If it raises, nothing is kept.
        """
        with self._editing() as logins:
            known = logins.get(name)
            password = known.password if known else secrets.token_urlsafe(_PASSWORD_BYTES)
            logins[name] = Login(name, password, camera)
            register(logins[name])
        return logins[name]

    def grant_site(self, site: str) -> Login:
        return self.grant(site + _SITE_SUFFIX)

    def revoke_site(self, site: str) -> None:
        self.revoke(site + _SITE_SUFFIX)

    def revoke(self, name: str) -> None:
        with self._editing() as logins:
            if logins.pop(name, None) is None:
                site = name.removesuffix(_SITE_SUFFIX)
                whom = repr(name) if site == name else f"the site {site!r}"
                raise UsageError(f"{self.path} has no login for {whom}")

    @contextmanager
    def _editing(self) -> Iterator[dict[str, Login]]:
        try:
            with locked(self.path.parent):
                before = self.read()
                logins = before.copy()
                yield logins
                if logins != before:
                    encoded = msgspec.json.encode(_Stored(1, list(logins.values())))
                    write_secret(self.path, msgspec.json.format(encoded) + b"\n")
        except OSError as error:
            raise UsageError(
                f"cannot write {self.path}: {error.strerror}; run this as the gateway's user"
            ) from None

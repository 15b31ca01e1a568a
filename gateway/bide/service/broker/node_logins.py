"""Grants and revokes a node's login, at whichever broker the gateway uses."""

from bide.config import Config
from bide.service.broker.logins import Logins


class NodeLogins:
    def __init__(self, gateway: Config) -> None:
        self._file = Logins(gateway.store.path)

    def revoke_if_granted(self, name: str) -> bool:
        if is_granted := name in self._file.read():
            self._file.revoke(name)
        return is_granted

"""How a node connects to its broker: its login, and the one certificate that it trusts."""

import os
import re
import ssl
import time
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from msgspec.structs import replace

from bide.config import Config, load_config
from bide.config.addresses import Address
from bide.config.broker import BrokerConfig
from bide.config.validation import load_toml
from bide.errors import UsageError
from bide.service.broker import dynamic_security
from bide.service.broker.logins import Login, Logins
from bide.service.tls import OWN_NAME, client_context, own_certificate
from bide_tools.flash.node_file import Broker, NodeFile

# In the folder of the node's code.
CA_PATH = "ca.der"
_DAY_SECONDS = 86_400
_CERTIFICATE = re.compile(f"{ssl.PEM_HEADER}.*?{ssl.PEM_FOOTER}", re.DOTALL)


class BrokerAccess(NamedTuple):
    """All that a node needs to reach its broker, and that this machine needs to test its login."""

    address: Address
    # The firmware's "broker" and "tls" settings, and the files that they name.
    settings: dict[str, Any]
    files: dict[str, bytes]
    # How this machine reaches the same broker with the same login.
    from_here: BrokerConfig
    # Whether the login was made for this node. A running gateway takes a moment to accept it.
    is_granted: bool


def arrange_access(name: str, broker: Broker, folder: Path, camera: bool) -> BrokerAccess:
    """If [broker] names a `gateway`, this also creates the node's login there, unless it exists."""
    config = from_here = broker.config.within(folder)
    gateway = None if broker.gateway is None else _load_gateway(folder, broker.gateway)
    settings: dict[str, Any] = {}
    files = {}
    if gateway and gateway.broker.url is None:
        _check_listener(config, gateway.broker)
    if config.uses_tls:
        settings["tls"], files[CA_PATH] = _trust(config, gateway)
        settings["tls"] |= {"ca_file": CA_PATH, "ntp_host": broker.ntp_host}
    is_granted = bool(gateway and gateway.broker.credentials)
    if gateway and is_granted:
        login = Logins(gateway.store.path).grant(name, camera, partial(_register, gateway.broker))
        config = replace(config, username=login.username, password=login.password)
    username, password = config.credentials or ("", "")
    if gateway and gateway.broker.url is not None:
        url = f"{'mqtts' if gateway.broker.uses_tls else 'mqtt'}://{gateway.broker.address}"
        from_here = replace(gateway.broker, url=url, username=username, password=password)
    elif gateway:
        url = f"mqtt://{gateway.broker.address.from_here}"
        from_here = BrokerConfig(url, username=username, password=password)
    settings["broker"] = config.address._asdict() | {"username": username, "password": password}
    return BrokerAccess(config.address, settings, files, from_here, is_granted)


def revoke_login(path: Path) -> str:
    """Revoke the login of the node in this file, and return the node's name."""
    file = load_toml(path, NodeFile)
    if not file.broker or file.broker.gateway is None:
        raise UsageError(f"--revoke: {path} has no [broker] gateway that gave it a login")
    gateway = _load_gateway(path.parent, file.broker.gateway)
    logins = Logins(gateway.store.path)
    if gateway.broker.url is not None and (login := logins.read().get(file.name)):
        dynamic_security.carry_out(gateway.broker, dynamic_security.revoking(login))
    logins.revoke(file.name)
    return file.name


def _register(broker: BrokerConfig, login: Login) -> None:
    """Bide's own broker follows the file of logins, and any other must be told."""
    if broker.url is not None:
        dynamic_security.carry_out(broker, dynamic_security.granting(login))


def _load_gateway(folder: Path, file: str) -> Config:
    return load_config(folder / os.path.expanduser(file))


def _check_listener(node: BrokerConfig, gateway: BrokerConfig) -> None:
    key = "tls_listen" if node.uses_tls else "listen"
    listener = gateway.tls_address if node.uses_tls else gateway.address
    if listener is None:
        raise UsageError("url: mqtts:// needs tls_listen = '0.0.0.0:8883' in the gateway's file")
    if listener.port != node.address.port:
        raise UsageError(
            f"url: its port is {node.address.port}, but the gateway's {key} is {listener}"
        )
    if listener.is_loopback and not node.address.is_loopback:
        raise UsageError(
            f"url: the gateway's {key} is {listener}, which no board can reach; "
            f"set it to '0.0.0.0:{listener.port}', with a username and a password"
        )


def _trust(config: BrokerConfig, gateway: Config | None) -> tuple[dict[str, Any], bytes]:
    if config.ca_file:
        client_context(config.ca_file)
        # A board with no clock takes this for the date. It moves only once a day, so that
        # flashing again copies nothing.
        midnight = (int(time.time()) // _DAY_SECONDS + 1) * _DAY_SECONDS
        settings = {"server_name": config.address.host, "not_before_s": midnight}
        return settings, _only_certificate(Path(config.ca_file))
    if not gateway or gateway.broker.url or gateway.broker.certificate_file:
        raise UsageError("ca_file: name the authority that signed the gateway's certificate_file")
    certificate = _only_certificate(own_certificate(gateway.store.path))
    return {"server_name": OWN_NAME, "not_before_s": 0}, certificate


def _only_certificate(file: Path) -> bytes:
    """Give the file's certificate as DER, which every MicroPython reads. Any key is left out."""
    try:
        found = _CERTIFICATE.findall(file.read_text("ascii", "replace"))
    except OSError as error:
        raise UsageError(f"cannot read {file}: {error.strerror}") from None
    if len(found) != 1:
        raise UsageError(f"{file} holds {len(found)} certificates; a node takes one, the root's")
    return ssl.PEM_cert_to_DER_cert(found[0])

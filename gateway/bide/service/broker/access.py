"""Writes the password file and the ACL file for Bide's own Mosquitto."""

import base64
import hashlib
import secrets
from collections.abc import Iterable

from bide.service.broker.logins import Login, topics_of

# No wildcard matches a topic that starts with $, so the doctor's messages reach nobody else.
PROBE_TOPIC = "$bide/probe/"
# What mosquitto_passwd writes: PBKDF2 with SHA-512, which is scheme 7.
_SALT_BYTES = 12
_ROUNDS = 101


def password_file(credentials: tuple[str, str], nodes: Iterable[Login]) -> bytes:
    users = [credentials, *((node.username, node.password) for node in nodes)]
    return "".join(f"{username}:{_hashed(password)}\n" for username, password in users).encode()


def acl_file(username: str, nodes: Iterable[Login]) -> bytes:
    lines = [f"user {username}", "topic #", "topic read $SYS/#", f"topic {PROBE_TOPIC}#"]
    for node in nodes:
        lines.append(f"user {node.username}")
        for camera in (False, True) if node.camera else (False,):
            up, down = topics_of(node.name, camera)
            # `bide flash` listens for a node's first frame with that node's login.
            lines += [f"topic readwrite {up}", f"topic read {down}"]
    return "".join(line + "\n" for line in lines).encode()


def _hashed(password: str) -> str:
    salt = secrets.token_bytes(_SALT_BYTES)
    digest = hashlib.pbkdf2_hmac("sha512", password.encode(), salt, _ROUNDS)
    return f"$7${_ROUNDS}${base64.b64encode(salt).decode()}${base64.b64encode(digest).decode()}"

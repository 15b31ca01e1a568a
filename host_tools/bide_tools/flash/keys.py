"""Each node's key for updates, and what `bide node update` must remember to build it again."""

import hashlib
import hmac
import json
import os
import secrets
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import version as release_of
from pathlib import Path
from typing import Literal

import msgspec
from msgspec import Struct, field

from bide.service.secret_files import locked, read_secret, write_secret
from bide_node.limits import MAX_TRAITS
from bide_tools.flash.modules import FIRMWARE, own_sources
from bide_tools.flash.node import Node
from bide_tools.flash.node_file import NodeFile
from bide_tools.flash.profiles import Profile, load_profile, profile_names

KEYS_FILE = "node-keys.json"
# The firmware announces three traits of its own, of which the version is one.
MOST_TRAITS = MAX_TRAITS - 3
_KEY_BYTES = 32
_REMEMBERED_VERSIONS = 8
_DIGITS = 6


class Origin(Struct, frozen=True):
    """The node file from which a version was built."""

    # Relative to the keys' folder, so that the two can move together.
    path: str
    content: NodeFile


class NodeKey(Struct):
    key: bytes
    # A built-in profile's name, or the user's own profile.
    board: str | Profile
    # The last update's number. A node takes only a higher one.
    number: int = 0
    versions: dict[str, Origin] = field(default_factory=dict)

    @property
    def profile(self) -> Profile:
        return load_profile(self.board) if isinstance(self.board, str) else self.board

    def next_number(self) -> int:
        """Numbers follow the clock, so that they still rise if the keys come from a backup."""
        self.number = max(self.number + 1, int(time.time()))
        return self.number


class _Stored(Struct):
    version: Literal[1]
    nodes: dict[str, NodeKey]


class Keys:
    """The file of keys, which lies beside the nodes' files."""

    def __init__(self, path: Path) -> None:
        self.path = path

    def read(self) -> dict[str, NodeKey]:
        stored = read_secret(self.path, _Stored)
        return stored.nodes if stored else {}

    @contextmanager
    def editing(self) -> Iterator[dict[str, NodeKey]]:
        with locked(self.path.parent):
            nodes = self.read()
            yield nodes
            encoded = msgspec.json.format(msgspec.json.encode(_Stored(1, nodes)))
            write_secret(self.path, encoded + b"\n")

    def give_version(self, node: Node, path: Path, key: NodeKey, running: str = "") -> Node:
        """Add the version to a node's settings, and remember its file. `running` is never lost."""
        assert node.file
        version = _version_of(node, key.key)
        key.versions.pop(version, None)
        key.versions[version] = Origin(os.path.relpath(path, self.path.parent), node.file)
        for old in set(list(key.versions)[:-_REMEMBERED_VERSIONS]) - {running}:
            del key.versions[old]
        return node._replace(settings=node.settings | {"version": version})


def with_key(node: Node, path: Path) -> Node:
    """Make a node that is about to be flashed one that takes updates. It keeps any earlier key."""
    if len(node.settings.get("traits", ())) > MOST_TRAITS:
        return _without_key(node, f"it has more than {MOST_TRAITS} traits")
    keys = Keys(path.with_name(KEYS_FILE))
    board = next((each for each in profile_names() if load_profile(each) == node.board), node.board)
    try:
        with keys.editing() as nodes:
            if node.name not in nodes:
                nodes[node.name] = NodeKey(secrets.token_bytes(_KEY_BYTES), board)
            key = nodes[node.name]
            key.board = board
            versioned = keys.give_version(node, path, key)
    except OSError as error:
        return _without_key(node, f"{keys.path} cannot be written: {error.strerror}")
    watchdog_ms = node.board.limits.watchdog_ms
    flashed = {"key": key.key.hex(), "number": key.number, "watchdog_ms": watchdog_ms}
    return versioned._replace(key_file=json.dumps(flashed).encode())


def tell_of_key(node: Node, path: Path) -> None:
    if node.key_file:
        print(f"Its key for updates is in {path.with_name(KEYS_FILE)}. Keep that safe.", flush=True)


def _without_key(node: Node, reason: str) -> Node:
    print(f"{node.name} will take no updates, because {reason}.", file=sys.stderr)
    return node


def _version_of(node: Node, key: bytes) -> str:
    """The release, a hash of the firmware, and a hash of all that is the node's own.

    The last is keyed, or else the version would let anyone test guesses at the passwords.
    """
    firmware = b"".join(file.read_bytes() for file in sorted(FIRMWARE.glob("bide_node/**/*.py")))
    code = "frozen" if node.frozen else hashlib.sha256(firmware).hexdigest()[:_DIGITS]
    # This date moves every day, and is no reason for an update.
    settings = node.settings | {"tls": node.settings.get("tls", {}) | {"not_before_s": 0}}
    # Nor is it one that a file says 1.0 where the default is 1.
    settings = json.loads(msgspec.json.encode(settings), parse_int=float)
    drivers = {path: file.read_bytes() for path, file in own_sources(node.own_drivers).items()}
    files = sorted((drivers | (node.access.files if node.access else {})).items())
    own = hmac.digest(key, f"version {(settings, files, node.board.chip)}".encode(), "sha256")
    return f"{release_of('bide')}+{code}.{own.hex()[:_DIGITS]}"

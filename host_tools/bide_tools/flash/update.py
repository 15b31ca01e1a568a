"""Builds a node's update, and locks it with the node's key."""

import hashlib
import json
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from bide.config.validation import load_toml
from bide.errors import UsageError
from bide.service.updates import Firmware
from bide.service.web.shapes import MAX_UPDATE_PIECES, NewUpdate
from bide_node.update.messages import PIECE_BYTES, lock
from bide_tools.flash.bundle import PACKAGE_FOLDER, Bundle, build, warn_of_size
from bide_tools.flash.keys import KEYS_FILE, MOST_TRAITS, Keys, NodeKey
from bide_tools.flash.node import Node, node_of
from bide_tools.flash.node_file import NodeFile

_LIST_FILE = "files.json"


class Prepared(NamedTuple):
    """A node's new version, checked and ready to be compiled."""

    node: Node
    # Where its settings came from, in words.
    origin: str
    key: bytes
    number: int

    @property
    def version(self) -> str:
        return str(self.node.settings["version"])

    def build(self) -> NewUpdate:
        bundle = build(self.node, is_update=True)
        warn_of_size(self.node, bundle)
        return NewUpdate(self.version, locked_pieces(bundle, self.key, self.number))


def prepare(
    source: str, firmware: Firmware, keys: Keys, config: Path | None, is_shared: bool
) -> Prepared:
    """`is_shared` says that `config` serves several nodes, each under its own name."""
    name = firmware.board_name
    if firmware.version is None:
        raise UsageError(
            f"{source} has no key for updates, as with all that Bide 0.1.0 flashed. It needs one"
            " more `bide flash`, by cable. (A TelosB, or a node with a main.py of your own,"
            " takes no updates.)"
        )
    if (key := keys.read().get(name)) is None:
        raise UsageError(
            f"{keys.path} has no key for {name}. `bide flash` wrote it to {KEYS_FILE} beside the"
            " node's file: name that with --keys. If it is lost, flash the node again"
        )
    if config:
        path, file, origin = config, _given_file(config, name, is_shared), str(config)
    else:
        path, file, origin = _own_file(keys, key, name, firmware.version)
    if len(file.traits) > MOST_TRAITS:
        raise UsageError(f"{path}: a node that takes updates has at most {MOST_TRAITS} traits")
    node = node_of(file, path, key.profile)
    with keys.editing() as nodes:
        node = keys.give_version(node, path, nodes[name], firmware.version)
        return Prepared(node, origin, key.key, nodes[name].next_number())


def locked_pieces(bundle: Bundle, key: bytes, number: int) -> list[bytes]:
    """The offer, which describes a list of the files; then that list, and the files, in pieces."""
    folder = PACKAGE_FOLDER + "/"
    files = {path.removeprefix(folder): bundle[path] for path in bundle if path.startswith(folder)}
    listing = json.dumps([_describe(*each) for each in files.items()], ensure_ascii=False).encode()
    pieces = [json.dumps(_describe(_LIST_FILE, listing)).encode()]
    for content in (listing, *files.values()):
        pieces += [content[at : at + PIECE_BYTES] for at in range(0, len(content), PIECE_BYTES)]
    if len(pieces) > MAX_UPDATE_PIECES:
        raise UsageError(f"an update has at most {MAX_UPDATE_PIECES * PIECE_BYTES // 1024} KiB")
    return [lock(key, number, index, piece) for index, piece in enumerate(pieces)]


def _describe(name: str, content: bytes) -> tuple[str, int, str]:
    return name, len(content), hashlib.sha256(content).hexdigest()


def _given_file(path: Path, name: str, is_shared: bool) -> NodeFile:
    file = load_toml(path, NodeFile)
    if file.name != name and not is_shared:
        raise UsageError(
            f"{path} is the file of {file.name!r}, and this board is {name!r}. An update keeps a"
            " board's name; to give its source another, use `bide source rename`"
        )
    return replace(file, name=name)


def _own_file(keys: Keys, key: NodeKey, name: str, running: str) -> tuple[Path, NodeFile, str]:
    """The file that the running version came from, unless that has since gone to another node."""
    if (origin := key.versions.get(running)) is None:
        raise UsageError(
            f"{name} runs {running}, of which {keys.path} knows nothing. Give its file as --config"
        )
    path = keys.path.parent / origin.path
    if path.exists() and (file := load_toml(path, NodeFile)).name == name:
        return path, file, str(path)
    return path, origin.content, "its present settings"

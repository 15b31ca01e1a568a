"""Makes a board's files those of a bundle.

Changed files go beside the old ones, are verified, and only then take their place. So a board that
is unplugged meanwhile still runs its old node, and the next run goes on from what is there.
"""

import hashlib
from collections.abc import Callable, Iterable
from pathlib import PurePosixPath
from typing import NamedTuple

from bide.errors import BideError
from bide_tools.flash.bundle import (
    LEFT_BY_UPDATES,
    LIBRARY_FOLDER,
    MAIN,
    MARK,
    PACKAGE_FOLDER,
    Bundle,
)
from bide_tools.flash.device import Device
from bide_tools.flash.modules import FIRMWARE

_DRAFT = ".new"
_COMPACTION = FIRMWARE / "bide_node/port/compaction.py"
_TOOLS = """
import hashlib, os
def _kind(path):
    try:
        return os.stat(path)[0] & 0xC000
    except OSError:
        return 0
def _files(path):
    if _kind(path) != 0x4000:
        return [path] if _kind(path) else []
    return [file for name in os.listdir(path) for file in _files(path + "/" + name)]
def _digest(path):
    if _kind(path) == 0x8000:
        digest = hashlib.sha256()
        with open(path, "rb") as file:
            while chunk := file.read(512):
                digest.update(chunk)
        return digest.digest()
def _head(path, length):
    with open(path, "rb") as file:
        return file.read(length)
def _prune(folder):
    for name in os.listdir(folder):
        if _kind(folder + "/" + name) == 0x4000:
            _prune(folder + "/" + name)
    if not os.listdir(folder):
        os.rmdir(folder)
"""


class Changes(NamedTuple):
    """What a copy did to the board's files."""

    copied: list[str]
    removed: list[str]
    # The user's files that were in the way, and their new names.
    set_aside: dict[str, str]


def copy_changes(
    device: Device, bundle: Bundle, track: Callable[[list[str]], Iterable[str]] = iter
) -> Changes:
    device.run(_TOOLS)
    changed = _differing(device, bundle)
    drafts = {path + _DRAFT: bundle[path] for path in changed}
    folders = {str(each) for path in changed for each in PurePosixPath(path).parents[:-1]}
    device.run(f"for path in {sorted(folders)}:\n _kind(path) or os.mkdir(path)")
    unsent = _differing(device, drafts)
    for draft in track(unsent):
        device.write(draft, drafts[draft])
    _verify(device, drafts)
    ours = PACKAGE_FOLDER, LIBRARY_FOLDER, *LEFT_BY_UPDATES
    present = device.evaluate(f"[file for path in {ours} for file in _files(path)]")
    stale = sorted(set(present) - {*bundle, *drafts})
    aside = {MAIN: _free_name(device, MAIN)} if _has_own_main(device) else {}
    moves = [*aside.items(), *((path + _DRAFT, path) for path in changed)]
    device.run(
        f"for move in {moves}:\n os.rename(*move)\n"
        f"for path in {stale}:\n os.remove(path)\n"
        f"for path in {ours}:\n _kind(path) and _prune(path)"
    )
    _verify(device, {path: bundle[path] for path in changed})
    if changed:
        device.run(_COMPACTION.read_text("utf-8"))
        for prefix in ("", f"{PACKAGE_FOLDER}/"):
            device.run(f"compact({prefix!r})")
    return Changes([draft.removesuffix(_DRAFT) for draft in unsent], stale, aside)


def _differing(device: Device, files: Bundle) -> list[str]:
    digests = device.evaluate(f"[_digest(path) for path in {list(files)}]")
    return [
        path
        for (path, content), digest in zip(files.items(), digests, strict=True)
        if hashlib.sha256(content).digest() != digest
    ]


def _verify(device: Device, files: Bundle) -> None:
    if damaged := _differing(device, files):
        raise BideError(
            f"/{damaged[0]} reads back wrong from the board. Try another cable, and run this again"
        )


def _has_own_main(device: Device) -> bool:
    return bool(device.evaluate(f"_kind({MAIN!r}) and _head({MAIN!r}, {len(MARK)}) != {MARK!r}"))


def _free_name(device: Device, path: str) -> str:
    path += ".old"
    return _free_name(device, path) if device.evaluate(f"_kind({path!r})") else path

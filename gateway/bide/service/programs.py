"""Finds Mosquitto and MicroPython, or fetches them once from conda-forge into the user's cache."""

import asyncio
import ctypes
import fcntl
import logging
import os
import re
import shutil
import signal
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import IO

from platformdirs import user_cache_path

from bide.errors import BideError

log = logging.getLogger(__name__)

_FETCH_SECONDS = 180
_STOP_SECONDS = 5
_LEAST_MICROPYTHON = (1, 29)
_PR_SET_PDEATHSIG = 1


class ProgramUnavailableError(BideError):
    pass


def installed_mosquitto() -> str | None:
    # Debian puts it in sbin, which is not on a user's PATH.
    return shutil.which("mosquitto") or shutil.which("mosquitto", path="/usr/sbin:/usr/local/sbin")


def find_mosquitto() -> Path:
    return Path(installed_mosquitto() or fetch("mosquitto", "2.*", "sbin"))


def find_micropython() -> Path:
    if found := shutil.which("micropython"):
        banner = subprocess.run([found, "--version"], capture_output=True, text=True).stdout
        version = re.search(r"v(\d+)\.(\d+)", banner)
        if version and (int(version[1]), int(version[2])) >= _LEAST_MICROPYTHON:
            return Path(found)
    return fetch("micropython", "{}.{}.*".format(*_LEAST_MICROPYTHON), "bin")


def start_child(command: Sequence[str | Path], output: IO[bytes]) -> subprocess.Popen[bytes]:
    """Start a child that Ctrl-C does not reach. On Linux it ends when this process does."""
    prctl = ctypes.CDLL(None).prctl if sys.platform == "linux" else None
    return subprocess.Popen(
        command,
        stdin=subprocess.DEVNULL,
        stdout=output,
        stderr=output,
        start_new_session=True,
        preexec_fn=(lambda: prctl(_PR_SET_PDEATHSIG, signal.SIGTERM)) if prctl else None,
    )


def stop_child(child: subprocess.Popen[bytes]) -> None:
    child.terminate()
    try:
        child.wait(_STOP_SECONDS)
    except subprocess.TimeoutExpired:
        child.kill()
        child.wait()


def cache_folder() -> Path:
    return Path(os.environ.get("BIDE_CACHE") or user_cache_path("bide"))


def fetch(name: str, version: str, folder: str) -> Path:
    cache = cache_folder()
    prefix = cache / f"{name}-{version.removesuffix('.*')}"
    program, done = prefix / folder / name, prefix / "complete"
    if done.exists():
        return program
    try:
        cache.mkdir(parents=True, exist_ok=True)
        with (cache / "lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not done.exists():
                log.warning(
                    "%s is not installed; fetching it from conda-forge into %s", name, prefix
                )
                asyncio.run(asyncio.wait_for(_install(f"{name} {version}", prefix), _FETCH_SECONDS))
                done.touch()
    except Exception as error:  # rattler's errors share no base class.
        reason = str(error).partition("\n")[0] or "it took too long"
        raise ProgramUnavailableError(
            f"{name} is not installed, and could not be fetched from conda-forge: {reason}"
        ) from None
    return program


async def _install(spec: str, prefix: Path) -> None:
    from rattler import Gateway, VirtualPackage, install, solve

    downloads = prefix.parent / "downloads"
    records = await solve(
        ["conda-forge"],
        [spec],
        gateway=Gateway(cache_dir=downloads),
        virtual_packages=VirtualPackage.detect(),
    )
    await install(records, prefix, cache_dir=downloads, show_progress=False)

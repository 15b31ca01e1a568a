"""The files through which a board changes from one version to another.

Each version has a folder of its own, its slot, and main.py names the one that runs. littlefs
renames a file all at once, so after a power cut main.py and the record are each either old or new.
"""

import json
import os

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# `bide flash` writes the first.
SLOTS = "bide_code", "bide_code_b"
# Only `bide flash` writes this: the key, the last update's number, and the watchdog's time.
KEY_FILE = "bide_key.json"
# The latest authentic update: its number and slot, how its trial stands, and why it failed.
RECORD_FILE = "bide_update.json"
# A main.py that does not start with this is the user's, and is never overwritten.
MARK = "# Written by bide flash."
# A board compiles main.py at every wake-up from deep sleep, so it is as short as it can be.
START = "import bide_start\nbide_start.start()"


def main_text(slot: str, program: str = START) -> str:
    return f'{MARK}\nimport sys\nsys.path.insert(0, "{slot}")\n{program}\n'


def point_at(slot: str, program: str = START) -> None:
    _replace("main.py", main_text(slot, program))


def load(path: str) -> "Any":
    """Read a JSON file. One that is missing or damaged is empty."""
    try:
        with open(path) as file:
            return json.load(file)
    except (OSError, ValueError):
        return {}


def save_record(record: "dict[str, Any]") -> None:
    _replace(RECORD_FILE, json.dumps(record))


def abandon(record: "dict[str, Any]", reason: str) -> None:
    """Note why the update failed, and free its slot."""
    print("bide: the update failed:", reason)
    record["failure"] = reason
    try:
        save_record(record)
        remove(record["slot"])
    except OSError:
        # The flash is probably full.
        remove(record["slot"])
        save_record(record)


def remove(path: str) -> None:
    """Remove a file, or a folder with all that is in it, if it exists."""
    try:
        is_folder = os.stat(path)[0] & 0x4000
    except OSError:
        return
    for name in os.listdir(path) if is_folder else ():
        remove(f"{path}/{name}")
    (os.rmdir if is_folder else os.remove)(path)


def _replace(path: str, text: str) -> None:
    with open(path + ".new", "w") as file:
        file.write(text)
    os.rename(path + ".new", path)

"""Fetches pinned Debian packages with apt, without touching the machine's own lists or packages."""

import shutil
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path

from bide.service.programs import ProgramUnavailableError

_KEYRING = "/usr/share/keyrings/debian-archive-keyring.gpg"
_STEP_SECONDS = 1200


def run_step(
    *command: str | Path, cwd: Path | None = None, env: Mapping[str, str] | None = None
) -> str:
    """Run one step of a download or a build, and give what it printed."""
    try:
        return subprocess.run(
            command,
            cwd=cwd,
            env=env,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            check=True,
            timeout=_STEP_SECONDS,
        ).stdout
    except (OSError, subprocess.SubprocessError) as error:
        said = error.stderr if isinstance(error, subprocess.CalledProcessError) else str(error)
        last_lines = "\n".join(said.strip().splitlines()[-10:])
        raise ProgramUnavailableError(f"{command[0]} failed:\n{last_lines}") from None


class Archive:
    """Debian's archive, at the mirror that this machine uses. apt checks its signatures."""

    def __init__(self, folder: Path, release: str, architecture: str) -> None:
        self._folder = folder
        (folder / "lists" / "partial").mkdir(parents=True)
        source = f"[signed-by={_KEYRING}] {_mirror()} {release} main"
        (folder / "sources.list").write_text(f"deb {source}\ndeb-src {source}\n")
        (folder / "status").touch()
        options = {
            "Dir::Etc::SourceList": folder / "sources.list",
            "Dir::Etc::SourceParts": "-",
            "Dir::State::Lists": folder / "lists",
            "Dir::State::Status": folder / "status",
            "Dir::Cache": folder,
            "APT::Architecture": architecture,
            "APT::Architectures": architecture,
        }
        self._apt = ["apt-get", *(f"-o{key}={value}" for key, value in options.items())]
        run_step(*self._apt, "update", "--error-on=any")

    def unpack(self, packages: Sequence[str], root: Path) -> None:
        """Unpack binary packages under `root`. A name may end in `=version`."""
        for file in self._download("download", *packages):
            run_step("dpkg", "--extract", file, root)

    def unpack_source(self, package: str, folder: Path) -> None:
        """Unpack a source package's upstream files, without Debian's patches."""
        files = self._download("source", "--download-only", package)
        (upstream,) = (file for file in files if ".orig.tar." in file.name)
        folder.mkdir()
        run_step("tar", "--extract", "--strip-components=1", "--file", upstream, cwd=folder)

    def _download(self, *arguments: str) -> list[Path]:
        downloads = self._folder / "downloads"
        shutil.rmtree(downloads, ignore_errors=True)
        downloads.mkdir()
        run_step(*self._apt, *arguments, cwd=downloads)
        return sorted(downloads.iterdir())


def _mirror() -> str:
    wanted = "Origin: Debian", "Label: Debian"
    mirrors = run_step("apt-get", "indextargets", "--format", "$(REPO_URI)", *wanted).split()
    if not mirrors:
        raise ProgramUnavailableError("apt knows no Debian mirror; on Debian, run apt-get update")
    return mirrors[0]

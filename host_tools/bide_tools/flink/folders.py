"""Checks the folders before a job is submitted. A missing file would make it wait silently."""

from collections.abc import Sequence
from pathlib import Path

from bide.errors import UsageError
from bide.service.journal_files import files_in, read_file


def check_folders(folders: Sequence[Path], from_the_start: bool) -> None:
    sites: dict[str, Path] = {}
    for folder in folders:
        try:
            files = files_in(folder)
            others = set(folder.glob("[!._]*")) - set(files)
            first = read_file(files[0]) if files else None
        except OSError as error:
            raise UsageError(f"cannot read {folder}: {error.strerror}") from None
        if first is None:
            raise UsageError(f"{folder} has no journal files; `bide export --journal` writes them")
        if others:
            raise UsageError(f"{min(others)} is not a journal file, and Flink would read it")
        gaps = (number for number, path in enumerate(files, 1) if int(path.stem) != number)
        if from_the_start and (missing := next(gaps, None)):
            raise UsageError(f"{folder} lacks {missing:010}.json, on which all later files rest")
        if first.site in sites:
            raise UsageError(
                f"the sources of {sites[first.site]} and {folder} could not be told apart;"
                " export each with a --site of its own"
            )
        sites[first.site] = folder

"""`bide export --journal`, once or for as long as it is left running."""

import sys
from pathlib import Path

from bide.config import Config
from bide.core.times import parse_duration
from bide.errors import UsageError
from bide.forwarding.messages import check_site_name
from bide.service.journal_files import export_journal
from bide.service.running import stop_signal
from bide.service.store.reader import StoreReader


def export_files(config: Config, folder: Path, site: str | None, every: str | None) -> None:
    if site is None:
        site = config.forward.site if config.forward else ""
    try:
        if site:
            check_site_name(site)
    except ValueError as error:
        raise UsageError(f"--site: {error}") from None
    try:
        wait_ms = None if every is None else parse_duration(every)
    except UsageError as error:
        raise UsageError(f"--every: {error}") from None
    with stop_signal() as stop:
        while True:
            # The store is opened each time, since a reader sees it only as it was at one moment.
            with StoreReader.open(Path(config.store.path)) as store:
                written = export_journal(store, folder, site, config.settings(live=True))
            sys.stdout.writelines(f"{path}\n" for path in written)
            sys.stdout.flush()
            if wait_ms is None or stop.wait(wait_ms / 1000):
                return

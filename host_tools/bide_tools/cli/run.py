"""bide run"""

import logging
from pathlib import Path
from typing import Annotated

import typer

log = logging.getLogger("bide")


def run(config: Annotated[Path, typer.Argument(metavar="CONFIG", help="A TOML file.")]) -> None:
    """Run the gateway until it is stopped."""
    from bide.config import load_config
    from bide.service.running import open_service, stop_signal

    with stop_signal() as stop, open_service(load_config(config)) as service:
        log.info("the dashboard is at %s", service.url)
        if service.gateway.config.web.has_guessable_token:
            log.warning("other machines could guess [web] token; replace it with a long random one")
        while not stop.is_set():
            service.turn()
        service.turn()

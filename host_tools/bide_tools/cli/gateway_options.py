"""The options that say which running gateway to ask."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from bide_tools.client import ApiClient

USUAL_CONFIG = Path("bide.toml")

ConfigOption = Annotated[
    Path | None,
    typer.Option("--config", help="The gateway's configuration, or else ./bide.toml if it exists."),
]
UrlOption = Annotated[
    str | None,
    typer.Option("--url", help="The gateway's address. Put its token, if any, in BIDE_TOKEN."),
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print the API's answer.")]


def find_gateway(config: Path | None, url: str | None) -> "ApiClient":
    from bide_tools.client import ApiClient

    # The file is not used with --url, so that its token never goes to another gateway.
    if config is None and url is None and USUAL_CONFIG.is_file():
        config = USUAL_CONFIG
    return ApiClient.find(config, url)


def options_for(config: Path | None, url: str | None) -> list[str]:
    """Give the options that a suggested command needs in order to reach the same gateway."""
    given = (("--config", config), ("--url", url))
    return [word for name, value in given if value is not None for word in (name, str(value))]

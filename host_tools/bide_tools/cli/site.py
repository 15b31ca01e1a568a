"""bide site"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from bide.errors import UsageError
from bide_tools.cli.gateway_options import USUAL_CONFIG

if TYPE_CHECKING:
    from bide.config import Config

site = typer.Typer(help="Logins for the gateways that forward to this one.", no_args_is_help=True)

Name = Annotated[str, typer.Argument(help="The prefix of its sources' names.")]
Above = Annotated[Path, typer.Option("--config", help="The configuration of the gateway above.")]


@site.command()
def add(name: Name, config: Above = USUAL_CONFIG) -> None:
    """Give a site a login that opens only its own topics, and print its table."""
    import json
    import socket

    from bide.service.broker.logins import Logins

    loaded = _load(name, config)
    login, broker = Logins(loaded.store.path).grant_site(name), loaded.broker
    address = broker.tls_address or broker.address
    if address.host in ("0.0.0.0", "::"):
        address = address._replace(host=socket.gethostname())
    url = f"{'mqtts' if broker.tls_address else 'mqtt'}://{address}"
    table = {"site": name, "url": url, "username": login.username, "password": login.password}
    print("[forward]")
    for key, value in table.items():
        print(f"{key} = {json.dumps(value, ensure_ascii=False)}")


@site.command()
def remove(name: Name, config: Above = USUAL_CONFIG) -> None:
    """Take a site's login away. What it has sent stays."""
    from bide.service.broker.logins import Logins

    Logins(_load(name, config).store.path).revoke_site(name)


def _load(name: str, path: Path) -> "Config":
    from bide.config import load_config
    from bide.forwarding.messages import check_site_name

    try:
        check_site_name(name)
    except ValueError as error:
        raise UsageError(str(error)) from None
    config = load_config(path)
    if config.broker.url or not config.broker.credentials:
        raise UsageError(
            f"{path}: Bide gives out logins only to a broker that it runs, with a username and a"
            f" password. On another, let the site write bide/site/up/{name} and read"
            f" bide/site/down/{name}"
        )
    return config

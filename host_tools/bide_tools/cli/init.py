"""bide init"""

import os
import sys
from pathlib import Path
from typing import Annotated

import typer

from bide.core.times import describe_duration, parse_duration
from bide.errors import UsageError
from bide_tools.cli.gateway_options import USUAL_CONFIG


def init(
    config: Annotated[Path, typer.Argument(help="The file to write.")] = USUAL_CONFIG,
    broker: Annotated[
        str, typer.Option(metavar="URL", help="The broker that your devices publish to.")
    ] = "mqtt://127.0.0.1:1883",
    listen: Annotated[
        str, typer.Option(metavar="DURATION", help="How long for. Ctrl-C ends it early.")
    ] = "60s",
    username: Annotated[
        str | None, typer.Option(help="The password is asked for, or taken from BIDE_PASSWORD.")
    ] = None,
    force: Annotated[bool, typer.Option("--force", help="Replace the file if it exists.")] = False,
) -> None:
    """Listen to your broker for a while, and write a configuration for the devices on it."""
    from bide.config.broker import BrokerConfig
    from bide_tools.cli.first_config import headline, overhear, write_config

    listen_ms = parse_duration(listen)
    if config.is_dir() or not os.access(config.parent, os.W_OK):
        raise UsageError(f"cannot write {config}: name a file in a folder that you can write to")
    if config.exists() and not force:
        raise UsageError(f"{config} exists; name another file, or pass --force to replace it")
    login = {"url": broker if "://" in broker else f"mqtt://{broker}"}
    if username:
        password = os.environ.get("BIDE_PASSWORD")
        login["username"] = username
        login["password"] = password or typer.prompt("Password", hide_input=True, err=True)
    try:
        broker_config = BrokerConfig(**login)
    except ValueError as error:
        raise UsageError(f"--broker {error}") from None

    duration = describe_duration(listen_ms)
    print(
        f"Listening to {broker_config.address} for {duration}; Ctrl-C ends it early.",
        file=sys.stderr,
    )
    findings = overhear(broker_config, listen_ms).findings()
    # It may hold a password, so it is closed to others before anything is written.
    config.touch(0o600)
    config.chmod(0o600)
    config.write_text(write_config(login, findings), encoding="utf-8")
    for finding in findings:
        print(f"  {finding.topic}  {headline(finding)}", file=sys.stderr)
    if not findings:
        print("No readings were heard. Slow devices need longer: --listen 10m", file=sys.stderr)
    print(f"Wrote {config}. Next: bide run {config}", file=sys.stderr)

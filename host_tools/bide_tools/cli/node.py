"""bide node"""

import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from bide.errors import BideError, UsageError
from bide_tools.cli.gateway_options import UrlOption, find_gateway

if TYPE_CHECKING:
    from bide.service.updates import Progress
    from bide_tools.client import ApiClient
    from bide_tools.flash.keys import Keys

_POLL_SECONDS = 0.5
_PERCENT_A_LINE = 20
_GOES_ON = "The gateway goes on with it; `bide status` shows how far it is."

node = typer.Typer(
    help="Look after flashed nodes, through a running gateway.", no_args_is_help=True
)


@node.command()
def update(
    names: Annotated[list[str], typer.Argument(metavar="NAME...", help="Nodes or cameras.")],
    config: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", help="A node file. By default, the one that each was built from."
        ),
    ] = None,
    keys: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="By default node-keys.json, beside --config or here."),
    ] = None,
    gateway: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="The gateway's configuration, or else ./bide.toml."),
    ] = None,
    url: UrlOption = None,
    wait: Annotated[bool, typer.Option(help="Follow the updates to their end.")] = True,
    cancel: Annotated[
        bool, typer.Option("--cancel", help="Stop the updates that are under way.")
    ] = False,
) -> None:
    """Send this Bide's firmware, and each node's file, over MQTT or serial."""
    from bide_tools.flash.keys import KEYS_FILE, Keys

    client = find_gateway(gateway or (None if url else _gateway_named_in(config)), url)
    names = list(dict.fromkeys(names))
    if cancel:
        for name in names:
            print(f"{name}: {client.cancel_update(name).update}")
        return
    keys = keys or (config.with_name(KEYS_FILE) if config else Path(KEYS_FILE))
    under_way = _start(client, names, Keys(keys), config)
    if under_way and not wait:
        print(_GOES_ON)
    elif under_way:
        try:
            failed = _follow(client, under_way)
        except KeyboardInterrupt:
            print("\n" + _GOES_ON)
            raise
        if failed:
            raise BideError(f"not updated: {', '.join(failed)}")


def _gateway_named_in(config: Path | None) -> Path | None:
    from bide.config.validation import load_toml
    from bide_tools.flash.node_file import NodeFile

    if config and (broker := load_toml(config, NodeFile).broker) and broker.gateway:
        return config.parent / Path(broker.gateway).expanduser()
    return None


def _start(
    client: "ApiClient", names: list[str], keys: "Keys", config: Path | None
) -> dict[str, str]:
    """Gives the version on its way to each node. If any node has a mistake, none is sent one."""
    from bide_tools.flash.update import prepare

    now = {name: client.firmware(name) for name in names}
    try:
        new = {name: prepare(name, now[name], keys, config, len(names) > 1) for name in names}
    except OSError as error:
        raise UsageError(f"cannot write {keys.path}: {error.strerror}") from None
    under_way, built = {}, {}
    for name, firmware in now.items():
        version, earlier = new[name].version, firmware.update
        sending = earlier.version if earlier and not earlier.is_over else None
        if version == firmware.version and not sending:
            print(f"{name} already runs {version}.")
            continue
        under_way[name] = version
        if version == sending:
            print(f"{name}: {version} is already on its way.")
        else:
            built[name] = new[name].build()
    for name, each in built.items():
        client.start_update(name, each)
        print(f"{name}: {now[name].version} -> {each.version}, with {new[name].origin}")
    return under_way


def _follow(client: "ApiClient", versions: dict[str, str]) -> list[str]:
    """Print each change until all updates are over, and give the nodes that were not updated."""
    from bide_tools.client import UnreachableError

    left, failed = dict(versions), []
    shown: dict[str, object] = {}
    was_away = False
    while left:
        try:
            latest = {name: client.firmware(name).update for name in left}
        except UnreachableError:
            if not was_away:
                print("The gateway does not answer. Waiting for it.", flush=True)
            latest = {}
        was_away = not latest
        for name, progress in latest.items():
            if progress is None or progress.version != left[name]:
                raise BideError(f"another update of {name} has taken this one's place")
            if shown.get(name) != (step := (progress.stage, progress.percent // _PERCENT_A_LINE)):
                shown[name] = step
                print(f"{name}: {_describe(progress)}", flush=True)
            if progress.is_over:
                del left[name]
                failed += [name] * (progress.stage != "installed")
        time.sleep(_POLL_SECONDS if left else 0)
    return failed


def _describe(progress: "Progress") -> str:
    if progress.stage == "waiting":
        return "waiting for the node to report. You may press Ctrl-C; the gateway goes on."
    if progress.stage == "failed":
        return f"{progress}. It runs the version that it had."
    return str(progress)

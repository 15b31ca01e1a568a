"""Finds outputs by name: the table [outputs.NAME] is served by `OUTPUT` in the module NAME.

So a field of `OutputsConfig` is all the registration that an output needs, and a module is
imported only if the configuration uses it.
"""

from collections.abc import Iterator
from importlib import import_module
from typing import Any

from msgspec import Struct
from msgspec.structs import asdict

from bide.config.outputs import OutputsConfig
from bide.service.outputs.base import Output, OutputHost
from bide.service.outputs.homeassistant import HomeAssistant
from bide.service.outputs.homeassistant.announcements import has_announced
from bide.service.outputs.results_topic import ResultsTopic


def configured(config: OutputsConfig) -> Iterator[tuple[str, Any, Struct]]:
    """The name, the class and the table of each output that is turned on."""
    for name, value in asdict(config).items():
        for table in value if isinstance(value, tuple) else filter(None, [value]):
            yield name, import_module(f"{__package__}.{name}").OUTPUT, table


def make_outputs(config: OutputsConfig, host: OutputHost) -> list[Output]:
    outputs: list[Output] = [ResultsTopic(host.connection)]
    # E-mail goes first. It can refuse to start, and by then no spool file may have been consumed.
    for _, kind, table in sorted(configured(config), key=lambda each: each[0] != "email"):
        outputs.append(kind(table, host))
    if not config.homeassistant and has_announced(host.store):
        outputs.append(HomeAssistant(None, host))
    return outputs

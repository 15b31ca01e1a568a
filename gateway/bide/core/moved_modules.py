"""Keeps released modules importable under the names that they had before they moved."""

import sys
from collections.abc import Sequence
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType

MOVED = {
    "bide.broker_config": "bide.config.broker",
    "bide.control_config": "bide.settings",
    "bide.forwarding.config": "bide.config.forward",
    "bide.history": "bide.core.history",
    "bide.output_config": "bide.config.outputs",
    "bide.presets": "bide.core.presets",
    "bide.store_config": "bide.config.store",
    "bide.traits": "bide.core.traits",
}


class MovedModules:
    """A finder and loader for `sys.meta_path`. A module is loaded only when it is asked for."""

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        return ModuleSpec(name, self) if name in MOVED else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        sys.modules[module.__name__] = import_module(MOVED[module.__name__])

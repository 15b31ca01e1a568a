"""Quality-aware queries over sensors whose readings go missing, come late or lie."""

import sys
from typing import TYPE_CHECKING

from bide.core.moved_modules import MovedModules

if TYPE_CHECKING:
    from bide.api import (
        Result,
        Results,
        UsageError,
        register_function,
        register_operator,
        run_history,
        run_query,
    )

__all__ = [
    "Result",
    "Results",
    "UsageError",
    "register_function",
    "register_operator",
    "run_history",
    "run_query",
]

sys.meta_path.append(MovedModules())


def __getattr__(name: str) -> object:
    # Importing any part of Bide runs this file, so the API and the engine load only when used.
    if name not in __all__:
        raise AttributeError(f"module 'bide' has no attribute {name!r}")
    from bide import api

    return getattr(api, name)

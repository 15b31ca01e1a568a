"""What the controller would do about a query, worked out on copies."""

from collections.abc import Callable, Mapping
from copy import deepcopy
from dataclasses import replace

from bide.control.controller import Controller
from bide.control.views import QueryView, view_of
from bide.core.history import History
from bide.records import Source
from bide.windows.context import Context


def preview(
    controller: Controller,
    sources: Mapping[str, Source],
    context: Context,
    is_read_anyway: Callable[[Source], bool],
    now_ms: int,
) -> list[QueryView]:
    history = History()
    trial = Controller(context.settings, history, deepcopy(sources), is_read_anyway)
    contexts = {name: query.context for name, query in controller.queries.items()}
    for name, each in (contexts | {context.name: context}).items():
        if each.plan.selection:
            running = controller.queries.get(name)
            earlier = deepcopy(running.state) if running else None
            trial.set_query(replace(each, history=history), now_ms, earlier)
    trial.advance(now_ms + 1)
    trial.settle()
    return [view_of(query) for query in trial.queries.values()]

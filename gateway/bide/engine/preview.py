"""Works out what the controller would do with another query, away from the engine."""

from dataclasses import replace

import msgspec

from bide.control.controller import Controller
from bide.control.views import QueryView, view_of
from bide.core.control_records import ControlState
from bide.core.history import History
from bide.engine.queries import Queries
from bide.engine.sources import ListedSources, SourceRegistry
from bide.records import Source
from bide.windows.context import Context

# The listed sources, the retired ones, and each controlled query's state.
_State = tuple[dict[str, Source], dict[str, Source], dict[str, ControlState]]
_decode = msgspec.msgpack.Decoder(_State).decode


class Rehearsal:
    """A copy of what the controller needs, with one query added or revised.

    It is cheap to make. The slow part is `run`, which any thread may call, at any later time.
    """

    def __init__(
        self,
        draft: Context,
        registry: SourceRegistry,
        queries: Queries,
        controller: Controller,
        now_ms: int,
    ) -> None:
        running = controller.queries
        self._settings, self._now_ms = draft.settings, now_ms
        self._contexts = {name: each.context for name, each in running.items()}
        self._contexts[draft.name] = draft
        plans = queries.plans | {draft.name: draft.plan}
        self._plain = [plan for plan in plans.values() if not plan.selection]
        self._upstream_needs = queries.upstream_needs
        states = {name: each.state for name, each in running.items()}
        # Encoding is the cheapest way to make a deep copy.
        self._encoded = msgspec.msgpack.encode((registry.sources, registry.retired, states))

    def run(self) -> list[QueryView]:
        listed, retired, states = _decode(self._encoded)
        sources, history = ListedSources(retired), History()
        sources.update(listed)
        trial = Controller(self._settings, history, sources, self._is_read_anyway)
        for name, context in self._contexts.items():
            if context.plan.selection:
                trial.set_query(replace(context, history=history), self._now_ms, states.get(name))
        trial.advance(self._now_ms + 1)
        trial.settle()
        return [view_of(query) for query in trial.queries.values()]

    def _is_read_anyway(self, source: Source) -> bool:
        is_read_here = any(plan.reads(source) for plan in self._plain)
        return is_read_here or bool(self._upstream_needs.plans_reading(source))

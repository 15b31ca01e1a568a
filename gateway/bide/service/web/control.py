"""The API's routes for the controller: its plan, its decisions, previews and pins."""

import asyncio

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from bide.config import check_query_name
from bide.control.views import QueryView as ControlView
from bide.errors import suggest
from bide.query.parser import parse
from bide.query.plan import Plan
from bide.records import Source
from bide.service.web.bodies import RequestError, answer, read_body, read_parameters
from bide.service.web.link import Link
from bide.service.web.shapes import DecisionSpan, Draft, Pinning, Preview
from bide.service.web.snapshot import Snapshot, take_snapshot
from bide.service.web.views import chosen_by, warnings_about

# No running query can have this name.
_UNNAMED = "(new)"


class ControlApi:
    def __init__(self, link: Link) -> None:
        self._link = link
        self._one_preview = asyncio.Lock()

    def routes(self) -> list[Route]:
        return [
            Route("/api/control", self._plan),
            Route("/api/control/decisions", self._decisions),
            Route("/api/control/preview", self._preview, methods=["POST"]),
            Route("/api/control/pins", self._pin, methods=["POST"]),
        ]

    async def _plan(self, request: Request) -> Response:
        return answer((await self._link.snapshot(with_control=True)).control)

    async def _decisions(self, request: Request) -> Response:
        span = read_parameters(request, DecisionSpan)
        return answer(
            await self._link.read_store(lambda store: store.decisions(span.count, span.query))
        )

    async def _preview(self, request: Request) -> Response:
        draft, gateway = await read_body(request, Draft), self._link.gateway
        if draft.name is not None:
            check_query_name(draft.name)
        name, plan = draft.name or _UNNAMED, parse(draft.text)
        # Planning can take a second, so it runs neither on the gateway's loop nor on the API's.
        async with self._one_preview:
            before, rehearsal = await self._link.call(
                lambda: (
                    take_snapshot(gateway, with_control=True, spares=0),
                    gateway.engine.rehearsal(name, draft.text),
                )
            )
            return await asyncio.to_thread(
                lambda: answer(_preview_of(name, plan, before, rehearsal.run()))
            )

    async def _pin(self, request: Request) -> Response:
        pinning, gateway = await read_body(request, Pinning), self._link.gateway

        def check_and_pin() -> None:
            known, shown = gateway.engine.sources, pinning.source[:80]
            if pinning.source not in known:
                hint = suggest(shown, known) if known else "none has been heard"
                raise RequestError(404, f"there is no source {shown!r}; {hint}")
            gateway.pin(pinning.source, pinning.pinned)

        await self._link.call(check_and_pin)
        return answer(pinning)


def _preview_of(name: str, plan: Plan, before: Snapshot, after: list[ControlView]) -> Preview:
    present = {view.query: _outcome(view) for view in before.control}
    chosen = {source for view in after for source in chosen_by(view)}

    def wakes(source: Source) -> bool:
        is_read = source.name in chosen or (not plan.selection and plan.reads(source))
        return is_read and source.node is not None and source.node.duty == "standby"

    return Preview(
        control=next((view for view in after if view.query == name), None),
        others=[
            view for view in after if view.query != name and _outcome(view) != present[view.query]
        ],
        wakes=[source.name for source in before.sources if wakes(source)],
        warnings=warnings_about("", plan, before),
    )


def _outcome(view: ControlView) -> tuple[str, list[str]]:
    return view.state, chosen_by(view)

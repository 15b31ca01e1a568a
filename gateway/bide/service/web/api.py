"""The JSON API, which serves the dashboard, `bide query` and `bide status` alike."""

import asyncio
from collections.abc import Mapping
from itertools import islice

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from bide.control.views import QueryView as ControlView
from bide.core.times import parse_span
from bide.engine.explain import explain
from bide.errors import UsageError, suggest
from bide.query.parser import parse
from bide.query.plan import Plan
from bide.service.web.bodies import RequestError, answer, read_body, read_parameters
from bide.service.web.feed import Feed
from bide.service.web.link import Link
from bide.service.web.shapes import (
    Change,
    Explanation,
    NewQuery,
    NewText,
    Problem,
    Question,
    Removal,
    Revision,
    Span,
    StatusScope,
)
from bide.service.web.snapshot import Snapshot, fits, take_snapshot
from bide.service.web.survey import Surveyor
from bide.service.web.views import (
    fleet_summary,
    kind_of_query,
    query_view,
    query_views,
    status_view,
    warnings_about,
)

_DECISIONS_IN_STATUS = 10
# The status is polled often, and in a large fleet every source may be a spare of every query.
_SPARES_IN_STATUS = 6
# The editor makes its examples from the fields of these.
_EXAMPLE_SOURCES = 10


class Api:
    """The routes for the status, queries and results."""

    def __init__(self, link: Link, feed: Feed, surveyor: Surveyor) -> None:
        self._surveyor = surveyor
        self._link = link
        self._feed = feed

    def routes(self) -> list[Route]:
        return [
            Route("/api/status", self._status),
            Route("/api/results", self._news),
            Route("/api/explain", self._explain, methods=["POST"]),
            Route("/api/queries", self._list),
            Route("/api/queries", self._add, methods=["POST"]),
            Route("/api/queries/{name}", self._show),
            Route("/api/queries/{name}", self._revise, methods=["PUT"]),
            Route("/api/queries/{name}", self._remove, methods=["DELETE"]),
            Route("/api/queries/{name}/accept", self._accept, methods=["POST"]),
            Route("/api/queries/{name}/results", self._results),
        ]

    async def _status(self, request: Request) -> Response:
        gateway, is_whole = (
            self._link.gateway,
            read_parameters(request, StatusScope).sources == "all",
        )
        only = None if is_whole else self._few_sources
        snapshot = await self._link.call(
            lambda: take_snapshot(gateway, True, _SPARES_IN_STATUS, only)
        )
        if is_whole:
            queries, fleet = query_views(snapshot), fleet_summary(snapshot)
        else:
            survey = await self._surveyor.survey(snapshot)
            queries, fleet = survey.queries, survey.summary
        decisions = await self._link.read_store(lambda store: store.decisions(_DECISIONS_IN_STATUS))
        return answer(status_view(snapshot, decisions, queries, fleet))

    def _few_sources(self, control: list[ControlView]) -> list[str]:
        gateway = self._link.gateway
        groups = (group for view in control for group in view.groups)
        return [
            *(each.source for group in groups for each in group.candidates),
            *(camera.name for camera in gateway.cameras.statuses()),
            *islice(gateway.engine.sources, _EXAMPLE_SOURCES),
        ]

    async def _news(self, request: Request) -> Response:
        cursor = request.query_params.get("after", "")
        return answer(await self._link.call(lambda: self._feed.after(cursor)))

    async def _list(self, request: Request) -> Response:
        return answer(query_views(await self._link.snapshot()))

    async def _show(self, request: Request) -> Response:
        name, snapshot = request.path_params["name"], await self._link.snapshot()
        if name not in snapshot.suspended:
            find_plan(name, snapshot.plans)
        return answer(query_view(snapshot, name))

    async def _results(self, request: Request) -> Response:
        name, span = request.path_params["name"], read_parameters(request, Span)
        plan = await self._link.call(lambda: find_plan(name, self._link.gateway.engine.plans))
        results = await self._link.read_store(
            lambda store: store.latest_results(name, span.count, span.since_ms)
        )
        return answer([result for result in results if fits(result, plan)])

    async def _explain(self, request: Request) -> Response:
        question, snapshot = await read_body(request, Question), await self._link.snapshot()
        if question.text is not None:
            plan = parse(question.text)
        elif question.name is not None:
            plan = find_plan(question.name, snapshot.plans)
        else:
            raise UsageError("give a query's text, or the name of one that is running")
        # This simulates the stopping rule, which is slow, so it runs on another thread.
        sentences = await asyncio.to_thread(
            explain,
            plan,
            snapshot.settings,
            snapshot.sources,
            [other for name, other in snapshot.plans.items() if name != question.name],
            every_ms=question.every_ms,
            beta=question.beta,
            assumed_sources=question.sources,
            now_ms=snapshot.now_ms,
            is_running=plan in snapshot.plans.values(),
        )
        warnings = warnings_about("", plan, snapshot)
        return answer(Explanation(sentences, warnings, kind_of_query(plan)))

    async def _add(self, request: Request) -> Response:
        query = await read_body(request, NewQuery)
        since_ms, gateway = None, self._link.gateway
        if query.since is not None:
            now_ms = await self._link.call(gateway.clock.time_ms)
            since_ms, _ = parse_span(query.since, now_ms, gateway.engine.zone, now_ms)
        change = await self._change(query.name, query.text, is_new=True, since_ms=since_ms)
        return answer(change, 201)

    async def _revise(self, request: Request) -> Response:
        name, body = request.path_params["name"], await read_body(request, Revision)
        return answer(await self._change(name, body.text, if_text=body.if_text))

    async def _accept(self, request: Request) -> Response:
        body = await read_body(request, NewText)
        return answer(await self._change(request.path_params["name"], body.text, is_offer=True))

    async def _remove(self, request: Request) -> Response:
        name, removal = request.path_params["name"], read_parameters(request, Removal)
        return answer(await self._change(name, None, if_text=removal.if_text))

    async def _change(
        self,
        name: str,
        text: str | None,
        is_new: bool = False,
        is_offer: bool = False,
        since_ms: int | None = None,
        if_text: str | None = None,
    ) -> Change:
        gateway = self._link.gateway

        def check_and_set() -> tuple[list[ControlView], Snapshot]:
            """Runs in one turn of the loop, so nothing can change between check and change."""
            running, control = gateway.engine.plans, gateway.engine.control()
            if is_new and (name in running or name in gateway.suspended):
                raise RequestError(409, f"the query {name!r} exists; revise it, or rename this")
            present_text = None
            if not is_new:
                present_text = gateway.suspended.get(name) or find_plan(name, running).text
            if if_text not in (None, present_text):
                raise RequestError(412, f"{name!r} has been revised since you last saw it")
            if is_offer:
                _check_offer(name, text, _view_of(name, control))
            if text != present_text or name in gateway.suspended:
                gateway.set_query(name, text, since_ms)
            return control, take_snapshot(gateway, with_control=True)

        before, snapshot = await self._link.call(check_and_set)
        warnings = _file_warnings(name, text, snapshot.config.queries.get(name))
        warnings += _displaced(name, before, snapshot.control)
        if text is None:
            return Change(None, warnings)
        warnings += warnings_about(name, snapshot.plans[name], snapshot)
        return Change(query_view(snapshot, name), warnings, _view_of(name, snapshot.control))


def find_plan(name: str, plans: Mapping[str, Plan]) -> Plan:
    if name not in plans:
        hint = suggest(name[:80], plans) if plans else "none is running"
        raise RequestError(404, f"there is no query {name[:80]!r}; {hint}")
    return plans[name]


def _view_of(name: str, control: list[ControlView]) -> ControlView | None:
    return next((view for view in control if view.query == name), None)


def _check_offer(name: str, text: str | None, view: ControlView | None) -> None:
    if not (view and view.counteroffer):
        why = f"its policy is {view.state}" if view else "it has no policy"
        raise RequestError(409, f"{name!r} has no counteroffer now: {why}")
    if view.counteroffer.text != text:
        changes = ", ".join(view.counteroffer.changes)
        raise RequestError(409, f"the counteroffer for {name!r} has changed, to {changes}")


def _displaced(name: str, before: list[ControlView], after: list[ControlView]) -> list[Problem]:
    were_met = {view.query for view in before if view.state == "met"} - {name}
    return [
        Problem(f"{view.query!r} has given way to this query, and its policy is no longer met")
        for view in after
        if view.state == "unmet" and view.query in were_met
    ]


def _file_warnings(name: str, text: str | None, file_text: str | None) -> list[Problem]:
    if file_text in (None, text):
        return []
    outcome = "comes back" if text is None else "goes back to the file's text"
    return [
        Problem(
            f"{name!r} is in the configuration file, and {outcome} at the next start;"
            " change the file to make this last"
        )
    ]

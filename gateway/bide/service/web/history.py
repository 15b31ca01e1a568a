"""The routes that ask about the past. Workers answer them, so that the loop is not held up."""

import asyncio
from collections.abc import Callable

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from bide.core.times import DAY_MS, WEEK_MS, parse_span, parse_zone
from bide.errors import UsageError
from bide.query.parser import parse
from bide.service.history import answers, charts, shapes
from bide.service.history.ranges import parse_ranges
from bide.service.history.report import report_span
from bide.service.history.report_formats import MEDIA_TYPES
from bide.service.history.trials import try_rule
from bide.service.history.worker import Worker
from bide.service.web.api import find_plan
from bide.service.web.bodies import read_body, read_parameters
from bide.service.web.link import Link, UnavailableError

_MOST_WAITING = 64
_POLL_SECONDS = 0.2


class _Lane:
    """A worker, and the requests that wait for it."""

    def __init__(self, worker: Worker) -> None:
        self.worker = worker
        self._turn = asyncio.Lock()
        self._waiting = 0

    async def ask(self, request: Request, job: Callable[..., object], *arguments: object) -> bytes:
        """The job's encoded answer. If the client leaves, the job is stopped."""
        if self._waiting >= _MOST_WAITING:
            raise UnavailableError("too many questions about the past are waiting; try again")
        self._waiting += 1
        try:
            async with self._turn:
                if await request.is_disconnected():
                    return b""
                parts = self.worker.stream(answers.encoded, job, arguments)
                running = asyncio.create_task(asyncio.to_thread(list, parts))
                while not (await asyncio.wait([running], timeout=_POLL_SECONDS))[0]:
                    if await request.is_disconnected():
                        self.worker.stop()
                return b"".join(running.result())
        finally:
            self._waiting -= 1


class HistoryApi:
    """Charts of what is stored have a worker of their own, so that no long query delays them."""

    def __init__(self, link: Link) -> None:
        self._link = link
        self._settings = link.gateway.engine.settings
        self._quick = _Lane(Worker(link.gateway.config))
        self._slow = _Lane(Worker(link.gateway.config))

    def routes(self) -> list[Route]:
        return [
            Route("/api/history", self._results, methods=["POST"]),
            Route("/api/history/trial", self._trial, methods=["POST"]),
            Route("/api/history/chart", self._draft_chart, methods=["POST"]),
            Route("/api/queries/{name}/chart", self._results_chart),
            Route("/api/readings/chart", self._readings_chart),
            Route("/api/report", self._report),
        ]

    def close(self) -> None:
        self._quick.worker.close()
        self._slow.worker.close()

    async def _results(self, request: Request) -> Response:
        asked = await read_body(request, shapes.ResultsQuestion)
        arguments = *await self._query(asked), await self._span(asked, None), asked.count
        return _json(
            await self._slow.ask(request, answers.past_results, self._settings, *arguments)
        )

    async def _trial(self, request: Request) -> Response:
        asked = await read_body(request, shapes.QueryQuestion)
        arguments = *await self._query(asked), await self._span(asked, WEEK_MS)
        return _json(await self._slow.ask(request, try_rule, self._settings, *arguments))

    async def _draft_chart(self, request: Request) -> Response:
        asked = await read_body(request, shapes.DraftChartQuestion)
        arguments = *await self._query(asked), await self._span(asked, DAY_MS), asked.points
        return _json(await self._slow.ask(request, charts.draft_chart, self._settings, *arguments))

    async def _results_chart(self, request: Request) -> Response:
        asked = read_parameters(request, shapes.ResultsChartQuestion)
        query = await self._query(shapes.QueryQuestion(name=request.path_params["name"]))
        arguments = *query, asked.group, await self._span(asked, DAY_MS), asked.points
        return _json(await self._quick.ask(request, charts.results_chart, *arguments))

    async def _readings_chart(self, request: Request) -> Response:
        asked = read_parameters(request, shapes.ReadingsChartQuestion)
        span = await self._span(asked, DAY_MS)
        arguments = self._settings, asked.source, asked.field, span, asked.points
        return _json(await self._quick.ask(request, charts.readings_chart, *arguments))

    async def _report(self, request: Request) -> Response:
        asked, settings = read_parameters(request, shapes.ReportQuestion), self._settings
        now_ms = await self._link.call(self._link.gateway.clock.time_ms)
        span = report_span(asked.month, asked.from_, asked.to, parse_zone(settings.zone), now_ms)
        ranges = parse_ranges(",".join(request.query_params.getlist("range")).split(","))
        arguments = settings, span, asked.source, ranges, now_ms
        body = await self._slow.ask(request, answers.rendered_report, asked.format, arguments)
        return Response(body, media_type=MEDIA_TYPES[asked.format])

    async def _query(self, asked: shapes.QueryQuestion) -> tuple[str, str]:
        name, engine = asked.name, self._link.gateway.engine
        if asked.text is not None:
            return name or "q1", parse(asked.text).text
        if name is None:
            raise UsageError("give a query's text, or the name of one that is running")
        return name, await self._link.call(lambda: find_plan(name, engine.plans).text)

    async def _span(self, asked: shapes.SpanQuestion, usual_ms: int | None) -> tuple[int, int]:
        """The call also commits all that has arrived, so that the worker sees it."""
        now_ms = await self._link.call(self._link.gateway.clock.time_ms)
        zone = parse_zone(self._settings.zone)
        return parse_span(asked.from_, asked.to, zone, now_ms, usual_ms)


def _json(body: bytes) -> Response:
    return Response(body, media_type="application/json")

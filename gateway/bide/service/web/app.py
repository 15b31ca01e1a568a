"""Builds the web application from its routes and access checks."""

import asyncio
import mimetypes
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import FileResponse, PlainTextResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp

from bide.errors import BideError
from bide.service.gateway import Gateway
from bide.service.web.alarms import AlarmApi
from bide.service.web.api import Api
from bide.service.web.bodies import answer_error, refuse
from bide.service.web.cameras import CameraApi
from bide.service.web.control import ControlApi
from bide.service.web.feed import Feed
from bide.service.web.fleet import FleetApi
from bide.service.web.guards import Guards
from bide.service.web.history import HistoryApi
from bide.service.web.link import Link, UnavailableError
from bide.service.web.server import serving
from bide.service.web.survey import Surveyor
from bide.service.web.updates import UpdateApi

_STATIC = Path(__file__).with_name("static")


@contextmanager
def open_web(gateway: Gateway, listener: socket.socket) -> Iterator[None]:
    """Serve HTTP while the context is open. Enter and leave it on the loop's thread."""
    link, feed = Link(gateway), Feed()
    gateway.outputs.append(feed)
    history = HistoryApi(link)
    with serving(_make_app(link, feed, history), listener):
        try:
            yield
        finally:
            link.close()
            history.close()


def _make_app(link: Link, feed: Feed, history: HistoryApi) -> ASGIApp:
    async def page(request: Request) -> Response:
        return FileResponse(_STATIC / "index.html")

    async def health(request: Request) -> Response:
        try:
            is_subscribed = await link.call(link.gateway.connection.is_ready.is_set)
        except UnavailableError as error:
            return PlainTextResponse(f"{error}\n", 503)
        if is_subscribed:
            return PlainTextResponse("ok\n")
        return PlainTextResponse("not subscribed to the broker\n", 503)

    async def metrics(request: Request) -> Response:
        # These take over a megabyte, and many gateways are never scraped.
        from prometheus_client.exposition import choose_encoder

        from bide.service.web.metrics import scrape

        encode, content_type = choose_encoder(request.headers.get("accept", ""))
        text = await asyncio.to_thread(encode, await scrape(link))
        return Response(text, headers={"Content-Type": content_type})

    # Some systems map .js to text/plain, and browsers refuse to run such a module.
    mimetypes.add_type("text/javascript", ".js")
    surveyor = Surveyor(link)
    app = Starlette(
        routes=[
            Route("/", page),
            Route("/healthz", health),
            Route("/metrics", metrics),
            *Api(link, feed, surveyor).routes(),
            *FleetApi(link, surveyor).routes(),
            *AlarmApi(link).routes(),
            *history.routes(),
            *ControlApi(link).routes(),
            *CameraApi(link).routes(),
            *UpdateApi(link).routes(),
            Mount("/static", StaticFiles(directory=_STATIC)),
        ],
        exception_handlers={BideError: _on_error, HTTPException: _on_error},
    )
    return Guards(app, link.gateway.config.web.token)


async def _on_error(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        return refuse(
            error.status_code, f"{error.detail}: {request.method} {request.scope['path']}"
        )
    assert isinstance(error, BideError)
    return answer_error(error)

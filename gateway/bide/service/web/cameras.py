"""The API's routes for cameras. Names may hold slashes, so each route ends in a fixed word."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable
from typing import TYPE_CHECKING, TypeVar

from starlette.requests import Request
from starlette.responses import Response, StreamingResponse
from starlette.routing import Route

from bide.errors import UsageError
from bide.service.cameras import limits
from bide.service.cameras.shapes import FreshPicture, Listing, TileMap
from bide.service.web.bodies import RequestError, answer, read_parameters
from bide.service.web.link import Link

if TYPE_CHECKING:
    from bide.vision.analysis import View

_T = TypeVar("_T")

_STREAM_POLL_SECONDS = 0.04
_STREAM_PART = b"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: %d\r\n\r\n%b\r\n"


class CameraApi:
    def __init__(self, link: Link) -> None:
        self._link = link
        self._cameras = link.gateway.cameras
        self._open_streams = 0

    def routes(self) -> list[Route]:
        return [
            Route("/api/cameras", self._list),
            Route("/api/cameras/{name:path}/picture", self._picture),
            Route("/api/cameras/{name:path}/stream", self._stream),
            Route("/api/cameras/{name:path}/tiles", self._tiles),
            Route("/api/cameras/{name:path}/snapshot", self._snapshot, methods=["POST"]),
            Route("/api/pictures", self._stored_names),
            Route("/api/pictures/{name}", self._stored_picture),
        ]

    async def _list(self, request: Request) -> Response:
        return answer(await self._link.call(self._cameras.statuses))

    async def _picture(self, request: Request) -> Response:
        view = await self._view(request)
        jpeg = await _jpeg_of(view)
        return Response(jpeg, headers={"Bide-Time-Ms": str(view.time_ms)}, media_type="image/jpeg")

    async def _stream(self, request: Request) -> Response:
        newest = await self._ask(request, self._cameras.watch)
        if self._open_streams >= limits.MAX_STREAMS:
            raise RequestError(503, f"{limits.MAX_STREAMS} streams are open already")
        media_type = "multipart/x-mixed-replace; boundary=frame"
        return StreamingResponse(self._as_mjpeg(newest), media_type=media_type)

    async def _as_mjpeg(self, newest: "Callable[[], View | None]") -> AsyncIterator[bytes]:
        """Send each new picture. A slow reader skips some, so nothing piles up."""
        sent, silence_seconds = None, limits.STREAM_SILENCE_MS / 1000
        end_at = time.monotonic() + silence_seconds
        self._open_streams += 1
        try:
            while time.monotonic() < end_at and not self._link.is_closed:
                if (view := newest()) and view is not sent:
                    jpeg = await _jpeg_of(view)
                    yield _STREAM_PART % (len(jpeg), jpeg)
                    sent, end_at = view, time.monotonic() + silence_seconds
                await asyncio.sleep(_STREAM_POLL_SECONDS)
        finally:
            self._open_streams -= 1

    async def _tiles(self, request: Request) -> Response:
        view = await self._view(request)
        rows = ["".join(map(str, row)) for row in view.levels.tolist()]
        found = {field: [list(map(int, box)) for box in each] for field, each in view.found.items()}
        return answer(TileMap(view.time_ms, rows, found))

    async def _snapshot(self, request: Request) -> Response:
        future = await self._ask(request, self._cameras.request_snapshot)
        picture = await asyncio.wrap_future(future)
        return answer(FreshPicture(picture.time_ms, picture.name, picture.jpeg))

    async def _stored_names(self, request: Request) -> Response:
        listing = read_parameters(request, Listing)
        names = await asyncio.to_thread(
            self._cameras.pictures.newest, listing.camera, listing.count
        )
        return answer(names)

    async def _stored_picture(self, request: Request) -> Response:
        name = request.path_params["name"]
        if jpeg := await asyncio.to_thread(self._cameras.pictures.read, name):
            return Response(jpeg, media_type="image/jpeg")
        raise RequestError(404, f"there is no stored picture {name[:120]!r}")

    async def _view(self, request: Request) -> "View":
        if view := await self._ask(request, self._cameras.view):
            return view
        raise RequestError(404, f"{request.path_params['name']!r} has sent no picture yet")

    async def _ask(self, request: Request, question: Callable[[str], _T]) -> _T:
        try:
            return await self._link.call(lambda: question(request.path_params["name"]))
        except UsageError as error:
            raise RequestError(404, str(error)) from None


async def _jpeg_of(view: "View") -> bytes:
    return await asyncio.to_thread(lambda: view.jpeg)

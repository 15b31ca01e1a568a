"""The API's routes for nodes' updates."""

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from bide.service.web.bodies import answer, read_body
from bide.service.web.link import Link
from bide.service.web.shapes import MAX_UPDATE_PIECES, NewUpdate
from bide_node.limits import MAX_CONFIG_BYTES

# The pieces are in Base64.
_MAX_BODY_BYTES = 2 * MAX_CONFIG_BYTES * MAX_UPDATE_PIECES


class UpdateApi:
    def __init__(self, link: Link) -> None:
        self._link = link
        self._updates = link.gateway.updates

    def routes(self) -> list[Route]:
        path = "/api/firmware/{source:path}"
        return [
            Route(path, self._show),
            Route(path, self._start, methods=["PUT"]),
            Route(path, self._cancel, methods=["DELETE"]),
        ]

    async def _show(self, request: Request) -> Response:
        source = request.path_params["source"]
        return answer(await self._link.call(lambda: self._updates.find(source)))

    async def _start(self, request: Request) -> Response:
        source = request.path_params["source"]
        new = await read_body(request, NewUpdate, _MAX_BODY_BYTES)
        return answer(
            await self._link.call(lambda: self._updates.start(source, new.version, new.pieces))
        )

    async def _cancel(self, request: Request) -> Response:
        source = request.path_params["source"]
        return answer(await self._link.call(lambda: self._updates.cancel(source)))

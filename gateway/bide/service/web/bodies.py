"""Reads JSON from requests, and writes JSON responses, errors included."""

from typing import TypeVar

import msgspec
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response

from bide.errors import BideError, UsageError
from bide.service.web.shapes import Problem, Refusal
from bide.service.web.views import problem_view

_T = TypeVar("_T")

# The longest query fits, even if every character of it is escaped.
MAX_BODY_BYTES = 64 * 1024


class RequestError(UsageError):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


async def read_body(request: Request, shape: type[_T], most_bytes: int = MAX_BODY_BYTES) -> _T:
    # Another site needs a CORS preflight to send this type, and the gateway approves none.
    if request.headers.get("content-type", "").split(";")[0].strip().lower() != "application/json":
        raise RequestError(415, "send the body with Content-Type: application/json")
    body = bytearray()
    try:
        async for chunk in request.stream():
            body += chunk
            if len(body) > most_bytes:
                raise RequestError(413, f"a body has at most {most_bytes} bytes")
        return msgspec.json.decode(body, type=shape)
    except ClientDisconnect:
        raise UsageError("the body was cut short") from None
    except (msgspec.DecodeError, UnicodeError) as error:
        raise UsageError(f"cannot read the body: {error}") from None


def read_parameters(request: Request, shape: type[_T]) -> _T:
    try:
        return msgspec.convert(dict(request.query_params), shape, strict=False)
    except msgspec.ValidationError as error:
        raise UsageError(f"cannot read the parameters: {error}") from None


def answer(body: object, status: int = 200) -> Response:
    return Response(msgspec.json.encode(body), status, media_type="application/json")


def refuse(status: int, message: str) -> Response:
    return answer(Refusal(Problem(message)), status)


def answer_error(error: BideError) -> Response:
    usual_status = 400 if isinstance(error, UsageError) else 503
    status = error.status if isinstance(error, RequestError) else usual_status
    return answer(Refusal(problem_view(error)), status)

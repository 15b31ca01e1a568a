"""Access checks. A request needs the token if one is set, and otherwise a loopback host name.

Requests from other sites' pages are always refused.
"""

import base64
import hmac

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from bide.config.addresses import parse_listen
from bide.service.history.report_formats import STYLE_SOURCE
from bide.service.web.bodies import refuse

_PROTECTIVE_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self';"
    f" style-src 'self' {STYLE_SOURCE};"
    " img-src 'self'; connect-src 'self'; base-uri 'none'; form-action 'none';"
    " frame-ancestors 'none'; require-trusted-types-for 'script'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
}


class Guards:
    """Middleware that checks each request, and adds security headers to each response."""

    def __init__(self, app: ASGIApp, token: str | None) -> None:
        self._app = app
        self._token = token

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        is_public = _is_public(scope["path"])

        async def send_protected(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers.update(_PROTECTIVE_HEADERS)
                # The page's files are checked on each load, so that an upgrade shows at once.
                headers["Cache-Control"] = "no-cache" if is_public else "no-store"
            await send(message)

        responder = self._refusal(Headers(scope=scope), scope["path"]) or self._app
        await responder(scope, receive, send_protected)

    def _refusal(self, headers: Headers, path: str) -> Response | None:
        # This stops DNS rebinding, where a site points its name at 127.0.0.1. So does a token.
        if not self._token and not _names_loopback(headers.get("host", "")):
            return refuse(403, "ask for localhost or 127.0.0.1; any other name needs a [web] token")
        if _is_public(path):
            return None
        if _is_from_another_site(headers):
            return refuse(403, "pages of other sites may not use this gateway")
        # Video players know only Basic, so a camera's stream takes the token as a password too.
        is_stream = path.startswith("/api/cameras/") and path.endswith("/stream")
        if self._token and not _has_token(headers, self._token, takes_basic=is_stream):
            refusal = refuse(401, "the token is missing or wrong")
            refusal.headers["WWW-Authenticate"] = 'Basic realm="Bide"' if is_stream else "Bearer"
            return refusal
        return None


def _is_public(path: str) -> bool:
    """The health check, and the page's files, which hold no data."""
    return path in ("/", "/healthz") or path.startswith("/static/")


def _names_loopback(host: str) -> bool:
    has_port = ":" in host.rpartition("]")[2]
    try:
        return parse_listen(host if has_port else host + ":80").is_loopback
    except ValueError:
        return False


def _is_from_another_site(headers: Headers) -> bool:
    """Browsers send Sec-Fetch-Site only to loopback and HTTPS, so Origin is checked elsewhere."""
    if site := headers.get("sec-fetch-site"):
        return site not in ("same-origin", "none")
    origin = headers.get("origin")
    return origin is not None and origin.partition("://")[2] != headers.get("host")


def _has_token(headers: Headers, token: str, takes_basic: bool) -> bool:
    scheme, _, offered = headers.get("authorization", "").partition(" ")
    if takes_basic and scheme.lower() == "basic":
        try:
            password = base64.b64decode(offered).partition(b":")[2]
        except ValueError:
            return False
        return hmac.compare_digest(password, token.encode())
    return scheme.lower() == "bearer" and hmac.compare_digest(offered.encode(), token.encode())

"""An HTTP address to post to. Its path, query and headers may be secret, and are never shown."""

from base64 import b64encode
from collections.abc import Mapping
from http.client import HTTPException, HTTPResponse
from urllib.parse import unquote, urlsplit
from urllib.request import HTTPHandler, HTTPSHandler, OpenerDirector, Request

from bide.service.outputs import limits
from bide.service.outputs.delivery import Answer, Outcome

_OUTCOMES = {
    **dict.fromkeys(range(200, 300), Outcome.DELIVERED),
    **dict.fromkeys((400, 413, 422), Outcome.REFUSED),
    500: Outcome.IN_DOUBT,
}


class Endpoint:
    """`quotes_errors` is for a server whose error pages do not repeat anything but the headers."""

    def __init__(
        self,
        url: str,
        headers: Mapping[str, str],
        login: tuple[str, str] | None = None,
        *,
        quotes_errors: bool = False,
    ) -> None:
        parts = urlsplit(url)
        self.host = parts.netloc.rpartition("@")[2]
        self._url = parts._replace(netloc=self.host).geturl()
        self._headers = {"User-Agent": "bide", **headers}
        if parts.username and not login:
            login = unquote(parts.username), unquote(parts.password or "")
        if login:
            self._headers["Authorization"] = "Basic " + b64encode(":".join(login).encode()).decode()
        credential = self._headers.get("Authorization", "").partition(" ")[2]
        self._secrets = list(filter(None, (credential, login and login[1])))
        self._quotes_errors = quotes_errors
        # With no handler for redirects, which would turn a POST into a GET and report success.
        self._opener = OpenerDirector()
        self._opener.add_handler(HTTPHandler())
        self._opener.add_handler(HTTPSHandler())

    def post(self, body: bytes) -> Answer:
        request = Request(self._url, body, self._headers)
        try:
            with self._opener.open(request, timeout=limits.HTTP_TIMEOUT_SECONDS) as response:
                outcome = _OUTCOMES.get(response.status, Outcome.FAILED)
                return Answer(outcome, self._explain(response), _retry_after(response))
        except OSError as error:
            return Answer(Outcome.FAILED, str(getattr(error, "reason", error)))
        except (HTTPException, ValueError):
            return Answer(Outcome.FAILED, "the answer was not HTTP")

    def _explain(self, response: HTTPResponse) -> str:
        if response.status < 400 or not self._quotes_errors:
            return f"HTTP {response.status}"
        text = response.read(limits.HTTP_ANSWER_BYTES).decode(errors="replace")
        for secret in self._secrets:
            text = text.replace(secret, "***")
        return f"HTTP {response.status} {text[: limits.QUOTED_CHARACTERS]}".strip()


def _retry_after(response: HTTPResponse) -> float:
    seconds = response.headers.get("Retry-After", "")
    return min(float(seconds), limits.LONGEST_RETRY_AFTER_SECONDS) if seconds.isdecimal() else 0

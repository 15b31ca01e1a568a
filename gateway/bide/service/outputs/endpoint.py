"""Posts to an HTTP address. Its path, query and headers may be secret, and are never logged."""

from collections.abc import Mapping
from urllib.parse import unquote, urlsplit

import urllib3
from urllib3.exceptions import HTTPError

from bide.service.http_errors import cause_of
from bide.service.outputs import limits
from bide.service.outputs.destination import Answer, Outcome

_OUTCOMES = {
    **dict.fromkeys(range(200, 300), Outcome.DELIVERED),
    **dict.fromkeys((400, 413, 422), Outcome.REFUSED),
    500: Outcome.IN_DOUBT,
}


class Endpoint:
    """An HTTP server that an output sends to.

    Set `quotes_errors` to log the server's error pages, but only if they never repeat the URL.
    """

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
        self._headers = urllib3.HTTPHeaderDict({"User-Agent": "bide"})
        self._headers.update(headers)
        if parts.username and not login:
            login = unquote(parts.username), unquote(parts.password or "")
        if login:
            basic = urllib3.make_headers(basic_auth=":".join(login), basic_auth_encoding="utf-8")
            self._headers["Authorization"] = basic["authorization"]
        credential = self._headers.get("Authorization", "").partition(" ")[2]
        self._secrets = list(filter(None, (credential, login and login[1])))
        self._quotes_errors = quotes_errors
        # Without retries urllib3 also follows no redirect, which could turn a POST into a GET.
        self._pool = urllib3.PoolManager(retries=False)

    def get(self) -> Answer:
        return self._request("GET", None)

    def post(self, body: bytes) -> Answer:
        return self._request("POST", body)

    def _request(self, method: str, body: bytes | None) -> Answer:
        try:
            with self._pool.request(
                method,
                self._url,
                body=body,
                headers=self._headers,
                timeout=limits.HTTP_TIMEOUT_SECONDS,
                preload_content=False,
            ) as response:
                outcome = _OUTCOMES.get(response.status, Outcome.FAILED)
                return Answer(outcome, self._explain(response), _retry_after(response))
        except HTTPError as error:
            return Answer(Outcome.FAILED, cause_of(error))

    def _explain(self, response: urllib3.BaseHTTPResponse) -> str:
        if response.status < 400 or not self._quotes_errors:
            return f"HTTP {response.status}"
        text = response.read(limits.HTTP_ANSWER_BYTES).decode(errors="replace")
        for secret in self._secrets:
            text = text.replace(secret, "***")
        return f"HTTP {response.status} {text[: limits.QUOTED_CHARACTERS]}".strip()


def _retry_after(response: urllib3.BaseHTTPResponse) -> float:
    seconds = response.headers.get("Retry-After", "")
    return min(float(seconds), limits.LONGEST_RETRY_AFTER_SECONDS) if seconds.isdecimal() else 0

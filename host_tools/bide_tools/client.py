"""A client for the JSON API of a running gateway."""

import json
import os
from pathlib import Path
from typing import Self, TypeVar
from urllib.parse import quote, urlencode

import msgspec
import urllib3
from urllib3.exceptions import HTTPError

from bide.config import WebConfig, check_query_name, load_config
from bide.control.views import QueryView as ControlView
from bide.core.control_records import Decision
from bide.core.text import printable
from bide.errors import BideError, UsageError
from bide.service.cameras.shapes import CameraStatus, FreshPicture
from bide.service.history.shapes import QueryQuestion, Trial
from bide.service.http_errors import cause_of
from bide.service.updates import Firmware
from bide.service.web.alarm_shapes import AlarmView, Snooze
from bide.service.web.fleet_shapes import (
    MAX_ROWS,
    FleetPage,
    Renaming,
    Replacement,
    Retirement,
    SourceDetail,
    Warnings,
)
from bide.service.web.shapes import (
    Change,
    Draft,
    Explanation,
    NewQuery,
    NewText,
    NewUpdate,
    Pinning,
    Preview,
    QueryView,
    Question,
    Refusal,
    Status,
)

_T = TypeVar("_T")

_TIMEOUT_SECONDS = 15
# For a question that reads through the store.
_LONG_TIMEOUT_SECONDS = 3600


class UnreachableError(BideError):
    """No gateway answers, or it is stopping."""


class ApiClient:
    """Uses no proxy and follows no redirect, so that the token goes only to the given URL."""

    def __init__(self, url: str, token: str | None) -> None:
        if token and not (token.isascii() and token.isprintable()):
            raise UsageError("a token has only printable ASCII characters; check BIDE_TOKEN")
        self.url = url
        self._token = token
        try:
            parts = urllib3.util.parse_url(url if "://" in url else "http://" + url)
            # Encoding refuses a name with an empty or overlong label.
            if parts.scheme not in ("http", "https") or not (parts.host or "").encode("idna"):
                raise ValueError(url)
        except ValueError:
            raise UsageError(
                f"--url: expected one like http://127.0.0.1:8080, got {url!r}"
            ) from None
        self._root = f"{parts.scheme}://{parts.netloc}{(parts.path or '').rstrip('/')}/api/"

    @classmethod
    def find(cls, config: Path | None, url: str | None) -> Self:
        web = load_config(config).web if config else WebConfig()
        if url is None and web.address.port == 0:
            raise UsageError(f"{config} lets the gateway take any free port; give it with --url")
        token = web.token or os.environ.get("BIDE_TOKEN", "").strip()
        return cls(f"http://{web.address.from_here}" if url is None else url, token)

    def status(self) -> Status:
        return self._ask("GET", "status", Status)

    def queries(self) -> list[QueryView]:
        return self._ask("GET", "queries", list[QueryView])

    def explain(self, question: Question) -> Explanation:
        return self._ask("POST", "explain", Explanation, question)

    def query(self, name: str) -> QueryView:
        return self._ask("GET", _path_of(name), QueryView)

    def try_rule(self, question: QueryQuestion) -> Trial:
        return self._ask("POST", "history/trial", Trial, question, _LONG_TIMEOUT_SECONDS)

    def add(self, name: str, text: str, since: str | None = None) -> Change:
        return self._ask("POST", "queries", Change, NewQuery(name, text, since))

    def revise(self, name: str, text: str) -> Change:
        return self._ask("PUT", _path_of(name), Change, NewText(text))

    def remove(self, name: str) -> Change:
        return self._ask("DELETE", _path_of(name), Change)

    def accept(self, name: str, offered_text: str) -> Change:
        return self._ask("POST", _path_of(name) + "/accept", Change, NewText(offered_text))

    def control(self) -> list[ControlView]:
        return self._ask("GET", "control", list[ControlView])

    def decisions(self, count: int, query: str | None) -> list[Decision]:
        span = {"count": str(count)}
        if query is not None:
            check_query_name(query)
            span["query"] = query
        return self._ask("GET", f"control/decisions?{urlencode(span)}", list[Decision])

    def preview(self, text: str, name: str | None) -> Preview:
        return self._ask("POST", "control/preview", Preview, Draft(text, name))

    def pin(self, source: str, pinned: bool) -> None:
        self._ask("POST", "control/pins", Pinning, Pinning(source, pinned))

    def sources(self, words: str, sort: str) -> FleetPage:
        selection = urlencode({"filter": words, "sort": sort, "count": MAX_ROWS}, errors="replace")
        return self._ask("GET", f"sources?{selection}", FleetPage)

    def source(self, name: str) -> SourceDetail:
        which = urlencode({"name": name}, errors="replace")
        return self._ask("GET", f"sources/show?{which}", SourceDetail)

    def retire(self, name: str) -> Warnings:
        return self._ask("POST", "sources/retire", Warnings, Retirement(name))

    def rename(self, old: str, new: str) -> Warnings:
        return self._ask("POST", "sources/rename", Warnings, Renaming(old, new))

    def replace(self, old: str, new: str) -> Warnings:
        return self._ask("POST", "sources/replace", Warnings, Replacement(old, new))

    def alarms(self) -> list[AlarmView]:
        return self._ask("GET", "alarms", list[AlarmView])

    def alarm_history(self, count: int, source: str | None, rule: str | None) -> list[AlarmView]:
        given = {"count": count, "source": source, "rule": rule}
        span = urlencode({k: v for k, v in given.items() if v is not None}, errors="replace")
        return self._ask("GET", f"alarms/history?{span}", list[AlarmView])

    def acknowledge(self, alarm_id: int) -> AlarmView:
        return self._ask("POST", f"alarms/{alarm_id}/ack", AlarmView)

    def snooze(self, alarm_id: int, duration: str) -> AlarmView:
        return self._ask("POST", f"alarms/{alarm_id}/snooze", AlarmView, Snooze(duration))

    def cameras(self) -> list[CameraStatus]:
        return self._ask("GET", "cameras", list[CameraStatus])

    def snapshot(self, name: str) -> FreshPicture:
        path = f"cameras/{quote(name, safe='', errors='replace')}/snapshot"
        return self._ask("POST", path, FreshPicture)

    def firmware(self, source: str) -> Firmware:
        return self._ask("GET", _firmware_path(source), Firmware)

    def start_update(self, source: str, update: NewUpdate) -> Firmware:
        return self._ask("PUT", _firmware_path(source), Firmware, update)

    def cancel_update(self, source: str) -> Firmware:
        return self._ask("DELETE", _firmware_path(source), Firmware)

    def _ask(
        self,
        method: str,
        path: str,
        shape: type[_T],
        body: msgspec.Struct | None = None,
        seconds: int = _TIMEOUT_SECONDS,
    ) -> _T:
        status, answer = self._exchange(method, path, body, seconds)
        try:
            if status < 300:
                return msgspec.json.decode(answer, type=shape)
            message = msgspec.json.decode(answer, type=Refusal).error.message
        except (msgspec.DecodeError, UnicodeError):
            raise BideError(
                f"what answers at {self.url} is not a Bide gateway of this version (HTTP {status})"
            ) from None
        if status == 401:
            message += "; give the gateway's --config, or set BIDE_TOKEN"
        raise (UsageError if status < 500 else UnreachableError)(printable_lines(message))

    def _exchange(
        self, method: str, path: str, body: msgspec.Struct | None, seconds: int
    ) -> tuple[int, bytes]:
        headers = {"Content-Type": "application/json"} if body else {}
        if self._token:
            headers["Authorization"] = f"Bearer {self._token}"
        payload = json.dumps(msgspec.to_builtins(body)) if body else None
        try:
            with urllib3.PoolManager(retries=False, timeout=seconds) as pool:
                response = pool.request(method, self._root + path, body=payload, headers=headers)
        except HTTPError as error:
            cause = printable(cause_of(error))
            raise UnreachableError(
                f"cannot reach a gateway at {self.url}: {cause}."
                " Start one with `bide run`, or point to it with --config or --url"
            ) from None
        return response.status, response.data


def printable_lines(text: str) -> str:
    """Escape control characters other than line breaks, since a message may quote a device."""
    return "\n".join(map(printable, text.split("\n")))


def _firmware_path(source: str) -> str:
    return "firmware/" + quote(source, safe="", errors="replace")


def _path_of(name: str) -> str:
    check_query_name(name)
    return "queries/" + quote(name)

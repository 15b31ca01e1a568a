"""The API's routes for alarms: the open ones, their history, acknowledging and snoozing."""

from collections.abc import Callable
from datetime import tzinfo

import msgspec
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from bide.alarms.alarm import Alarm, Kind, State
from bide.alarms.wording import details_of, title_of
from bide.core.times import NEVER, format_time, parse_duration, parse_zone
from bide.service.alarms import NoSuchAlarmError
from bide.service.store.alarms import AlarmFilter
from bide.service.web.alarm_shapes import AlarmSpan, AlarmView, Snooze
from bide.service.web.bodies import RequestError, answer, read_body, read_parameters
from bide.service.web.link import Link


class AlarmApi:
    def __init__(self, link: Link) -> None:
        self._link = link
        self._alarms = link.gateway.alarms
        self._zone = parse_zone(link.gateway.config.timezone)

    def routes(self) -> list[Route]:
        return [
            Route("/api/alarms", self._open),
            Route("/api/alarms/history", self._history),
            Route("/api/alarms/{id}/ack", self._acknowledge, methods=["POST"]),
            Route("/api/alarms/{id}/snooze", self._snooze, methods=["POST"]),
        ]

    async def _open(self, request: Request) -> Response:
        # The page polls this, so the loop only makes a copy.
        encoded = await self._link.call(lambda: msgspec.msgpack.encode(self._alarms.open()))
        alarms = msgspec.msgpack.decode(encoded, type=list[Alarm])
        return answer([alarm_view(each, self._zone) for each in reversed(alarms)])

    async def _history(self, request: Request) -> Response:
        span = read_parameters(request, AlarmSpan)
        wanted = AlarmFilter(
            from_ms=span.from_ms,
            to_ms=NEVER if span.to_ms is None else span.to_ms,
            source=span.source,
            rule=span.rule,
            kind=span.kind,
            before_id=span.before or NEVER,
            count=span.count,
        )
        alarms = await self._link.read_store(lambda store: store.alarms.history(wanted))
        return answer([alarm_view(each, self._zone) for each in alarms])

    async def _acknowledge(self, request: Request) -> Response:
        return await self._change(request, self._alarms.acknowledge)

    async def _snooze(self, request: Request) -> Response:
        length_ms = parse_duration((await read_body(request, Snooze)).duration)
        return await self._change(request, lambda number: self._alarms.snooze(number, length_ms))

    async def _change(self, request: Request, change: Callable[[int], Alarm]) -> Response:
        text = request.path_params["id"]
        if not (text.isascii() and text.isdecimal() and len(text) < 19):
            raise RequestError(404, f"there is no alarm {text[:40]!r}; an alarm's id is a number")
        try:
            return answer(await self._link.call(lambda: alarm_view(change(int(text)), self._zone)))
        except NoSuchAlarmError as error:
            raise RequestError(404, str(error)) from None


def alarm_view(alarm: Alarm, zone: tzinfo) -> AlarmView:
    def time(time_ms: int | None) -> str | None:
        return None if time_ms is None else format_time(time_ms, zone)

    is_open = alarm.closed_ms is None
    return AlarmView(
        id=alarm.id,
        kind=alarm.kind,
        state=alarm.state,
        title=title_of(alarm),
        details=details_of(alarm, zone),
        sources=list(alarm.sources),
        recovered=[name for name in alarm.sources if alarm.troubles[name].recovered_ms],
        rule=alarm.rule,
        rule_text=alarm.rule_text if alarm.kind is Kind.RULE else None,
        reading=alarm.reading,
        opened=format_time(alarm.raised_ms, zone),
        acknowledged=time(alarm.acknowledged_ms),
        snoozed_until=time(alarm.due_ms if alarm.state is State.SNOOZED else None),
        unknown_since=time(alarm.unknown_since_ms if is_open else None),
        closed=time(alarm.closed_ms),
    )

"""The API's routes for sources: the fleet table, one source's page, and changes to the fleet."""

from datetime import tzinfo

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from bide.core.calibration import Calibration
from bide.core.times import format_time, parse_zone
from bide.errors import suggest
from bide.events import FleetChange, Rename, Replace, Retire
from bide.records import Source
from bide.service.web.bodies import RequestError, answer, read_body, read_parameters
from bide.service.web.fleet_shapes import (
    FieldView,
    FleetPage,
    RejectionView,
    Renaming,
    Replacement,
    Retirement,
    Selection,
    SourceDetail,
    SourceName,
    Warnings,
)
from bide.service.web.link import Link
from bide.service.web.shapes import Problem
from bide.service.web.snapshot import Snapshot, take_snapshot
from bide.service.web.survey import Surveyor
from bide.service.web.views import source_views


class FleetApi:
    def __init__(self, link: Link, surveyor: Surveyor) -> None:
        self._link = link
        self._surveyor = surveyor

    def routes(self) -> list[Route]:
        # A source's name may hold slashes and dots, so it is never a part of the path.
        return [
            Route("/api/sources", self._list),
            Route("/api/sources/show", self._show),
            Route("/api/sources/retire", self._retire, methods=["POST"]),
            Route("/api/sources/rename", self._rename, methods=["POST"]),
            Route("/api/sources/replace", self._replace, methods=["POST"]),
        ]

    async def _list(self, request: Request) -> Response:
        selection, survey = read_parameters(request, Selection), await self._surveyor.survey()
        matching, count, offset = survey.matching(selection), selection.count, selection.offset
        if offset >= len(matching):
            offset = max(0, len(matching) - 1) // count * count
        names = matching[offset : offset + count]
        snapshot = await self._link.call(lambda: self._snapshot_of(names))
        views = {view.name: view for view in source_views(snapshot)}
        rows = [views[name] for name in names if name in views]
        now = format_time(snapshot.now_ms, parse_zone(snapshot.settings.zone))
        return answer(
            FleetPage(now, len(survey.rows), len(matching), offset, survey.troubles, rows)
        )

    async def _show(self, request: Request) -> Response:
        asked, engine = read_parameters(request, SourceName).name, self._link.gateway.engine

        def find() -> Snapshot:
            name = engine.present_name(asked)
            if name in engine.retired:
                raise RequestError(404, f"{name!r} has been retired")
            if name not in engine.sources:
                hint = suggest(name[:80], engine.sources) if engine.sources else "none is known"
                raise RequestError(404, f"there is no source {name[:80]!r}; {hint}")
            return self._snapshot_of([name])

        return answer(_detail(await self._link.call(find)))

    async def _retire(self, request: Request) -> Response:
        return await self._change(Retire((await read_body(request, Retirement)).source))

    async def _rename(self, request: Request) -> Response:
        body = await read_body(request, Renaming)
        return await self._change(Rename(body.source, body.to))

    async def _replace(self, request: Request) -> Response:
        body = await read_body(request, Replacement)
        return await self._change(Replace(body.source, body.by))

    async def _change(self, change: FleetChange) -> Response:
        notes = await self._link.call(lambda: self._link.gateway.fleet.change(change))
        await self._surveyor.forget()
        return answer(Warnings([Problem(note) for note in notes]))

    def _snapshot_of(self, names: list[str]) -> Snapshot:
        return take_snapshot(self._link.gateway, with_control=True, spares=0, only=lambda _: names)


def _detail(snapshot: Snapshot) -> SourceDetail:
    (source,), zone = snapshot.sources, parse_zone(snapshot.settings.zone)
    calibration = snapshot.settings.calibration_of(source.name, source.names.former)
    return SourceDetail(
        now=format_time(snapshot.now_ms, zone),
        source=source_views(snapshot)[0],
        fields=[_field_view(source, name, calibration.get(name), zone) for name in source.units],
        rejections=[
            RejectionView(
                format_time(each.time_ms, zone), each.field, each.reason, each.value, each.readings
            )
            for each in reversed(source.counters.last_rejections)
        ],
        former_names=list(source.names.former),
        senders=[source.node.sender] if source.node and source.node.sender else [*source.senders],
        replaced=list(source.names.replaced),
    )


def _field_view(
    source: Source, name: str, calibration: Calibration | None, zone: tzinfo
) -> FieldView:
    time_ms = source.counters.time_of(name)
    return FieldView(
        name,
        source.units[name],
        source.latest.get(name),
        None if time_ms is None else format_time(time_ms, zone),
        source.counters.usable.get(name, float(name in source.latest)),
        str(calibration) if calibration else None,
    )

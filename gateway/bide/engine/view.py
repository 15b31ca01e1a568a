"""The engine as outputs, inlets and the web see it."""

from collections.abc import Mapping
from datetime import tzinfo
from typing import NamedTuple, Protocol

from bide.control.views import QueryView
from bide.engine.effects import AnswerSite, Configure
from bide.engine.preview import Rehearsal
from bide.events import FleetChange, Upstream
from bide.forwarding.needs import Needs
from bide.query.plan import Plan
from bide.records import Source
from bide.settings import Settings


class Demand(NamedTuple):
    """What queries ask of a camera."""

    # The least width in pixels.
    resolution: int | None
    priority: int


class EngineView(Protocol):
    """The read-only part of `Engine`, which documents each member. Use it on the loop's thread."""

    @property
    def settings(self) -> Settings: ...

    @property
    def zone(self) -> tzinfo: ...

    @property
    def dropped(self) -> Mapping[str, int]: ...

    @property
    def sources(self) -> Mapping[str, Source]: ...

    @property
    def retired(self) -> Mapping[str, Source]: ...

    @property
    def plans(self) -> Mapping[str, Plan]: ...

    @property
    def now_ms(self) -> int: ...

    @property
    def due_ms(self) -> int: ...

    @property
    def upstream(self) -> Upstream: ...

    @property
    def upstream_needs(self) -> Needs: ...

    def check(self, name: str, text: str) -> None: ...

    def check_change(self, change: FleetChange) -> None: ...

    def present_name(self, name: str) -> str: ...

    def source_of(self, sender: str, is_node: bool = False) -> Source | None: ...

    def control(self, spares: int | None = None) -> list[QueryView]: ...

    def candidates(self) -> set[str]: ...

    def preview(self, name: str, text: str) -> list[QueryView]: ...

    def rehearsal(self, name: str, text: str) -> Rehearsal: ...

    def demand(self, source: str) -> Demand: ...

    def configurations(self) -> list[Configure]: ...

    def site_news(self) -> list[AnswerSite]: ...

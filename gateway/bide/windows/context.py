"""What the parts of one running query share."""

from dataclasses import dataclass, field
from datetime import tzinfo
from functools import cached_property

from bide.core.history import History, SampleLog
from bide.query.plan import Plan
from bide.records import Source
from bide.settings import Settings

Group = tuple[str | None, ...]
# A result's `source` and `tags`.
Labels = tuple[str | None, dict[str, str | None] | None]


@dataclass(frozen=True)
class Context:
    name: str
    plan: Plan
    settings: Settings
    zone: tzinfo
    history: History
    # Sources that it should read, and has no room for.
    left_out: set[str] = field(default_factory=set)

    @property
    def log_name(self) -> str:
        return self.name if self.plan.selection else ""

    @cached_property
    def samples(self) -> SampleLog:
        return self.history.samples(self.log_name)

    def group_of(self, source: Source) -> Group:
        return tuple(
            source.name if key == "source" else source.tags.get(key) for key in self.plan.group_by
        )

    def labels(self, group: Group) -> Labels:
        tags = dict(zip(self.plan.group_by, group, strict=True))
        return tags.pop("source", None), tags or None

    def expiry_ms(self, source: Source, field: str | None) -> int | None:
        preset = self.settings.presets_of(source.name).get(field or "")
        return preset.expiry_ms if preset else None

"""What the parts of one running query share."""

from dataclasses import dataclass, field
from datetime import tzinfo
from functools import cached_property
from typing import TypeVar

from bide.core.history import History, SampleLog
from bide.query.plan import Plan
from bide.records import Source, group_name
from bide.settings import Settings

_T = TypeVar("_T")

Group = tuple[str | None, ...]
# A result's `source` and `tags`.
Labels = tuple[str | None, dict[str, str | None] | None]


@dataclass(frozen=True)
class Context:
    """A query's plan, with the settings and the history that its window groups need."""

    name: str
    plan: Plan
    settings: Settings
    zone: tzinfo
    history: History
    # The sources that the query should read, but has no memory for.
    left_out: set[str] = field(default_factory=set)

    @property
    def log_name(self) -> str:
        """A controlled query has a log of its own, of the samples that it was given."""
        return self.name if self.plan.selection else ""

    @cached_property
    def samples(self) -> SampleLog:
        return self.history.samples(self.log_name)

    def group_of(self, source: Source) -> Group:
        return tuple(
            source.name if key == "source" else source.tags.get(key) for key in self.plan.group_by
        )

    def key_of(self, source: Source) -> Group:
        """The same, in a form that a rename does not change."""
        return tuple(
            source.key if key == "source" else source.tags.get(key) for key in self.plan.group_by
        )

    def labels(self, group: Group) -> Labels:
        tags = dict(zip(self.plan.group_by, group, strict=True))
        return tags.pop("source", None), tags or None

    def name_of(self, group: Group) -> str:
        """What its results have as their `group`."""
        return group_name(*self.labels(group))

    def follow_rename(self, by_group: dict[str, _T], old: str, source: Source) -> None:
        """Move a renamed source's entry, in a table that goes by the results' `group`."""
        label, tags = self.labels(self.group_of(source))
        if label is not None and (before := group_name(old, tags)) in by_group:
            by_group[group_name(label, tags)] = by_group.pop(before)

    def expiry_ms(self, source: Source, field: str | None) -> int | None:
        preset = self.settings.presets_of(source.name, source.names.former).get(field or "")
        return preset.expiry_ms if preset else None

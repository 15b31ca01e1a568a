"""MQTT topic filters."""

from collections.abc import Iterable
from functools import lru_cache
from typing import Generic, TypeVar

from paho.mqtt.client import topic_matches_sub
from paho.mqtt.matcher import MQTTMatcher

from bide.core.limits import MAX_SOURCES
from bide.inputs.limits import MAX_NAME_LENGTH

_T = TypeVar("_T")


def check_filter(topic_filter: str) -> None:
    levels = topic_filter.split("/")
    if not topic_filter or not topic_filter.isprintable():
        raise ValueError(f"{topic_filter!r} is not an MQTT topic")
    if "*" in levels:
        raise ValueError(f"in {topic_filter!r}, write + for any one level, or # for all the rest")
    if "#" in levels[:-1] or any(len(level) > 1 and {"+", "#"} & set(level) for level in levels):
        raise ValueError(f"in {topic_filter!r}, + must be a whole level, and # the whole last one")


def captures(pattern: list[str], levels: list[str]) -> list[str] | None:
    """The levels that the wildcards stand for, or None if the topic does not match."""
    if levels[0].startswith("$") and pattern[0] in ("+", "#"):
        return None
    captured: list[str] = []
    for index, wanted in enumerate(pattern):
        if wanted == "#":
            return captured + levels[index:]
        if index == len(levels) or wanted not in ("+", levels[index]):
            return None
        if wanted == "+":
            captured.append(levels[index])
    return captured if len(pattern) == len(levels) else None


def covers(wide: str, narrow: str) -> bool:
    """Whether the filter `wide` matches every topic that the filter `narrow` matches."""
    if narrow == "#" or (narrow.endswith("#") and not wide.endswith("#")):
        return wide == narrow
    return topic_matches_sub(wide, narrow.removesuffix("/#"))


def overlap(one: str, other: str) -> bool:
    """Whether some topic could match both filters."""
    levels, other_levels = one.split("/"), other.split("/")
    for pair in zip(levels, other_levels, strict=False):
        if "#" in pair:
            return True
        if "+" not in pair and pair[0] != pair[1]:
            return False
    return levels[len(other_levels) :] + other_levels[len(levels) :] in ([], ["#"])


class FilterTable(Generic[_T]):
    """Topic filters, each with a value that can be looked up by topic."""

    def __init__(self, entries: Iterable[tuple[str, _T]]) -> None:
        self._values: list[_T] = []
        positions: dict[str, list[int]] = {}
        for topic_filter, value in entries:
            positions.setdefault(topic_filter, []).append(len(self._values))
            self._values.append(value)
        self._matcher = MQTTMatcher()  # type: ignore[no-untyped-call]
        for topic_filter, found in positions.items():
            self._matcher[topic_filter] = found
        self._remembered = lru_cache(MAX_SOURCES)(self._match)

    def matching(self, topic: str) -> tuple[_T, ...]:
        """The values of all matching filters, in the order in which they were given."""
        return self._remembered(topic) if len(topic) <= MAX_NAME_LENGTH else self._match(topic)

    def first(self, topic: str) -> _T | None:
        return next(iter(self.matching(topic)), None)

    def _match(self, topic: str) -> tuple[_T, ...]:
        matches = self._matcher.iter_match(topic)  # type: ignore[no-untyped-call]
        positions = sorted(position for found in matches for position in found)
        return tuple(self._values[position] for position in positions)

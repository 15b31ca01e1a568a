"""The node whose life is wanted: from its file, or imagined for a query."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, cast

from bide.config.validation import load_toml
from bide.errors import UsageError
from bide.query.parser import parse
from bide.query.plan import Plan, Range, Since
from bide.settings import Settings
from bide_node.channel import Channel
from bide_node.limits import MAX_CHANNELS
from bide_tools.battery.model import Hardware, sleep_settings
from bide_tools.flash.node import hardware_of, sampling_settings, wiring_for
from bide_tools.flash.node_file import LEAST_SLEEPING_EVERY_MS, NodeFile
from bide_tools.flash.profiles import Profile
from bide_tools.flash.sensors import instruments
from bide_tools.flash.wiring import Wiring


@dataclass(frozen=True)
class Setup:
    """A node, and the gateway that it serves."""

    name: str
    hardware: Hardware
    channels: list[Channel]
    every_ms: int
    # As a node's file gives it, so it may be "auto".
    sleep: str
    queries: Mapping[str, str]
    gateway: Settings = field(default_factory=lambda: Settings(live=True))
    traits: Mapping[str, str | float] = field(default_factory=dict)

    @cached_property
    def plans(self) -> dict[str, Plan]:
        return {name: parse(text, name) for name, text in self.queries.items()}

    @property
    def fields(self) -> set[str]:
        """The fields that the queries name."""
        return {each.name for plan in self.plans.values() for each in plan.fields}

    @property
    def shortest_slide_ms(self) -> int | None:
        """The least time between the ends of two windows, if any query has windows by the clock."""
        windows = (plan.window for plan in self.plans.values())
        slides = (each.slide for each in windows if isinstance(each, Range | Since))
        return min((each.ms(self.every_ms) for each in slides), default=None)

    @property
    def sleep_settings(self) -> dict[str, Any]:
        hardware = self.hardware
        return sleep_settings(hardware.board, self.sleep, self.every_ms, hardware.frozen)


def load_setup(
    path: Path, board: Profile, capacity_mah: int, queries: Mapping[str, str], gateway: Settings
) -> Setup:
    """Unlike `load_node`, this asks no gateway for a login."""
    file = load_toml(path, NodeFile)
    if file.camera is not None:
        raise UsageError(f"{path}: a camera never sleeps, and has no battery model")
    try:
        sampling_settings(file, wiring_for(file, board))
    except UsageError as error:
        raise UsageError(f"{path}: {error}") from None
    found = instruments(file.sensors, Wiring(board, sleeps=False), file.every_ms)
    channels = [channel for each in found for channel in each.channels]
    if any(each.is_own for each in found):
        channels = _with_fields_of(queries, channels)
    hardware = hardware_of(file, board, capacity_mah)
    sleep = cast(str, file.sleep)
    return Setup(file.name, hardware, channels, file.every_ms, sleep, queries, gateway, file.traits)


def imagined_setup(query: str, board: Profile, every_ms: int) -> Setup:
    """A node that has the query's fields, and sensors that take no time."""
    queries = {"query": query}
    name = parse(query).sources[0].replace("*", "node")
    sleep = "auto" if every_ms >= LEAST_SLEEPING_EVERY_MS else "none"
    return Setup(name, Hardware(board), _with_fields_of(queries, []), every_ms, sleep, queries)


def _with_fields_of(queries: Mapping[str, str], channels: list[Channel]) -> list[Channel]:
    named = {each.name for name, text in queries.items() for each in parse(text, name).fields}
    unknown = sorted(named - {each.name for each in channels})
    if len(channels) + len(unknown) > MAX_CHANNELS:
        raise UsageError(f"a node has at most {MAX_CHANNELS} channels")
    try:
        return [*channels, *map(Channel, unknown)] or [Channel("value")]
    except ValueError as error:
        raise UsageError(str(error)) from None

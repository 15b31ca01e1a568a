"""The settings that, together with the queries, decide how the engine answers."""

from collections.abc import Sequence
from functools import reduce
from typing import Annotated, Literal, TypeVar

from msgspec import Meta, Struct

from bide.core.calibration import Calibration
from bide.core.globs import matches
from bide.core.presets import Preset
from bide.core.times import DAY_MS, MINUTE_MS, NEVER, SECOND_MS, table_duration
from bide.core.traits import Traits

_T = TypeVar("_T")
StrategyName = Literal["bide", "aqua", "oslr", "odlr", "oda", "ode"]
_Weight = Annotated[float, Meta(ge=0, le=1000)]


class ControlConfig(Struct, frozen=True, omit_defaults=True):
    """The [control] table of the configuration."""

    strategy: StrategyName = "bide"
    # The longest that a chosen node may go without a frame, and one on standby.
    silence: str = "5m"
    check_in: str = "5m"
    # Readings that a node on standby takes for each check-in, to keep its figures fresh.
    probes: Annotated[int, Meta(ge=0, le=1000)] = 2
    # How often a node reads once it has lost its gateway. Left out, at every tick.
    safe_interval: str | None = None
    system_weight: _Weight = 1.0
    monitoring_weight: _Weight = 1.0
    # As shares of what the cheapest eligible source costs.
    switching_cost: _Weight = 0.25
    analysis_cost: _Weight = 0.05

    def __post_init__(self) -> None:
        for key in ("silence", "check_in", "safe_interval"):
            table_duration(key, getattr(self, key) or "1s")


class Settings(Struct, frozen=True, omit_defaults=True):
    zone: str = "UTC"
    # Off for a recording, whose readings come in order and whose sources cannot time out.
    live: bool = False
    # A live window waits this long after its end for readings that are on their way.
    grace_ms: int = SECOND_MS
    # A device's reading is too late when it is this much older than that device's newest.
    lateness_ms: int = DAY_MS
    lost_after_ms: int = MINUTE_MS
    # By source glob. Where several match, the later one wins.
    tags: dict[str, dict[str, str]] = {}
    presets: dict[str, dict[str, Preset]] = {}
    traits: dict[str, Traits] = {}
    control: ControlConfig = ControlConfig()
    # How long a source is lost before it goes dormant. None is as long as it had been heard.
    dormant_after_ms: int | None = None
    # By source glob: how long a source that reports on change may be silent.
    silences_ms: dict[str, int] = {}
    # How far behind a device's times may steadily be before its clock is taken to be slow.
    clock_tolerance_ms: int = 30 * SECOND_MS
    # By source glob, and then by field.
    calibration: dict[str, dict[str, Calibration]] = {}
    # The longest that a node may go without a frame. None is an hour, or what QUALITY age allows.
    check_in_ms: int | None = None
    aliases: dict[str, str] = {}
    # On for stored samples. They come in order too, but their silences count as they do live.
    is_archive: bool = False

    @property
    def times_out(self) -> bool:
        """Whether time passes as it does live: silence loses sources, and rules fire early."""
        return self.live or self.is_archive

    def traits_of(self, source: str, own: Traits, former: Sequence[str] = ()) -> Traits:
        return reduce(Traits.overridden_by, _entries(self.traits, source, former), own)

    def silence_ms_of(
        self, source: str, former: Sequence[str] = (), own_ms: int | None = None
    ) -> int | None:
        silence_ms = [own_ms, *_entries(self.silences_ms, source, former)][-1]
        return None if silence_ms == NEVER else silence_ms

    def tags_of(self, source: str, former: Sequence[str] = ()) -> dict[str, str]:
        return _merged(_entries(self.tags, source, former))

    def presets_of(self, source: str, former: Sequence[str] = ()) -> dict[str, Preset]:
        return _merged(_entries(self.presets, source, former))

    def calibration_of(self, source: str, former: Sequence[str] = ()) -> dict[str, Calibration]:
        return _merged(_entries(self.calibration, source, former))


def _entries(by_glob: dict[str, _T], source: str, former: Sequence[str]) -> list[_T]:
    """An entry for exactly one of a source's former names still applies to it."""
    return [entry for glob, entry in by_glob.items() if matches(source, glob) or glob in former]


def _merged(tables: list[dict[str, _T]]) -> dict[str, _T]:
    return {key: value for table in tables for key, value in table.items()}

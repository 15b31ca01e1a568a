"""The configuration file. Unknown keys are refused."""

import re
from collections.abc import Mapping
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from bide.config.addresses import Address, parse_listen
from bide.config.alarms import AlarmsConfig
from bide.config.broker import BrokerConfig
from bide.config.forward import ForwardConfig
from bide.config.outputs import OutputsConfig
from bide.config.store import StoreConfig
from bide.config.validation import load_toml
from bide.core.calibration import Calibration
from bide.core.presets import Preset, find_preset
from bide.core.times import NEVER, named_duration, parse_zone
from bide.core.traits import Traits
from bide.errors import UsageError
from bide.inputs.serial.config import SerialConfig
from bide.inputs.source_config import SourceConfig
from bide.plugins import load_plugins
from bide.query.parser import parse
from bide.settings import ControlConfig, Settings
from bide.vision.config import CamerasConfig

_SHORTEST_SAFE_TOKEN = 16


class WebConfig(Struct, frozen=True):
    """The [web] table: where the dashboard and the HTTP API listen."""

    listen: str = "127.0.0.1:8080"
    token: str | None = None

    def __post_init__(self) -> None:
        if not self.address.is_loopback and not self.token:
            raise ValueError("listening beyond loopback needs a token; add token = '...'")
        if not re.fullmatch(r"[!-~]*", self.token or ""):
            raise ValueError("token: it travels in an HTTP header, so use ASCII with no spaces")

    @property
    def address(self) -> Address:
        return parse_listen(self.listen)

    @property
    def has_guessable_token(self) -> bool:
        """Whether other machines can reach the API, and could find its token by trying."""
        return not self.address.is_loopback and len(self.token or "") < _SHORTEST_SAFE_TOKEN


class WindowsConfig(Struct, frozen=True):
    """The [windows] table: how long to wait for readings and for silent sources."""

    grace: str = "1s"
    lateness: str = "1d"
    lost_after: str = "1m"
    dormant_after: str | None = None
    # For all sources that report on change, or a table by source glob.
    silence: str | dict[str, str] = {}
    clock_tolerance: str = "30s"

    @property
    def dormant_after_ms(self) -> int | None:
        text = self.dormant_after
        return None if text is None else _duration_or_never("windows.dormant_after", text)

    @property
    def silences_ms(self) -> dict[str, int]:
        by_glob = {"*": self.silence} if isinstance(self.silence, str) else self.silence
        return {glob: _duration_or_never("windows.silence", text) for glob, text in by_glob.items()}


class NodesConfig(Struct, frozen=True):
    """The [nodes] table: what is asked of all of Bide's own nodes."""

    check_in: str | None = None

    @property
    def check_in_ms(self) -> int | None:
        return None if self.check_in is None else named_duration("nodes.check_in", self.check_in)


class Config(Struct, frozen=True):
    """A whole configuration file, with a field for each top-level key or table."""

    timezone: str = "UTC"
    broker: BrokerConfig = BrokerConfig()
    store: StoreConfig = StoreConfig()
    web: WebConfig = WebConfig()
    windows: WindowsConfig = WindowsConfig()
    outputs: OutputsConfig = OutputsConfig()
    forward: ForwardConfig | None = None
    sources: tuple[SourceConfig, ...] = ()
    serial: tuple[SerialConfig, ...] = ()
    cameras: CamerasConfig = CamerasConfig()
    aliases: dict[str, str] = {}
    tags: dict[str, dict[str, str]] = {}
    traits: dict[str, Traits] = {}
    control: ControlConfig = ControlConfig()
    # Maps a field to its preset, or a source glob to a table of fields and their presets.
    sensors: dict[str, str | dict[str, str]] = {}
    presets: dict[str, Preset] = {}
    queries: dict[str, str] = {}
    # Modules that register functions and operators. load_config imports them.
    plugins: tuple[str, ...] = ()
    # By source glob, and then by field.
    calibration: dict[str, dict[str, Calibration]] = {}
    alarms: AlarmsConfig = AlarmsConfig()
    nodes: NodesConfig = NodesConfig()

    def settings(self, live: bool, sensors: Mapping[str, str | Preset] | None = None) -> Settings:
        """The engine's part of the configuration. `sensors` overrides the presets of its fields."""
        tables = [("*", {key: name}) for key, name in self.sensors.items() if isinstance(name, str)]
        tables += [(glob, table) for glob, table in self.sensors.items() if isinstance(table, dict)]
        presets: dict[str, dict[str, Preset]] = {}
        for glob, table in (*tables, ("**", sensors or {})):
            for field, preset in table.items():
                if isinstance(preset, str):
                    preset = find_preset(preset, field.lower(), self.presets)
                presets.setdefault(glob, {})[field.lower()] = preset
        parse_zone(self.timezone)
        return Settings(
            zone=self.timezone,
            live=live,
            grace_ms=named_duration("windows.grace", self.windows.grace),
            lateness_ms=named_duration("windows.lateness", self.windows.lateness),
            lost_after_ms=named_duration("windows.lost_after", self.windows.lost_after),
            dormant_after_ms=self.windows.dormant_after_ms,
            silences_ms=self.windows.silences_ms,
            clock_tolerance_ms=_duration_or_never(
                "windows.clock_tolerance", self.windows.clock_tolerance
            ),
            tags={
                glob: {key.lower(): value for key, value in table.items()}
                for glob, table in self.tags.items()
            },
            presets=presets,
            aliases=self.aliases,
            calibration={
                glob: {field.lower(): each for field, each in table.items()}
                for glob, table in self.calibration.items()
            },
            traits=self.traits,
            control=self.control,
            check_in_ms=self.nodes.check_in_ms,
        )


def load_config(path: str | Path) -> Config:
    """Read and check a file, and import its plug-ins. Paths are relative to the file's folder."""
    path = Path(path)
    config = load_toml(path, Config, lambda loaded: _check(loaded, path.parent))
    store = replace(config.store, path=str(path.parent / Path(config.store.path).expanduser()))
    config = replace(config, forward=config.forward and config.forward.within(path.parent))
    return replace(config, store=store, broker=config.broker.within(path.parent))


def _check(config: Config, folder: Path) -> None:
    config.settings(live=True)
    load_plugins(config.plugins, folder)
    for name, text in config.queries.items():
        check_query_name(name)
        parse(text, name)


def check_query_name(name: str) -> None:
    """Refuse a name that could not be used in an MQTT topic or a URL."""
    if not re.fullmatch(r"\w[\w. -]{0,63}", name):
        raise UsageError(
            f"{name[:80]!r} cannot name a query: use up to 64 letters, digits, spaces and _ - ."
        )


def _duration_or_never(key: str, text: str) -> int:
    return NEVER if text.lower() == "never" else named_duration(key, text, ", or 'never'")

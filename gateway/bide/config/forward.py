"""The [forward] table of the configuration."""

from pathlib import Path
from typing import Self

from msgspec import Struct
from msgspec.structs import replace

from bide.config.broker import BrokerConfig
from bide.core.times import table_duration
from bide.forwarding.limits import LONGEST_SILENCE_MS, PROMPT_MS
from bide.forwarding.messages import check_site_name


class ForwardConfig(Struct, frozen=True):
    """How this gateway, a site, sends its data to the gateway above."""

    site: str
    # The broker of the gateway above, with the keys of [broker].
    url: str
    username: str | None = None
    password: str | None = None
    ca_file: str | None = None
    # The longest time between two messages to the gateway above.
    every: str = "5m"
    # Send every reading, even where a summary would answer the queries above.
    readings: bool = False

    def __post_init__(self) -> None:
        check_site_name(self.site)
        self.broker  # noqa: B018
        if not PROMPT_MS <= self.every_ms <= LONGEST_SILENCE_MS:
            raise ValueError("every: expected from 1s to 1d")

    def __repr__(self) -> str:
        return f"<ForwardConfig of {self.site}>"

    @property
    def broker(self) -> BrokerConfig:
        return BrokerConfig(
            self.url, username=self.username, password=self.password, ca_file=self.ca_file
        )

    @property
    def every_ms(self) -> int:
        return table_duration("every", self.every)

    def within(self, folder: Path) -> Self:
        return replace(self, ca_file=self.broker.within(folder).ca_file)

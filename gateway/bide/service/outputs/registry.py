"""Finds outputs by name: the table [outputs.NAME] is served by `OUTPUT` in the module NAME.

So a field of `OutputsConfig` is all the registration that an output needs, and a module is
imported only if the configuration uses it. `OUTPUT` is a subclass of `Output` or of `Destination`.
"""

import logging
import time
from collections import Counter
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

from msgspec import Struct
from msgspec.structs import asdict

from bide.config.outputs import OutputsConfig
from bide.core.notifications import Notification
from bide.records import Result
from bide.service.outputs import limits
from bide.service.outputs.base import Failure, Output, OutputHost
from bide.service.outputs.delivery import RunningOutput
from bide.service.outputs.destination import Destination
from bide.service.outputs.homeassistant import HomeAssistant
from bide.service.outputs.homeassistant.announcements import has_announced
from bide.service.outputs.notifier import Notifier, RunningNotifier
from bide.service.outputs.results_topic import ResultsTopic
from bide.service.store.outbox import READINGS
from bide.service.store.unsent import arrivals_after

log = logging.getLogger(__name__)


class Configured(NamedTuple):
    # Where it is in the file, such as outputs.webhooks[2].
    place: str
    kind: Any
    table: Struct


def configured(config: OutputsConfig) -> Iterator[Configured]:
    for name, value in asdict(config).items():
        if isinstance(value, tuple):
            tables = {f"outputs.{name}[{number}]": each for number, each in enumerate(value, 1)}
        else:
            tables = {f"outputs.{name}": value} if value else {}
        for place, table in tables.items():
            yield Configured(place, import_module(f"{__package__}.{name}").OUTPUT, table)


class Outputs:
    """All of a gateway's outputs. It fills the outbox in each commit, and keeps them delivering."""

    def __init__(self, config: OutputsConfig, host: OutputHost) -> None:
        self._store = host.store
        tables = list(configured(config))
        destinations = _make_destinations(tables, host.store_path.parent)
        self._notifiers = [
            RunningNotifier(d, host) for d in destinations if isinstance(d, Notifier)
        ]
        self._outputs: list[Output] = [
            ResultsTopic(host),
            *self._notifiers,
            *(RunningOutput(d, host) for d in destinations if not isinstance(d, Notifier)),
            *(each.kind(each.table, host) for each in tables if issubclass(each.kind, Output)),
        ]
        if not config.homeassistant and has_announced(host.store):
            self.append(HomeAssistant(None, host))
        self._copies_readings = any(each.reads_readings for each in destinations)
        self._last_sample_id = host.store.last_sample_id()
        for stream, count in host.store.outbox.forget_unopened().items():
            log.warning("%s is no longer sent; dropping %d undelivered entries", stream, count)
        host.store.outbox.before_commit = self._fill_outbox

    def __iter__(self) -> Iterator[Output]:
        return iter(self._outputs)

    def append(self, output: Output) -> None:
        self._outputs.append(output)

    def notify(self, notification: Notification) -> None:
        """Queue it for each output that wants it. It is stored by the next commit."""
        for notifier in self._notifiers:
            notifier.notify(notification)

    def failures(self) -> list[Failure]:
        """The outputs whose last attempt failed."""
        return [failure for output in self if (failure := output.failure())]

    def turn(self) -> None:
        """Call it after each turn of the loop."""
        for output in self:
            output.on_turn()

    def drain(self) -> None:
        """Before a clean stop, give all outputs a moment together to deliver what they can."""
        deadline = time.monotonic() + limits.STOP_SECONDS
        while sum(output.hurry() for output in self) and time.monotonic() < deadline:
            self.turn()
            time.sleep(limits.STOP_POLL_SECONDS)

    def finish(self) -> None:
        """After a clean stop, record the last deliveries, so that nothing is sent twice."""
        self.turn()
        self._store.outbox.save_progress()
        self._store.commit()

    def _fill_outbox(self, results: list[Result]) -> None:
        for output in self:
            output.before_commit(results)
        store = self._store
        if self._copies_readings and store.last_sample_id() > self._last_sample_id:
            arrivals = arrivals_after(store, self._last_sample_id)
            store.outbox.add(READINGS, [text for _, _, text in arrivals])
            self._last_sample_id = store.last_sample_id()


def _make_destinations(tables: list[Configured], folder: Path) -> list[Destination]:
    made = {
        place: kind(table, folder) for place, kind, table in tables if not issubclass(kind, Output)
    }
    labels = Counter(each.label for each in made.values())
    for place, destination in made.items():
        if labels[destination.label] > 1:
            destination.label += f" ({place})"
    return list(made.values())

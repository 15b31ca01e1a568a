"""Sends a trial message through each output. It needs no running gateway, and stores nothing."""

import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from bide.config import Config
from bide.core.notifications import AlarmReading, Notification
from bide.core.times import format_time, parse_zone
from bide.errors import UsageError
from bide.service.outputs.base import Output
from bide.service.outputs.destination import Answer, Outcome
from bide.service.outputs.registry import configured


class Trial(NamedTuple):
    place: str
    # None if the output has nothing harmless to send.
    answer: Answer | None


def send_trials(config: Config) -> Iterator[Trial]:
    notification = Notification(
        alarm_id="test",
        subject="test",
        kind="test",
        transition="opened",
        time=format_time(1000 * int(time.time()), parse_zone(config.timezone)),
        title="A test from Bide",
        text="This is a test, sent by `bide alarms test`. Alarms will arrive in the same way.",
        sources=("test",),
        reading=AlarmReading("temperature", 21.5, "°C"),
    )
    for place, kind, table in configured(config.outputs):
        try:
            if issubclass(kind, Output):
                answer = kind.send_trial(table)
            else:
                answer = kind(table, Path(config.store.path).parent).send_trial(notification)
        except UsageError as error:
            answer = Answer(Outcome.FAILED, str(error))
        yield Trial(place, answer)

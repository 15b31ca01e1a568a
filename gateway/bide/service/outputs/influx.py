"""Writes results, and readings if they are asked for, to InfluxDB as points."""

from collections.abc import Sequence
from pathlib import Path
from urllib.parse import urlencode

from bide.config.outputs import InfluxConfig
from bide.core.notifications import Notification
from bide.records import Result, Sample
from bide.service.outputs import limits
from bide.service.outputs.destination import Answer, Destination, Item, Outcome
from bide.service.outputs.endpoint import Endpoint
from bide.service.outputs.line_protocol import result_line, sample_line


class Influx(Destination):
    name = counter_prefix = "influx"

    def __init__(self, config: InfluxConfig, folder: Path) -> None:
        self._endpoint = _endpoint(config)
        self.label = f"InfluxDB at {self._endpoint.host}"
        self.reads_readings = config.readings
        self.batch_size = limits.INFLUX_BATCH_LINES
        self.gather_seconds = limits.INFLUX_GATHER_SECONDS

    def send(self, items: Sequence[Item]) -> Answer:
        lines = "\n".join(filter(None, map(_line, items)))
        return self._endpoint.post(lines.encode()) if lines else Answer(Outcome.DELIVERED)

    def send_trial(self, notification: Notification) -> Answer:
        return self.send(["bide_test value=1.0"])


def _line(item: Item) -> str | None:
    if isinstance(item, Result):
        return result_line(item)
    return sample_line(item) if isinstance(item, Sample) else item


def _endpoint(config: InfluxConfig) -> Endpoint:
    if config.bucket:
        path, target = "api/v2/write", {"org": config.org, "bucket": config.bucket}
    else:
        path, target = "write", {"db": config.database, "rp": config.retention_policy}
    query = urlencode({key: value for key, value in target.items() if value})
    headers = {"Content-Type": "text/plain; charset=utf-8"}
    if config.token:
        headers["Authorization"] = f"Token {config.token}"
    login = (config.username, config.password or "") if config.username else None
    return Endpoint(f"{config.url.rstrip('/')}/{path}?{query}", headers, login, quotes_errors=True)


OUTPUT = Influx

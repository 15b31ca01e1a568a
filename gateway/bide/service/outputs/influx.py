"""Writes each result to InfluxDB as a point."""

from collections.abc import Sequence
from pathlib import Path
from urllib.parse import urlencode

from bide.config.outputs import InfluxConfig
from bide.records import Result
from bide.service.outputs import limits
from bide.service.outputs.base import Output, OutputHost
from bide.service.outputs.delivery import DeliveryWorker
from bide.service.outputs.endpoint import Endpoint
from bide.service.outputs.line_protocol import result_line
from bide.service.outputs.spool import Spool


class Influx(Output):
    def __init__(self, config: InfluxConfig, host: OutputHost) -> None:
        spool = Spool(limits.INFLUX_SPOOL_LINES, Path(f"{host.store_path}-influx"))
        self._worker = DeliveryWorker(
            "InfluxDB",
            _endpoint(config),
            spool,
            limits.INFLUX_BATCH_LINES,
            limits.INFLUX_GATHER_SECONDS,
        )

    def send(self, results: Sequence[Result]) -> None:
        self._worker.add([result_line(result).encode() for result in results])

    def counters(self) -> dict[str, int]:
        return {f"influx_{name}": count for name, count in self._worker.counters().items()}

    def close(self) -> None:
        self._worker.close()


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

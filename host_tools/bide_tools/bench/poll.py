"""One poll of the dashboard in a large fleet, against a status that lists every source."""

import json
import time

import urllib3

from bide.errors import BideError
from bide_tools.bench.figures import compared
from bide_tools.bench.ingest import SOURCES
from bide_tools.bench.processes import Cost, settled_cpu_seconds
from bide_tools.bench.site import Site, costs_of, open_site
from bide_tools.bench.weather import Weather
from bide_tools.report.tables import Table

_QUERIES = {"hourly": "SELECT AVG(temperature) FROM * [RANGE 1 HOUR] GROUP BY source"}
# What the page asks for once a second.
_POLL = ("status?sources=few", "sources?sort=trouble&count=50")


def measure(sources: int = 5000, polls: int = 30) -> Table:
    weather = Weather(channels=2)
    with open_site(_QUERIES, SOURCES) as site:
        for source in range(sources):
            sent = site.client.publish(f"sensors/s{source}", json.dumps(weather.take()), qos=1)
        sent.wait_for_publish()
        settled_cpu_seconds(site.gateway)
        site.check_received(sources)
        page, page_kb = _cost_of_polls(site, _POLL, polls)
        whole, whole_kb = _cost_of_polls(site, ("status",), polls)
    row = compared(f"{sources:,} sources", page, whole, polls, "ms")
    title = "CPU a poll, once a second. The baseline asks for the status with every source in it."
    return Table("poll", title, [row | {"bide_kB": page_kb, "baseline_kB": whole_kb}])


def _cost_of_polls(site: Site, paths: tuple[str, ...], polls: int) -> tuple[Cost, int]:
    """The gateway's cost for all of them, and the kilobytes of one."""
    sizes = []

    def poll() -> None:
        for path in paths * polls:
            answer = urllib3.request("GET", f"{site.api.url}api/{path}")
            if answer.status != 200:
                raise BideError(f"the gateway answered {path} with status {answer.status}")
            sizes.append(len(answer.data))
            time.sleep(1 / len(paths))

    (cost,) = costs_of(poll, [site.gateway])
    return cost, round(sum(sizes) / polls / 1000)

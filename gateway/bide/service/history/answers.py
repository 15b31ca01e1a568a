"""The jobs that a worker does for the API. It also encodes their answers, which can be long."""

from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any

import msgspec

from bide.past import Past
from bide.service.history.report import make_report
from bide.service.history.report_formats import render
from bide.service.history.shapes import PastResults
from bide.service.store.archive import StoredArchive
from bide.service.store.reader import StoreReader
from bide.settings import Settings


def encoded(
    store: StoreReader, job: Callable[..., object], arguments: tuple[Any, ...]
) -> Iterator[bytes]:
    """The job's answer as JSON, unless it is text."""
    answer = job(store, *arguments)
    yield answer.encode() if isinstance(answer, str) else msgspec.json.encode(answer)


def rendered_report(store: StoreReader, format: str, arguments: tuple[Any, ...]) -> str:
    return render(make_report(store, *arguments), format)


def past_results(
    store: StoreReader, settings: Settings, name: str, text: str, span: tuple[int, int], count: int
) -> PastResults:
    past = Past(StoredArchive(store), settings, {name: text}, *span)
    results = list(islice(past, count + 1))
    (query,) = past.queries
    bounds = max(0, query.from_ms), query.to_ms
    return PastResults(*bounds, results[:count], len(results) <= count, past.notes)

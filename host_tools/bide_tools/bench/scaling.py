"""What forwarding and the Flink job's engines cost, beside one gateway that takes the readings."""

import tempfile
import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

from bide.config import Config
from bide.config.forward import ForwardConfig
from bide.core.times import DAY_MS, MINUTE_MS, SECOND_MS
from bide.engine import AnswerSite
from bide.errors import BideError
from bide.events import Clock, Description, Event, Reading, SetQuery, SiteParcel
from bide.records import Result
from bide.service.forwarding.sender import Sender
from bide.service.journal import JournalledEngine
from bide.service.journal_files import export_journal, files_in, read_file
from bide.service.store.writer import Store
from bide_tools.bench import START_MS
from bide_tools.bench.weather import FIELDS, Weather
from bide_tools.flink.keying import split
from bide_tools.flink.shard import Shard
from bide_tools.report.tables import Row, Table

QUERY = "SELECT AVG(temperature), MAX(humidity) FROM * [RANGE 15 MINUTES] GROUP BY source"
_EVERY_MS = 30_000
_SETTINGS = Config().settings(live=True)
_SHARDS = 16
_BASELINE = "one gateway, with its store"


class _Meter:
    def __init__(self) -> None:
        self.seconds: defaultdict[str, float] = defaultdict(float)
        self.bytes: Counter[str] = Counter()

    @contextmanager
    def timing(self, work: str) -> Iterator[None]:
        began = time.process_time()
        yield
        self.seconds[work] += time.process_time() - began


def measure(sources: int = 1000, minutes: int = 30) -> Table:
    meter = _Meter()
    with tempfile.TemporaryDirectory(prefix="bide-bench-") as name:
        folder = Path(name)
        counts = {
            _forward(folder, kind, sources, minutes, meter) for kind in ("summaries", "readings")
        }
        if find_spec("cloudpickle"):
            counts.add(_run_shards(folder / "journal", meter))
    if len(counts) != 1 or 0 in counts:
        raise BideError("the ways compared gave different numbers of results")
    readings = sources * minutes * MINUTE_MS // _EVERY_MS
    rows: list[Row] = [
        {
            "work": work,
            "µs": round(seconds * 1e6 / readings, 1),
            "ratio": round(seconds / meter.seconds[_BASELINE], 2),
            "bytes": round(meter.bytes[work] / readings, 1) or float("nan"),
        }
        for work, seconds in meter.seconds.items()
    ]
    title = (
        f"CPU and bytes a reading, for {sources:,} sources of {len(FIELDS)} fields over {minutes}"
        " minutes of a virtual clock. The last two rows need the flink extra."
    )
    return Table("scaling", title, rows)


def _forward(folder: Path, kind: str, sources: int, minutes: int, meter: _Meter) -> int:
    """Return the number of results upstream. The first run also times and exports the site."""
    config = ForwardConfig("site", "mqtt://127.0.0.1", readings=kind == "readings")
    own, sending, taking = (
        meter if kind == "summaries" else _Meter(),
        f"sending {kind}",
        f"taking {kind}",
    )
    with Store(folder / f"{kind}-site.db") as store, Store(folder / f"{kind}.db") as upper:
        site, above = (JournalledEngine(each, _SETTINGS, START_MS) for each in (store, upper))
        sender = Sender(config, store, site.engine, lambda event, now_ms: site.step(now_ms, event))
        sender.start(START_MS)
        for engine in (site, above):
            engine.step(START_MS, SetQuery("q", QUERY))
        weather, results = Weather(len(FIELDS)), 0
        for number in range(sources):
            site.step(START_MS, Description(f"s{number}", _EVERY_MS))
        for second in range(minutes * 60 + 3):
            now_ms, ticks = START_MS + second * SECOND_MS, _EVERY_MS // SECOND_MS
            due = range(second % ticks, sources, ticks) if second < minutes * 60 else ()
            readings: list[Event] = [
                Reading(f"s{number}", now_ms, weather.take()) for number in due
            ]
            with own.timing(_BASELINE):
                for event in readings or [Clock()]:
                    site.step(now_ms, event)
                site.commit()
            while True:
                with meter.timing(sending):
                    message = sender.next_message(now_ms)
                if not message:
                    break
                meter.bytes[sending] += len(message)
                with meter.timing(taking):
                    above.step(now_ms, SiteParcel("site", message))
                    effects = above.commit()
                    results += sum(isinstance(each, Result) for each in effects)
                (answer,) = (each for each in effects if isinstance(each, AnswerSite))
                with meter.timing(sending):
                    sender.receive(answer.payload, now_ms)
            if kind == "summaries" and second % 60 == 2:
                with meter.timing("exporting, each minute"):
                    files = export_journal(store, folder / "journal", "", _SETTINGS)
                meter.bytes["exporting, each minute"] += sum(each.stat().st_size for each in files)
    return results


def _run_shards(folder: Path, meter: _Meter) -> int:
    """Do the Flink job's Python work, with dictionaries in place of Flink's state."""
    pickle = import_module("cloudpickle")
    stored: defaultdict[str, dict[str, bytes]] = defaultdict(dict)
    pickled: dict[str, bytes] = {}
    results = 0
    for path in files_in(folder):
        with meter.timing("the job's split"):
            parts = list(split(read_file(path), _SHARDS))
        with meter.timing("the job's engines"):
            for key, part in parts:
                shard = (
                    pickle.loads(pickled[key]) if key in pickled else Shard({"q": QUERY}, DAY_MS)
                )
                results += len(shard.take(part, stored[key]))
                pickled[key] = pickle.dumps(shard)
    meter.bytes["the job's engines"] = sum(
        len(chunk) for chunks in stored.values() for chunk in chunks.values()
    )
    return results

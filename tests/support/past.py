"""Questions about the past, put to the store of a `Live` gateway."""

import io
from contextlib import redirect_stdout
from itertools import chain, product

from bide.config import Config
from bide.core.times import NEVER, parse_zone
from bide.engine import Engine
from bide.events import Description, Reading
from bide.past import Past
from bide.service.history.selections import Selection
from bide.service.store.archive import StoredArchive
from bide.service.store.pruning import Needs, prune_readings
from bide.service.store.writer import Store
from bide_tools.cli.printing import print_samples
from support.engines import at


def span(start=None, end=None):
    return -NEVER if start is None else at(start), NEVER if end is None else at(end)


def past(live, query, start=None, end=None):
    live.store.commit()
    return Past(StoredArchive(live.store), live.settings, {"q1": query}, *span(start, end))


def export(live, path):
    """Write what `bide export --readings` prints, in the format that the suffix names."""
    selection = Selection(live.store, live.settings, span(), None, None)
    with redirect_stdout(io.StringIO()) as printed:
        zone = parse_zone(live.settings.zone)
        print_samples(selection.samples, selection.sources, path.suffix[1:], zone)
    path.write_text(printed.getvalue(), "utf-8")
    return path


def fill_store(path, names, from_ms, to_ms, every_ms, temperature):
    """A store whose devices read `temperature(name, time_ms)`, and nothing where that is None."""
    with Store(path) as store:
        engine = Engine(Config().settings(live=True), store, from_ms)
        for name in names:
            engine.step(from_ms, Description(name, every_ms, units={"temperature": "°C"}))
        for time_ms, name in product(range(from_ms, to_ms, every_ms), names):
            if (value := temperature(name, time_ms)) is not None:
                engine.step(time_ms, Reading(name, time_ms, {"temperature": float(value)}))
        store.commit()


def prune(live, before):
    """Roll up, and then remove the readings from before so many seconds, as a gateway does."""
    steps = prune_readings(live.store, at(before), live.now_ms, Needs({}, 0, {}, NEVER))
    for _ in chain(live.store.rollups.update(live.now_ms), steps):
        pass
    live.store.commit()

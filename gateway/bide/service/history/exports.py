"""Replays an export. It becomes a store again, so that its results are those of `bide history`."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from msgspec.structs import replace

from bide.core.archive import ArchivedSource
from bide.engine.screening import Neighbourhood, Screen
from bide.inputs.recording import Recording
from bide.past import Past
from bide.records import Sample, Source
from bide.service.store.archive import StoredArchive
from bide.service.store.writer import Store
from bide.settings import Settings

_SAMPLES_IN_A_COMMIT = 20_000


@contextmanager
def replay_export(
    recording: Recording, queries: Mapping[str, str], settings: Settings, screening: Settings
) -> Iterator[Past]:
    """Its gateway has calibrated and screened it. Only the presets of `screening` apply again."""
    export = recording.export
    assert export
    sources = {}
    for name, given in recording.descriptions.items():
        known = export.sources.get(name)
        source = known or ArchivedSource(name, given.every_ms, bool(given.on_change))
        sources[name] = replace(source, units=given.units | source.units)
    neighbourhood = Neighbourhood()
    screens = {name: Screen(Source(name), screening, neighbourhood) for name in sources}
    with TemporaryDirectory(prefix="bide-") as folder, Store(Path(folder, "export.db")) as store:
        log = store.samples()
        for count, sample in enumerate(export.samples(), 1):
            if sample.source not in sources:
                continue
            if sample.block and sources[sample.source].silence_ticks is None:
                sources[sample.source].silence_ticks = 0
            if screening.presets:
                _screen_again(screens[sample.source], sample)
            log.save(sample, sample.time_ms)
            if count % _SAMPLES_IN_A_COMMIT == 0:
                store.commit()
        store.commit()
        archive = StoredArchive(store)
        archive.sources = sources
        yield Past(archive, settings, queries)


def _screen_again(screen: Screen, sample: Sample) -> None:
    again = screen.apply(sample.time_ms, dict(sample.values))
    sample.values = again.values
    for field, why in again.rejected.items():
        sample.reject(field, why)
    for field, flags in again.flags.items():
        sample.flag(field, *flags)
    for field, digest in list(sample.block.digests.items()) if sample.block else ():
        if sample.block and (reason := screen.reason_to_reject_digest(field, digest)):
            del sample.block.digests[field]
            reasons = sample.block.rejected.setdefault(field, {})
            reasons[reason] = reasons.get(reason, 0) + digest.count

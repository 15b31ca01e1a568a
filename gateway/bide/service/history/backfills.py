"""Fills the past of queries that were added with `since`.

A worker computes the results, and the loop stores them a batch at a time, in the same commit as
the progress. They go on no outbox, so nobody is notified, and no output or alarm ever sees them.
"""

import logging
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, wait
from functools import partial
from typing import Any

import msgspec
from msgspec.structs import replace

from bide.config import Config
from bide.errors import BideError
from bide.past import Past
from bide.query.parser import parse
from bide.query.plan import Enough, Plan, Range, Since
from bide.records import Source
from bide.service.history.shapes import Backfill
from bide.service.history.worker import Worker
from bide.service.store.archive import StoredArchive
from bide.service.store.reader import StoreReader
from bide.service.store.results import ResultRow, row_of
from bide.service.store.writer import Store
from bide.settings import Settings

log = logging.getLogger(__name__)

_NOTE = "backfills"
# The loop stores so many results in a few milliseconds.
_BATCH_RESULTS = 1000
# Progress without results is worth a commit about this many times.
_PROGRESS_STEPS = 50
_POLL_SECONDS = 0.1


class _Job(msgspec.Struct):
    text: str
    progress: Backfill


class _Batch(msgspec.Struct):
    rows: list[ResultRow]
    # All windows that end by this time have been given.
    done_ms: int
    notes: list[str] = []


class Backfills:
    """Use it on the loop. Its own thread passes the worker's batches there, one job at a time."""

    def __init__(
        self, config: Config, store: Store, call: Callable[[Callable[[], Any]], Future[Any]]
    ) -> None:
        self._settings = config.settings(live=True)
        self._store = store
        self._call = call
        self._jobs = msgspec.json.decode(store.note(_NOTE) or "{}", type=dict[str, _Job])
        self._worker = Worker(config)
        self._is_busy = False
        # Changes with each rename. The worker's snapshot has the names of when its job began.
        self._naming = 0
        self._is_closed = threading.Event()

    def progress(self) -> dict[str, Backfill]:
        return {name: job.progress for name, job in self._jobs.items()}

    def add(self, name: str, text: str, from_ms: int, to_ms: int) -> None:
        self._jobs[name] = _Job(text, Backfill(from_ms, to_ms, done_ms=from_ms))
        self._save()
        self._start_next()

    def follow(self, texts: dict[str, str]) -> None:
        """Give up the jobs of queries that were revised or removed, and go on with the rest."""
        kept = {name: job for name, job in self._jobs.items() if texts.get(name) == job.text}
        if len(kept) < len(self._jobs):
            self._jobs = kept
            self._save()
        self._start_next()

    def close(self) -> None:
        self._is_closed.set()
        self._worker.close()

    def _start_next(self) -> None:
        waiting = (each for each in self._jobs.items() if each[1].progress.state == "running")
        if not self._is_busy and (job := next(waiting, None)):
            self._is_busy, self._naming = True, self._store.renames.naming
            threading.Thread(target=self._run, args=job, name="backfill", daemon=True).start()

    def _run(self, name: str, job: _Job) -> None:
        error = None
        try:
            # The worker's snapshot must hold all that came before the query was added.
            if self._on_loop(lambda: True):
                arguments = self._settings, name, job.text, job.progress
                for batch in self._worker.stream(compute, *arguments):
                    if not self._on_loop(partial(self._store_batch, name, job, batch)):
                        break
        except BideError as failure:
            error = str(failure)
        self._worker.stop()
        self._on_loop(partial(self._finish, name, job, error))

    def _on_loop(self, work: Callable[[], bool | None]) -> bool:
        """Wait for the work's commit. False if it says so, or if the gateway is stopping."""
        if self._is_closed.is_set():
            return False
        answer = self._call(work)
        while not wait([answer], _POLL_SECONDS).done:
            if self._is_closed.is_set():
                return False
        return bool(answer.result())

    def _store_batch(self, name: str, job: _Job, batch: _Batch) -> bool:
        if self._jobs.get(name) is not job:
            return False
        if self._naming != self._store.renames.naming:
            self._jobs[name] = _Job(self._store.queries()[name], job.progress)
            return False
        count = job.progress.results + self._store.save_past_results(batch.rows)
        job.progress = replace(
            job.progress, done_ms=batch.done_ms, results=count, notes=batch.notes
        )
        self._save()
        return True

    def _finish(self, name: str, job: _Job, error: str | None) -> None:
        if error:
            log.warning("the past of the query %r could not be filled: %s", name, error)
            job.progress = replace(job.progress, state="failed", error=error)
        else:
            job.progress = replace(job.progress, state="done", done_ms=job.progress.to_ms)
        self._save()
        self._is_busy = False
        self._start_next()

    def _save(self) -> None:
        self._store.save_note(_NOTE, msgspec.json.encode(self._jobs).decode())


def seam_ms(plan: Plan, sources: Iterable[Source], now_ms: int) -> int:
    """Where the backfill ends, and the running query takes over.

    It cannot revise the backfill's ENOUGH windows, so those end where the nodes' frames do.
    """
    if not isinstance(plan.window, Enough):
        return now_ms
    marks = (each.watermark for each in sources if plan.reads(each) and not each.is_lost)
    return min([now_ms, *(mark.complete_ms for mark in marks if mark)])


def compute(
    store: StoreReader, settings: Settings, name: str, text: str, progress: Backfill
) -> Iterator[_Batch]:
    """After a restart, windows by the clock go on. Others start again, to get the same bounds."""
    by_clock = isinstance(parse(text, name).window, Range | Since)
    done_ms = progress.done_ms if by_clock else progress.from_ms
    archive = StoredArchive(store)
    # The gateway's clock has reached the seam, even if no event shows that.
    archive.end_ms = max(archive.end_ms, progress.to_ms)
    past = Past(archive, settings, {name: text}, done_ms, progress.to_ms)
    least_step_ms = (progress.to_ms - progress.from_ms) // _PROGRESS_STEPS
    rows: list[ResultRow] = []
    for step in past.queries[0].steps_with_state():
        for window, results in step.windows:
            # The running query gives the clock windows that are still open.
            if window.end_ms <= progress.to_ms or not by_clock:
                rows += [row_of(window, result) for result in results]
        if len(rows) >= _BATCH_RESULTS or step.done_ms > done_ms + least_step_ms:
            while len(rows) > _BATCH_RESULTS:
                yield _Batch(rows[:_BATCH_RESULTS], done_ms)
                del rows[:_BATCH_RESULTS]
            done_ms = max(done_ms, step.done_ms - 1)
            yield _Batch(rows, done_ms)
            rows = []
    yield _Batch(rows, done_ms, past.notes)

"""Runs long reads of the store in another process, at a low priority.

A thread would not do. It would hold the GIL for 5 ms at each of the loop's calls into SQLite, so
an alarm would wait for seconds. And a process can be stopped when nobody wants its answer.
"""

import os
import sqlite3
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import suppress
from importlib import import_module
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Concatenate, ParamSpec, TypeVar

from bide.config import Config
from bide.errors import BideError
from bide.service.store.failures import explain
from bide.service.store.reader import StoreReader

_P = ParamSpec("_P")
_T = TypeVar("_T")

_NICENESS = 10
_IDLE_SECONDS = 300


class Worker:
    """Does one job at a time. Its process starts with the first, and ends when it has been idle."""

    def __init__(self, config: Config) -> None:
        self._config = config
        self._lock = threading.Lock()
        self._is_closed = False
        self._process: subprocess.Popen[bytes] | None = None
        self._pipe: Connection | None = None
        self._idle_timer: threading.Timer | None = None

    def stream(
        self,
        job: Callable[Concatenate[StoreReader, _P], Iterator[_T]],
        *arguments: _P.args,
        **keywords: _P.kwargs,
    ) -> Iterator[_T]:
        """All that the job yields. It is given a snapshot of the store."""
        pipe, is_over = self._connect(), False
        try:
            pipe.send((job, arguments, keywords))
            while (message := pipe.recv())[0] == "item":
                yield message[1]
            is_over = True
        except (EOFError, OSError):
            raise BideError("the process that reads the store has stopped") from None
        finally:
            if is_over:
                self._stop_when_idle()
            else:
                self.stop()
        if message[0] == "error":
            raise message[1]

    def stop(self) -> None:
        """From any thread. A job that is running fails."""
        with self._lock:
            self._end_process()

    def close(self) -> None:
        """The same, and later jobs fail too."""
        self._is_closed = True
        self.stop()

    def _connect(self) -> Connection:
        with self._lock:
            if self._is_closed:
                raise BideError("the gateway is stopping")
            if self._idle_timer:
                self._idle_timer.cancel()
                self._idle_timer = None
            if self._pipe and self._process and self._process.poll() is None:
                return self._pipe
            self._pipe, far_end = Pipe()
            with far_end:
                # In a session of its own, Ctrl-C reaches only the gateway, which then ends it.
                self._process = subprocess.Popen(
                    [sys.executable, "-P", "-m", __name__, str(far_end.fileno())],
                    stdin=subprocess.DEVNULL,
                    pass_fds=[far_end.fileno()],
                    start_new_session=True,
                )
            self._pipe.send((sys.path, self._config.plugins, self._config.store.path))
            return self._pipe

    def _stop_when_idle(self) -> None:
        def stop_if_still_idle() -> None:
            with self._lock:
                if self._idle_timer is timer:
                    self._end_process()

        timer = self._idle_timer = threading.Timer(_IDLE_SECONDS, stop_if_still_idle)
        timer.daemon = True
        timer.start()

    def _end_process(self) -> None:
        if self._idle_timer:
            self._idle_timer.cancel()
        if self._process:
            self._process.kill()
            self._process.wait()
        self._process = self._pipe = self._idle_timer = None


def _serve(pipe: Connection) -> None:
    os.nice(_NICENESS)
    sys.path[:], plugins, path = pipe.recv()
    for module in plugins:
        import_module(module)
    while True:
        job, arguments, keywords = pipe.recv()
        try:
            with StoreReader.open(Path(path)) as store:
                for item in job(store, *arguments, **keywords):
                    pipe.send(("item", item))
        except sqlite3.Error as error:
            pipe.send(("error", explain(error, path)))
        except BideError as error:
            pipe.send(("error", error))
        else:
            pipe.send(("end", None))


if __name__ == "__main__":
    # The pipe closes when the gateway ends, however it does.
    with suppress(EOFError, ConnectionError):
        _serve(Connection(int(sys.argv[1])))

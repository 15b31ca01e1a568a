"""Measures the CPU time and memory of another process, as Linux accounts for them."""

import compileall
import os
import re
import signal
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

from bide.errors import BideError
from bide.service.programs import start_child, stop_child

Command = Sequence[str | Path]

BIDE = (sys.executable, "-m", "bide_tools")

_PATIENCE_SECONDS = 120
_POLL_SECONDS = 0.02
_QUIET_SECONDS = 0.5
# An idle gateway or Node-RED takes well under this share of a CPU.
_QUIET_SHARE = 0.05


class Cost(NamedTuple):
    cpu_seconds: float
    peak_mib: float


class Child:
    """A process that runs beside the benchmark, with its output in a file."""

    def __init__(self, name: str, command: Command, log: Path) -> None:
        if sys.platform != "linux":
            raise BideError("this benchmark reads /proc, and so needs Linux")
        _compile()
        self.name = name
        self._log = log
        with log.open("wb") as output:
            self._process = start_child(command, output)

    def __enter__(self) -> "Child":
        return self

    def __exit__(self, *_: object) -> None:
        stop_child(self._process)

    @property
    def output(self) -> str:
        return self._log.read_text(errors="replace")

    def cpu_seconds(self) -> float:
        """User and system time, of all its threads and none of its children."""
        fields = Path(f"/proc/{self._process.pid}/stat").read_text().rpartition(")")[2].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")

    def peak_mib(self) -> float:
        return memory_mib(self._process.pid)

    def wait_until(self, condition: Callable[[], object], what: str) -> None:
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while not condition():
            if self._process.poll() is not None or time.monotonic() > deadline:
                raise BideError(f"{self.name} did not {what}: {self.output[-1000:].strip()}")
            time.sleep(_POLL_SECONDS)

    def wait_to_say(self, pattern: str) -> re.Match[str]:
        self.wait_until(lambda: re.search(pattern, self.output), "start")
        return next(re.finditer(pattern, self.output))

    @contextmanager
    def paused(self) -> Iterator[None]:
        self._process.send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            self._process.send_signal(signal.SIGCONT)

    def finish(self) -> Cost:
        """Wait for it to end, and give the cost of its whole life."""
        peak_mib = 0.0
        # The peak that wait4 reports would include this process's own, from before the exec.
        while not (ended := os.wait4(self._process.pid, os.WNOHANG))[0]:
            with suppress(OSError, BideError):
                peak_mib = self.peak_mib()
            time.sleep(_POLL_SECONDS / 10)
        _, status, usage = ended
        self._process.returncode = os.waitstatus_to_exitcode(status)
        if self._process.returncode:
            raise BideError(f"{self.name} failed: {self.output[-1000:].strip()}")
        return Cost(usage.ru_utime + usage.ru_stime, peak_mib)


@cache
def _compile() -> None:
    """Compile Bide as pip would. Under PYTHONDONTWRITEBYTECODE, each start would compile it."""
    for spec in filter(None, map(find_spec, ("bide", "bide_node", "bide_tools"))):
        for folder in spec.submodule_search_locations or ():
            compileall.compile_dir(folder, quiet=2)


def run(name: str, command: Command, log: Path) -> Cost:
    with Child(name, command, log) as child:
        return child.finish()


def settled_cpu_seconds(*children: Child) -> list[float]:
    """Wait until all the processes are idle, and give the CPU time of each."""
    spent = [child.cpu_seconds() for child in children]
    while True:
        time.sleep(_QUIET_SECONDS)
        before, spent = spent, [child.cpu_seconds() for child in children]
        if sum(spent) - sum(before) <= _QUIET_SHARE * _QUIET_SECONDS:
            return spent


def memory_mib(pid: int, kind: str = "VmHWM") -> float:
    """Resident memory: VmHWM is its peak, and VmRSS what it is now."""
    found = re.search(rf"{kind}:\s*(\d+) kB", Path(f"/proc/{pid}/status").read_text())
    if not found:
        raise BideError("a process ended while it was being measured")
    return int(found[1]) / 1024

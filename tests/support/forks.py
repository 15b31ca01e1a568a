"""The `bide` command in a process of its own, forked from one that has done the imports.

Importing is most of what a short command or a gateway's start costs.
"""

import multiprocessing
import os
import subprocess
import sys
from functools import cache
from multiprocessing import forkserver
from unittest.mock import patch

from bide_tools.cli import main

_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(["support.preloaded"])


@cache
def _start_server():
    """Python 3.11's server does not take its parent's `sys.path`, where `support` is."""
    with patch.dict(os.environ, PYTHONPATH=os.pathsep.join(sys.path)):
        forkserver.ensure_running()


class Fork:
    """As much of subprocess.Popen as the tests need. Its output is appended to the two paths."""

    def __init__(self, arguments, stdout, stderr):
        self.args = ["bide", *map(str, arguments)]
        given = (self.args, dict(os.environ), stdout, stderr)
        for path in (stdout, stderr):
            path.touch()
        _start_server()
        self._process = _CONTEXT.Process(target=_run, args=given)
        self._process.start()
        self.pid = self._process.pid
        self.kill, self.terminate = self._process.kill, self._process.terminate

    def poll(self):
        return self._process.exitcode

    def wait(self, timeout=None):
        self._process.join(timeout)
        if self.poll() is None:
            raise subprocess.TimeoutExpired(self.args, timeout)
        return self.poll()


def _run(arguments, environment, stdout, stderr):
    sys.argv = arguments
    os.environ.clear()
    os.environ.update(environment)
    for stream, path in ((sys.stdout, stdout), (sys.stderr, stderr)):
        with path.open("a") as file:
            os.dup2(file.fileno(), stream.fileno())
    main()

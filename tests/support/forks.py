"""The `bide` command in a process of its own, forked from one that has done the imports.

Importing is most of what a short command or a gateway's start costs.
"""

import multiprocessing
import os
import subprocess
import sys

from bide_tools.cli import main

_CONTEXT = multiprocessing.get_context("forkserver")
# Each fork imports the program that runs the tests, so pytest is among them.
_CONTEXT.set_forkserver_preload(
    [
        "pytest",
        "bide.inputs.recording",
        "bide.replay",
        "bide.service.running",
        "bide_tools.client",
        "bide_tools.cli",
        "bide_tools.cli.printing",
        "pydantic.type_adapter",
        "typer._adapters",
    ]
)


class Fork:
    """As much of subprocess.Popen as the tests need. Its output is appended to the two paths."""

    def __init__(self, arguments, stdout, stderr):
        self.args = ["bide", *map(str, arguments)]
        given = (self.args, dict(os.environ), stdout, stderr)
        for path in (stdout, stderr):
            path.touch()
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

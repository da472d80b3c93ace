"""The `iobt-edge` command in a process that is forked from a server with the kernels loaded.

Importing and loading take a new interpreter two seconds, and the tests start hundreds of daemons.
"""

import multiprocessing
import os
import sys

from iobt_edge.cli.main import main

_context = multiprocessing.get_context("forkserver")
_context.set_forkserver_preload(["tests.support.preloaded"])


class ForkedCommand:
    """It has the parts of `subprocess.Popen` that the tests use."""

    def __init__(self, arguments):
        reader, writer = _context.Pipe(duplex=False)
        arguments = [str(argument) for argument in arguments]
        with reader, writer:
            self._process = _context.Process(
                target=_run, args=(arguments, dict(os.environ), writer), daemon=True
            )
            self._process.start()
            self.stderr = os.fdopen(os.dup(reader.fileno()))
        self.pid = self._process.pid

    def send_signal(self, number):
        if self._process.is_alive():
            os.kill(self.pid, number)

    def wait(self, timeout):
        self._process.join(timeout)
        assert not self._process.is_alive(), f"still running after {timeout} s"
        return self._process.exitcode


def _run(arguments, environment, stderr):
    os.dup2(stderr.fileno(), sys.stderr.fileno())
    os.environ.clear()
    os.environ.update(environment)
    sys.exit(main(arguments))

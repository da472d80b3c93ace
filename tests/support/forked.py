"""The `iobt-edge` command in a process that is forked from a server with the kernels loaded.

Importing and loading take a new interpreter two seconds, and the tests start hundreds of daemons.
"""

import multiprocessing
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from iobt_edge.cli.main import main

_context = multiprocessing.get_context("forkserver")
_context.set_forkserver_preload(["tests.support.preloaded"])


class ForkedCommand:
    """It has the parts of `subprocess.Popen` that the tests use."""

    def __init__(self, arguments, cwd=".", stdout=os.devnull):
        reader, writer = _context.Pipe(duplex=False)
        command = [str(each) for each in arguments], dict(os.environ), cwd, stdout, writer
        with reader, writer:
            self._process = _context.Process(target=_run, args=command, daemon=True)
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


def run_command(*arguments, cwd="."):
    """As `subprocess.run`, with the output captured as text. SciPy is not available to it."""
    with tempfile.NamedTemporaryFile() as stdout:
        command = ForkedCommand(arguments, cwd, stdout.name)
        with command.stderr:
            errors = command.stderr.read()
        status = command.wait(30)
        return subprocess.CompletedProcess(arguments, status, Path(stdout.name).read_text(), errors)


def _run(arguments, environment, cwd, stdout, stderr):
    os.chdir(cwd)
    os.dup2(os.open(stdout, os.O_WRONLY), sys.stdout.fileno())
    os.dup2(stderr.fileno(), sys.stderr.fileno())
    os.environ.clear()
    os.environ.update(environment)
    sys.exit(main(arguments))

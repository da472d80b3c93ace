"""`iobt-edge run` in a separate process."""

import json
import os
import signal
import subprocess
import sys
import tempfile
import threading
from pathlib import Path

from tests.support.forked import ForkedCommand

NODE = "test"
ROOT = f"iobt/{NODE}"
RUN_MAIN = "import runpy; runpy.run_module('iobt_edge', run_name='__main__')"
TIMEOUT = 180  # room for a cold compile on a busy machine; only a failing test waits this long


class DaemonProcess:
    """`lines` holds the daemon's log so far, across restarts.

    Its state is in `state_dir`, a temporary folder unless one is given. It serves no HTTP unless
    given an address. `period=None` leaves the period to the config. `prelude` is Python code that
    the process runs first, to inject a fault. With a `prelude` or an `env`, even an empty one, it
    is a new interpreter, as a test of its start or its size needs. Otherwise it is forked.
    """

    def __init__(
        self, url, *flags, period=0.01, env=None, node=NODE, state_dir=None, http="off", prelude=""
    ):
        self._temporary = None
        if state_dir is None:
            self._temporary = tempfile.TemporaryDirectory(prefix="iobt-edge-state-")
            state_dir = self._temporary.name
        self.state_dir = Path(state_dir)
        self.root = f"iobt/{node}"
        self.lines = []
        self._arguments = ["run", "--broker", url, "--node", node]
        self._arguments += ["--state-dir", str(state_dir), "--http", http]
        self._arguments += [*(["--period", str(period)] if period else []), *flags]
        self._prelude, self._env = prelude, env
        self._read = 0
        self._arrival = threading.Condition()
        self.start()

    @property
    def pid(self):
        return self._process.pid

    def start(self):
        """Start it again after `stop`, with the same flags and state."""
        self._read = len(self.lines)
        self._ended = False
        if self._prelude or self._env is not None:
            code = f"{self._prelude}\n{RUN_MAIN}"
            program = ["-c", code] if self._prelude else ["-m", "iobt_edge"]
            self._process = subprocess.Popen(
                [sys.executable, *program, *self._arguments],
                stderr=subprocess.PIPE,
                text=True,
                env=os.environ | (self._env or {}),
            )
        else:
            self._process = ForkedCommand(self._arguments)
        self._reader = threading.Thread(target=self._follow)
        self._reader.start()

    def restart(self, number=signal.SIGKILL):
        """End it, start it again, and wait until it is online."""
        self.stop(number)
        self.start()
        self.wait_for_log('"online"')

    def close(self):
        """End it, and delete its state if that is temporary."""
        self.stop(signal.SIGKILL)
        if self._temporary:
            self._temporary.cleanup()

    def wait_for_log(self, words):
        """The next unread log entry whose line holds `words`."""
        with self._arrival:
            while True:
                self._arrival.wait_for(lambda: self._ended or self.lines[self._read :], TIMEOUT)
                assert self._read < len(self.lines), f"no {words!r} in:\n{''.join(self.lines)}"
                line = self.lines[self._read]
                self._read += 1
                if words in line:
                    return json.loads(line)

    def send_signal(self, number):
        self._process.send_signal(number)

    def stop(self, number=signal.SIGTERM):
        self.send_signal(number)
        return self.exit_status()

    def exit_status(self):
        status = self._process.wait(30)
        self._reader.join()
        return status

    def _follow(self):
        with self._process.stderr as log:
            for line in log:
                with self._arrival:
                    self.lines.append(line)
                    self._arrival.notify_all()
        with self._arrival:
            self._ended = True
            self._arrival.notify_all()

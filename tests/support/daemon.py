"""`iobt-edge run` in a process of its own."""

import json
import os
import signal
import subprocess
import sys
import threading

NODE = "test"
ROOT = f"iobt/{NODE}"
TIMEOUT = 180  # room for a cold compile on a busy machine; only a failing test waits this long


class DaemonProcess:
    """`lines` holds the daemon's log so far."""

    def __init__(self, url, *flags, period=0.01, env=None):
        command = [sys.executable, "-m", "iobt_edge", "run", "--broker", url, "--node", NODE]
        self.lines = []
        self._read = 0
        self._ended = False
        self._arrival = threading.Condition()
        self._process = subprocess.Popen(
            [*command, "--period", str(period), *flags],
            stderr=subprocess.PIPE,
            text=True,
            env=os.environ | (env or {}),
        )
        self._reader = threading.Thread(target=self._follow)
        self._reader.start()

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

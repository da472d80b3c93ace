"""A real broker in a separate process, on a free loopback port."""

import os
import shutil
import signal
import socket
import subprocess
import sys
import time

import pytest

MOSQUITTO = shutil.which("mosquitto", path=f"{os.environ.get('PATH', '')}{os.pathsep}/usr/sbin")
needs_mosquitto = pytest.mark.skipif(not MOSQUITTO, reason="Mosquitto is not installed")

EMBEDDED = """
import asyncio, sys
from iobt_edge.demo.broker import embedded_broker

async def main():
    async with embedded_broker(int(sys.argv[1])):
        await asyncio.Event().wait()

asyncio.run(main())
"""


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


class BrokerProcess:
    """Mosquitto if it is installed, else the embedded broker. A restart keeps only the port."""

    def __init__(self, folder):
        self.port = free_port()
        self.url = f"mqtt://127.0.0.1:{self.port}"
        self._folder = folder
        self.log = folder / "broker.log"
        self._process = None

    def start(self, mosquitto_config="allow_anonymous true"):
        if MOSQUITTO:
            config = self._folder / "mosquitto.conf"
            # Started as root, Mosquitto would become a user that cannot read the test's files.
            lines = ["user root", "set_tcp_nodelay true", f"listener {self.port} 127.0.0.1"]
            config.write_text("\n".join([*lines, mosquitto_config, ""]))
            command = [MOSQUITTO, "-c", str(config)]
        else:
            command = [sys.executable, "-c", EMBEDDED, str(self.port)]
        with self.log.open("a") as output:
            self._process = subprocess.Popen(command, stdout=output, stderr=output)

        deadline = time.monotonic() + 30
        while self._process.poll() is None and time.monotonic() < deadline:
            try:
                socket.create_connection(("127.0.0.1", self.port)).close()
                return
            except ConnectionRefusedError:
                time.sleep(0.01)
        raise AssertionError(f"the broker did not start:\n{self.log.read_text()}")

    def restart(self, mosquitto_config="allow_anonymous true"):
        self.stop()
        self.start(mosquitto_config)

    def freeze(self):
        self._process.send_signal(signal.SIGSTOP)

    def thaw(self):
        self._process.send_signal(signal.SIGCONT)

    def stop(self):
        if self._process:
            self._process.kill()
            self._process.wait()

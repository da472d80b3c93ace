"""A hub and its gateways: real Mosquittos on the shipped configs, with links that can be cut."""

import shutil
import socket
import subprocess
import time
from contextlib import ExitStack
from pathlib import Path

from tests.support.broker import MOSQUITTO, free_port
from tests.support.client import TIMEOUT, Probe
from tests.support.relay import Relay

SHIPPED = Path(__file__).parents[2] / "deploy" / "mosquitto"
PASSWORD = "for-this-test"


class Mosquitto:
    """A broker with a shipped config, in which only names, addresses and folders are replaced."""

    def __init__(self, folder, port, shipped, replacements, listener=""):
        self.port, self.url = port, f"mqtt://127.0.0.1:{port}"
        text = (SHIPPED / shipped).read_text()
        for old, new in replacements.items():
            assert old in text
            text = text.replace(old, str(new))
        folder.mkdir()
        self.config = folder / "mosquitto.conf"
        # Started as root, Mosquitto would become a user that cannot read the test's files.
        self.config.write_text(
            f"user root\nset_tcp_nodelay true\npersistence_location {folder}/\n{listener}\n{text}"
        )
        self.start()

    def start(self):
        log = self.config.with_name("log")
        with log.open("a") as output:
            self.process = subprocess.Popen([MOSQUITTO, "-c", self.config], stderr=output)
        deadline = time.monotonic() + TIMEOUT
        while True:
            with socket.socket() as knock:
                if knock.connect_ex(("127.0.0.1", self.port)) == 0:
                    return
            assert self.process.poll() is None, log.read_text()
            assert time.monotonic() < deadline, log.read_text()
            time.sleep(0.01)

    def close(self):
        self.process.terminate()
        self.process.wait()


class Uplink(ExitStack):
    """A path to the hub that refuses connections while it is cut.

    A cut `Relay` accepts them and hangs up, which can freeze a TLS bridge of Mosquitto 2.0.11.
    """

    def __init__(self, hub_port):
        super().__init__()
        self.port = port = free_port()

        class FixedRelay(Relay):
            allow_reuse_address = True

            def server_bind(self):
                self.server_address = ("127.0.0.1", port)
                super().server_bind()

        self.restore = lambda: self.enter_context(FixedRelay(hub_port))
        self.cut = self.close
        self.restore()


class Fleet(ExitStack):
    """`hub` and `gateways[node]` are brokers, joined by `links[node]`. `probe` hears the hub."""

    def __init__(self, folder):
        super().__init__()
        self.gateways, self.links = {}, {}
        self._folder = folder
        self._tls_port = free_port()

    def start(self, *nodes):
        """Start everything, and wait until each bridge is up."""
        self._start_hub(nodes)
        self.probe = self.enter_context(Probe(self.hub.port))
        for node in nodes:
            self._start_gateway(node)
        for node in nodes:
            self.wait_for_link(node, up=True)

    def wait_for_link(self, node, up):
        self.probe.wait(f"iobt/{node}/link", lambda state: state == up)

    def set_link(self, node, up):
        self.probe.skip(f"iobt/{node}/link")
        if up:
            self.links[node].restore()
        else:
            self.links[node].cut()
        self.wait_for_link(node, up)

    def _start_hub(self, nodes):
        etc, port = self._folder, free_port()
        (etc / "certs").mkdir()
        shutil.copy(SHIPPED / "hub.acl", etc)
        passwords = etc / "gateways.passwords"
        passwords.write_text("".join(f"{node}:{PASSWORD}\n" for node in nodes))
        subprocess.run(["mosquitto_passwd", "-U", passwords], check=True, capture_output=True)
        make_certificate = (
            "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=hub "
            "-addext subjectAltName=IP:127.0.0.1 -keyout certs/hub.key -out certs/hub.crt"
        )
        subprocess.run(make_certificate.split(), cwd=etc, check=True, capture_output=True)
        replacements = {
            "listener 1883 ": f"listener {port} ",
            "listener 8883\n": f"listener {self._tls_port} 127.0.0.1\n",
            "/etc/mosquitto": etc,
        }
        self.hub = Mosquitto(etc / "hub", port, "hub.conf", replacements)
        self.callback(self.hub.close)

    def _start_gateway(self, node):
        self.links[node] = link = self.enter_context(Uplink(self._tls_port))
        replacements = {
            "@HUB@:8883": f"127.0.0.1:{link.port}",
            "@NODE@": node,
            "@PASSWORD@": PASSWORD,
            "/etc/mosquitto/ca_certificates": self._folder / "certs",
        }
        port = free_port()
        listener = f"listener {port} 127.0.0.1\nallow_anonymous true"
        broker = Mosquitto(self._folder / node, port, "gateway.conf", replacements, listener)
        self.gateways[node] = broker
        self.callback(broker.close)

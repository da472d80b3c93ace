"""A network path to a broker that a test can cut."""

import select
import socket
import socketserver
import threading
from contextlib import suppress

from tests.support.client import send_at_once


class Relay(socketserver.ThreadingTCPServer):
    """Passes connections on to a loopback port, unless `cut` is set."""

    daemon_threads = True

    def __init__(self, port):
        super().__init__(("127.0.0.1", 0), None)
        self.url = f"mqtt://127.0.0.1:{self.server_address[1]}"
        self.cut = False
        self._port = port
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def __exit__(self, *details):
        self.cut = True
        self.shutdown()
        super().__exit__(*details)

    def finish_request(self, client, _address):
        with suppress(OSError), socket.create_connection(("127.0.0.1", self._port)) as broker:
            other = {client: broker, broker: client}
            for end in other:
                send_at_once(end)
            while not self.cut:
                for source in select.select(other, [], [], 0.02)[0]:
                    if not (data := source.recv(65536)):
                        return
                    other[source].sendall(data)

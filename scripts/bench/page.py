"""A client for the page's live stream, which costs the daemon as much as a browser does."""

import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from http import HTTPStatus
from http.client import HTTPConnection, HTTPException

from bench.daemon import Daemon
from bench.processes import HOST, TIMEOUT, is_listening, wait_for
from bench.run import BenchmarkError
from iobt_edge.control.keys import KEY_FILE, page_token, read_key


@contextmanager
def page_open(daemon: Daemon) -> Iterator[None]:
    """Read the page's live stream while the context is open."""
    wait_for(lambda: is_listening(daemon.http_port), "the page")
    with closing(HTTPConnection(HOST, daemon.http_port, timeout=TIMEOUT)) as connection:
        connection.request("GET", f"/page/{page_token(read_key(daemon.folder / KEY_FILE))}/live")
        stream, done = connection.getresponse(), threading.Event()
        if stream.status != HTTPStatus.OK:
            raise BenchmarkError(f"the page's stream answered {stream.status}")

        def read() -> None:
            with suppress(OSError, HTTPException):
                while stream.readline() and not done.is_set():
                    pass

        reader = threading.Thread(target=read)
        reader.start()
        try:
            yield
            if not reader.is_alive():
                raise BenchmarkError("the page's stream ended")
        finally:
            done.set()
            reader.join()

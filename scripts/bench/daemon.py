"""Runs the real daemon on a store with a full memory, with a client that subscribes to it."""

import shutil
import socket
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import cache
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import Any

import numpy as np
import orjson
from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion

from bench.load import PERIOD
from bench.plant import Plant
from bench.processes import HOST, TIMEOUT, free_port, mosquitto, running
from bench.run import BenchmarkError
from iobt_edge.control.keys import KEY_FILE, read_key
from iobt_edge.control.requests import encode_request
from iobt_edge.daemon.clock import clock_offset
from iobt_edge.engine import Engine
from iobt_edge.protocol import DEFAULT_TASK
from iobt_edge.settings import EngineSettings, TaskSettings
from iobt_edge.store.recovery import claim
from iobt_edge.store.writer import StoreWriter

SENSORS = 100
MEMORY = TaskSettings().memory
NODE = "bench"
ROOT = f"iobt/{NODE}"
LABELS = f"{ROOT}/label/{DEFAULT_TASK}"
PREDICTIONS = f"prediction/{DEFAULT_TASK}"
SELECTIONS = f"selection/{DEFAULT_TASK}"


class Daemon:
    """A broker and a trained state folder, on which `running` starts `iobt-edge run`."""

    def __init__(self, port: int, folder: Path) -> None:
        self.port, self.folder, self.http_port = port, folder, free_port()
        self._received: dict[str, SimpleQueue[tuple[float, bytes]]] = defaultdict(SimpleQueue)
        self._client = client = Client(CallbackAPIVersion.VERSION2)
        client.on_message = lambda _client, _data, message: self._received[message.topic].put(
            (time.time(), message.payload)
        )
        client.connect(HOST, port)
        client.socket().setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        client.subscribe(f"{ROOT}/#", qos=1)
        client.loop_start()

    def close(self) -> None:
        self._client.disconnect()
        self._client.loop_stop()

    @contextmanager
    def running(self, period: float = PERIOD) -> Iterator[int]:
        """Start the daemon and yield its process id, without waiting for it to come online."""
        flags = ["--broker", f"mqtt://{HOST}:{self.port}", "--node", NODE, "--period", period]
        flags += ["--state-dir", self.folder, "--http", f"{HOST}:{self.http_port}"]
        path = self.folder.with_name("log")
        with (
            path.open("w") as log,
            running(sys.executable, "-m", "iobt_edge", "run", *flags, stderr=log) as process,
        ):
            try:
                yield process.pid
            except BenchmarkError as problem:
                tail = "\n".join(path.read_text().splitlines()[-5:])
                raise BenchmarkError(f"{problem}. The daemon's log ends:\n{tail}") from None

    def next(self, topic: str) -> tuple[float, bytes]:
        """Wait for the next unread message on one of the node's topics. Returns (time, payload)."""
        try:
            return self._received[f"{ROOT}/{topic}"].get(timeout=TIMEOUT)
        except Empty:
            raise BenchmarkError(f"waited {TIMEOUT:.0f} s for a message on {topic}") from None

    def unread(self, topic: str) -> list[tuple[float, bytes]]:
        return [self.next(topic) for _ in range(self._received[f"{ROOT}/{topic}"].qsize())]

    def wait_until_online(self) -> None:
        while orjson.loads(self.next("status")[1])["state"] != "online":
            pass

    def wait_for_a_prediction(self) -> None:
        deadline = time.monotonic() + TIMEOUT
        while orjson.loads(self.next(PREDICTIONS)[1])["prediction"] is None:
            if time.monotonic() > deadline:
                raise BenchmarkError(f"every prediction for {TIMEOUT:.0f} s was null")

    def ask(self, command: str, signed: bool = False, **arguments: Any) -> Any:
        fields = {"id": 0, "nonce": self.ask("nonce")["nonce"]} if signed else {"id": 0}
        key = read_key(self.folder / KEY_FILE) if signed else None
        request = encode_request(NODE, command, fields | arguments, key)
        self._client.publish(f"{ROOT}/request/{command}", request)
        response = orjson.loads(self.next(f"response/{command}")[1])
        if not response["ok"]:
            raise BenchmarkError(f"{command} was refused: {response['error']}")
        return response["result"]

    def health(self) -> dict[str, Any]:
        return self.ask("status")["health"]


@contextmanager
def trained_daemon(scratch: Path, channels: int) -> Iterator[Daemon]:
    with tempfile.TemporaryDirectory(dir=scratch) as temporary, mosquitto(Path(temporary)) as port:
        folder = shutil.copytree(_trained_folder(scratch, channels), Path(temporary, "state"))
        with closing(Daemon(port, folder)) as daemon:
            yield daemon


@cache
def _trained_folder(scratch: Path, channels: int) -> Path:
    """A state folder that includes trust's reference, so that sensors are checked at once."""
    plant, settings = Plant(SENSORS, channels), EngineSettings(period=PERIOD)
    engine, folder = Engine(settings, journal=True), scratch / f"trained-{channels}"
    values, labels = plant.frames(MEMORY)
    times = time.monotonic() + PERIOD * np.arange(-MEMORY, 0)
    engine.feed(plant.features, times, values, {DEFAULT_TASK: labels})
    with (
        claim(folder),
        closing(StoreWriter(folder, settings)) as writer,
        writer.transaction() as store,
    ):
        writer.add(store, engine.take_entries())
        store.write_saved(engine.save(clock_offset(), reference=True))
    return folder

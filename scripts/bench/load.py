"""A plant's sensors on MQTT, each on its own connection and evenly out of step with the rest.

The packets are encoded beforehand and written to bare sockets, so that two cores can carry the
load, the broker and a subscriber.
"""

import socket
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from itertools import cycle

import orjson

from bench.plant import CLASSES, STAY, Plant
from bench.processes import HOST
from bench.run import Spoilt

PERIOD = 0.1  # seconds between frames
LOOP = 2 * STAY * len(CLASSES)  # frames after which the packets repeat
MAX_LAG = 0.02  # of its messages, that the load may be behind when it ends

CONNECT, PUBLISH, ACCEPTED = 0x10, 0x30, b"\x20\x02\x00\x00"
CLEAN_SESSION = b"\x04\x02\x00\x00"  # of MQTT 3.1.1, with no keepalive


@dataclass
class Tally:
    sent: int = 0
    due: float = 0.0


class Load:
    def __init__(self, plant: Plant, reports: int, label_topic: str | None = None) -> None:
        """Each sensor `reports` so often in a frame. With a `label_topic`, all is labelled."""
        self.rate = len(plant.sensors) * reports / PERIOD
        self._sensors, self._packets = plant.sensors, []
        taught = None
        for row, label in zip(*plant.frames(LOOP, reports), strict=True):
            for sensor, readings in plant.readings(row).items():
                self._packets.append(_publish(f"sensors/{sensor}", readings))
            if label_topic and label != taught:
                self._packets[-1] += _publish(label_topic, {"value": label, "for": 60})
                taught = label

    @contextmanager
    def flowing(self, port: int) -> Iterator[Tally]:
        """The tally is filled in at the end."""
        tally, done = Tally(), threading.Event()
        with ExitStack() as stack:
            links = [stack.enter_context(_connect(port, sensor)) for sensor in self._sensors]
            sender = threading.Thread(target=self._send, args=(links, tally, done))
            sender.start()
            try:
                yield tally
            finally:
                done.set()
                sender.join()
        if tally.sent < (1 - MAX_LAG) * tally.due - len(links):
            raise Spoilt(f"this machine sent only {tally.sent:,} of {tally.due:,.0f} messages")

    def _send(self, links: list[socket.socket], tally: Tally, done: threading.Event) -> None:
        started = time.monotonic()
        for link, packet in zip(cycle(links), cycle(self._packets)):
            tally.due = (time.monotonic() - started) * self.rate
            if done.is_set():
                return
            if tally.sent > tally.due:
                time.sleep((tally.sent - tally.due) / self.rate)
            link.sendall(packet)
            tally.sent += 1


def _connect(port: int, client: str) -> socket.socket:
    link = socket.create_connection((HOST, port))
    link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    link.sendall(_packet(CONNECT, _text("MQTT") + CLEAN_SESSION + _text(client)))
    if link.recv(len(ACCEPTED), socket.MSG_WAITALL) != ACCEPTED:
        raise Spoilt("the broker refused a sensor")
    return link


def _publish(topic: str, fields: object) -> bytes:
    return _packet(PUBLISH, _text(topic) + orjson.dumps(fields))


def _packet(kind: int, body: bytes) -> bytes:
    """Of under 16 kB."""
    high, low = divmod(len(body), 128)
    return bytes([kind, low | 128, high] if high else [kind, low]) + body


def _text(text: str) -> bytes:
    return len(text).to_bytes(2) + text.encode()

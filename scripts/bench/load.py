"""Publishes a plant's readings, each sensor on its own connection, evenly staggered in time.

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

from bench.plant import CLASS_FRAMES, CLASSES, Plant
from bench.processes import HOST
from bench.run import BenchmarkError

PERIOD = 0.1  # seconds between frames
LOOP = 2 * CLASS_FRAMES * len(CLASSES)  # frames after which the packets repeat
MAX_LAG = 0.02  # the fraction of its messages by which the load may be behind when it ends

CONNECT, PUBLISH, ACCEPTED = 0x10, 0x30, b"\x20\x02\x00\x00"
CLEAN_SESSION = b"\x04\x02\x00\x00"  # of MQTT 3.1.1, with no keepalive


@dataclass
class SendCount:
    sent: int = 0
    due: float = 0.0


class Load:
    def __init__(self, plant: Plant, reports: int, label_topic: str | None = None) -> None:
        """Each sensor sends `reports` messages a frame. With a `label_topic`, labels go too."""
        self.rate = len(plant.sensors) * reports / PERIOD
        self._sensors, self._packets = plant.sensors, []
        last_label = None
        for row, label in zip(*plant.frames(LOOP, reports), strict=True):
            for sensor, readings in plant.readings(row).items():
                self._packets.append(_publish(f"sensors/{sensor}", readings))
            if label_topic and label != last_label:
                self._packets[-1] += _publish(label_topic, {"value": label, "for": 60})
                last_label = label

    @contextmanager
    def flowing(self, port: int) -> Iterator[SendCount]:
        """Send while the context is open. The count is final once it closes."""
        count, done = SendCount(), threading.Event()
        with ExitStack() as stack:
            links = [stack.enter_context(_connect(port, sensor)) for sensor in self._sensors]
            sender = threading.Thread(target=self._send, args=(links, count, done))
            sender.start()
            try:
                yield count
            finally:
                done.set()
                sender.join()
        if count.sent < (1 - MAX_LAG) * count.due - len(links):
            raise BenchmarkError(
                f"this machine sent only {count.sent:,} of {count.due:,.0f} messages"
            )

    def _send(self, links: list[socket.socket], count: SendCount, done: threading.Event) -> None:
        started = time.monotonic()
        for link, packet in zip(cycle(links), cycle(self._packets)):
            count.due = (time.monotonic() - started) * self.rate
            if done.is_set():
                return
            if count.sent > count.due:
                time.sleep((count.sent - count.due) / self.rate)
            link.sendall(packet)
            count.sent += 1


def _connect(port: int, client: str) -> socket.socket:
    link = socket.create_connection((HOST, port))
    link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    link.sendall(_packet(CONNECT, _text("MQTT") + CLEAN_SESSION + _text(client)))
    if link.recv(len(ACCEPTED), socket.MSG_WAITALL) != ACCEPTED:
        raise BenchmarkError("the broker refused a sensor")
    return link


def _publish(topic: str, fields: object) -> bytes:
    return _packet(PUBLISH, _text(topic) + orjson.dumps(fields))


def _packet(kind: int, body: bytes) -> bytes:
    """Encode an MQTT packet whose body is under 16 kB."""
    high, low = divmod(len(body), 128)
    return bytes([kind, low | 128, high] if high else [kind, low]) + body


def _text(text: str) -> bytes:
    return len(text).to_bytes(2) + text.encode()

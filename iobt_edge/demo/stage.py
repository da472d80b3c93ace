"""Plays the simulated site to a daemon, and keeps what the daemon publishes in return."""

import asyncio
import time
from collections import deque
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import orjson

from iobt_edge.demo.faults import Fault, Faults
from iobt_edge.demo.site import SENSORS, Condition, Moment
from iobt_edge.protocol import DEFAULT_TASK, Refusal
from iobt_edge.settings import Settings

PATIENCE = 30.0  # seconds to wait for any one step; most take well under one
_REMEMBERED_MOMENTS = 1000  # how far a prediction may lag and still be checked

Payload = dict[str, Any]
Publish = Callable[[str, bytes], object]


class Answer(NamedTuple):
    """A prediction, beside what the pump was really doing at its time."""

    truth: Condition
    prediction: str | None
    members: int


class Stage:
    """The site's end of the broker. All that it knows of the daemon came through `hear`."""

    def __init__(self, settings: Settings) -> None:
        self.labelling = False
        self.faults = Faults()
        self.visited = asyncio.Event()  # someone has changed something through the page
        self.labels_sent = 0

        self.status: str | None = None
        self.answers: list[Answer] = []
        self.selection: Payload = {"members": []}
        self.sensors: dict[str, Payload] = {}

        self.root = f"iobt/{settings.node}"
        self._settings = settings
        self._truths: deque[tuple[float, Condition]] = deque(maxlen=_REMEMBERED_MOMENTS)
        self._news = asyncio.Event()

    async def play(self, moments: Iterator[Moment], publish: Publish) -> None:
        """Publish one moment each period."""
        for condition, readings in moments:
            self._truths.append((time.time(), condition))
            for sensor, channels in self.faults.spoil(readings).items():
                publish(f"{self._settings.sensor_root}/{sensor}", orjson.dumps(channels))
            await asyncio.sleep(-time.monotonic() % self._settings.period)
            if self.labelling:  # a period late, so that no prediction has seen its own label
                publish(f"{self.root}/label/{DEFAULT_TASK}", condition.encode())
                self.labels_sent += 1

    def describe(self) -> Payload:
        return {
            "truth": self._truths[-1][1] if self._truths else None,
            "faults": [*Fault],
            "sensors": [(sensor, self.faults.of(sensor)) for sensor in sorted(SENSORS)],
        }

    def set_fault(self, sensor: str, fault: str | None) -> None:
        if sensor not in SENSORS or fault not in (*Fault, None):
            known = f"the sensors are {', '.join(SENSORS)}; the faults are {', '.join(Fault)}"
            raise Refusal("bad_arguments", known)
        self.faults.set(sensor, Fault(fault) if fault else None)

    def hand_over(self) -> None:
        self.visited.set()

    def hear(self, topic: str, payload: bytes | bytearray) -> None:
        """Take a message from under `root`."""
        match topic.removeprefix(f"{self.root}/").split("/"):
            case ["status"]:
                self.status = orjson.loads(payload)["state"]
            case ["prediction", _]:
                self._check(orjson.loads(payload))
            case ["selection", _]:
                self.selection = orjson.loads(payload)
            case ["sensor", sensor]:
                self.sensors[sensor] = orjson.loads(payload)
        self._news.set()

    async def until(
        self, step: str, happened: Callable[[], object], patience: float = PATIENCE
    ) -> None:
        """Wait for the daemon to take a step, or raise a TimeoutError that names it."""
        try:
            async with asyncio.timeout(patience):
                while not happened():
                    self._news.clear()
                    await self._news.wait()
        except TimeoutError:
            raise TimeoutError(f"the daemon did not {step} within {patience:g} s") from None

    def _check(self, payload: Payload) -> None:
        for began, truth in reversed(self._truths):
            if began <= payload["time"]:
                self.answers.append(Answer(truth, payload["prediction"], payload["members"]))
                return

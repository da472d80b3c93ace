"""Publishes the simulated site's readings to a daemon, and tracks what the daemon publishes."""

import asyncio
import math
import time
from collections import deque
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import orjson

from iobt_edge.demo.faults import ROUNDS_FOR_ALL, FaultInjector, FaultKind, faults_on_offer
from iobt_edge.demo.site import SENSORS, Condition, TimeStep
from iobt_edge.protocol import DEFAULT_TASK, Refusal
from iobt_edge.settings import Settings

STEP_TIMEOUT = 30.0  # seconds to wait for any one step; most take well under one
_KEPT_TRUTHS = 1000  # time steps by which a prediction may lag and still be checked

Payload = dict[str, Any]
Publish = Callable[[str, bytes], object]


class CheckedPrediction(NamedTuple):
    """A prediction, with the pump's true condition at the prediction's time."""

    truth: Condition
    prediction: str | None
    members: int


class SiteClient:
    """The simulated site's MQTT side. It knows the daemon only from `on_message`."""

    def __init__(self, settings: Settings) -> None:
        self.labelling = False
        self.faults = FaultInjector()
        self.visited = asyncio.Event()  # someone has changed something through the page
        self.labels_sent = 0
        self.rounds = 0  # frames with new readings; on a busy machine, fewer than the time steps

        self.status: str | None = None
        self.predictions: list[CheckedPrediction] = []
        self.selection: Payload = {"members": []}
        self.sensors: dict[str, Payload] = {}

        self.root = f"iobt/{settings.node}"
        self._settings = settings
        self._truths: deque[tuple[float, Condition]] = deque(maxlen=_KEPT_TRUTHS)
        self._latest_round = -math.inf  # when its time step began
        self._updated = asyncio.Event()

    @property
    def members(self) -> list[Payload]:
        return list(self.selection["members"])

    def members_using(self, sensor: str) -> int:
        return sum(sensor in member["sensors"] for member in self.members)

    def state(self, sensor: str) -> str | None:
        return self.sensors.get(sensor, {}).get("state")

    async def play(self, steps: Iterator[TimeStep], publish: Publish) -> None:
        """Publish one time step each period."""
        for condition, readings in steps:
            self._truths.append((time.time(), condition))
            for sensor, channels in self.faults.apply(readings).items():
                publish(f"{self._settings.sensor_root}/{sensor}", orjson.dumps(channels))
            await asyncio.sleep(-time.monotonic() % self._settings.period)
            if self.labelling:  # a period late, so that a frame is predicted before it is labelled
                publish(f"{self.root}/label/{DEFAULT_TASK}", condition.encode())
                self.labels_sent += 1

    def describe(self) -> Payload:
        return {
            "truth": self._truths[-1][1] if self._truths else None,
            "wait": math.ceil(max(ROUNDS_FOR_ALL - self.rounds, 0) * self._settings.period),
            "faults": [*FaultKind],
            "sensors": [
                (sensor, self.faults.of(sensor), faults_on_offer(sensor))
                for sensor in sorted(SENSORS)
            ],
        }

    def set_fault(self, sensor: str, fault: str | None) -> None:
        if sensor not in SENSORS:
            raise Refusal("bad_arguments", f"the sensors are {', '.join(SENSORS)}")
        if fault not in (*(offered := faults_on_offer(sensor)), None):
            raise Refusal("bad_arguments", f"the faults of {sensor} are {', '.join(offered)}")
        self.faults.set(sensor, FaultKind(fault) if fault else None)

    def hand_over(self) -> None:
        self.visited.set()

    def on_message(self, topic: str, payload: bytes, _retained: bool) -> None:
        """Handle a message from under `root`."""
        match topic.removeprefix(f"{self.root}/").split("/"):
            case ["status"]:
                self.status = orjson.loads(payload)["state"]
            case ["prediction", _]:
                self._check(orjson.loads(payload))
            case ["selection", _]:
                self.selection = orjson.loads(payload)
            case ["sensor", sensor]:
                self.sensors[sensor] = orjson.loads(payload)
        self._updated.set()

    async def until(
        self, step: str, happened: Callable[[], object], timeout: float = STEP_TIMEOUT
    ) -> None:
        """Wait for the daemon to take a step, or raise a TimeoutError that names it."""
        try:
            async with asyncio.timeout(timeout):
                while not happened():
                    self._updated.clear()
                    await self._updated.wait()
        except TimeoutError:
            raise TimeoutError(f"the daemon did not {step} within {timeout:g} s") from None

    def _check(self, payload: Payload) -> None:
        prediction, members = payload["prediction"], payload["members"]
        for began, truth in reversed(self._truths):
            if began <= payload["time"]:
                self.predictions.append(CheckedPrediction(truth, prediction, members))
                self.rounds += began != self._latest_round
                self._latest_round = began
                return

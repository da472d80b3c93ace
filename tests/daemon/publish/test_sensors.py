"""Which sensors have a retained topic."""

import asyncio
import itertools
import json
import time

import pytest

from iobt_edge.daemon.publish.outbox import Outbox
from iobt_edge.daemon.publish.sensors import MAX_PASSING, SensorPublisher
from iobt_edge.daemon.topics import Topics
from iobt_edge.events import Prediction, SensorChange, SensorExpiry
from iobt_edge.protocol import State
from tests.support.broker import needs_mosquitto
from tests.support.client import TIMEOUT, Probe, retained
from tests.support.daemon import ROOT
from tests.support.gateway import strict_bus
from tests.support.site import PREDICTION


class Publisher:
    """A `SensorPublisher` on a fake connection."""

    def __init__(self):
        self.passing, self.outbox, self._bus = [], Outbox(), strict_bus()
        self._times = itertools.count()
        SensorPublisher(self._bus, self.outbox, Topics("hall", "sensors"), lambda: self.passing)

    async def publish(self, topic, payload, qos, retain):
        assert retain
        state = json.loads(payload)["state"] if payload else None
        self._sent[topic.removeprefix("iobt/hall/sensor/")] = state

    def frame(self, *events):
        """By sensor, the state that is published as a result, or None if it is cleared."""
        self._sent = {}
        self._bus.publish(*events, Prediction(next(self._times), 0, "t", None, 0, None, 0, (), ""))
        asyncio.run(self.outbox.flush(self))
        return self._sent


def change(sensor, state=State.PROBATION):
    return SensorChange(0, sensor, state, 0, "")


def test_an_expired_sensors_topic_is_cleared_once():
    publisher = Publisher()
    assert publisher.frame(change("a%2Eb"), SensorExpiry(9, "a%2Eb")) == {"a%2Eb": None}
    publisher.outbox.attach(None)
    assert publisher.frame() == {}


def test_the_longest_silent_lose_their_topics_until_they_stop_being_passing():
    publisher, names = Publisher(), [f"s{number}" for number in range(MAX_PASSING + 2)]
    publisher.frame(*map(change, ["steady", *names]))
    publisher.passing = names
    assert publisher.frame() == {"s0": None, "s1": None}
    assert publisher.frame(change("s0", State.ABSENT), SensorExpiry(0, "s1")) == {}
    publisher.passing = [*names[2:], "s0"]
    assert publisher.frame() == {}
    publisher.passing = names[2:]
    assert publisher.frame() == {"s0": "absent"}


@needs_mosquitto
@pytest.mark.parametrize("liveness", ["periodic", "on_change"])
def test_thousands_of_one_off_ids_leave_few_topics_and_a_real_sensor_gets_in(
    launch, broker, tmp_path, liveness
):
    (config := tmp_path / "site.toml").write_text(
        f"home_assistant = true\nsources = [{{ preset = 'rtl_433', liveness = '{liveness}' }}]"
    )
    launch(broker.url, "--config", config, period=0.02).wait_for_log('"online"')

    def frame(model, ids):
        for each in ids:
            reading = {"model": model, "id": each, "temperature_C": time.time() % 1}
            probe.publish("rtl_433/roof/events", reading, qos=0)
        probe.publish("delivered", b"")
        sent = time.time()
        probe.wait(PREDICTION, lambda prediction: prediction["time"] > sent)

    def settled():
        topics = retained(broker.port, f"{ROOT}/sensor/#")
        indicators = retained(broker.port, "homeassistant/binary_sensor/#")
        shown = f"{ROOT}/sensor/Oven/1" in topics and any("Oven" in each for each in indicators)
        return shown and max(len(topics), len(indicators)) <= MAX_PASSING + 1

    with Probe(broker.port, [PREDICTION, f"{ROOT}/sensor/Oven/1"]) as probe:
        for first in range(0, 4500, 150):
            frame("Tyre", range(first, first + 150))
        deadline = time.monotonic() + TIMEOUT
        while not settled():
            assert time.monotonic() < deadline
            for _ in range(20):
                frame("Oven", [1])
        probe.wait(f"{ROOT}/sensor/Oven/1", lambda sensor: sensor["state"] == "trusted")
    assert f"{ROOT}/sensor/Tyre/4499" in retained(broker.port, f"{ROOT}/sensor/#")

import asyncio
import json
import time
from itertools import repeat

import pytest

from iobt_edge.demo.client import SiteClient
from iobt_edge.demo.faults import ROUNDS_FOR_ALL, FaultKind
from iobt_edge.demo.site import Condition, TimeStep
from iobt_edge.demo.walkthrough import best_sensor
from iobt_edge.protocol import Refusal
from iobt_edge.settings import Settings

SETTINGS = Settings(node="n", sensor_root="fake", period=0.001)
READINGS = {"a": {"x": 1.0}, "b": {"x": 2.0}}


def test_the_client_publishes_plugged_in_sensors_and_then_the_label():
    site, sent = SiteClient(SETTINGS), []
    site.labelling = True
    site.faults.set("a", FaultKind.GONE)
    asyncio.run(site.play(iter([TimeStep(Condition.IDLE, READINGS)]), lambda *m: sent.append(m)))
    assert sent == [("fake/b", b'{"x":2.0}'), ("iobt/n/label/default", b"idle")]


def test_a_late_prediction_is_checked_against_the_truth_at_its_own_time():
    site, times = SiteClient(SETTINGS), []
    steps = (TimeStep(condition, {"a": {"x": 1.0}}) for condition in Condition)
    asyncio.run(site.play(steps, lambda *_: times.append(time.time())))
    for at in times:
        payload = {"time": at, "prediction": "idle", "members": 3}
        site.on_message("iobt/n/prediction/default", json.dumps(payload).encode(), False)
    assert [answer.truth for answer in site.predictions] == list(Condition)


def test_a_step_that_never_happens_fails_by_name():
    with pytest.raises(TimeoutError, match="the daemon did not heal within"):
        asyncio.run(SiteClient(SETTINGS).until("heal", lambda: False, timeout=0.01))


def test_the_best_sensor_is_the_most_relevant_of_those_in_use():
    selection = {
        "members": [{"features": ["a.x"]}, {"features": ["a.y", "b.x"]}],
        "relevance": {"unused.x": 2.0, "b.x": 1.5, "a.x": 1.0, "a.y": 1.0},
    }
    assert best_sensor(selection) == "b"


def test_the_panel_waits_for_frames_with_new_readings():
    def predict(*_):
        payload = {"time": time.time(), "prediction": None, "members": 0}
        site.on_message("iobt/n/prediction/default", json.dumps(payload).encode(), False)

    site, step = SiteClient(SETTINGS), TimeStep(Condition.IDLE, READINGS)
    asyncio.run(site.play(repeat(step, ROUNDS_FOR_ALL - 1), predict))  # twice in each step
    assert site.describe()["wait"] > 0
    asyncio.run(site.play(iter([step]), predict))
    assert site.describe()["wait"] == 0


@pytest.mark.parametrize(("sensor", "fault"), [("x", None), ("drive", "x"), ("weather", "drift")])
def test_a_fault_that_is_not_on_offer_is_refused(sensor, fault):
    with pytest.raises(Refusal, match=" are "):
        SiteClient(SETTINGS).set_fault(sensor, fault)

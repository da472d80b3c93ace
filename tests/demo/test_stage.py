import asyncio
import json
import time

import pytest

from iobt_edge.demo.faults import Fault
from iobt_edge.demo.site import Condition, Moment
from iobt_edge.demo.stage import Stage
from iobt_edge.demo.story import best_sensor
from iobt_edge.settings import Settings

SETTINGS = Settings(node="n", sensor_root="fake", period=0.001)
READINGS = {"a": {"x": 1.0}, "b": {"x": 2.0}}


def test_it_publishes_plugged_in_sensors_and_then_the_label():
    stage, sent = Stage(SETTINGS), []
    stage.labelling = True
    stage.faults.set("a", Fault.GONE)
    asyncio.run(stage.play(iter([Moment(Condition.IDLE, READINGS)]), lambda *m: sent.append(m)))
    assert sent == [("fake/b", b'{"x":2.0}'), ("iobt/n/label/default", b"idle")]


def test_a_late_prediction_is_checked_against_the_truth_at_its_own_time():
    stage, times = Stage(SETTINGS), []
    moments = (Moment(condition, {"a": {"x": 1.0}}) for condition in Condition)
    asyncio.run(stage.play(moments, lambda *_: times.append(time.time())))
    for at in times:
        payload = {"time": at, "prediction": "idle", "members": 3}
        stage.hear("iobt/n/prediction/default", json.dumps(payload).encode())
    assert [answer.truth for answer in stage.answers] == list(Condition)


def test_a_step_that_never_happens_fails_by_name():
    with pytest.raises(TimeoutError, match="the daemon did not heal within"):
        asyncio.run(Stage(SETTINGS).until("heal", lambda: False, patience=0.01))


def test_the_best_sensor_is_the_most_relevant_of_those_in_use():
    selection = {
        "members": [{"features": ["a.x"]}, {"features": ["a.y", "b.x"]}],
        "relevance": {"unused.x": 2.0, "b.x": 1.5, "a.x": 1.0, "a.y": 1.0},
    }
    assert best_sensor(selection) == "b"

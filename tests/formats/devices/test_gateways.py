import numpy as np
import pytest

from iobt_edge.events import Prediction
from iobt_edge.formats.devices.field_filter import MISSING
from iobt_edge.formats.devices.messages import Ignored, Presence
from iobt_edge.formats.outputs import payload
from iobt_edge.protocol import Refusal

T = 1_800_000_000
TOPIC = "iobt/north/prediction/energy"  # a name that other presets leave out


def predicted(answer, time=T):
    return payload(Prediction(time, 7, "energy", answer, 0.75, None, 10, (), None))


def test_a_gateway_is_a_sensor_and_its_task_a_channel(listen):
    report = listen(preset="iobt-edge")(TOPIC, predicted(21.5))
    assert (report.sensor, report.readings, report.time) == ("north", {"energy": 21.5}, T)


def test_a_class_has_one_number_whatever_was_heard_before(listen):
    def codes(names):
        decode = listen(preset="iobt-edge")
        return {name: decode(TOPIC, predicted(name)).readings["energy"] for name in names}

    names = ["open", "on", "off", "null", *map(str, range(246))]
    forwards = codes(names)
    assert forwards == codes(reversed(names))
    assert len(set(np.float32(list(forwards.values())))) == len(names)
    assert all(0 <= code < 1 for code in forwards.values())
    assert forwards["open"] * 2**24 == 2_475_145  # journals hold these, so they may never change


def test_no_prediction_is_a_missing_reading(listen):
    report = listen(preset="iobt-edge", take="confidence")(TOPIC, predicted(None))
    assert (report.readings, set(report.skipped.values())) == ({}, {MISSING})


def test_confidence_is_taken_on_request(listen):
    report = listen(preset="iobt-edge", take="confidence")(TOPIC, predicted(2.0))
    assert report.readings == {"energy": 2.0, "energy.confidence": 0.75}


def test_a_second_delivery_is_a_duplicate_and_the_same_answer_later_is_not(listen):
    decode = listen(preset="iobt-edge")
    first, again, later = (decode(TOPIC, predicted("open", time)).key for time in (T, T, T + 1))
    assert first == again != later


@pytest.mark.parametrize(
    ("topic", "message", "online"),
    [
        ("status", {"state": "online"}, True),
        ("status", {"state": "offline"}, False),
        ("link", "1", True),
        ("link", "0", False),
    ],
)
def test_the_daemon_and_its_bridge_each_say_when_it_goes(listen, topic, message, online):
    assert listen(preset="iobt-edge")(f"iobt/north/{topic}", message) == Presence("north", online)


def test_other_outputs_are_not_readings(listen):
    decode = listen(preset="iobt-edge", topic="iobt/north/#")
    assert isinstance(decode("iobt/north/health", {"uptime": 5}), Ignored)


@pytest.mark.parametrize("message", ["open", {"value": 1}, {"prediction": [1, 2]}])
def test_what_is_not_a_prediction_is_refused(listen, message):
    with pytest.raises(Refusal, match="a prediction"):
        listen(preset="iobt-edge")(TOPIC, message)

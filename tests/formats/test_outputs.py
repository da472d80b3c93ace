import numpy as np
import orjson

from iobt_edge.events import MemberSummary, Prediction, Selection, SensorChange, SiteChange
from iobt_edge.formats.outputs import payload
from iobt_edge.protocol import FaultKind, State

OPEN = Prediction(2.5, 7, "door", "open", 0.912345, None, 10, ("s1",), None)


def published(event):
    return orjson.loads(orjson.dumps(payload(event, clock_offset=1000)))


def test_a_class_is_published_in_unix_time_with_a_rounded_confidence():
    assert published(OPEN) == {
        "time": 1002.5,
        "seq": 7,
        "task": "door",
        "prediction": "open",
        "confidence": 0.9123,
        "members": 10,
        "distrusted": ["s1"],
        "quarantined": [],
    }


def test_a_prediction_tells_the_quarantined_from_the_absent():
    fields = published(OPEN._replace(distrusted=("s1", "s2"), quarantined=("s2",)))
    assert (fields["distrusted"], fields["quarantined"]) == (["s1", "s2"], ["s2"])


def test_a_number_keeps_its_digits_and_has_an_interval():
    fields = published(OPEN._replace(prediction=np.float64(1.5e-9), interval=(1e-9, 2e-9)))
    assert (fields["prediction"], fields["interval"]) == (1.5e-9, [1e-9, 2e-9])


def test_a_null_prediction_says_why():
    fields = published(OPEN._replace(prediction=None, reason="no labels yet"))
    assert (fields["prediction"], fields["reason"]) == (None, "no labels yet")


def test_a_selection_tells_of_its_shortfall():
    member = MemberSummary(("s1.temp",), ("s1",), 1 / 3)
    event = Selection(1, "door", (member,), 0, "one sensor", {"s1.temp": 0.55555}, (), ("s2",))
    assert published(event) == {
        "time": 1001,
        "task": "door",
        "members": [{"features": ["s1.temp"], "sensors": ["s1"], "weight": 0.3333}],
        "tolerates": 0,
        "shortfall": "one sensor",
        "relevance": {"s1.temp": 0.5555},
        "reserve": [],
        "unneeded": ["s2"],
        "traffic_saved": 0.0,
        "context": None,
    }


def test_a_sensor_change_says_since_when():
    assert published(SensorChange(3, "s1", State.ABSENT, 0.0, "silent")) == {
        "sensor": "s1",
        "state": "absent",
        "trust": 0,
        "reason": "silent",
        "since": 1003,
    }


def test_a_faulty_sensor_has_the_kind_of_fault_and_the_feature_that_shows_it():
    change = SensorChange(3, "s1", State.QUARANTINED, 0, "flat", 1, "s1.temp", FaultKind.STUCK)
    fields = published(change)
    assert (fields["onset"], fields["fault"], fields["feature"]) == (1001, "stuck", "s1.temp")


def test_a_site_is_unfamiliar_while_any_sensor_shows_it():
    began, ended = published(SiteChange(3, ("s1", "s2"))), published(SiteChange(4, ()))
    assert began == {"state": "unfamiliar", "sensors": ["s1", "s2"], "since": 1003}
    assert ended == {"state": "familiar", "sensors": [], "since": 1004}

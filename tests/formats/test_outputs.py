import numpy as np
import orjson

from iobt_edge.events import (
    ClassChange,
    ExpectedScore,
    Explanation,
    Factor,
    MemberSummary,
    Prediction,
    Selection,
    SensorChange,
    SiteChange,
    Vote,
)
from iobt_edge.formats.outputs import expected_payload, explanation, payload
from iobt_edge.protocol import FaultKind, State

OPEN = Prediction(2.5, 7, "door", "open", 0.912345, None, 10, ("s1",), None, (), "shut", 1.5)


def published(event):
    return orjson.loads(orjson.dumps(payload(event, clock_offset=1000)))


def test_a_class_is_published_in_unix_time_with_a_rounded_confidence():
    assert published(OPEN) == {
        "time": 1002.5,
        "seq": 7,
        "task": "door",
        "prediction": "open",
        "vote": "shut",
        "since": 1001.5,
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
        "expected": {"score": None, "classes": [], "reason": None},
    }


def test_the_expected_score_has_a_row_for_each_class():
    expected = ExpectedScore(
        1 / 3, {"a": 0.0, "b": 2 / 3, "c": None}, {"a": 3, "b": 4, "c": 1}, "few"
    )
    assert expected_payload(expected) == {
        "score": 0.3333,
        "classes": [
            {"class": "a", "runs": 3, "recall": 0},
            {"class": "b", "runs": 4, "recall": 0.6667},
            {"class": "c", "runs": 1, "recall": None},
        ],
        "reason": "few",
    }


def test_a_change_says_from_what_to_what_and_why():
    why = (Factor("s1.lux", float(np.float32(0.1)), 0.2, 300, 2 / 3),)
    assert published(ClassChange(2.5, 7, "door", "open", "shut", 60, 0.9, why)) == {
        "time": 1002.5,
        "seq": 7,
        "task": "door",
        "from": "open",
        "to": "shut",
        "lasted": 60,
        "confidence": 0.9,
        "why": [
            {"feature": "s1.lux", "value": 0.1, "usual": 0.2, "rival_usual": 300, "share": 0.6667}
        ],
    }


def test_an_explained_number_has_effects_and_votes_but_no_rival_and_no_since():
    line, votes = OPEN._replace(prediction=4.5, vote=4.0, since=None), (Vote(4, 1, {"s1.x": 2}),)
    explained = Explanation(line, votes, (Factor("s1.x", 2, 1, None, -3e-6),), None)
    assert explanation(explained, 1000) == published(line) | {
        "why": [{"feature": "s1.x", "value": 2, "usual": 1, "effect": -3e-6}],
        "votes": [{"vote": 4, "weight": 1, "readings": {"s1.x": 2}}],
    }
    assert "since" not in published(line)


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


def test_times_and_scores_are_rounded_exactly_as_python_rounds():
    rng = np.random.default_rng(0)
    near_ties = [(rng.integers(10**7, size=2000) + 0.5) / 10**decimals for decimals in (4, 6)]
    any_size = rng.normal(size=4000) * 10.0 ** rng.integers(-8, 14, 4000)
    for number in np.concatenate([*near_ties, any_size, 1.7e9 + near_ties[1], [0.0]]).tolist():
        fields = payload(OPEN._replace(time=number, confidence=number))
        assert (fields["time"], fields["confidence"]) == (round(number, 6), round(number, 4))

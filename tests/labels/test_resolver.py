"""Every form of label, through the engine's live interface."""

import pytest

from iobt_edge.engine import Engine
from iobt_edge.events import Prediction
from iobt_edge.protocol import Label, Refusal, class_name
from iobt_edge.settings import EngineSettings, TaskSettings


class Site:
    def __init__(self, **settings):
        self.engine, self.time = Engine(EngineSettings(**settings)), 0.0

    def show(self, value, frames=1):
        """Hold a reading for some frames, and return the last prediction."""
        for _ in range(frames):
            self.time += 1
            self.engine.observe("door", {"gap": value})
            events = self.engine.tick(self.time)
        return next(event for event in events if isinstance(event, Prediction)).prediction

    def label(self, value, task="default", **how):
        self.engine.label(task, Label(value, **how), self.time + 0.5)

    def refusal(self, value, **how):
        with pytest.raises(Refusal) as caught:
            self.label(value, **how)
        return caught.value


def test_one_label_of_each_class_is_enough():
    site = Site()
    assert site.show(0) is None
    site.label("shut")
    site.show(10)
    site.label("open")
    assert (site.show(0), site.show(10)) == ("shut", "open")


def test_a_bare_label_goes_with_the_readings_sent_just_before_it():
    site = Site()
    site.show(5)
    for value, name in [(0, "shut"), (10, "open")]:
        site.engine.observe("door", {"gap": value})
        site.label(name)
    assert (site.show(0), site.show(10)) == ("shut", "open")


@pytest.mark.parametrize("stop", ["time", "null", "another label", "cap"])
def test_a_running_label_ends(stop):
    site = Site(max_label_duration=5 if stop == "cap" else 3600)
    site.show(10)
    site.label("open")
    site.label("shut", duration=5 if stop == "time" else 1000)
    site.show(0, frames=5)
    if stop in ("null", "another label"):
        site.label(None if stop == "null" else "shut")
    assert site.show(10, frames=20) == "open"
    assert site.show(0) == "shut"


def test_a_range_labels_past_frames_and_leaves_a_running_label_alone():
    site = Site()
    site.show(0, frames=10)
    site.show(10, frames=10)
    site.label("wide", duration=3)
    site.label("shut", start=1, end=10)
    site.label("open", start=11, end=20)
    site.show(20, frames=3)
    assert [site.show(value) for value in (0, 10, 20)] == ["shut", "open", "wide"]


def test_a_range_shorter_than_the_period_labels_the_frame_that_took_it_in():
    site = Site()
    for value in (0, 10, 0):
        site.show(value)
    site.label("shut")
    site.label("open", start=1.2, end=1.4)
    assert site.show(10) == "open"


@pytest.mark.parametrize("how", [{"duration": 0.1}, {"start": 2.2, "end": 2.4}])
def test_a_label_for_the_frame_that_is_still_open_is_learned(how):
    site = Site()
    site.show(0)
    site.label("shut")
    site.show(10)
    site.label("open", **how)
    assert site.show(10, frames=2) == "open"


def test_a_range_that_ends_in_the_future_runs_until_then():
    site = Site()
    site.show(0, frames=2)
    site.label("shut", start=1, end=5)
    site.show(10, frames=3)
    site.show(11)
    site.label("open")
    assert site.show(10) == "shut"


def test_a_label_on_held_readings_can_be_corrected():
    site = Site()
    site.show(0)
    site.label("opne")
    site.engine.tick(2)
    site.label("open")
    site.time = 2
    assert site.show(0) == "open"


def test_a_repeated_id_does_not_label_another_frame():
    site = Site()
    site.show(10)
    site.label("open", id="a")
    site.show(0)
    site.label("shut", id="b")
    for _ in range(5):
        site.show(0)
        site.label("open", id="a")
    assert site.show(0) == "shut"


@pytest.mark.parametrize(
    ("how", "cause"),
    [
        ({"start": 5, "end": 25}, "too_old"),
        ({"start": 40, "end": 50}, "no_frames"),
        ({"start": 28, "end": 25}, "bad_label"),
        ({"start": 25}, "bad_label"),
        ({"duration": -1}, "bad_label"),
        ({"task": "other"}, "unknown_task"),
    ],
)
def test_a_label_that_cannot_be_placed_is_refused_and_teaches_nothing(how, cause):
    site = Site(history=10)
    site.show(0, frames=30)
    assert site.refusal("open", **how).cause == cause
    assert site.show(0) is None


def test_a_label_before_any_reading_is_refused():
    assert Site().refusal("open").cause == "no_frames"


def test_too_many_classes_points_to_kind():
    site = Site(tasks={"default": TaskSettings(max_classes=2)})
    site.show(0)
    site.label(1.5)
    site.label(2.5)
    assert "--kind regression" in str(site.refusal(3.5))


@pytest.mark.parametrize("value", ["open", "nan", float("inf"), 10**400])
def test_a_regression_label_must_be_a_number(value):
    site = Site(kind="regression")
    site.show(0)
    assert site.refusal(value).cause == "bad_label"


def test_a_class_is_text():
    assert {class_name(value) for value in (73, 73.0, "73", "73.0", " 73 ")} == {"73"}
    assert [class_name(value) for value in (7.5, "007", True)] == ["7.5", "007", "true"]


def test_rebuilding_a_task_forgets_the_ids_of_labels_that_are_gone():
    site = Site()
    for _ in range(2):
        site.engine.relearn("default", [])
        site.show(5)
        site.label("shut", id="first")
        assert site.show(5) == "shut"

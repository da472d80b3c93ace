"""What the page says of predictions and labels, from a real engine."""

import pytest

from iobt_edge.daemon.web.recent.predictions import REACH, Track
from iobt_edge.daemon.web.recent.recorder import Recorder
from iobt_edge.daemon.web.views.chart import COLUMNS, chart, hints
from iobt_edge.engine import Engine
from iobt_edge.events import Prediction
from iobt_edge.protocol import Kind, Label
from iobt_edge.settings import EngineSettings


class Lesson:
    """An engine that learns, while the recorder is told of the answers that the test chooses."""

    def __init__(self, kind=Kind.CLASSIFICATION):
        self._engine = Engine(EngineSettings(kind=kind), background=True, journal=True)
        self._recorder = Recorder(self._engine, ["default"])
        self.track, self._time = self._recorder.tracks["default"], 0

    def read(self):
        self._engine.observe("door", {"level": self._time % 7})

    def publish(self, *answers, confidence=1.0):
        for answer in answers:
            self.read()
            self._time += 1
            (said,) = (e for e in self._engine.tick(self._time) if isinstance(e, Prediction))
            self._recorder.report([said._replace(prediction=answer, confidence=confidence)])

    def label(self, value, **when):
        self._engine.label("default", Label(value, **when), self._time + 0.5)

    def scores(self, numeric=False):
        return tuple(self.track.accuracy(numeric).values())


def test_a_running_label_does_not_help_to_repeat_itself():
    example = Lesson()
    example.label("a", duration=100)
    example.publish("a", "a")
    example.label("b", duration=100)
    example.publish("b", None)
    assert example.scores() == (4, 3 / 4, 2 / 4)


def test_a_prediction_made_after_its_label_was_learned_is_not_scored():
    example = Lesson()
    example.publish("a")
    example.read()
    example.label("b")  # on the open frame
    example.publish("b")
    assert example.scores() == (1, 0, 0)


def test_a_past_range_is_scored_against_what_was_known_then_and_can_be_taken_back():
    example = Lesson()
    example.publish("a")
    example.label("a")
    example.publish("b", "b", "a")
    example.label("b", start=2, end=4)
    assert example.scores() == (4, 3 / 4, 0)

    example.track.take_back(4, 4, undo=False)
    assert example.scores() == (3, 1, 0)
    example.track.take_back(4, 4, undo=True)
    example.track.rename("b", "a")
    assert example.scores() == (4, 1, 3 / 4)
    example.track.forget("a")
    assert example.track.accuracy(numeric=False) is None


def test_numbers_are_scored_by_their_mean_error():
    example = Lesson(Kind.REGRESSION)
    for answer, truth in (None, 10), (11, 12), (19, 16):
        example.publish(answer)
        example.label(truth)
    assert example.scores(numeric=True) == (2, pytest.approx(2), pytest.approx(3))


def test_hints_are_doubts_that_have_no_label_and_can_still_get_one():
    example = Lesson()
    for confidence in 0.3, 0.9, 0.4, 0.9, 0.5:
        example.publish("a", "a", confidence=confidence)
    example.label("a", start=9, end=10)
    assert hints(example.track, 100, horizon=2) == [{"start": 5, "end": 6, "confidence": 0.4}]


def test_a_long_history_is_thinned_but_keeps_a_lone_label():
    assert chart(Track(), REACH, [])["predictions"] == hints(Track(), REACH, 0) == []
    example = Lesson()
    example.publish(*"a" * 301)
    example.label("b")
    example.publish(*"a" * 200)
    drawn = chart(example.track, REACH, ["a", "b"])
    assert len(drawn["times"]) <= COLUMNS + 1
    assert set(drawn["predictions"]) == {0}
    assert [label for label in drawn["labels"] if label is not None] == [1]

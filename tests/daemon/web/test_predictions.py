"""What the page says of predictions and labels, from a real engine."""

import numpy as np

from iobt_edge.daemon.persistence.rebuilding import TaskRebuilt
from iobt_edge.daemon.web.recent.predictions import CAPACITY, PredictionHistory
from iobt_edge.daemon.web.recent.recorder import PageRecorder
from iobt_edge.daemon.web.views.chart import COLUMNS, chart, hints
from iobt_edge.engine import Engine
from iobt_edge.events import Prediction
from iobt_edge.journal import EXAMPLE, Examples
from iobt_edge.protocol import Label
from iobt_edge.settings import TaskSettings
from tests.support.gateway import Gateway, strict_bus


class RecordedTask:
    """An engine that learns, while the recorder gets the predictions that the test chooses."""

    def __init__(self):
        self._engine = Engine(background=True, journal=True)
        self.bus = strict_bus(self._engine.take_entries)
        recorder = PageRecorder(self._engine, self.bus, ["default", "other"])
        self.history, self._time = recorder.predictions["default"], 0
        self.examples = np.empty(0, EXAMPLE)
        self.bus.subscribe(Examples, self._keep)

    def _keep(self, entry):
        self.examples = np.concatenate([self.examples, entry.examples])

    def rebuild(self, examples):
        self.bus.publish(TaskRebuilt("default", examples))

    def read(self):
        self._engine.observe("door", {"level": self._time % 7})

    def publish(self, *answers, confidence=1.0):
        for answer in answers:
            self.read()
            self._time += 1
            (prediction,) = (e for e in self._engine.tick(self._time) if isinstance(e, Prediction))
            self.bus.publish(prediction._replace(prediction=answer, confidence=confidence))

    def label(self, value, **when):
        self.bus.publish(*self._engine.label("default", Label(value, **when), self._time + 0.5))

    def shown(self):
        rows, labels = self.history.recent(CAPACITY)
        return "".join(rows["answer"]), "".join(label or "-" for label in labels)


def test_a_past_range_is_shown_beside_its_predictions_and_can_be_taken_back_or_renamed():
    task = RecordedTask()
    task.publish("a")
    task.label("a")
    task.publish("b", "b", "a")
    task.label("b", start=2, end=4)
    assert task.shown() == ("abba", "abbb")

    task.rebuild(task.examples[:-1])
    assert task.shown() == ("abba", "abb-")
    task.rebuild(task.examples)
    task.history.rename("b", "a")
    assert task.shown() == ("aaaa", "aaaa")
    task.rebuild(task.examples[:0])
    assert task.shown() == ("aaaa", "----")


def test_the_page_shows_again_what_a_label_that_was_taken_back_overwrote(tmp_path):
    gateway = Gateway(tmp_path)
    history = PageRecorder(gateway.engine, gateway.bus, ["default"]).predictions["default"]
    gateway.live(20, labels=True)
    taught = history.recent(20)[1].tolist()
    gateway.now += 1
    gateway.teach("default", Label("wrong", start=gateway.now - 30, end=gateway.now))
    assert set(history.recent(20)[1]) == {"wrong"}
    gateway.command("take-back", start=gateway.unix_now - 0.5, end="now", sent=True)
    assert history.recent(20)[1].tolist() == taught


def test_a_restore_keeps_the_labels_of_the_tasks_that_it_skipped(tmp_path):
    gateway = Gateway(tmp_path, tasks={"default": TaskSettings(), "other": TaskSettings()})
    histories = PageRecorder(gateway.engine, gateway.bus, ["default", "other"]).predictions
    gateway.show("shut", "shut")
    name = gateway.command("snapshot")["name"]
    gateway.show("open", "open")
    gateway.teach("other", Label("day"))
    gateway.command("restore", name=name)
    assert histories["default"].recent(2)[1].tolist() == ["shut", None]
    assert histories["other"].recent(2)[1].tolist() == [None, "day"]


def test_hints_are_uncertain_intervals_that_have_no_label_and_can_still_get_one():
    task = RecordedTask()
    for confidence in 0.3, 0.9, 0.4, 0.9, 0.5:
        task.publish("a", "a", confidence=confidence)
    task.label("a", start=9, end=10)
    assert hints(task.history, 100, horizon=2) == [{"start": 5, "end": 6, "confidence": 0.4}]


def test_a_long_history_is_thinned_but_keeps_a_lone_label():
    empty = PredictionHistory()
    assert chart(empty, CAPACITY, [])["predictions"] == hints(empty, CAPACITY, 0) == []
    task = RecordedTask()
    task.publish(*"a" * 301)
    task.label("b")
    task.publish(*"a" * 200)
    drawn = chart(task.history, CAPACITY, ["a", "b"])
    assert len(drawn["times"]) <= COLUMNS + 1
    assert set(drawn["predictions"]) == {0}
    assert [label for label in drawn["labels"] if label is not None] == [1]

"""When one alarm is raised and cleared."""

import pytest

from iobt_edge.alarm_settings import AlarmSettings
from iobt_edge.daemon.alarms.alarm import Alarm
from iobt_edge.events import Prediction

CLASSES = ["open", "shut", "ajar"]
EPOCH = 1.7e9


class Watched:
    """An alarm on a task whose predictions the test chooses."""

    def __init__(self, period=1, **settings):
        self.period, self.now, self.changes = period, 0, []
        self.alarm = Alarm("a", AlarmSettings(task="t", **settings), period)

    def predict(self, answer, frames=1):
        """The alarm's state after these frames."""
        for _ in range(frames):
            self.now += self.period
            reason = f"silent at {self.now}" if answer is None else None
            prediction = Prediction(self.now, 0, "t", answer, 1, None, 1, (), reason)
            self.alarm.check(prediction, CLASSES, EPOCH)
            if change := self.alarm.take_change(EPOCH + self.now, CLASSES):
                self.changes.append(change)
        return self.changes[-1].state

    def frames_until(self, state, answer):
        return next(frames for frames in range(1, 1000) if self.predict(answer) == state)

    def restart(self, downtime, **changes):
        saved, settings = self.alarm.save(EPOCH), self.alarm.settings.model_copy(update=changes)
        self.alarm = Alarm("a", settings, self.period)
        self.alarm.restore(saved, EPOCH)
        self.now += downtime


@pytest.mark.parametrize(("clear_after", "frames"), [(None, 31), (5, 6), (0, 1)])
def test_it_is_raised_and_cleared_only_by_what_lasts_without_a_break(clear_after, frames):
    door = Watched(when=["open", "ajar"], raise_after=30, clear_after=clear_after)
    for answer in "open", "shut", "open", "shut":
        assert door.predict(answer, 30) == "clear"
    door.predict("ajar", 20)
    assert door.frames_until("raised", "open") == 11
    door.predict("shut", frames - 1)
    door.predict("open")
    assert door.frames_until("clear", "shut") == frames
    assert [change.state for change in door.changes] == ["clear", "raised", "clear"]
    assert all(change.since == change.time for change in door.changes)


def test_a_number_must_be_past_a_bound_and_zero_is_a_bound_and_a_prediction():
    heat = Watched(above=80.5, below=0, raise_after=0)
    states = [heat.predict(number) for number in (0.0, -0.1, 80.5, 80.6)]
    assert states == ["clear", "raised", "clear", "raised"]
    assert heat.changes[-1][-3:] == ("above 80.5 or below 0", 80.6, None)


def test_with_no_prediction_it_says_so_and_is_neither_raised_nor_cleared():
    door = Watched(when="open", raise_after=30)
    door.predict("open", 20)
    assert door.predict(None, 100) == "unknown"
    assert door.frames_until("raised", "open") == 11
    raised = door.changes[-1]
    door.predict("shut", 20)
    door.changes = [raised]
    door.predict(None, 1000)
    assert {(change.state, change.since) for change in door.changes} == {("raised", raised.time)}
    assert "silent" in door.changes[-1].reason
    assert len(door.changes) <= 1 + 1000 / 5  # although every frame gives another reason
    assert door.frames_until("clear", "shut") == 31


@pytest.mark.parametrize("period", [1, 60])
def test_single_frames_with_no_prediction_are_not_announced_and_do_not_hold_it_back(period):
    door = Watched(period, when="open", raise_after=10 * period)
    for _ in range(11):
        door.predict("open")
        door.predict(None)
    assert [change.state for change in door.changes] == ["clear", "raised"]


def test_a_class_that_was_never_taught_is_named():
    door = Watched(when="opne", raise_after=0)
    assert door.predict("open") == "unknown"
    assert "not been taught 'opne'" in door.changes[-1].reason
    door = Watched(when=["open", "ajra"], raise_after=0)
    assert door.predict("shut") == "clear"
    assert door.changes[-1].condition == "open or ajra (not taught)"


@pytest.mark.parametrize(
    ("downtime", "changes", "frames"),
    [
        (120, {}, 11),
        (-1e6, {}, 11),  # the clock was set back
        (3600, {}, 31),
        (120, {"raise_after": 25}, 6),
        (120, {"when": ("open", "ajar")}, 31),
        (120, {"task": "other"}, 31),
    ],
)
def test_counted_time_outlasts_a_short_stop_if_the_condition_is_the_same(downtime, changes, frames):
    door = Watched(when="open", raise_after=30)
    door.predict("open", 20)
    door.restart(downtime, **changes)
    assert door.frames_until("raised", "open") == frames

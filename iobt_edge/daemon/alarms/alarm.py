"""One alarm's state, and the timer that changes it. It reads no clock and does no I/O.

The timer runs while the prediction disagrees with the state: it meets the condition although the
alarm is not raised, or the reverse. A prediction that agrees resets the timer. So only a prediction
ever raises or clears an alarm. A gap in predictions, whether they are null or the daemon is not
running, counts as follows:

    brief, as while members regrow       the timer runs on
    longer                               it pauses, and the alarm says that it cannot be checked
    over the delay and `MIN_LONG_GAP`    it is reset
"""

import math
from collections.abc import Collection
from typing import TypedDict

from iobt_edge.alarm_settings import AlarmSettings
from iobt_edge.daemon.alarms.condition import Condition
from iobt_edge.daemon.alarms.events import AlarmChange, AlarmState
from iobt_edge.events import Prediction
from iobt_edge.formats.outputs import unix_time

BRIEF_GAP = 5.0  # seconds beyond a period; members regrow well within this
MIN_LONG_GAP = 600.0  # seconds; a gateway reboots well within this
NOT_YET = "waiting for the first prediction"


class SavedAlarm(TypedDict):
    """What an alarm takes across a restart or a reload."""

    task: str
    condition: str  # as configured
    renamed: dict[str, str]
    raised_at: float | None  # Unix time; None unless it is raised
    timer: float | None  # seconds; None unless it is running
    timer_at: float | None  # the Unix time of that reading of the timer


class Alarm:
    """Predictions have monotonic times. An `offset` is Unix time minus monotonic time."""

    def __init__(self, name: str, settings: AlarmSettings, period: float) -> None:
        self.name, self.settings, self._period = name, settings, period
        self.condition = Condition(settings, {})
        self.latest: AlarmChange | None = None
        self._raised_at: float | None = None
        self._timer: float | None = None
        self._checked_at = -math.inf  # the time of the last prediction that could be checked
        self._prediction: str | float | None = None
        self._reason: str | None = NOT_YET
        self._reason_due = -math.inf  # when to say why predictions cannot be checked

    @property
    def delay(self) -> float:
        """The seconds on the timer at which the state changes."""
        raise_after, clear_after = self.settings.raise_after, self.settings.clear_after
        return raise_after if self._raised_at is None or clear_after is None else clear_after

    def check(self, prediction: Prediction, classes: Collection[str], offset: float) -> None:
        """Take the task's next prediction. `classes` are those that the task has been taught."""
        time, answer = prediction.time, prediction.prediction
        self._prediction = answer
        if answer is None:
            self._note_gap(time, prediction.reason or NOT_YET)
        elif obstacle := self.condition.obstacle(classes):
            self._note_gap(time, obstacle)
        else:
            self._run_timer(time, self.condition.is_met_by(answer, classes), offset)
            self._checked_at, self._reason = time, None
            self._reason_due = time + self._period + BRIEF_GAP

    def take_change(self, now: float, classes: Collection[str]) -> AlarmChange | None:
        """What it has to say at this Unix time, unless it has already said so."""
        state = AlarmState.UNKNOWN if self._reason else AlarmState.CLEAR
        state = state if self._raised_at is None else AlarmState.RAISED
        condition, last, reason = self.condition.describe(classes), self.latest, self._reason
        if last and (last.state, last.condition, last.reason) == (state, condition, reason):
            return None
        since = self._raised_at or (last.since if last and last.state is state else now)
        self.latest = AlarmChange(
            now, self.name, self.settings.task, state, since, condition, self._prediction, reason
        )
        return self.latest

    def reconfigure(self, settings: AlarmSettings) -> None:
        """Take new settings for the same task. A new condition resets only the timer."""
        old, self.condition = self.condition, Condition(settings, self.condition.renamed)
        self.settings = settings
        if self.condition.as_configured() != old.as_configured():
            self._timer = None

    def save(self, offset: float) -> SavedAlarm:
        return SavedAlarm(
            task=self.settings.task,
            condition=self.condition.as_configured(),
            renamed=self.condition.renamed,
            raised_at=self._raised_at,
            timer=self._timer,
            timer_at=None if self._timer is None else unix_time(self._checked_at, offset),
        )

    def restore(self, saved: SavedAlarm, offset: float) -> None:
        """Go on from an earlier run. Settings that have changed count as in `reconfigure`."""
        if saved["task"] != self.settings.task:
            return
        self.condition = Condition(self.settings, saved["renamed"])
        self._raised_at = saved["raised_at"]
        if saved["timer_at"] is not None and saved["condition"] == self.condition.as_configured():
            self._timer, self._checked_at = saved["timer"], saved["timer_at"] - offset

    def _run_timer(self, time: float, is_met: bool, offset: float) -> None:
        if is_met == (self._raised_at is not None):
            self._timer = None
            return
        gap = time - self._checked_at  # negative if the clock was set back across a restart
        if self._timer is None or gap > self._period + max(self.delay, MIN_LONG_GAP):
            self._timer = 0.0
        else:
            self._timer += gap if 0 <= gap <= self._period + BRIEF_GAP else self._period
        # Frames jitter, so a delay of whole periods would otherwise often take one frame more.
        if self._timer >= self.delay - self._period / 10:
            self._raised_at, self._timer = unix_time(time, offset) if is_met else None, None

    def _note_gap(self, time: float, reason: str) -> None:
        """The reason may differ from frame to frame, so it is updated only now and then."""
        if time >= self._reason_due:
            self._reason, self._reason_due = reason, time + BRIEF_GAP

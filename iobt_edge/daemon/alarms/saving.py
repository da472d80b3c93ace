"""Keeps alarms among the store's facts, and decides when they are worth a write of their own."""

from collections.abc import Iterable

from iobt_edge.daemon.alarms.alarm import Alarm, SavedAlarm
from iobt_edge.daemon.counters import RateLimiter
from iobt_edge.daemon.persistence.writer import StateWriter

FACT = "alarms"
TIMER_STEPS = 10  # a running timer is written this often on its way to the delay,
MIN_TIMER_STEP = 10.0  # but at least this many seconds apart
# An alarm that flaps must not use up the write budget. States and timers are limited separately,
# so that timers cannot hold up the write of an alarm that has just been raised.
WRITE_BURST, WRITE_INTERVAL = 20, 120.0  # writes at once; seconds between those that follow


class AlarmSaver:
    def __init__(self, writer: StateWriter) -> None:
        self._writer = writer
        # By alarm, as they were when a write was last requested.
        self._states: dict[str, float | None] = {}
        self._steps: dict[str, float] = {}
        self._state_writes = RateLimiter(WRITE_BURST, WRITE_INTERVAL)
        self._timer_writes = RateLimiter(WRITE_BURST, WRITE_INTERVAL)

    def saved(self) -> dict[str, SavedAlarm]:
        return dict(self._writer.facts.get(FACT, {}))

    def save_all(self, alarms: Iterable[Alarm], offset: float) -> None:
        """Replace what is saved, after a change of settings or a command."""
        self._states, self._steps, saved = {}, {}, {}
        for alarm in alarms:
            saved[alarm.name] = record = alarm.save(offset)
            self._states[alarm.name] = record["raised_at"]
            self._steps[alarm.name] = _timer_step(record, alarm.delay)
        if saved != self.saved():
            self._writer.facts[FACT] = saved
            self._writer.request_write()

    def save_after_frame(self, alarms: Iterable[Alarm], time: float, offset: float) -> None:
        """Update these alarms for the next write, and request one if a crash would lose much."""
        saved, states, steps = self.saved(), self._states.copy(), self._steps.copy()
        for alarm in alarms:
            saved[alarm.name] = record = alarm.save(offset)
            states[alarm.name] = record["raised_at"]
            steps[alarm.name] = _timer_step(record, alarm.delay)
        self._writer.facts[FACT] = saved  # a new dict, since a thread may be writing the old one
        state_due = states != self._states and self._state_writes.allow(time)
        if state_due or (steps != self._steps and self._timer_writes.allow(time)):
            self._states, self._steps = states, steps
            self._writer.request_write()


def _timer_step(record: SavedAlarm, delay: float) -> float:
    return (record["timer"] or 0) // max(delay / TIMER_STEPS, MIN_TIMER_STEP)

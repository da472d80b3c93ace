"""Checks each prediction against its task's alarms, and puts their changes on the bus."""

import time
from collections.abc import Iterable

from iobt_edge.control.schema import RenameArgs, SnapshotArgs
from iobt_edge.daemon.alarms.alarm import Alarm
from iobt_edge.daemon.alarms.events import AlarmChange, AlarmRemoved
from iobt_edge.daemon.alarms.saving import AlarmSaver
from iobt_edge.daemon.bus import CommandCompleted, EventBus, SettingsReloaded
from iobt_edge.daemon.clock import clock_offset
from iobt_edge.daemon.persistence.writer import StateWriter
from iobt_edge.engine import Engine
from iobt_edge.events import Prediction
from iobt_edge.formats.outputs import unix_time
from iobt_edge.settings import Settings


class AlarmMonitor:
    def __init__(
        self, settings: Settings, engine: Engine, bus: EventBus, writer: StateWriter
    ) -> None:
        self._engine, self._bus, self._saver = engine, bus, AlarmSaver(writer)
        self._alarms = {
            name: Alarm(name, each, settings.period) for name, each in settings.alarms.items()
        }
        bus.subscribe(Prediction, self._on_prediction)
        bus.subscribe(SettingsReloaded, self._on_reload)
        bus.subscribe(CommandCompleted, self._on_command)

    def restore(self) -> None:
        """Go on from the last run, and publish every alarm. Call it after the writer's restore."""
        saved = self._saver.saved()
        for name in saved.keys() & self._alarms.keys():
            self._alarms[name].restore(saved[name], clock_offset())
        self._save_and_publish(removed=saved.keys() - self._alarms.keys())

    def states(self) -> list[AlarmChange]:
        """Each alarm's latest change, in the order of the config."""
        return [alarm.latest for alarm in self._alarms.values() if alarm.latest]

    def _on_prediction(self, prediction: Prediction) -> None:
        if not (alarms := self._of_task(prediction.task)):
            return
        classes, offset = self._engine.task(prediction.task).classes, clock_offset()
        for alarm in alarms:
            alarm.check(prediction, classes, offset)
        self._saver.save_after_frame(alarms, prediction.time, offset)
        self._publish(alarms, unix_time(prediction.time, offset))

    def _on_reload(self, reloaded: SettingsReloaded) -> None:
        before, self._alarms = self._alarms, {}
        for name, settings in reloaded.settings.alarms.items():
            if (alarm := before.get(name)) and alarm.settings.task == settings.task:
                alarm.reconfigure(settings)
            else:
                alarm = Alarm(name, settings, reloaded.settings.period)
            self._alarms[name] = alarm
        self._save_and_publish(removed=before.keys() - self._alarms.keys())

    def _on_command(self, command: CommandCompleted) -> None:
        """`rename-class` and `restore` are the commands that can give a class another name."""
        args = command.arguments
        if not isinstance(args, RenameArgs | SnapshotArgs):
            return
        for alarm in self._of_task(args.task) if args.task else self._alarms.values():
            classes = self._engine.task(alarm.settings.task).classes
            if isinstance(args, RenameArgs):
                alarm.condition.follow_rename(args.old, args.new, classes)
            else:
                alarm.condition.drop_undone_renames(classes)
        self._save_and_publish()

    def _of_task(self, task: str) -> list[Alarm]:
        return [alarm for alarm in self._alarms.values() if alarm.settings.task == task]

    def _save_and_publish(self, removed: Iterable[str] = ()) -> None:
        now = unix_time(time.monotonic(), offset := clock_offset())
        self._saver.save_all(self._alarms.values(), offset)
        self._bus.publish(*(AlarmRemoved(now, name) for name in sorted(removed)))
        self._publish(self._alarms.values(), now)

    def _publish(self, alarms: Iterable[Alarm], now: float) -> None:
        for alarm in alarms:
            if change := alarm.take_change(now, self._engine.task(alarm.settings.task).classes):
                self._bus.publish(change)

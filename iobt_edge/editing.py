"""Operators' changes to what a running engine knows: rebuilt tasks, imports, renamed sensors."""

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

import numpy as np

from iobt_edge.events import Event
from iobt_edge.features.frames import scattered
from iobt_edge.features.temporal.names import is_from_time
from iobt_edge.journal import Examples, SensorRecord
from iobt_edge.kernels import Indices
from iobt_edge.protocol import State
from iobt_edge.reclaiming import ColumnReclaimer
from iobt_edge.site import Site
from iobt_edge.task import Task
from iobt_edge.trust.detector import Past, Renaming

# Of the channels that are reporting, the share that an imported past must have. Its frames take
# the place of the site's own, so the other channels would be left with too few.
MIN_COVERED = 1 / 2


class SiteEditor:
    """Sensors and features are named as in outputs."""

    def __init__(self, site: Site, tasks: Sequence[Task], reclaimer: ColumnReclaimer) -> None:
        self._site, self._registry, self._trust = site, site.registry, site.trust
        self._tasks, self._reclaimer = tasks, reclaimer

    @property
    def features(self) -> Sequence[str]:
        """By column."""
        return self._registry.features

    def reported_features(self) -> set[str]:
        """Those that the site's sensors have now, without the features from time."""
        reported = np.flatnonzero(~self._registry.dormant & ~self._registry.optional)
        return {self.features[column] for column in reported.tolist()} - {""}

    def knows(self, sensor: str) -> bool:
        """Whether it has any column, if only a dormant one."""
        return bool(self._channels_of(sensor))

    def check_room(self, features: Collection[str]) -> None:
        """Refuse these features unless there is a column for each that is not from time."""
        names = set(features) - {""}
        self._registry.check_room({name for name in names if not is_from_time(name, names)})

    @contextmanager
    def relearning(self, task: Task) -> Iterator[Callable[[Examples], None]]:
        """Empty a task, and yield a function to call with each block of its journal.

        Frames and labels may come between the calls. The task has no members until the next refit.
        """
        task.start_again()
        try:
            yield lambda entry: task.recall(entry, self._site.adopt(entry.features))
        finally:
            task.finish_recall()
            if not task.settings.label_from:
                self._trust.start_task_again(self._tasks.index(task), task.memories()[0])

    def past(self) -> Past | None:
        """Trust's sample of the frames so far, by the columns of `features`."""
        return self._trust.detector.past()

    def import_past(self, features: Sequence[str], past: Past) -> bool:
        """Let trust learn from frames whose columns are `features`. Says whether it did."""
        names, reported = set(features), self.reported_features()
        if len(reported & names) < MIN_COVERED * len(reported):
            return False
        columns = self._site.adopt(["" if is_from_time(f, names) else f for f in features])
        values = scattered(past.values, columns, len(self.features))
        return self._trust.detector.import_past(past._replace(values=values))

    def drop_imported_past(self) -> None:
        self._trust.detector.drop_imported_past()

    def renamed_features(self, old: str, new: str) -> list[str]:
        """The features that `rename_sensor` needs columns for."""
        return [f"{new}.{channel}" for channel in self._channels_of(old)]

    def rename_sensor(self, old: str, new: str, keep_trust: bool, time: float) -> list[Event]:
        """Drop `old`, whose examples the journal now has under `new`. Then rebuild the tasks."""
        if not (channels := self._channels_of(old)):
            return []
        registry, old_columns = self._registry, np.array(list(channels.values()))
        new_columns = self._site.adopt(self.renamed_features(old, new))
        old_columns, new_columns = old_columns[new_columns >= 0], new_columns[new_columns >= 0]
        number, events = registry.find(old).number, list[Event]()
        if keep_trust and len(new_columns):
            renaming = Renaming(number, registry.find(new).number, old_columns, new_columns)
            self._trust.inherit(renaming, self._inherited_record(renaming))
            events += [s.change for s in self._trust.states.statuses() if s.change.sensor == new]
        return [*self._reclaimer.free(registry.columns_of(number), time), *events]

    def _channels_of(self, sensor: str) -> dict[str, int]:
        """The columns of its features that are not from time, by short name."""
        start, optional = f"{sensor}.", self._registry.optional
        return {
            name.removeprefix(start): column
            for column, name in enumerate(self.features)
            if name.startswith(start) and not optional[column]
        }

    def _inherited_record(self, renaming: Renaming) -> SensorRecord | None:
        """The old name's record, for the new. None if the new name keeps the state that it has."""
        states, names = self._trust.states, self._registry.sensors
        old, new = names[renaming.old], names[renaming.new]
        if not (record := states.save(renaming.old, offset=0.0)):
            return None
        if status := next((each for each in states.statuses() if each.change.sensor == new), None):
            has_own = status.decision or renaming.new in states.faults
            if has_own or not (record.decision or record.fault):
                return None
            state, reason = status.change.state, status.change.reason
            if state is not State.ABSENT and record.decision:
                state = State.TRUSTED if record.fault is None else State.QUARANTINED
                reason = record.remark or reason
        else:
            state, reason = State.ABSENT, f"renamed from {old}, and not yet heard from"
            self._wake(renaming.new_columns[~self._registry.dormant[renaming.old_columns]])
        feature = record.feature and new + record.feature.removeprefix(old)
        fault = record.fault and record.fault.replace(record.feature or old, feature or old, 1)
        return replace(record, name=new, state=state, reason=reason, feature=feature, fault=fault)

    def _wake(self, columns: Indices) -> None:
        """As after a restart, these columns are in use although nothing has been reported."""
        self._site.expiry.adopt(columns, established=True)
        self._registry.revise()

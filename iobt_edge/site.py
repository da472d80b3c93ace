"""A site's sensors: all that the tasks share, and how it is let go of, saved and restored."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from urllib.parse import unquote

import numpy as np

from iobt_edge.events import Event, SensorChange, SensorExpiry
from iobt_edge.features.derived import DerivedFeatures
from iobt_edge.features.expiry import Expiry
from iobt_edge.features.frames import History
from iobt_edge.features.framing import FrameBuilder
from iobt_edge.features.registry import FeatureRegistry
from iobt_edge.features.staleness import HoldLast
from iobt_edge.journal import Checkpoint, Entry, Erased
from iobt_edge.kernels import Indices, Readings
from iobt_edge.numeric import pad_columns
from iobt_edge.protocol import Decision, Kind, ReportingMode, State, sensor_name
from iobt_edge.settings import EngineSettings
from iobt_edge.trust.archive import Arrays, pack, unpack
from iobt_edge.trust.channel_checks import ChannelChecks
from iobt_edge.trust.dossiers import take_up, write_dossiers
from iobt_edge.trust.monitor import TrustMonitor

Classes = Mapping[str, Sequence[str]]  # by task


class Site:
    def __init__(self, settings: EngineSettings, journal: Callable[[Entry], None] | None) -> None:
        self.registry = registry = FeatureRegistry(settings.max_sensors, settings.max_features)
        self.intake = FrameBuilder(settings, registry)
        self.layout = DerivedFeatures(registry, self.intake.waves)
        self.liveness = HoldLast(settings.period)
        self.expiry = Expiry()
        self.screen = ChannelChecks(registry, settings.ranges)
        self.history = History(settings.history)
        numeric = np.array([settings.kind_of(task) is Kind.REGRESSION for task in settings.tasks])
        self.roster = TrustMonitor(
            registry, self.screen, numeric, settings.period, settings.seed, journal
        )
        self._journal = journal
        self._off = dict.fromkeys(name for name, own in settings.sensors.items() if own.off)
        self._announced_off: list[SensorChange] = []

    def announce_off(self, time: float) -> list[SensorChange]:
        """Once, the sensors that the settings switch off."""
        if self._announced_off or not self._off:
            return []
        self._announced_off = [
            SensorChange(time, sensor_name(name), State.OFF, 0.0, "switched off")
            for name in self._off
        ]
        return self._announced_off

    def standings(self) -> list[tuple[SensorChange, Decision | None]]:
        """Each sensor's latest change of state, and any decision that holds it there."""
        records = self.roster.docket.records
        heard = [(record.announced, record.decision) for record in records if record.announced]
        return [*heard, *((change, None) for change in self._announced_off)]

    def expected(self) -> Readings:
        """By column, what its peers led us to expect at the last hearing; NaN if they could not."""
        court, owners = self.roster.peers.court, self.roster.peers.owners
        expected = np.where(court.cases["judged"][owners], court.habits["nearest"], np.nan)
        return pad_columns(expected, len(self.registry.features), np.nan)

    @property
    def revision(self) -> int:
        """Changes whenever a sensor's dossier may have."""
        return self.registry.revision + self.roster.docket.revision

    def verdicts(self) -> set[int]:
        """The sensors that have been found faulty, or are held to be."""
        return {sensor for sensor, charge in self.roster.docket.charges.items() if charge.proven}

    def decide(self, sensor: str, decision: Decision, note: str, time: float) -> SensorChange:
        number = self.registry.find(sensor).number
        self._catch_up()
        return self.roster.decide(number, decision, note, self.history.count, time)

    def forget(self, sensor: str, time: float) -> list[Event]:
        """If it reports again, it is a new sensor."""
        return self._release(np.array([*self.registry.find(sensor).columns.values()]), time)

    def expire(self, time: float) -> list[Event]:
        """Forget the channels that have long been silent, and the sensors left with none."""
        registry = self.registry
        if not self.expiry.is_due(registry.clock):
            return []
        columns = self.expiry.take(
            registry.clock, registry.fullness(), self.roster.kept(), self.layout.parents
        )
        return self._release(columns, time) if len(columns) else []

    def adopt(self, features: Sequence[str], established: bool = True) -> Indices:
        """The column of each stored feature, or -1 if it can have none."""
        columns = self.registry.adopt(features, without=self._off)
        self.expiry.adopt(self.registry.clock, columns[columns >= 0], established)
        return columns

    def save(self, offset: float, classes: Classes | None) -> Checkpoint:
        """With `offset` added to each time. Given the `classes`, trust's reference is included."""
        self._catch_up()
        established = self.expiry.established(len(self.registry.features))
        dossiers = write_dossiers(self.registry, self.roster, established, offset)
        reference: Arrays = {}
        if classes:
            names = self._names(classes) | {f"classes/{task}": classes[task] for task in classes}
            reference = pack(self.roster.peers, self.screen.gauges(), names, offset)
        return replace(self.bookmark(), sensors=dossiers, reference=reference)

    def bookmark(self) -> Checkpoint:
        """Where frames are to go on: past the one that is open, which a label may be on."""
        return Checkpoint(self.history.count + 1, self.intake.reading_version)

    def restore(self, saved: Checkpoint, offset: float, tasks: Sequence[str]) -> Classes:
        """Before the first frame. Returns the classes that the reference's labels stand for."""
        self.history.first = self.history.count = saved.seq
        self.intake.reading_version = saved.reading_version
        entries = []
        for dossier in saved.sensors or ():
            self.adopt([f"{dossier.name}.{own}" for own in dossier.channels], dossier.established)
            if entry := self.registry.entries.get(unquote(dossier.name)):
                entry.mode = ReportingMode(dossier.patience)
                entries.append((dossier, entry.number))
        self._catch_up()
        names = self._names(dict.fromkeys(tasks, ()))
        unpack(saved.reference, self.roster.peers, self.screen.gauges(), names, offset)
        self.screen.apply_ranges()
        self.roster.peers.survey(saved.seq)
        for dossier, number in entries:
            take_up(dossier, number, self.roster, saved.seq, offset)
            if dossier.state is not State.ABSENT:
                self.liveness.expect(number, dossier.patience)
        return {task: list(saved.reference.get(f"classes/{task}", ())) for task in tasks}

    def _names(self, classes: Classes) -> dict[str, Sequence[str]]:
        features, sensors = self.registry.live_features(), self.registry.live_sensors()
        return {"features": features, "sensors": sensors, "tasks": list(classes)}

    def _catch_up(self) -> None:
        """Make room, between frames, for what has come since the last."""
        self.layout.refresh()
        self.roster.widen(self.layout)

    def _release(self, columns: Indices, time: float) -> list[Event]:
        self._catch_up()
        self.screen.clear(columns)
        if self._journal:
            self._journal(Erased([self.registry.features[column] for column in columns]))
        sensors = self.registry.release(columns)
        for part in self.history, self.expiry:
            part.clear(columns)
        for keeper in self.intake, self.liveness, self.roster:
            keeper.clear(columns, sensors)
        return [SensorExpiry(time, self.registry.sensors[sensor]) for sensor in sensors]

"""A site's sensors: all that the tasks share, and how it is let go of, saved and restored."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from urllib.parse import unquote

import numpy as np

from iobt_edge.events import Event, SensorChange, SensorExpiry
from iobt_edge.journal import Entry, Erased, Saved
from iobt_edge.kernels import Indices, Readings, widened
from iobt_edge.protocol import Decision, Kind, Manner, State, sensor_name
from iobt_edge.sensing.catalogue import Catalogue
from iobt_edge.sensing.expiry import Expiry
from iobt_edge.sensing.frames import History
from iobt_edge.sensing.intake import Intake
from iobt_edge.sensing.layout import Layout
from iobt_edge.sensing.liveness import Liveness
from iobt_edge.settings import EngineSettings
from iobt_edge.trust.archive import Arrays, pack, unpack
from iobt_edge.trust.dossiers import take_up, write_dossiers
from iobt_edge.trust.roster import Roster
from iobt_edge.trust.screen import Screen

Classes = Mapping[str, Sequence[str]]  # by task


class Site:
    def __init__(self, settings: EngineSettings, journal: Callable[[Entry], None] | None) -> None:
        self.catalogue = catalogue = Catalogue(settings.max_sensors, settings.max_features)
        self.intake = Intake(settings, catalogue)
        self.layout = Layout(catalogue, self.intake.waves)
        self.liveness = Liveness(settings.period)
        self.expiry = Expiry()
        self.screen = Screen(catalogue, settings.ranges)
        self.history = History(settings.history)
        numeric = np.array([settings.kind_of(task) is Kind.REGRESSION for task in settings.tasks])
        self.roster = Roster(
            catalogue, self.screen, numeric, settings.period, settings.seed, journal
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
        return widened(expected, len(self.catalogue.features), np.nan)

    @property
    def revision(self) -> int:
        """Changes whenever a sensor's dossier may have."""
        return self.catalogue.revision + self.roster.docket.revision

    def verdicts(self) -> set[int]:
        """The sensors that have been found faulty, or are held to be."""
        return {sensor for sensor, charge in self.roster.docket.charges.items() if charge.proven}

    def decide(self, sensor: str, decision: Decision, note: str, time: float) -> SensorChange:
        number = self.catalogue.find(sensor).number
        self._catch_up()
        return self.roster.decide(number, decision, note, self.history.count, time)

    def forget(self, sensor: str, time: float) -> list[Event]:
        """If it reports again, it is a new sensor."""
        return self._release(np.array([*self.catalogue.find(sensor).columns.values()]), time)

    def expire(self, time: float) -> list[Event]:
        """Forget the channels that have long been silent, and the sensors left with none."""
        catalogue = self.catalogue
        if not self.expiry.is_due(catalogue.clock):
            return []
        columns = self.expiry.take(
            catalogue.clock, catalogue.fullness(), self.roster.kept(), self.layout.parents
        )
        return self._release(columns, time) if len(columns) else []

    def adopt(self, features: Sequence[str], established: bool = True) -> Indices:
        """The column of each stored feature, or -1 if it can have none."""
        columns = self.catalogue.adopt(features, without=self._off)
        self.expiry.adopt(self.catalogue.clock, columns[columns >= 0], established)
        return columns

    def save(self, offset: float, classes: Classes | None) -> Saved:
        """With `offset` added to each time. Given the `classes`, trust's reference is included."""
        self._catch_up()
        established = self.expiry.established(len(self.catalogue.features))
        dossiers = write_dossiers(self.catalogue, self.roster, established, offset)
        reference: Arrays = {}
        if classes:
            names = self._names(classes) | {f"classes/{task}": classes[task] for task in classes}
            reference = pack(self.roster.peers, self.screen.gauges(), names, offset)
        return replace(self.bookmark(), sensors=dossiers, reference=reference)

    def bookmark(self) -> Saved:
        """Where frames are to go on: past the one that is open, which a label may be on."""
        return Saved(self.history.count + 1, self.intake.edition)

    def restore(self, saved: Saved, offset: float, tasks: Sequence[str]) -> Classes:
        """Before the first frame. Returns the classes that the reference's labels stand for."""
        self.history.first = self.history.count = saved.seq
        self.intake.edition = saved.edition
        entries = []
        for dossier in saved.sensors or ():
            self.adopt([f"{dossier.name}.{own}" for own in dossier.channels], dossier.established)
            if entry := self.catalogue.entries.get(unquote(dossier.name)):
                entry.manner = Manner(dossier.patience)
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
        features, sensors = self.catalogue.live_features(), self.catalogue.live_sensors()
        return {"features": features, "sensors": sensors, "tasks": list(classes)}

    def _catch_up(self) -> None:
        """Make room, between frames, for what has come since the last."""
        self.layout.refresh()
        self.roster.widen(self.layout)

    def _release(self, columns: Indices, time: float) -> list[Event]:
        self._catch_up()
        self.screen.clear(columns)
        if self._journal:
            self._journal(Erased([self.catalogue.features[column] for column in columns]))
        sensors = self.catalogue.release(columns)
        for part in self.history, self.expiry:
            part.clear(columns)
        for keeper in self.intake, self.liveness, self.roster:
            keeper.clear(columns, sensors)
        return [SensorExpiry(time, self.catalogue.sensors[sensor]) for sensor in sensors]

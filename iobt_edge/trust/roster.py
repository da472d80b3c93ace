"""From each frame to what the tasks may draw on in it."""

from collections.abc import Callable, Sequence

import numpy as np

from iobt_edge.events import SensorChange
from iobt_edge.journal import Entry
from iobt_edge.kernels import Indices, Mask, widened
from iobt_edge.memory.lessons import Lessons
from iobt_edge.protocol import Decision, State
from iobt_edge.sensing.catalogue import Catalogue
from iobt_edge.sensing.layout import Layout
from iobt_edge.sensing.liveness import Sensed
from iobt_edge.sensing.supply import Supply
from iobt_edge.trust.clerk import Clerk, testimony_by_frame
from iobt_edge.trust.docket import Docket
from iobt_edge.trust.peers import Peers
from iobt_edge.trust.screen import Screen, Screened
from iobt_edge.trust.states import DISTRUSTED, SERVING

MOST_PASSERS = 64
LABEL_PACE = 16  # frames between hearings of new classes and of appeals


class Roster:
    """Kernels run the frames, and stop wherever there is something for Python to decide."""

    def __init__(
        self,
        catalogue: Catalogue,
        screen: Screen,
        numeric: Mask,
        period: float,
        seed: int,
        journal: Callable[[Entry], None] | None,
    ) -> None:
        """`numeric` says which tasks predict a number."""
        self._catalogue = catalogue
        self.peers = Peers(numeric, period, np.random.default_rng(seed))
        self.docket = Docket(catalogue, screen, self.peers, journal)
        self._clerk = Clerk(numeric)
        self._present: Mask = np.empty(0, np.bool_)
        self._supply, self._stale = Supply.empty(), False

    def note(self, task: int, lessons: Lessons) -> None:
        """Take a task's lessons as they arrive."""
        if len(lessons):
            latest = lessons.targets[-1], lessons.frames.seqs[-1], lessons.after[-1]
            self.peers.ledger.testimony[task] = latest
            self._clerk.file(task, lessons)
            for charge in self.docket.charges.values():
                if charge.appeal:
                    charge.appeal.take(task, lessons)

    def widen(self, layout: Layout) -> None:
        """Make room for the sensors and columns that are new."""
        self.peers.widen(layout.owners, len(self._catalogue.sensors))
        self.docket.widen(len(self._catalogue.sensors))

    def decide(
        self, sensor: int, decision: Decision, note: str, seq: int, time: float
    ) -> SensorChange:
        self._stale = True
        return self.docket.decide(sensor, decision, note, seq, time)

    def recode(self, task: int, codes: Indices, class_sizes: Indices) -> None:
        """A task was taught afresh. `codes` has the new code of each old class, or -1."""
        self.peers.recode(task, codes)
        self._clerk.recount(task, class_sizes)

    def review(
        self,
        screened: Screened,
        sensed: Sensed,
        outage: Mask,
        layout: Layout,
        lessons: Sequence[Lessons],
    ) -> tuple[list[Supply], list[SensorChange]]:
        """Each frame's supply, and the changes of state behind it. `lessons` are by task."""
        frames, peers, docket = screened.taught, self.peers, self.docket
        self.widen(layout)
        docket.ease_probation(layout.patience)
        first = int(frames.seqs[0])
        news_until = max(map(self._clerk.last_news, range(len(lessons)), lessons))
        testimony = testimony_by_frame(lessons, first, len(frames))
        present = ~np.isnan(screened.shown.values)
        shifts = (present[1:] != present[:-1]).any(axis=1) | (outage[1:] != outage[:-1])
        stops = np.append(np.flatnonzero(shifts) + 1, len(frames))

        supplies: list[Supply] = []
        changes: list[SensorChange] = []
        while (start := len(supplies)) < len(frames):
            seq = first + start
            self._open_stretch(seq)
            end = min(int(stops[stops > start][0]), peers.next_survey - first)
            if seq <= news_until or docket.charges or self._clerk.precedents:
                end = min(end, start + LABEL_PACE - seq % LABEL_PACE)
            discord, rows = peers.discord, slice(start, end)
            ran = peers.sit(docket.standings, frames, sensed, screened.flaws, testimony, rows)
            last = start + ran - 1
            for task, own in enumerate(lessons):
                self.note(task, own.arriving(seq, first + last + 1))

            seen = self._present if outage[start] else present[start]  # our outage drops no member
            if last > start:
                supplies += [self._supply_of(seen, discord, moved=False)] * (last - start)
            ruled = docket.rule(
                first + last, float(frames.times[last]), screened.flaws[last], sensed.lost
            )
            supplies.append(self._supply_of(seen, peers.discord, moved=bool(ruled)))
            changes += ruled
        return supplies, changes

    def kept(self) -> Mask:
        """The columns that may not expire: those with a value, and those of an accused sensor."""
        accused = [
            s for s in self.docket.charges if self.docket.records[s].state is not State.ABSENT
        ]
        owners = self.peers.owners
        return np.asarray(widened(self._present, len(owners), False) | np.isin(owners, accused))

    def clear(self, columns: Indices, sensors: Sequence[int]) -> None:
        self._present[columns[columns < len(self._present)]] = False
        self.docket.clear(columns, sensors)
        self.peers.clear(columns, sensors)

    def _open_stretch(self, seq: int) -> None:
        if seq % LABEL_PACE == 0:
            precedents, self._clerk.precedents = self._clerk.precedents, []
            for precedent in precedents:
                self.docket.pardon(precedent.seq)
                self.peers.add_precedent(*precedent)
            self.docket.hear_appeals()
        self.survey_if_due(seq)

    def survey_if_due(self, seq: int) -> None:
        if seq >= self.peers.next_survey:
            self.peers.survey(seq)
            self._stale = True

    def _distrusted(self) -> tuple[str, ...]:
        """Of the names that went before they were ever trusted, a flood's worth is left out."""
        records = list(enumerate(self.docket.records))
        out = [sensor for sensor, record in records if record.state in DISTRUSTED]
        passers = [sensor for sensor in out if not records[sensor][1].restored][MOST_PASSERS:]
        return tuple(self._catalogue.sensors[sensor] for sensor in sorted({*out} - {*passers}))

    def _supply_of(self, present: Mask, discord: bool, moved: bool) -> Supply:
        docket, owners = self.docket, self.peers.owners
        same = present.tobytes() == self._present.tobytes() and discord == self._supply.discord
        if moved or docket.orders or self._stale or not same:
            self._stale = False
            self._present, present = present.copy(), widened(present, len(owners), False)
            states = [record.state for record in docket.records]
            banned = np.array([state is State.QUARANTINED for state in states], np.bool_)
            serving = np.array([state in SERVING for state in states], np.bool_)
            self._supply = Supply(
                usable=present & ~banned[owners],
                trusted=present & serving[owners],
                owners=owners,
                distrusted=self._distrusted(),
                accused=frozenset(docket.charges),
                traffic=self._catalogue.traffic(),
                guarantors=self.peers.guarantors(),
                discord=discord,
                orders=tuple(docket.orders),
            )
            docket.orders.clear()
        return self._supply

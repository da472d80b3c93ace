"""From each frame to what the tasks may draw on in it."""

from collections.abc import Callable, Sequence

import numpy as np

from iobt_edge.events import SensorChange
from iobt_edge.features.availability import Availability
from iobt_edge.features.derived import DerivedFeatures
from iobt_edge.features.registry import FeatureRegistry
from iobt_edge.features.staleness import HeldFrames
from iobt_edge.journal import Entry
from iobt_edge.kernels import Indices, Mask
from iobt_edge.labels.examples import ExampleBatch
from iobt_edge.numeric import pad_columns
from iobt_edge.protocol import Decision, State
from iobt_edge.trust.channel_checks import ChannelChecks, Screened
from iobt_edge.trust.clerk import Clerk, testimony_by_frame
from iobt_edge.trust.peer.detector import Peers
from iobt_edge.trust.state import Docket
from iobt_edge.trust.states import DISTRUSTED, SERVING

MAX_PASSERS = 64
LABEL_PACE = 16  # frames between hearings of new classes and of appeals


class TrustMonitor:
    """Kernels run the frames, and stop wherever there is something for Python to decide."""

    def __init__(
        self,
        registry: FeatureRegistry,
        screen: ChannelChecks,
        numeric: Mask,
        period: float,
        seed: int,
        journal: Callable[[Entry], None] | None,
    ) -> None:
        """`numeric` says which tasks predict a number."""
        self._registry = registry
        self.peers = Peers(numeric, period, np.random.default_rng(seed))
        self.docket = Docket(registry, screen, self.peers, journal)
        self._clerk = Clerk(numeric)
        self._present: Mask = np.empty(0, np.bool_)
        self._availability, self._stale = Availability.empty(), False

    def note(self, task: int, examples: ExampleBatch) -> None:
        """Take a task's examples as they arrive."""
        if len(examples):
            latest = examples.targets[-1], examples.frames.seqs[-1], examples.after[-1]
            self.peers.ledger.testimony[task] = latest
            self._clerk.file(task, examples)
            for charge in self.docket.charges.values():
                if charge.appeal:
                    charge.appeal.take(task, examples)

    def widen(self, layout: DerivedFeatures) -> None:
        """Make room for the sensors and columns that are new."""
        self.peers.widen(layout.owners, len(self._registry.sensors))
        self.docket.widen(len(self._registry.sensors))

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
        sensed: HeldFrames,
        outage: Mask,
        layout: DerivedFeatures,
        examples: Sequence[ExampleBatch],
    ) -> tuple[list[Availability], list[SensorChange]]:
        """Each frame's supply, and the changes of state behind it. `examples` are by task."""
        frames, peers, docket = screened.taught, self.peers, self.docket
        self.widen(layout)
        docket.ease_probation(layout.max_silence)
        first = int(frames.seqs[0])
        news_until = max(map(self._clerk.last_news, range(len(examples)), examples))
        testimony = testimony_by_frame(examples, first, len(frames))
        present = ~np.isnan(screened.shown.values)
        shifts = (present[1:] != present[:-1]).any(axis=1) | (outage[1:] != outage[:-1])
        stops = np.append(np.flatnonzero(shifts) + 1, len(frames))

        availabilities: list[Availability] = []
        changes: list[SensorChange] = []
        while (start := len(availabilities)) < len(frames):
            seq = first + start
            self._open_stretch(seq)
            end = min(int(stops[stops > start][0]), peers.next_survey - first)
            if seq <= news_until or docket.charges or self._clerk.precedents:
                end = min(end, start + LABEL_PACE - seq % LABEL_PACE)
            discord, rows = peers.discord, slice(start, end)
            ran = peers.sit(docket.standings, frames, sensed, screened.flaws, testimony, rows)
            last = start + ran - 1
            for task, own in enumerate(examples):
                self.note(task, own.arriving(seq, first + last + 1))

            seen = self._present if outage[start] else present[start]  # our outage drops no member
            if last > start:
                availabilities += [self._availability_of(seen, discord, moved=False)] * (
                    last - start
                )
            ruled = docket.rule(
                first + last, float(frames.times[last]), screened.flaws[last], sensed.lost
            )
            availabilities.append(self._availability_of(seen, peers.discord, moved=bool(ruled)))
            changes += ruled
        return availabilities, changes

    def kept(self) -> Mask:
        """The columns that may not expire: those with a value, and those of an accused sensor."""
        accused = [
            s for s in self.docket.charges if self.docket.records[s].state is not State.ABSENT
        ]
        owners = self.peers.owners
        return np.asarray(pad_columns(self._present, len(owners), False) | np.isin(owners, accused))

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
        passers = [sensor for sensor in out if not records[sensor][1].restored][MAX_PASSERS:]
        return tuple(self._registry.sensors[sensor] for sensor in sorted({*out} - {*passers}))

    def _availability_of(self, present: Mask, discord: bool, moved: bool) -> Availability:
        docket, owners = self.docket, self.peers.owners
        same = (
            present.tobytes() == self._present.tobytes() and discord == self._availability.discord
        )
        if moved or docket.orders or self._stale or not same:
            self._stale = False
            self._present, present = present.copy(), pad_columns(present, len(owners), False)
            states = [record.state for record in docket.records]
            banned = np.array([state is State.QUARANTINED for state in states], np.bool_)
            serving = np.array([state in SERVING for state in states], np.bool_)
            self._availability = Availability(
                usable=present & ~banned[owners],
                trusted=present & serving[owners],
                owners=owners,
                distrusted=self._distrusted(),
                accused=frozenset(docket.charges),
                traffic=self._registry.traffic(),
                guarantors=self.peers.guarantors(),
                discord=discord,
                orders=tuple(docket.orders),
            )
            docket.orders.clear()
        return self._availability

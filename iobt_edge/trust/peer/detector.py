"""The site's unlabelled reference, and the evidence that it gives about each sensor."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from iobt_edge.features.frames import Frames
from iobt_edge.features.staleness import HeldFrames
from iobt_edge.kernels import Indices, Mask, Readings
from iobt_edge.kernels.court import (
    CASE,
    CHANNEL_NORM,
    GENERATIONS,
    HABIT,
    NEVER,
    SENSOR_NORM,
    Court,
)
from iobt_edge.kernels.hearings import CADENCE, sit
from iobt_edge.kernels.rng import new_rng_state
from iobt_edge.kernels.trust.neighbours import NEIGHBOURS
from iobt_edge.kernels.trust.reference import SITE, TESTIMONY, Ledger, enrol
from iobt_edge.numeric import pad_columns, standardised
from iobt_edge.trust.label_evidence import Appeal, Count
from iobt_edge.trust.peer.graph import PEERS, take_survey
from iobt_edge.trust.reasons import ROUGH

REFERENCE = 1024  # frames
PADDING = 16  # or each column would be a page long, and one frame of all would share a cache set
HORIZON_DAYS, HORIZON_FRAMES = 90, 2**16  # a site's age counts as at most the longer of these
SURVEY_PACE = 64  # frames; surveys are this far apart at first, and then a third of the site's age
MAX_COUNTS, ALOOF = 4, 0.25  # channels in an appeal; the correlation below which none is followed
GUARANTORS, CLOSE_TIE = 2, 0.5  # it takes two witnesses to convict


class Peers:
    """The reference is an even sample of the site's life, less its most recent part.

    So it follows whatever is slow for a site of this age, such as the seasons, and what comes on
    faster stands out against it.
    """

    def __init__(self, numeric: Mask, period: float, rng: np.random.Generator) -> None:
        """`numeric` says which tasks predict a number."""
        self._numeric, tasks = numeric, len(numeric)
        self._horizon = max(int(HORIZON_DAYS * 86_400 / period), HORIZON_FRAMES) // CADENCE
        self.owners: Indices = np.empty(0, np.int64)
        self.next_survey = SURVEY_PACE
        self.ledger = Ledger(
            born=np.full(REFERENCE, NEVER),
            ripe=np.full(REFERENCE, -NEVER),
            classes=np.zeros(tasks, np.int64),
            testimony=no_testimony(tasks),
            labels=np.empty(tasks, np.float32),
            site=np.array([(0, np.inf, 0, False)], SITE),
        )
        reference = np.empty((0, REFERENCE + PADDING), np.float32)
        hours = np.zeros(REFERENCE, np.float32)
        labels = np.full((tasks, REFERENCE), np.nan, np.float32)
        self.court = Court(
            reference,
            labels,
            hours,
            barred=np.empty(REFERENCE, np.uint16),
            survey=take_survey(reference[:, :REFERENCE], hours, labels, numeric, self.owners, 0),
            habits=np.zeros(0, HABIT),
            cases=np.zeros(0, CASE),
            channel_norms=np.zeros((len(GENERATIONS), 0), CHANNEL_NORM),
            sensor_norms=np.zeros((len(GENERATIONS), 0), SENSOR_NORM),
            dice=new_rng_state(rng),
            distances=np.empty((2, REFERENCE), np.uint16),
            sums=np.zeros(REFERENCE, np.float32),
            closest=np.empty(0, np.float32),
            witnesses=np.empty(PEERS, np.int64),
            found=np.empty(NEIGHBOURS, np.int64),
        )

    def widen(self, owners: Indices, sensors: int) -> None:
        """Make room for new columns, which play no part until the next survey."""
        court, survey, more = self.court, self.court.survey, len(owners) - len(self.owners)
        newcomers = sensors - len(court.cases)
        if owners is self.owners:
            return
        self.owners = owners
        columns = np.concatenate([survey.columns, np.arange(len(owners) - more, len(owners))])
        columns = columns[np.argsort(owners[columns], kind="stable")]
        self.court = court._replace(
            reference=np.pad(court.reference, [(0, more), (0, 0)], constant_values=np.nan),
            habits=pad_columns(court.habits, len(owners), 0),
            closest=np.empty(len(owners), np.float32),
            cases=pad_columns(court.cases, sensors, 0),
            channel_norms=pad_columns(court.channel_norms, len(owners), 0),
            sensor_norms=pad_columns(court.sensor_norms, sensors, 0),
            distances=np.empty((sensors + 2, REFERENCE), np.uint16),
            survey=survey._replace(
                scales=pad_columns(survey.scales, len(owners), 0),
                probes=pad_columns(survey.probes, len(owners), False),
                adrift=pad_columns(survey.adrift, len(owners), False),
                consulted=pad_columns(survey.consulted, sensors, False),
                daily=pad_columns(survey.daily, sensors, False),
                columns=columns,
                starts=np.searchsorted(owners[columns], np.arange(sensors + 1)),
                peers=np.pad(survey.peers, [(0, newcomers), (0, 0)], constant_values=-1),
                ties=np.pad(survey.ties, [(0, newcomers), (0, 0)]),
                says=np.pad(survey.says, [(0, newcomers), (0, 0)]),
            ),
        )

    def survey(self, seq: int) -> None:
        court, ripe = self.court, np.flatnonzero(self.ledger.ripe <= seq)
        ripe = ripe[np.argsort(self.ledger.born[ripe], kind="stable")]
        self.next_survey = seq + max(CADENCE * self.age // 3, SURVEY_PACE)
        reference, labels = court.reference.take(ripe, axis=1), court.labels[:, ripe]
        survey = take_survey(
            reference, court.hours[ripe], labels, self._numeric, self.owners, len(court.cases)
        )
        self.court = court._replace(survey=survey)

    def sit(
        self,
        standings: NDArray[Any],
        frames: Frames,
        sensed: HeldFrames,
        flaws: NDArray[Any],
        testimony: NDArray[Any],
        rows: slice,
    ) -> int:
        """Run `rows` until a finding in `standings` changes, and say how many ran."""
        return sit(
            self.court,
            self.ledger,
            standings,
            frames.seqs[rows],
            frames.times[rows],
            frames.values[rows],
            self.owners,
            sensed.reported[rows],
            sensed.alive[rows],
            flaws[rows],
            testimony[rows],
            self._horizon,
        )

    @property
    def age(self) -> int:
        """The site's, in hearings, up to the horizon."""
        return min(int(self.ledger.site["hearings"][0]), self._horizon)

    @property
    def discord(self) -> bool:
        return bool(self.ledger.site["discord"][0])

    def columns(self, sensor: int) -> Indices:
        return np.flatnonzero(self.owners == sensor)

    def culprit(self, sensor: int) -> int:
        """The sensor's column that disagrees most."""
        columns = self.columns(sensor)
        habits = self.court.habits[columns]
        return int(columns[np.argmax(habits["excess"] + habits["glare"])])

    def looks_wrong_alone(self, sensor: int) -> bool:
        """Whether its worst channel is noisy, or beyond all that the reference holds of it."""
        column = self.culprit(sensor)
        habit, past = self.court.habits[column], self.court.reference[column]
        beyond = not ((past <= habit["seen"]).any() and (past >= habit["seen"]).any())
        return bool(beyond or habit["roughness"] > ROUGH)

    def new_appeal(self, sensor: int, onset: int, flawed: int | None) -> Appeal:
        """On the `flawed` column, or else on the few that disagree most."""
        own, habits = self.columns(sensor), self.court.habits
        own = own[np.argsort(-habits["excess"][own])][:MAX_COUNTS]
        own = own[habits["excess"][own] >= min(habits["excess"][own[0]], 1)]
        others = np.flatnonzero(
            self.court.survey.probes & np.isin(self.owners, self.court.survey.peers[sensor])
        )
        theirs, counts = standardised(self.court.reference[others].T), []
        for column in own.tolist() if flawed is None else [flawed]:
            past = standardised(self.court.reference[column, :, None])[:, 0]
            ties = np.abs(past @ theirs) / max(np.count_nonzero(past), 1)
            peer = int(others[ties.argmax()]) if len(others) else len(self.owners)
            sound = flawed is None and habits["roughness"][column] < ROUGH / 2
            counts.append(Count(column, peer, aloof=bool(sound and ties.max(initial=0) < ALOOF)))
        return Appeal(counts, onset, self._numeric)

    def add_precedent(self, seq: int, time: float, row: Readings, task: int, target: float) -> None:
        """A labelled frame that is to count as normal at once."""
        self.ledger.labels[:] = np.nan
        self.ledger.labels[task] = target
        enrol(self.court, self.ledger, row, self.owners, seq, time, 0)

    def dismiss(self, sensor: int) -> None:
        """Drop the evidence against a sensor."""
        self.court.cases[["shunned", "evidence", "score"]][sensor] = 0
        self.court.habits[["glare", "evidence"]][self.owners == sensor] = 0

    def recode(self, task: int, codes: Indices) -> None:
        """A task's classes were numbered afresh. `codes` has each old one's new code, or -1."""
        if not self._numeric[task]:
            labels = self.court.labels[task]
            known = np.flatnonzero(labels < len(codes))
            recoded, labels[:] = codes[labels[known].astype(np.int64)], np.nan
            labels[known] = np.where(recoded < 0, np.nan, recoded)
            self.ledger.classes[task] = recoded.max(initial=-1) + 1
            self.ledger.testimony[task] = no_testimony(1)[0]

    def guarantors(self) -> Indices:
        survey = self.court.survey
        return np.where(survey.ties[:, :GUARANTORS] >= CLOSE_TIE, survey.peers[:, :GUARANTORS], -1)

    def clear(self, columns: Indices, sensors: Sequence[int]) -> None:
        court, survey = self.court, self.court.survey
        court.reference[columns] = np.nan
        court.habits[columns] = court.channel_norms[:, columns] = survey.probes[columns] = 0
        court.cases[list(sensors)] = survey.ties[list(sensors)] = 0
        survey.peers[list(sensors)] = survey.peers[np.isin(survey.peers, sensors)] = -1

    def forget(self, sensor: int) -> None:
        """Treat a sensor as new."""
        court, own = self.court, self.owners == sensor
        court.reference[own] = np.nan
        court.cases[sensor] = court.habits[own] = court.channel_norms[:, own] = 0


def no_testimony(*shape: int) -> NDArray[Any]:
    return np.full(shape, np.array((np.nan, NEVER, NEVER), TESTIMONY))

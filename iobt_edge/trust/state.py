"""Each sensor's record: its state, any charge against it, and its recent lapses."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from iobt_edge.events import SensorChange
from iobt_edge.features.availability import MaskKind, MaskOp
from iobt_edge.features.registry import FeatureRegistry
from iobt_edge.journal import EVER, Entry, Masked
from iobt_edge.kernels import Indices, Reals
from iobt_edge.kernels.hearings import DOUBTFUL, FAULTY, STANDING, UNHEARD
from iobt_edge.numeric import pad_columns
from iobt_edge.protocol import Decision, State
from iobt_edge.trust.channel_checks import ChannelChecks
from iobt_edge.trust.label_evidence import Appeal
from iobt_edge.trust.peer.detector import Peers
from iobt_edge.trust.reasons import describe_disagreement, describe_flaw, describe_span
from iobt_edge.trust.states import FINDING_OF, Finding, next_state, trust_of

PROBATION = 16  # readings
RECOVERY = 24  # clean hearings, after a fault that was plain to see
SUBTLE_RECOVERY = 128  # after one that was not, and so may agree with its peers by luck
GRAVE_RECOVERY = 8  # or this part of the site's age, if it was also far off
LARGE_SHIFT = 0.6  # glare
MAX_LAPSES = 6  # each recent one doubles those waits
GOOD_CONDUCT = 1024  # frames without a lapse that wipe one out; doubled likewise
COINCIDENCE = 64  # frames between a new class and an onset that it explains
DONE = {Decision.QUARANTINE: "quarantined", Decision.PIN: "pinned", Decision.RELEASE: "released"}


@dataclass(slots=True)
class Charge:
    reason: str
    onset: int
    onset_time: float
    columns: Indices
    appeal: Appeal | None = None
    by_peers: bool = True
    proven: bool = False
    feature: str | None = None


@dataclass(slots=True)
class Record:
    state: State | None = None  # until it is first heard
    remark: str = "new"  # why it is on probation
    lapses: int = 0
    restored: int = 0  # the frame at which it last became trusted
    decision: Decision | None = None
    announced: SensorChange | None = None


class Docket:
    def __init__(
        self,
        registry: FeatureRegistry,
        screen: ChannelChecks,
        peers: Peers,
        journal: Callable[[Entry], None] | None,
    ) -> None:
        self.revision = 0  # counts changes to records and charges
        self._journal = journal
        self.records: list[Record] = []
        self.charges: dict[int, Charge] = {}
        self.orders: list[MaskOp] = []  # for the tasks' memories, until they are collected
        self.standings = np.zeros(0, STANDING)
        self._findings = self.standings["finding"].copy()  # as last acted on
        self._registry, self._screen, self._peers = registry, screen, peers

    def widen(self, sensors: int) -> None:
        if (known := len(self.records)) < sensors:
            self.records += [Record() for _ in range(known, sensors)]
            self.standings = pad_columns(self.standings, sensors, 0)
            self.standings["probation"][known:] = PROBATION
            self._findings = pad_columns(self._findings, sensors, UNHEARD)
        for sensor, charge in self.charges.items():
            if len(columns := self._peers.columns(sensor)) > len(charge.columns):
                charge.columns = columns  # a new channel of an accused sensor is hidden too
                self.orders += [
                    MaskOp(ruling, columns, sensor, charge.onset)
                    for ruling in (MaskKind.RESTORE, MaskKind.HIDE)
                ]

    def ease_probation(self, max_silence: Reals) -> None:
        """Before each block of frames. `patience` is by sensor.

        One that has it may seldom report, so it serves no first probation, and later ones in
        frames. Such sensors are always live, where a block is one frame.
        """
        if max_silence.any():
            probation = self.standings["probation"]
            probation[(max_silence > 0) & (self._findings == UNHEARD)] = 1
            probation[
                (max_silence > 0) & (self._findings == Finding.UNPROVEN) & (probation > 0)
            ] -= 1

    def clear(self, columns: Indices, sensors: Sequence[int]) -> None:
        for sensor in sensors:
            if sensor in self.charges:
                self._close(sensor, MaskKind.DISCARD, 0, "")
            self.records[sensor], self._findings[sensor] = Record(), UNHEARD
            self.standings[sensor] = 0
            self.standings["probation"][sensor] = PROBATION
        self.orders.append(MaskOp(MaskKind.ERASE, columns, -1, 0))

    def rule(
        self, seq: int, time: float, flaws: NDArray[Any], lost: Sequence[int]
    ) -> list[SensorChange]:
        """Act on the findings that have changed."""
        changes = []
        for sensor in np.flatnonzero(self.standings["finding"] != self._findings).tolist():
            record, finding = self.records[sensor], Finding(self.standings["finding"][sensor])
            self._findings[sensor], self.revision = finding, self.revision + 1
            self._follow_verdict(sensor, seq, flaws[sensor])
            state = next_state(record.state or State.PROBATION, finding)
            if state is not record.state:
                self._enter(sensor, state, seq)
                changes.append(self._announce(sensor, time, sensor in lost))
        return changes

    def decide(
        self, sensor: int, decision: Decision, note: str, seq: int, time: float
    ) -> SensorChange:
        """Take an operator's word. It holds from this frame on, and for an absent sensor too."""
        record, standing, charge = (
            self.records[sensor],
            self.standings[sensor],
            self.charges.get(sensor),
        )
        self.revision += 1
        remark = f"{DONE[decision]} by an operator" + f": {note}" * bool(note)
        record.decision, record.remark = None if decision is Decision.RELEASE else decision, remark
        if decision is Decision.QUARANTINE:
            since = (charge.onset, charge.onset_time) if charge else (seq, time)
            columns = self._peers.columns(sensor)
            self.accuse(sensor, Charge(remark, *since, columns, by_peers=False, proven=True))
        else:
            if charge:  # a release may follow a repair; only a pin vouches for the past
                faulty = charge.proven and decision is Decision.RELEASE
                self._close(sensor, MaskKind.DISCARD if faulty else MaskKind.RESTORE, seq, remark)
            self._peers.dismiss(sensor)
            self._screen.dismiss(self._peers.columns(sensor))
            record.lapses = standing["probation"] = 0
            standing["onset"], standing["onset_time"] = seq, time
        record.restored = record.restored or seq
        if record.state is not State.ABSENT:
            record.state = State.QUARANTINED if sensor in self.charges else State.TRUSTED
        self.settle(sensor)
        return self._announce(sensor, time, lost=False)

    def accuse(self, sensor: int, charge: Charge) -> None:
        if sensor not in self.charges:
            self.orders.append(MaskOp(MaskKind.HIDE, charge.columns, sensor, charge.onset))
        self.charges[sensor], standing = charge, self.standings[sensor]
        standing["onset"], standing["onset_time"] = charge.onset, charge.onset_time
        standing["verdict"] = FAULTY if charge.proven else standing["verdict"] or DOUBTFUL

    def settle(self, sensor: int) -> None:
        """Bring the kernel's view into line with a record that was written from outside."""
        record, standing = self.records[sensor], self.standings[sensor]
        standing["decided"] = record.decision is not None
        standing["finding"] = self._findings[sensor] = FINDING_OF[record.state or State.PROBATION]
        self._peers.court.cases["witness"][sensor] = record.state is State.TRUSTED

    def pardon(self, seq: int) -> None:
        """A new class began at this frame: what began to look wrong with it was news."""
        for sensor, charge in list(self.charges.items()):
            if charge.by_peers and abs(charge.onset - seq) <= COINCIDENCE:
                self._peers.dismiss(sensor)
                self._close(sensor, MaskKind.RESTORE, 0, "a new class explains its readings")
                self._reconsider(sensor)

    def hear_appeals(self) -> None:
        for sensor, charge in list(self.charges.items()):
            if charge.appeal and (since := charge.appeal.granted_since()) is not None:
                # After a small shift the old readings mislead little, and are too dear to lose.
                slight = charge.by_peers and self.standings["glare"][sensor] < LARGE_SHIFT
                self._peers.forget(sensor)
                remark = "moved or recalibrated for good, so relearned from new labels"
                self._close(sensor, MaskKind.RESTORE if slight else MaskKind.RENEW, since, remark)
                self._reconsider(sensor)

    def _reconsider(self, sensor: int) -> None:
        """Make the next frame's finding count as a change, even if the fault is still there."""
        self.standings["finding"][sensor] = self._findings[sensor] = -1

    def _follow_verdict(self, sensor: int, seq: int, flaw: Any) -> None:
        standing, charge = self.standings[sensor], self.charges.get(sensor)
        if not standing["verdict"]:
            if charge and charge.proven:
                self._close(sensor, MaskKind.DISCARD, seq, "its readings look right again")
            elif charge:
                self._close(sensor, MaskKind.RESTORE, seq, "the doubt has passed")
            return
        if charge is None:
            onset, onset_time = int(standing["onset"]), float(standing["onset_time"])
            appeal = self._peers.new_appeal(
                sensor, onset, int(flaw["column"]) if flaw["kind"] else None
            )
            charge = Charge("", onset, onset_time, self._peers.columns(sensor), appeal)
            self.accuse(sensor, charge)
        if not charge.proven:
            charge.reason, charge.by_peers = self._describe(sensor, flaw), not flaw["kind"]
        if standing["verdict"] == FAULTY and not charge.proven:
            charge.proven = True
            plain = flaw["kind"] or self._peers.looks_wrong_alone(sensor)
            doubling = 2 ** self._lapse(sensor, seq)
            standing["required"] = doubling * (RECOVERY if plain else SUBTLE_RECOVERY)
            longer = 0 if plain else doubling * self._peers.age // GRAVE_RECOVERY
            standing["required_if_grave"] = max(standing["required"], longer)
            standing["probation"] = doubling * PROBATION

    def _close(self, sensor: int, ruling: MaskKind, seq: int, remark: str) -> None:
        onset, self.revision = self.charges.pop(sensor).onset, self.revision + 1
        since = {MaskKind.DISCARD: onset, MaskKind.RENEW: EVER}.get(ruling, seq)
        if self._journal and since < seq:
            self._journal(Masked(self._registry.sensors[sensor], since, seq))
        self.standings[["verdict", "required", "required_if_grave"]][sensor] = 0
        self.records[sensor].remark = remark
        self.orders.append(MaskOp(ruling, self._peers.columns(sensor), sensor, seq))

    def _enter(self, sensor: int, state: State, seq: int) -> None:
        record = self.records[sensor]
        if state is State.ABSENT and not record.decision:
            record.remark = "back after an absence"
            if record.state is State.TRUSTED and (earlier := self._lapse(sensor, seq)):
                self.standings["probation"][sensor] = 2**earlier * PROBATION
                record.remark = "back, but it keeps dropping out"
            elif record.state is State.PROBATION and record.lapses:
                self.standings["probation"][sensor] = 2**record.lapses * PROBATION
        if state is State.TRUSTED and record.state is not State.SUSPECT:
            record.restored = seq
        record.state = state
        self._peers.court.cases["witness"][sensor] = state is State.TRUSTED

    def _lapse(self, sensor: int, seq: int) -> int:
        """Count a lapse, and say how many recent ones came before it."""
        record = self.records[sensor]
        if record.state is not State.PROBATION:
            forgiven = (seq - record.restored) // (GOOD_CONDUCT * 2 ** max(record.lapses - 1, 0))
            record.lapses = max(record.lapses - forgiven, 0)
        earlier, record.lapses = record.lapses, min(record.lapses + 1, MAX_LAPSES)
        return earlier

    def _describe(self, sensor: int, flaw: Any) -> str:
        column = int(flaw["column"]) if flaw["kind"] else self._peers.culprit(sensor)
        feature = self._registry.features[column]
        self.charges[sensor].feature = feature
        if flaw["kind"]:
            return describe_flaw(flaw, feature, self._screen.range_of(feature))
        return describe_disagreement(self._peers.court.habits[column], feature)

    def _announce(self, sensor: int, time: float, lost: bool) -> SensorChange:
        record, charge, onset = self.records[sensor], self.charges.get(sensor), None
        state = record.state or State.PROBATION
        if state is State.ABSENT:
            reason = "reported offline" if lost else "silent for well past its usual interval"
        elif charge and not record.decision:
            onset = charge.onset_time
            reason = f"{charge.reason}; for the last {describe_span(time - onset)}"
        else:
            new = state is State.TRUSTED and record.remark == "new"
            reason = "reporting steadily" if new else record.remark
        feature = charge.feature if charge and onset is not None else None
        name, trust = self._registry.sensors[sensor], trust_of(state, record.lapses)
        record.announced = SensorChange(time, name, state, trust, reason, onset, feature)
        return record.announced

"""Each sensor's record: its state, any charge against it, and its recent lapses."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from iobt_edge.events import SensorChange
from iobt_edge.kernels import Indices, Reals, widened
from iobt_edge.kernels.hearings import FAULTY, STANDING, UNHEARD
from iobt_edge.protocol import State
from iobt_edge.sensing.catalogue import Catalogue
from iobt_edge.sensing.supply import Order, Ruling
from iobt_edge.trust.appeal import Appeal
from iobt_edge.trust.peers import Peers
from iobt_edge.trust.reasons import describe_disagreement, describe_flaw, describe_span
from iobt_edge.trust.screen import Screen
from iobt_edge.trust.states import TRUST, Finding, next_state

PROBATION = 16  # readings
RECOVERY = 24  # clean hearings, after a fault that was plain to see
SUBTLE_RECOVERY = 128  # after one that was not, and so may agree with its peers by luck
GRAVE_RECOVERY = 8  # or this part of the site's age, if it was also far off
LARGE_SHIFT = 0.6  # glare
MOST_LAPSES = 6  # each recent one doubles those waits
GOOD_CONDUCT = 1024  # frames without a lapse that wipe one out; doubled likewise
COINCIDENCE = 64  # frames between a new class and an onset that it explains


@dataclass(slots=True)
class Charge:
    reason: str
    onset: int
    onset_time: float
    columns: Indices
    appeal: Appeal
    by_peers: bool = True
    proven: bool = False


@dataclass(slots=True)
class Record:
    state: State | None = None  # until it is first heard
    remark: str = "new"  # why it is on probation
    lapses: int = 0
    restored: int = 0  # the frame at which it last became trusted


class Docket:
    def __init__(self, catalogue: Catalogue, screen: Screen, peers: Peers) -> None:
        self.records: list[Record] = []
        self.charges: dict[int, Charge] = {}
        self.orders: list[Order] = []  # for the tasks' memories, until they are collected
        self.standings = np.zeros(0, STANDING)
        self._findings = self.standings["finding"].copy()  # as last acted on
        self._catalogue, self._screen, self._peers = catalogue, screen, peers

    def widen(self, patience: Reals) -> None:
        """Make ready for a block of frames. `patience` is by sensor.

        One that has it may seldom report, so it serves no first probation, and later ones in
        frames. Such sensors are always live, where a block is one frame.
        """
        if (known := len(self.records)) < (sensors := len(patience)):
            self.records += [Record() for _ in range(known, sensors)]
            self.standings = widened(self.standings, sensors, 0)
            self.standings["probation"][known:] = PROBATION
            self._findings = widened(self._findings, sensors, UNHEARD)
        for sensor, charge in self.charges.items():
            if len(columns := self._peers.columns(sensor)) > len(charge.columns):
                charge.columns = columns  # a new channel of an accused sensor is hidden too
                self.orders += [
                    Order(ruling, columns, sensor, charge.onset)
                    for ruling in (Ruling.RESTORE, Ruling.HIDE)
                ]
        if patience.any():
            probation = self.standings["probation"]
            probation[(patience > 0) & (self._findings == UNHEARD)] = 1
            probation[(patience > 0) & (self._findings == Finding.UNPROVEN) & (probation > 0)] -= 1

    def clear(self, columns: Indices, sensors: Sequence[int]) -> None:
        for sensor in sensors:
            if sensor in self.charges:
                self._close(sensor, Ruling.DISCARD, 0, "")
            self.records[sensor], self._findings[sensor] = Record(), UNHEARD
            self.standings[sensor] = 0
            self.standings["probation"][sensor] = PROBATION
        self.orders.append(Order(Ruling.ERASE, columns, -1, 0))

    def rule(
        self, seq: int, time: float, flaws: NDArray[Any], lost: Sequence[int]
    ) -> list[SensorChange]:
        """Act on the findings that have changed."""
        changes = []
        for sensor in np.flatnonzero(self.standings["finding"] != self._findings).tolist():
            record, finding = self.records[sensor], Finding(self.standings["finding"][sensor])
            self._findings[sensor] = finding
            self._follow_verdict(sensor, seq, flaws[sensor])
            state = next_state(record.state or State.PROBATION, finding)
            if state is not record.state:
                self._enter(sensor, state, seq)
                changes.append(self._announce(sensor, state, time, sensor in lost))
        return changes

    def pardon(self, seq: int) -> None:
        """A new class began at this frame: what began to look wrong with it was news."""
        for sensor, charge in list(self.charges.items()):
            if charge.by_peers and abs(charge.onset - seq) <= COINCIDENCE:
                self._peers.dismiss(sensor)
                self._close(sensor, Ruling.RESTORE, 0, "a new class explains its readings")
                self._reconsider(sensor)

    def hear_appeals(self) -> None:
        for sensor, charge in list(self.charges.items()):
            if (since := charge.appeal.granted_since()) is not None:
                # After a small shift the old readings mislead little, and are too dear to lose.
                slight = charge.by_peers and self.standings["glare"][sensor] < LARGE_SHIFT
                self._peers.forget(sensor)
                remark = "moved or recalibrated for good, so relearned from new labels"
                self._close(sensor, Ruling.RESTORE if slight else Ruling.RENEW, since, remark)
                self._reconsider(sensor)

    def _reconsider(self, sensor: int) -> None:
        """Make the next frame's finding count as a change, even if the fault is still there."""
        self.standings["finding"][sensor] = self._findings[sensor] = -1

    def _follow_verdict(self, sensor: int, seq: int, flaw: Any) -> None:
        standing, charge = self.standings[sensor], self.charges.get(sensor)
        if not standing["verdict"]:
            if charge and charge.proven:
                self._close(sensor, Ruling.DISCARD, seq, "its readings look right again")
            elif charge:
                self._close(sensor, Ruling.RESTORE, seq, "the doubt has passed")
            return
        if charge is None:
            onset, onset_time = int(standing["onset"]), float(standing["onset_time"])
            appeal = self._peers.new_appeal(
                sensor, onset, int(flaw["column"]) if flaw["kind"] else None
            )
            charge = Charge("", onset, onset_time, self._peers.columns(sensor), appeal)
            self.charges[sensor] = charge
            self.orders.append(Order(Ruling.HIDE, charge.columns, sensor, onset))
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

    def _close(self, sensor: int, ruling: Ruling, seq: int, remark: str) -> None:
        del self.charges[sensor]
        self.standings[["verdict", "required", "required_if_grave"]][sensor] = 0
        self.records[sensor].remark = remark
        self.orders.append(Order(ruling, self._peers.columns(sensor), sensor, seq))

    def _enter(self, sensor: int, state: State, seq: int) -> None:
        record = self.records[sensor]
        if state is State.ABSENT:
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
        earlier, record.lapses = record.lapses, min(record.lapses + 1, MOST_LAPSES)
        return earlier

    def _describe(self, sensor: int, flaw: Any) -> str:
        column = int(flaw["column"]) if flaw["kind"] else self._peers.culprit(sensor)
        feature = self._catalogue.features[column]
        if flaw["kind"]:
            return describe_flaw(flaw, feature, self._screen.range_of(feature))
        return describe_disagreement(self._peers.court.habits[column], feature)

    def _announce(self, sensor: int, state: State, time: float, lost: bool) -> SensorChange:
        record, charge, onset = self.records[sensor], self.charges.get(sensor), None
        if state is State.ABSENT:
            reason = "reported offline" if lost else "silent for well past its usual interval"
        elif charge:
            onset = charge.onset_time
            reason = f"{charge.reason}; for the last {describe_span(time - onset)}"
        else:
            new = state is State.TRUSTED and record.remark == "new"
            reason = "reporting steadily" if new else record.remark
        trust = TRUST[state] * 0.9 ** max(record.lapses - 1, 0)
        return SensorChange(time, self._catalogue.sensors[sensor], state, trust, reason, onset)

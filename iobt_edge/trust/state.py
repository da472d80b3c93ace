"""Each sensor's state, and the one table by which it changes.

Three things bear on a sensor in each frame: whether it is alive, whether the channel checks or the
detector have found a fault, and whether it has served its probation. A kernel counts those up and
reduces them to one event. The event, or an operator's decision, then selects the next state from
`TRANSITIONS`. Only `SensorStateMachine._transition` changes a state.

While a sensor has a confirmed fault, which failing its channel checks is, its readings since the
onset are hidden from the tasks' memories. They are discarded when the fault ends, or restored if
labels or an operator show that it was none.
"""

from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from iobt_edge.events import SensorChange, SensorStatus
from iobt_edge.features.availability import MaskKind, MaskOp
from iobt_edge.features.block import FrameBlock
from iobt_edge.features.registry import FeatureRegistry
from iobt_edge.journal import MIN_SEQ, Entry, Masked, SensorRecord
from iobt_edge.kernels import Indices, Mask
from iobt_edge.kernels.binding import bind
from iobt_edge.kernels.trust.state import (
    ABSENT,
    CONFIRMED,
    NO_FAULT,
    PROBATION,
    QUARANTINE,
    QUARANTINED,
    SENSOR_STATE,
    SUSPECT,
    SUSPECTED,
    TRUSTED,
    UNHEARD,
    VOUCH,
    advance,
)
from iobt_edge.protocol import Decision, FaultKind, State
from iobt_edge.trust.detector import Diagnosis

# A sensor is UNHEARD until its first reading. The events are its fault level, or else: UNPROVEN, no
# fault but still on probation; SILENT, not alive; and an operator's QUARANTINE, or VOUCH, which is
# a pin or a release.
# fmt: off
TRANSITIONS = np.array([
    # NO_FAULT  SUSPECTED    CONFIRMED    UNPROVEN   SILENT   QUARANTINE   VOUCH      # from
    (TRUSTED,   SUSPECT,     QUARANTINED, PROBATION, UNHEARD, QUARANTINED, TRUSTED),  # UNHEARD
    (TRUSTED,   SUSPECT,     QUARANTINED, PROBATION, ABSENT,  QUARANTINED, TRUSTED),  # PROBATION
    (TRUSTED,   SUSPECT,     QUARANTINED, PROBATION, ABSENT,  QUARANTINED, TRUSTED),  # TRUSTED
    (TRUSTED,   SUSPECT,     QUARANTINED, PROBATION, ABSENT,  QUARANTINED, TRUSTED),  # SUSPECT
    (PROBATION, SUSPECT,     QUARANTINED, PROBATION, ABSENT,  QUARANTINED, TRUSTED),  # QUARANTINED
    (TRUSTED,   SUSPECT,     QUARANTINED, PROBATION, ABSENT,  ABSENT,      ABSENT),   # ABSENT
])
# fmt: on

PUBLISHED = {  # each state's name and trust
    PROBATION: (State.PROBATION, 0.5),
    TRUSTED: (State.TRUSTED, 1.0),
    SUSPECT: (State.SUSPECT, 0.25),
    QUARANTINED: (State.QUARANTINED, 0.0),
    ABSENT: (State.ABSENT, 0.0),
}
PROBATION_FRAMES = 16
MAX_FAILURES = 6  # each recent one doubles probation: exponential backoff
FORGIVEN_AFTER = 1024  # trusted frames that cancel one failure; doubled likewise
_DONE = {Decision.QUARANTINE: "quarantined", Decision.PIN: "pinned", Decision.RELEASE: "released"}


@dataclass(frozen=True, slots=True)
class Fault:
    """The description of an open fault. Its level is in the state table."""

    reason: str
    onset: int
    onset_time: float
    found_at: int
    confirmed: bool = True  # so its readings are hidden
    by_detector: bool = False  # not by the channel checks, nor by an operator
    feature: str | None = None
    kind: FaultKind | None = None

    @property
    def ending(self) -> str:
        return "the fault is no longer confirmed" if self.confirmed else "the doubt has passed"


class SensorStateMachine:
    def __init__(
        self,
        registry: FeatureRegistry,
        never_dropped: Collection[str],
        journal: Callable[[Entry], None] | None,
    ) -> None:
        self.faults: dict[int, Fault] = {}  # by sensor
        self.mask_ops: list[MaskOp] = []  # for the tasks' memories, until they are collected
        self.revision = 0  # counts changes of states and faults
        self._registry, self._never_dropped, self._journal = registry, never_dropped, journal
        new = np.zeros((), SENSOR_STATE)
        new["probation"] = PROBATION_FRAMES
        self._table = registry.by_sensor(new)
        self._events, self._new_faults = registry.by_sensor(0), registry.by_sensor(False)
        self._remarks = registry.by_sensor(np.array(None))  # why it is next on probation or trusted
        self._published = registry.by_sensor(np.array(None))  # its latest SensorChange

    @property
    def table(self) -> NDArray[Any]:
        """`SENSOR_STATE` by sensor, to be read only."""
        return self._table.array

    def statuses(self) -> list[SensorStatus]:
        changes = enumerate(self._published.array)
        return [
            SensorStatus(change, self._decision(sensor)) for sensor, change in changes if change
        ]

    def never_dropped(self) -> Mask:
        entries, mask = self._registry.entries, np.zeros(len(self.table), np.bool_)
        mask[[entries[name].number for name in self._never_dropped if name in entries]] = True
        return mask

    def counter(self, levels: Indices, block: FrameBlock) -> Callable[[int, int], int]:
        """It takes the block's frames from a start, up to and with the first that changes anything.

        It returns that one, or else the stop that it was given.
        """
        sensors = self.table, TRANSITIONS, self._registry.on_change, self.never_dropped(), levels
        found = self._events.array, self._new_faults.array
        return bind(
            advance, *sensors, block.reported, block.alive, block.faults, *found, rest=(0, 0)
        )

    def unsettled(self) -> dict[int, bool]:
        """The sensors to `settle` after such a frame, each with whether its fault has changed."""
        states, new = self.table["state"], self._new_faults.array
        changed = np.flatnonzero(new | (TRANSITIONS[states, self._events.array] != states))
        return {sensor: bool(new[sensor]) for sensor in changed.tolist()}

    def begin_fault(self, sensor: int, diagnosis: Diagnosis, seq: int) -> Fault:
        """Describe a fault that the `counter` has found."""
        record, (column, kind, reason, onset, onset_time) = self.table[sensor], diagnosis
        if record["fault"] == CONFIRMED:
            record["probation"] = 2 ** self._count_failure(record, seq) * PROBATION_FRAMES
        confirmed, by_detector = bool(record["confirmed"]), not record["by_channel"]
        feature = self._registry.features[column]
        fault = Fault(reason, onset, onset_time, seq, confirmed, by_detector, feature, kind)
        return self._open(sensor, fault)

    def end_fault(self, sensor: int, kind: MaskKind, seq: int, remark: str) -> None:
        """Close the description of a fault. `kind` is what becomes of any hidden readings."""
        if (fault := self.faults.pop(sensor)).confirmed:
            since = {MaskKind.DISCARD: fault.onset, MaskKind.RENEW: MIN_SEQ}.get(kind, seq)
            if self._journal and since < seq:
                self._journal(Masked(self._registry.sensors[sensor], since, seq))
            self.mask_ops.append(MaskOp(kind, sensor, seq))
        self._remarks.array[sensor] = remark
        self.revision += 1

    def clear_fault(self, sensor: int, kind: MaskKind, seq: int, remark: str) -> None:
        """End a fault between frames. The state follows in the next one."""
        self.end_fault(sensor, kind, seq, remark)
        self.table[["fault", "confirmed", "by_channel"]][sensor] = NO_FAULT, False, False

    def settle(
        self, sensor: int, seq: int, time: float, lost: bool, new_fault: bool
    ) -> list[SensorChange]:
        """Apply the sensor's event of the last frame that was counted."""
        moved = self._transition(sensor, self._events.array[sensor], seq)
        return [self._publish(sensor, time, lost)] if moved or new_fault else []

    def decide(
        self, sensor: int, decision: Decision, note: str, seq: int, time: float
    ) -> SensorChange:
        """Take an operator's decision. It holds from now on, also for a sensor that is absent."""
        record, fault = self.table[sensor], self.faults.get(sensor)
        remark = f"{_DONE[decision]} by an operator" + (f": {note}" if note else "")
        if decision is Decision.QUARANTINE:
            onset = (fault.onset, fault.onset_time) if fault and fault.confirmed else (seq, time)
            record["fault"], record["confirmed"] = CONFIRMED, True
            self._open(sensor, Fault(remark, *onset, seq))
        else:
            if fault:  # a release may follow a repair; only a pin vouches for the past
                kind = MaskKind.DISCARD if decision is Decision.RELEASE else MaskKind.RESTORE
                self.clear_fault(sensor, kind, seq, remark)
            record["failures"] = record["probation"] = 0
        record["overruled"] = decision is not Decision.RELEASE
        record["trusted_at"] = record["trusted_at"] or max(seq, 1)
        self._remarks.array[sensor] = remark
        self._transition(sensor, QUARANTINE if record["fault"] else VOUCH, seq)
        return self._publish(sensor, time, lost=False)

    def roll_back(self, sensor: int, earlier: SensorRecord | None, seq: int) -> None:
        """Forgive the failures since frame `seq`, when the sensor had the `earlier` record.

        A fault that was found since then stays open, but hides no reading before that frame.
        """
        record, fault = self.table[sensor], self.faults.get(sensor)
        if record["failures"] > (failures := earlier.failures if earlier else 0):
            record["failures"] = failures
            record["probation"] = min(record["probation"], PROBATION_FRAMES * bool(fault))
        known_onset = earlier.onset if earlier and earlier.fault is not None else None
        if fault and fault.confirmed and fault.onset < seq and fault.onset != known_onset:
            self.mask_ops.append(MaskOp(MaskKind.RESTORE, sensor, seq))
            del self.faults[sensor]
            self._open(sensor, replace(fault, onset=seq))
        self.revision += 1

    def save(self, sensor: int, offset: float) -> SensorRecord | None:
        """With `offset` added to each time. None for one that was never trusted or flagged."""
        record, change = self.table[sensor], self._published.array[sensor]
        if not change or not (record["trusted_at"] or record["fault"] or record["overruled"]):
            return None
        saved = SensorRecord(
            change.sensor,
            (),
            change.state,
            change.reason,
            change.time + offset,
            failures=int(record["failures"]),
            decision=self._decision(sensor),
            remark=self._remarks.array[sensor],
        )
        if not (fault := self.faults.get(sensor)) or not fault.confirmed:
            return saved
        return replace(
            saved,
            fault=fault.reason,
            feature=fault.feature,
            kind=fault.kind,
            by_detector=fault.by_detector,
            onset=fault.onset,
            onset_time=fault.onset_time + offset,
            dropped=bool(record["fault"] == CONFIRMED),
        )

    def load(self, sensor: int, saved: SensorRecord, seq: int, offset: float) -> None:
        """Give a sensor the state that it had, with `offset` added to each time."""
        record, since, onset = self.table[sensor], saved.since + offset, None
        record["state"] = next(code for code, (name, _) in PUBLISHED.items() if name is saved.state)
        record["overruled"], record["failures"] = saved.decision is not None, saved.failures
        record["trusted_at"], self._remarks.array[sensor] = max(seq, 1), saved.remark
        if record["state"] in (TRUSTED, SUSPECT) or saved.decision:
            record["probation"] = 0
        if saved.fault is not None:
            onset, found = saved.onset_time + offset, (True, saved.by_detector, saved.feature)
            record["fault"] = CONFIRMED if saved.dropped or saved.decision else SUSPECTED
            record["confirmed"] = True
            record["by_channel"] = not saved.by_detector and not saved.decision
            self._open(
                sensor, Fault(saved.fault, saved.onset, onset, saved.onset, *found, saved.kind)
            )
        self._published.array[sensor] = SensorChange(
            since,
            saved.name,
            saved.state,
            _trust(record),
            saved.reason,
            onset,
            saved.feature,
            saved.kind,
            saved.fault is not None,
        )

    def _transition(self, sensor: int, event: int, seq: int) -> bool:
        """Move a sensor to its next state. Says whether that is a different one."""
        record = self.table[sensor]
        before, after = record["state"], TRANSITIONS[record["state"], event]
        if after == ABSENT != before and not record["overruled"]:
            self._remarks.array[sensor] = "back after an absence"
            if before == TRUSTED and (earlier := self._count_failure(record, seq)):
                record["probation"] = 2**earlier * PROBATION_FRAMES
                self._remarks.array[sensor] = "back, but it keeps dropping out"
            elif before == PROBATION and record["failures"]:
                record["probation"] = 2 ** record["failures"] * PROBATION_FRAMES
        if after == TRUSTED and before not in (TRUSTED, SUSPECT):
            record["trusted_at"] = max(seq, 1)
        record["state"] = after
        self.revision += 1
        return bool(after != before)

    def _open(self, sensor: int, fault: Fault) -> Fault:
        earlier, self.faults[sensor] = self.faults.get(sensor), fault
        if fault.confirmed and not (earlier and earlier.confirmed):
            self.mask_ops.append(MaskOp(MaskKind.HIDE, sensor, fault.onset))
        return fault

    def _count_failure(self, record: Any, seq: int) -> int:
        """Count a fault or an absence, and say how many recent ones came before it."""
        earlier = int(record["failures"])
        if record["state"] != PROBATION:
            period = FORGIVEN_AFTER * 2 ** max(earlier - 1, 0)
            earlier = max(earlier - int(seq - record["trusted_at"]) // period, 0)
        record["failures"] = min(earlier + 1, MAX_FAILURES)
        return earlier

    def _decision(self, sensor: int) -> Decision | None:
        if not self.table["overruled"][sensor]:
            return None
        return Decision.QUARANTINE if sensor in self.faults else Decision.PIN

    def _publish(self, sensor: int, time: float, lost: bool) -> SensorChange:
        record, fault = self.table[sensor], self.faults.get(sensor)
        state, onset, feature, kind = PUBLISHED[record["state"]][0], None, None, None
        if state is State.ABSENT:
            reason = "silent for well past its usual interval"
            if self._registry.on_change[sensor]:
                reason = "it withdrew its last value, or did not renew it in time"
            reason = "reported offline" if lost else reason
        elif fault and not record["overruled"]:
            onset, feature, kind = fault.onset_time, fault.feature, fault.kind
            reason = fault.reason + duration_clause(time - onset)
        else:
            first = "reporting steadily" if state is State.TRUSTED else "new"
            reason = self._remarks.array[sensor] or first
        name = self._registry.sensors[sensor]
        found = onset, feature, kind, bool(fault and fault.confirmed)
        change = SensorChange(time, name, state, _trust(record), reason, *found)
        self._published.array[sensor] = change
        return change


def _trust(record: Any) -> float:
    """The state's trust, less a tenth for each recent failure but the first."""
    return float(PUBLISHED[record["state"]][1] * 0.9 ** max(int(record["failures"]) - 1, 0))


def duration_clause(seconds: float) -> str:
    """The end of a fault's published reason."""
    for unit, length in ("days", 86_400), ("h", 3600), ("min", 60):
        if seconds >= 2 * length:
            return f"; for the last {seconds / length:.0f} {unit}"
    return f"; for the last {seconds:.3g} s"

"""Each sensor's state, and the one table by which it changes.

Three things bear on a sensor in each frame: whether it is alive, whether the channel checks or the
detector have found a fault, and whether it has served its probation. A kernel counts those up and
reduces them to one event. The event, or an operator's decision, then selects the next state from
`TRANSITIONS`. Only `SensorStateMachine._transition` changes a state.

While a sensor has a fault, its readings since the onset are hidden from the tasks' memories.
When the fault is cleared, they are restored if it was only suspected, and else discarded.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from iobt_edge.events import SensorChange, SensorStatus
from iobt_edge.features.availability import MaskKind, MaskOp
from iobt_edge.features.registry import FeatureRegistry
from iobt_edge.journal import MIN_SEQ, Entry, Masked, SensorRecord
from iobt_edge.kernels.trust.frames import SensorFrames
from iobt_edge.kernels.trust.state import (
    ABSENT,
    CONFIRMED,
    EVIDENCE,
    NO_FAULT,
    PASSED,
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
from iobt_edge.protocol import Decision, State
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
    (PROBATION, QUARANTINED, QUARANTINED, PROBATION, ABSENT,  QUARANTINED, TRUSTED),  # QUARANTINED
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
MAX_FAILURES = 6  # each recent one doubles probation and recovery: exponential backoff
FORGIVEN_AFTER = 1024  # trusted frames that cancel one failure; doubled likewise
_DONE = {Decision.QUARANTINE: "quarantined", Decision.PIN: "pinned", Decision.RELEASE: "released"}


@dataclass(frozen=True, slots=True)
class Fault:
    """The description of an open fault. Its level is in the state table."""

    hidden_since: int
    reason: str
    feature: str | None
    by_detector: bool  # not by the channel checks, nor by an operator


class SensorStateMachine:
    def __init__(self, registry: FeatureRegistry, journal: Callable[[Entry], None] | None) -> None:
        self.faults: dict[int, Fault] = {}  # by sensor
        self.mask_ops: list[MaskOp] = []  # for the tasks' memories, until they are collected
        self.revision = 0  # counts changes of states and faults
        self._registry, self._journal = registry, journal
        new = np.zeros((), SENSOR_STATE)
        new["probation"] = PROBATION_FRAMES
        self._table = registry.by_sensor(new)
        self._events = registry.by_sensor(0)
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

    def frames_until_change(self, frames: SensorFrames, check_interval: int) -> int:
        """The fewest frames after which anything can change, unless the detector finds a fault."""
        all_passed = np.zeros(frames.alive.shape, EVIDENCE)
        all_passed["result"][-frames.seqs[0] % check_interval :: check_interval] = PASSED
        return self._run(self.table.copy(), frames, all_passed) + 1 or len(frames.seqs)

    def count(self, frames: SensorFrames, evidence: NDArray[Any]) -> dict[int, int]:
        """Take frames, of which only the last may change anything.

        Returns the sensors to `settle`, each with the fault level that it had before.
        """
        table = self.table
        before = table["fault"].copy()
        if self._run(table, frames, evidence) < 0:
            return {}
        moves = TRANSITIONS[table["state"], self._events.array] != table["state"]
        changed = np.flatnonzero(moves | (table["fault"] != before))
        return dict(zip(changed.tolist(), before[changed].tolist(), strict=True))

    def raise_fault(self, sensor: int, diagnosis: Diagnosis, by_detector: bool, seq: int) -> None:
        """Describe a fault that `count` has found, or has found to be worse."""
        feature, record = self._registry.features[diagnosis.column], self.table[sensor]
        self._open(sensor, diagnosis.reason, feature, by_detector)
        if record["fault"] == CONFIRMED:
            backoff = 2 ** self._count_failure(record, seq)
            record["recovery"] = backoff * diagnosis.recovery
            record["severe_recovery"] = backoff * diagnosis.severe_recovery
            record["probation"] = backoff * PROBATION_FRAMES

    def clear_fault(self, sensor: int, kind: MaskKind, seq: int, remark: str) -> None:
        """Close a fault. The state follows in the next frame."""
        record, fault = self.table[sensor], self.faults.pop(sensor)
        since = {MaskKind.DISCARD: fault.hidden_since, MaskKind.RENEW: MIN_SEQ}.get(kind, seq)
        if self._journal and since < seq:
            self._journal(Masked(self._registry.sensors[sensor], since, seq))
        record["fault"], record["recovery"], record["severe_recovery"] = NO_FAULT, 0, 0
        self._remarks.array[sensor] = remark
        self.mask_ops.append(MaskOp(kind, sensor, seq))
        self.revision += 1

    def settle(self, sensor: int, seq: int, time: float, lost: bool) -> list[SensorChange]:
        """Apply the sensor's event of the last frame that was counted."""
        moved = self._transition(sensor, self._events.array[sensor], seq)
        return [self._publish(sensor, time, lost)] if moved else []

    def decide(
        self, sensor: int, decision: Decision, note: str, seq: int, time: float
    ) -> SensorChange:
        """Take an operator's decision. It holds from now on, also for a sensor that is absent."""
        record = self.table[sensor]
        remark = f"{_DONE[decision]} by an operator" + (f": {note}" if note else "")
        if decision is Decision.QUARANTINE:
            if not record["fault"]:
                record["onset"], record["onset_time"] = seq, time
            record["fault"] = CONFIRMED
            self._open(sensor, remark, None, by_detector=False)
        else:
            if record["fault"]:  # a release may follow a repair; only a pin vouches for the past
                faulty = record["fault"] == CONFIRMED and decision is Decision.RELEASE
                kind = MaskKind.DISCARD if faulty else MaskKind.RESTORE
                self.clear_fault(sensor, kind, seq, remark)
            record["failures"] = record["probation"] = 0
            record["onset"], record["onset_time"] = seq, time
        record["overruled"] = decision is not Decision.RELEASE
        record["trusted_at"] = record["trusted_at"] or max(seq, 1)
        self._remarks.array[sensor] = remark
        self._transition(sensor, QUARANTINE if record["fault"] else VOUCH, seq)
        return self._publish(sensor, time, lost=False)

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
        if not (fault := self.faults.get(sensor)):
            return saved
        return replace(
            saved,
            fault=fault.reason,
            feature=fault.feature,
            by_detector=fault.by_detector,
            onset=int(record["onset"]),
            onset_time=float(record["onset_time"]) + offset,
            recovery=int(record["recovery"]),
        )

    def load(self, sensor: int, saved: SensorRecord, seq: int, offset: float) -> None:
        """Give a sensor the state that it had, with `offset` added to each time."""
        record, since, onset = self.table[sensor], saved.since + offset, None
        record["state"] = next(code for code, (name, _) in PUBLISHED.items() if name is saved.state)
        record["overruled"], record["failures"] = saved.decision is not None, saved.failures
        record["onset"], record["onset_time"], record["trusted_at"] = seq, since, max(seq, 1)
        if record["state"] in (TRUSTED, SUSPECT) or saved.decision:
            record["probation"] = 0
        if saved.fault is not None:
            onset = saved.onset_time + offset
            record["onset"], record["onset_time"] = saved.onset, onset
            record["fault"] = CONFIRMED if saved.recovery or saved.decision else SUSPECTED
            record["recovery"] = saved.recovery
            self._open(sensor, saved.fault, saved.feature, saved.by_detector)
        self._remarks.array[sensor] = saved.remark
        self._published.array[sensor] = SensorChange(
            since, saved.name, saved.state, _trust(record), saved.reason, onset, saved.feature
        )

    def _run(self, table: NDArray[Any], frames: SensorFrames, evidence: NDArray[Any]) -> int:
        on_change, events = self._registry.max_silence > 0, self._events.array
        inputs = frames.seqs, frames.times, frames.reported, frames.alive, frames.channel_faults
        return advance(table, TRANSITIONS, on_change, *inputs, evidence, events)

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

    def _open(self, sensor: int, reason: str, feature: str | None, by_detector: bool) -> None:
        onset = int(self.table["onset"][sensor])
        if sensor not in self.faults:
            self.mask_ops.append(MaskOp(MaskKind.HIDE, sensor, onset))
        self.faults[sensor] = Fault(onset, reason, feature, by_detector)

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
        state, onset, feature = PUBLISHED[record["state"]][0], None, None
        if state is State.ABSENT:
            reason = "reported offline" if lost else "silent for well past its usual interval"
        elif fault and not record["overruled"]:
            onset, feature = float(record["onset_time"]), fault.feature
            reason = f"{fault.reason}; for the last {_describe_span(time - onset)}"
        else:
            first = "reporting steadily" if state is State.TRUSTED else "new"
            reason = self._remarks.array[sensor] or first
        name = self._registry.sensors[sensor]
        change = SensorChange(time, name, state, _trust(record), reason, onset, feature)
        self._published.array[sensor] = change
        return change


def _trust(record: Any) -> float:
    """The state's trust, less a tenth for each recent failure but the first."""
    return float(PUBLISHED[record["state"]][1] * 0.9 ** max(int(record["failures"]) - 1, 0))


def _describe_span(seconds: float) -> str:
    for unit, length in ("days", 86_400), ("h", 3600), ("min", 60):
        if seconds >= 2 * length:
            return f"{seconds / length:.0f} {unit}"
    return f"{seconds:.3g} s"

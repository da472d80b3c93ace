"""Snapshots: dated copies of the store, and the rules for when they are due and which are kept.

They expire by the daemon's uptime, so neither a wrong clock nor a flood of labels can evict them.
"""

import re
import sqlite3
import time
from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from datetime import UTC, datetime
from enum import StrEnum
from pathlib import Path
from typing import NamedTuple

from iobt_edge.durations import DAY
from iobt_edge.journal import Checkpoint
from iobt_edge.protocol import Refusal
from iobt_edge.store.store import Store, fault_masks

FIRST_GAP, GAP_GROWTH = 60, 8  # seconds between routine snapshots, and its factor, up to a day
PERMANENT = 3  # this many of the first automatic snapshots are never deleted
PERIODS = (7 * DAY, 90 * DAY)  # keep the first automatic snapshot of the last two of each


class Cause(StrEnum):
    ROUTINE = "routine"
    FULL = "full"  # the journal was about to be thinned, for the first time in a day
    CHANGED = "changed"  # taken after a command, so that recovery from damage does not undo it
    ASKED = "asked"
    UNDO = "undo"  # a command was about to delete something

    @property
    def is_automatic(self) -> bool:
        return self in (Cause.ROUTINE, Cause.FULL)


_NAME = re.compile(rf"(\d{{4}}-\d\d-\d\dT\d{{6}}Z)-({'|'.join(Cause)})-(\d+)-(\d+)\.db")


class Snapshot(NamedTuple):
    serial: int
    uptime: int  # the daemon's total running time when it was taken, in seconds
    cause: Cause
    time: float
    path: Path


class Snapshots:
    def __init__(self, state_folder: Path) -> None:
        self._folder = state_folder / "snapshots"

    def all(self) -> list[Snapshot]:
        """The snapshots on disk, oldest first."""
        found = []
        for path in self._folder.glob("*.db"):
            if parts := _NAME.fullmatch(path.name):
                date, cause, uptime, serial = parts.groups()
                taken = datetime.fromisoformat(date.replace("-", "")).timestamp()
                found.append(Snapshot(int(serial), int(uptime), Cause(cause), taken, path))
        return sorted(found)

    def find(self, name: str) -> Snapshot:
        """Look a snapshot up by its name, or by the serial number at the end of the name."""
        for snapshot in self.all():
            if name in (snapshot.path.name, snapshot.path.stem, str(snapshot.serial)):
                return snapshot
        raise Refusal("unknown_snapshot", f"there is no snapshot {name[:60]!r}; see `snapshots`")

    def take(self, store: Store, cause: Cause, uptime: float, keep: Path | None = None) -> Snapshot:
        """Copy the store, and delete the snapshots that have expired, except the one to `keep`."""
        self._folder.mkdir(0o700, exist_ok=True)
        for draft in self._folder.glob(".*.part*"):  # left by a process that was killed
            draft.unlink()
        store.check_disk_space(self._folder)
        earlier = self.all()
        serial, now = earlier[-1].serial + 1 if earlier else 1, int(time.time())
        date = f"{datetime.fromtimestamp(now, UTC):%Y-%m-%dT%H%M%SZ}"
        store.copy_to(path := self._folder / f"{date}-{cause}-{int(uptime)}-{serial}.db")
        snapshots = [*earlier, Snapshot(serial, int(uptime), cause, now, path)]
        for snapshot in set(snapshots) - worth_keeping(snapshots):
            if snapshot.path != keep:
                snapshot.path.unlink()
        return snapshots[-1]


class Copied(NamedTuple):
    frames: dict[str, int]  # the examples that each task now has
    checkpoint: Checkpoint  # the snapshot's sensor records, and the frame after its examples


def copy_examples(snapshot: Snapshot, tasks: Sequence[str], store: Store) -> Copied:
    """Give these tasks the snapshot's examples and marks."""
    with closing(Store.frozen(snapshot.path)) as old:
        try:
            old.verify()
        except sqlite3.Error:
            raise Refusal("bad_snapshot", f"{snapshot.path.stem} is damaged") from None
        then, now = old.position(), store.position()
        # If the store's counters were reset since, the snapshot's seqs would clash with new frames.
        seq_shift = -then.seq if then.seq > now.seq else 0
        until = then.seq + seq_shift
        # An open fault hides its own readings. One that was open then and has ended needs a mask,
        # even if its sensor has another fault now.
        records, open_now = old.sensor_records(), set(fault_masks(store.sensor_records(), until))
        ended = [mask for mask in fault_masks(records, until) if mask not in open_now]
        for task in tasks:
            store.journal.copy(old.journal, task, until, seq_shift, -then.reading_version - 1)
            for mask in ended:
                store.journal.marks.mask(task, replace(mask, since=mask.since + seq_shift))
    counts = store.journal.counts()
    return Copied({task: counts.get(task, 0) for task in tasks}, Checkpoint(until, sensors=records))


def next_due(snapshots: Sequence[Snapshot]) -> float:
    """The uptime from which the next routine snapshot may be taken."""
    uptimes = [snapshot.uptime for snapshot in snapshots if snapshot.cause.is_automatic]
    return uptimes[-1] + min(FIRST_GAP * GAP_GROWTH ** (len(uptimes) - 1), DAY) if uptimes else 0


def worth_keeping(snapshots: Sequence[Snapshot]) -> set[Snapshot]:
    """Apply the rotation in docs/state.md to a list of snapshots, oldest first."""
    automatic = [snapshot for snapshot in snapshots if snapshot.cause.is_automatic]
    kept = set(automatic[:PERMANENT])
    for cause in Cause:
        group = [snapshot for snapshot in snapshots if snapshot.cause is cause]
        kept.update(group[-2:] if cause in (Cause.ASKED, Cause.UNDO) else group[-1:])
        if cause is Cause.FULL:  # also the one from before anything was thinned
            kept.update(group[:1])
        if cause is Cause.UNDO:  # also the state from before a day of trial and error
            kept.update([undo for undo in group if undo.uptime > group[-1].uptime - DAY][:1])
    for period in PERIODS:
        firsts = {snapshot.uptime // period: snapshot for snapshot in reversed(automatic)}
        kept.update(firsts[index] for index in sorted(firsts)[-2:])
    return kept

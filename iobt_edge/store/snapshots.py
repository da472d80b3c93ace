"""Dated copies of the store, and which of them are kept.

Their age is the daemon's own running time, so neither a wrong clock nor any number of labels can
make one old.
"""

import errno
import re
import shutil
import sqlite3
import time
from collections.abc import Sequence
from contextlib import closing
from datetime import UTC, datetime
from enum import StrEnum
from pathlib import Path
from typing import NamedTuple

from iobt_edge.protocol import Refusal
from iobt_edge.store.schema import check_whole
from iobt_edge.store.store import Store

DAY = 86_400
FIRST_GAP, GAP_GROWTH = 60, 8  # seconds between routine snapshots, growing to a day
FOUNDING = 3  # the first automatic snapshots, kept for good
SPANS = (7 * DAY, 90 * DAY)  # the first automatic snapshot of the last two of each is kept

_NAME = re.compile(r"(\d{4}-\d\d-\d\dT\d{6}Z)-([a-z]+)-(\d+)-(\d+)\.db")


class Cause(StrEnum):
    ROUTINE = "routine"
    FULL = "full"  # the journal was about to give up examples, for the first time in a day
    CHANGED = "changed"  # by a command, which the fallback for a damaged store must not undo
    ASKED = "asked"
    UNDO = "undo"  # a command was about to delete something


AUTOMATIC = (Cause.ROUTINE, Cause.FULL)


class Snapshot(NamedTuple):
    serial: int
    age: int  # the daemon's running time when it was taken, in seconds
    cause: Cause
    time: float
    path: Path


class Snapshots:
    def __init__(self, state_folder: Path) -> None:
        self._folder = state_folder / "snapshots"

    def all(self) -> list[Snapshot]:
        """Oldest first."""
        found = []
        for path in self._folder.glob("*.db"):
            if (named := _NAME.fullmatch(path.name)) and named[2] in list(Cause):
                date, cause, age, serial = named.groups()
                taken = datetime.fromisoformat(date.replace("-", "")).timestamp()
                found.append(Snapshot(int(serial), int(age), Cause(cause), taken, path))
        return sorted(found)

    def find(self, name: str) -> Snapshot:
        """By its name, or by the number at the end of that."""
        for snapshot in self.all():
            if name in (snapshot.path.name, snapshot.path.stem, str(snapshot.serial)):
                return snapshot
        raise Refusal("unknown_snapshot", f"there is no snapshot {name[:60]!r}; see `snapshots`")

    def take(self, store: Store, cause: Cause, age: float, spared: Path | None = None) -> Snapshot:
        """Copy the store, and delete the snapshots that have had their time, but for `spared`."""
        self._folder.mkdir(0o700, exist_ok=True)
        for draft in self._folder.glob(".*.part*"):  # of a run that was killed
            draft.unlink()
        if shutil.disk_usage(self._folder).free < 2 * store.size():
            raise OSError(errno.ENOSPC, "too little room for a snapshot")
        earlier = self.all()
        serial, now = earlier[-1].serial + 1 if earlier else 1, int(time.time())
        date = f"{datetime.fromtimestamp(now, UTC):%Y-%m-%dT%H%M%SZ}"
        path = self._folder / f"{date}-{cause}-{int(age)}-{serial}.db"
        store.copy_to(path)
        snapshots = [*earlier, Snapshot(serial, int(age), cause, now, path)]
        for snapshot in set(snapshots) - worth_keeping(snapshots):
            if snapshot.path != spared:
                snapshot.path.unlink()
        return snapshots[-1]


def copy_examples(snapshot: Snapshot, tasks: Sequence[str], store: Store) -> dict[str, int]:
    """Replace these tasks' examples with the snapshot's. Returns how many each now has."""
    with closing(Store.frozen(snapshot.path)) as old:
        try:
            check_whole(old.db)
        except sqlite3.Error:
            raise Refusal("bad_snapshot", f"{snapshot.path.stem} is damaged") from None
        then, now = old.facts(), store.facts()
        for task in tasks:
            store.journal.delete(task)
            # If the store has begun afresh since, its numbers now stand for other frames.
            seq_shift = -then["seq"] * (then["seq"] > now["seq"])
            store.journal.copy(old.journal, task, seq_shift, -then["edition"] - 1)
    counts = store.journal.counts()
    return {task: counts.get(task, 0) for task in tasks}


def next_due(snapshots: Sequence[Snapshot]) -> float:
    """The running time from which a routine snapshot may be taken."""
    automatic = [own for own in snapshots if own.cause in AUTOMATIC]
    if not automatic:
        return 0
    return float(automatic[-1].age + min(FIRST_GAP * GAP_GROWTH ** (len(automatic) - 1), DAY))


def worth_keeping(snapshots: Sequence[Snapshot]) -> set[Snapshot]:
    """Of snapshots that are oldest first."""
    automatic = [own for own in snapshots if own.cause in AUTOMATIC]
    kept = set(automatic[:FOUNDING])
    for cause in Cause:
        latest = [own for own in snapshots if own.cause is cause]
        kept.update(latest[-2:] if cause in (Cause.ASKED, Cause.UNDO) else latest[-1:])
        if cause is Cause.UNDO:  # where a day of trying one thing after another began
            kept.update([own for own in latest if own.age > latest[-1].age - DAY][:1])
    for span in SPANS:
        firsts = {own.age // span: own for own in reversed(automatic)}
        kept.update(firsts[period] for period in sorted(firsts)[-2:])
    return kept

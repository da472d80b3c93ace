"""Reads a recording or a backup, as the blocks that `ctl import` sends."""

import hashlib
import sqlite3
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from datetime import datetime
from difflib import get_close_matches
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

from iobt_edge.cli.recordings import progress_bar
from iobt_edge.control.upload import (
    MIN_UNIX_TIME,
    Clock,
    RecordedRows,
    Rows,
    StoredRows,
    as_readings,
    full_name,
)
from iobt_edge.features.temporal.names import CLOCK
from iobt_edge.formats.recording.options import DEFAULT_OPTIONS, ReadOptions
from iobt_edge.formats.recording.reader import Recording
from iobt_edge.journal import Examples
from iobt_edge.protocol import Kind, Refusal
from iobt_edge.store.store import Store

SQLITE_MAGIC = b"SQLite format 3\0"
ID_DIGITS = 12


class TaskOffer(BaseModel):
    kind: Kind
    label_from: str | None
    room: int  # examples


class Offer(BaseModel):
    """What the daemon says that it can take."""

    upload: str
    period: float
    max_readings: int
    label_task: str | None  # the one that a recording's label column is for
    tasks: dict[str, TaskOffer]


class Renames:
    """From the file's names to the daemon's. All apply at once, so two names can be swapped."""

    def __init__(self, pairs: Sequence[str]) -> None:
        self._names: dict[str, str] = {}  # of sensors, and of features in full
        for pair in pairs:
            old, _, new = pair.partition("=")
            if not old or not new:
                raise Refusal("bad_usage", f"--rename takes OLD=NEW, not {pair!r}")
            is_channel = "." in pair
            old, new = (n if is_channel else _sensor(n) for n in (full_name(old), full_name(new)))
            if self._names.setdefault(old, new) != new:
                raise Refusal("bad_usage", f"--rename gives {old} two new names")

    def __call__(self, feature: str) -> str:
        """A feature that is derived from a renamed channel follows it."""
        name = start = full_name(feature)
        while start and start not in self._names:
            start = start.rpartition(".")[0]
        return self._names[start] + name.removeprefix(start) if start else name

    def check(self, features: Sequence[str]) -> None:
        """Refuse an old name that the file lacks, and a new one that would be there twice."""
        names = [full_name(feature) for feature in features]
        for old in self._names:
            if not any(f"{name}.".startswith(f"{old}.") for name in names):
                known = names if "." in old else set(map(_sensor, names))
                nearest = ", ".join(get_close_matches(old, known, cutoff=0))
                raise Refusal("bad_usage", f"the file has no {old!r}; the nearest are {nearest}")
        for name, count in Counter(map(self, names)).most_common(1):
            if count > 1:
                raise Refusal("bad_usage", f"after --rename, two features would be called {name}")
        if CLOCK in {_sensor(name) for pair in self._names.items() for name in pair}:
            raise Refusal("bad_name", f"the name {CLOCK} is kept for the built-in clock")


@dataclass(frozen=True, slots=True)
class ImportFile:
    path: Path
    recording: Recording | None  # None for a backup. Its labels were read as classes
    read: Callable[[Kind | None, float], Recording]  # again, for another kind or period
    renames: Renames
    import_id: str  # a hash of its bytes, by which a repeated import replaces the earlier one

    def blocks(self, offer: Offer, task: str | None) -> Iterator[tuple[Rows, float]]:
        """Each block, with the share of the file that has then been read."""
        if not (recording := self.recording):
            return self._backup(offer, task)
        kind = offer.tasks[offer.label_task].kind if offer.label_task else None
        if kind is not Kind.CLASSIFICATION or not recording.has_times:
            recording = self.read(kind, offer.period)
        return self._recorded(recording, offer.period)

    def _recorded(self, recording: Recording, period: float) -> Iterator[tuple[Rows, float]]:
        features, clock = list(map(self.renames, recording.features)), None
        held = tuple(map(self.renames, recording.held))
        for times, values, labels in recording.blocks(live_period=period):
            clock = clock or _clock_of(recording, float(times[0]))
            fields = {"times": times.tolist(), "readings": as_readings(values), "labels": labels}
            rows = RecordedRows(features=features, clock=clock, held=held, **fields)
            yield rows, recording.progress

    def _backup(self, offer: Offer, only: str | None) -> Iterator[tuple[Rows, float]]:
        with closing(_open_backup(self.path)) as store:
            pairs = self._pair_tasks(store.sources(), offer, only)
            width = len(store.journal.features.names())
            fitting = offer.max_readings // len(pairs) // max(width, 1)
            for done, (task, theirs) in enumerate(pairs.items()):
                labels = [label for b in store.frames(theirs) for label in b.examples["label"]]
                kept, start = _sample(labels, min(offer.tasks[task].room, fitting)), 0
                for block in store.frames(theirs):
                    its, start = kept[start : start + len(block)], start + len(block)
                    block = block[its & block.examples["general"]]
                    if not np.isnan(block.values).all():
                        yield self._rows(task, block), (done + start / len(labels)) / len(pairs)

    def _pair_tasks(
        self, sources: Mapping[str, str | None], offer: Offer, only: str | None
    ) -> dict[str, str]:
        """For each of the daemon's tasks, the backup's whose labels come from the same source.

        It must have the same name too, unless the source is a sensor, or it is the only choice.
        """
        pairs, takes_labels = {}, [name for name, t in offer.tasks.items() if not t.label_from]
        for task, wanted in offer.tasks.items():
            source = wanted.label_from and full_name(wanted.label_from)
            alike = [name for name, its in sources.items() if (its and self.renames(its)) == source]
            if task in alike:
                pairs[task] = task
            elif len(alike) == 1 and (source or takes_labels == [task]):
                pairs[task] = alike[0]
        if not pairs:
            theirs = f"it has labels for: {', '.join(sources) or 'no task'}"
            message = f"{self.path} has none for {only or ', '.join(offer.tasks)}; {theirs}"
            raise Refusal("bad_usage", message)
        return pairs

    def _rows(self, task: str, block: Examples) -> StoredRows:
        missing = np.isnan(block.values)
        columns = np.flatnonzero(~missing.all(axis=0)).tolist()
        block = block[np.flatnonzero(~missing.all(axis=1))]
        return StoredRows(
            task=task,
            features=[self.renames(block.features[column]) for column in columns],
            readings=as_readings(block.values[:, columns]),
            seqs=block.examples["seq"].tolist(),
            times=block.examples["time"].tolist(),
            labels=block.examples["label"].tolist(),
            contexts=block.examples["context"].tolist(),
        )


def open_file(
    path: Path, label: str | None, renames: Sequence[str], options: ReadOptions = DEFAULT_OPTIONS
) -> ImportFile:
    """Check as much of a file and of the arguments as can be without the daemon."""
    if not path.is_file():
        raise Refusal(
            "bad_usage", f"{path}: {'not a regular' if path.exists() else 'no such'} file"
        )
    with path.open("rb") as file:
        is_backup = file.peek().startswith(SQLITE_MAGIC)
        import_id = hashlib.file_digest(file, "sha256").hexdigest()[:ID_DIGITS]
    if is_backup and (label or options != DEFAULT_OPTIONS):
        flags = "--label is" if label else "the flags for reading a file are"
        raise Refusal("bad_usage", f"{flags} for a recording, but {path} is a backup")
    read, recording = partial(Recording, path, label, options=options), None
    if is_backup:
        with closing(_open_backup(path)) as store:
            features: Sequence[str] = store.journal.features.names()
    else:
        with progress_bar("Reading") as progress:
            features = (recording := read(Kind.CLASSIFICATION, progress=progress)).features
        if recording.has_unknown_clock_change:  # its later rows would be an hour off
            problem = "the clocks go back in it, so its zone must be known"
            raise Refusal("bad_recording", f"{path}: {problem}; give --time-zone")
    (names := Renames(renames)).check(features)
    return ImportFile(path, recording, read, names, import_id)


def _open_backup(path: Path) -> Store:
    try:
        (store := Store.frozen(path)).verify()
    except sqlite3.Error as error:
        raise Refusal("bad_backup", f"{path} is damaged, or is no backup: {error}") from None
    return store


def _sensor(feature: str) -> str:
    return feature.partition(".")[0]


def _clock_of(recording: Recording, time: float) -> Clock:
    if isinstance(moment := recording.as_written(time), datetime):
        return Clock.UNIX if moment.tzinfo else Clock.LOCAL
    return Clock.UNIX if time >= MIN_UNIX_TIME else Clock.ELAPSED


def _sample(labels: Sequence[Any], size: int) -> NDArray[np.bool_]:
    """Which examples to keep: a random sample, in which each class has an even share."""
    order, seen = np.random.default_rng(0).permutation(len(labels)), Counter[object]()
    ranks = np.empty(len(labels), np.int64)  # of each example within its class
    for place in order.tolist():
        stratum = isinstance(labels[place], str) and labels[place]
        ranks[place] = seen[stratum]
        seen[stratum] += 1
    return np.isin(np.arange(len(labels)), ranks.argsort(kind="stable")[:size])

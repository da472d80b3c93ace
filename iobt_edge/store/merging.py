"""Adding imported examples to a journal, without displacing or repeating any that it has."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple
from zlib import crc32

import numpy as np

from iobt_edge.features.temporal.names import is_from_time
from iobt_edge.journal import Examples
from iobt_edge.store.examples import Journal

TIME_DIGITS = 3  # to which an export gives times


class Merged(NamedTuple):
    frames: int  # that were added
    duplicates: int  # that were left out, since the task had them
    replaced: int  # of an earlier import with the same id


def merge(
    journal: Journal,
    batches: Sequence[Examples],
    import_id: str,
    sent: float,
    limits: Mapping[str, int],
) -> dict[str, Merged]:
    """Add a batch to each task, in place of an earlier import with this id.

    No task's journal grows beyond its limit, at which it would be thinned.
    """
    replaced, merged = journal.delete_imported(import_id, [batch.task for batch in batches]), {}
    for batch in batches:
        known = {key for block in journal.read(batch.task, batch.source) for key in _keys(block)}
        new = np.flatnonzero([key not in known for key in _keys(batch)])
        room = max(limits[batch.task] - journal.sizes().get(batch.task, 0), 0)
        kept = new[np.linspace(0, len(new), min(len(new), room), endpoint=False).astype(int)]
        if len(kept):
            journal.add_imported(batch[kept], import_id, sent)
        merged[batch.task] = Merged(len(kept), len(batch) - len(new), replaced.get(batch.task, 0))
    return merged


def _keys(batch: Examples) -> list[tuple[float, object, int]]:
    """For each example, its time, its label and a hash of its readings, in any order of columns."""
    names = set(batch.features)
    weights = [0 if is_from_time(name, names) else crc32(name.encode()) for name in batch.features]
    bits = np.nan_to_num(batch.values).view(np.uint32)
    hashes = np.einsum("rc,c->r", bits, np.array(weights, np.uint64)).tolist()
    times = [round(time, TIME_DIGITS) for time in batch.examples["time"].tolist()]
    return list(zip(times, batch.examples["label"], hashes, strict=True))

"""Which examples are deleted from a full journal: stratified thinning by class and hour."""

import heapq
import random
from collections import defaultdict
from collections.abc import Hashable, Sequence
from typing import NamedTuple

JOURNAL_SIZE = 4  # times a task's `memory`
RECENT_SHARE = 1 / 8  # of the journal: the latest examples are never deleted
UNSNAPSHOTTED_SHARE = 1 / 4  # of the journal: nor are the oldest that no snapshot holds yet
HOUR = 3600


class StoredExample(NamedTuple):
    id: int
    time: float
    label: str | float
    contradicted: bool
    taken_back: bool


def surplus(examples: Sequence[StoredExample], room: int, last_snapshotted_id: float) -> list[int]:
    """The ids to delete so that `room` examples are left. `examples` are oldest first.

    Those that were taken back go first, and then random ones from the busiest hour of the largest
    class. So rare classes and single labels survive, and a flood of labels mostly evicts itself.
    """
    excess = max(len(examples) - room, 0)
    deleted = [example.id for example in examples if example.taken_back][:excess]
    examples = [example for example in examples if not example.taken_back]
    rng = random.Random(examples[-1].id if examples else 0)

    # During a flood, the first examples after the last snapshot are those that came before it.
    snapshotted = sum(example.id <= last_snapshotted_id for example in examples)
    examples = examples[: max(len(examples) - int(room * RECENT_SHARE), 0)]
    del examples[snapshotted : snapshotted + int(room * UNSNAPSHOTTED_SHARE)]

    strata: dict[Hashable, dict[float, list[int]]] = defaultdict(lambda: defaultdict(list))
    for id, time, label, contradicted, _ in examples:
        strata[isinstance(label, str) and label, contradicted][time // HOUR].append(id)
    # A heap of classes, each with a heap of hours. Items are (-size, random tie-break, contents).
    classes = []
    for by_hour in strata.values():
        hours = sorted((-len(ids), rng.random(), ids) for ids in by_hour.values())
        classes.append((sum(size for size, _, _ in hours), rng.random(), hours))
    heapq.heapify(classes)

    while len(deleted) < excess:
        size, tie_break, hours = classes[0]
        ids = hours[0][-1]
        deleted.append(ids.pop(rng.randrange(len(ids))))
        heapq.heapreplace(hours, (-len(ids), rng.random(), ids))
        heapq.heapreplace(classes, (size + 1, tie_break, hours))
    return deleted

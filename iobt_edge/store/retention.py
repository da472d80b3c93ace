"""Which examples are deleted from a full journal, and which never are.

Whether an example is *permanent* depends only on the examples before it. So no flood of labels,
however long, can change that for what was taught earlier. The rest are thinned by class and hour.
"""

import heapq
import random
from collections import Counter, defaultdict
from collections.abc import Container, Hashable, Sequence
from typing import NamedTuple

from iobt_edge.durations import HOUR

JOURNAL_SIZE = 4  # times a task's `memory`
SLACK = 1 / 8  # a journal is thinned to this share below its limit, so that thinning is rare
RECENT_SHARE = 1 / 8  # of what is left: the latest examples are not deleted
STRETCH = 64  # neighbouring examples that are thinned together, so that few pages are rewritten

# Permanent examples, as multiples of `memory`.
MAX_PERMANENT = 3
HALVING = 1 / 16  # after each this many beyond the first `memory`, the sampling rate is halved
FIRST_OF_CLASS, MIN_FIRST_OF_CLASS = 1 / 32, 32  # the second is a number of examples

GOLDEN_RATIO = (5**0.5 - 1) / 2  # its multiples, modulo 1, are spread evenly and have no period


class StoredExample(NamedTuple):
    id: int
    seq: int
    reading_version: int
    time: float
    label: str | float
    contradicted: bool
    taken_back: bool

    @property
    def stratum(self) -> Hashable:
        """Its class. All numbers are one."""
        return isinstance(self.label, str) and self.label


def permanent(examples: Sequence[StoredExample], memory: int) -> set[int]:
    """The ids of the first `memory` examples, the first of each class, and an ever sparser sample.

    `examples` are oldest first. Deleting any others from them does not change the result.
    """
    kept, by_class = set[int](), Counter[Hashable]()
    first_of_class = max(FIRST_OF_CLASS * memory, MIN_FIRST_OF_CLASS)
    for example in examples:
        rate = 0.5 ** max(1 + (len(kept) - memory) // (HALVING * memory), 0)
        if by_class[example.stratum] < first_of_class or example.seq * GOLDEN_RATIO % 1 < rate:
            kept.add(example.id)
            by_class[example.stratum] += 1
            if len(kept) == MAX_PERMANENT * memory:
                break
    return kept


def surplus(examples: Sequence[StoredExample], memory: int) -> set[int]:
    """The ids to delete from a full journal. `examples` are oldest first.

    Those that were taken back go first, and then some from the busiest hour of the largest class.
    So rare classes and single labels survive, and a flood of labels mostly evicts itself.
    """
    room = int(JOURNAL_SIZE * memory * (1 - SLACK))
    excess = max(len(examples) - room, 0)
    deleted = [example.id for example in examples if example.taken_back][:excess]
    examples = [example for example in examples if not example.taken_back]
    rng, kept = random.Random(examples[-1].id if examples else 0), permanent(examples, memory)

    strata: dict[Hashable, dict[float, list[int]]] = defaultdict(lambda: defaultdict(list))
    for example in examples[: max(len(examples) - int(room * RECENT_SHARE), 0)]:
        if example.id not in kept:
            strata[example.stratum, example.contradicted][example.time // HOUR].append(example.id)
    # A heap of classes, each with a heap of hours. Items are (-size, random tie-break, contents).
    classes = []
    for by_hour in strata.values():
        hours = sorted((-len(ids), rng.random(), ids) for ids in by_hour.values())
        classes.append((sum(size for size, _, _ in hours), rng.random(), hours))
    heapq.heapify(classes)

    while len(deleted) < excess:
        size, tie_break, hours = classes[0]
        ids = hours[0][-1]
        length = min(STRETCH, len(ids), 2 * (excess - len(deleted)))
        start = rng.randrange(len(ids) - length + 1)
        deleted += (gone := ids[start : start + length : 2])
        del ids[start : start + length : 2]
        heapq.heapreplace(hours, (-len(ids), rng.random(), ids))
        heapq.heapreplace(classes, (size + len(gone), tie_break, hours))
    return set(deleted)


def overwritten(
    examples: Sequence[StoredExample], deleted: Container[int]
) -> list[tuple[int, int]]:
    """Pairs of ids: an example that stays, and a deleted one that gave its frame another label."""
    pairs, staying = [], defaultdict[int, list[StoredExample]](list)
    for example in examples:
        earlier = staying[example.reading_version]
        if example.id not in deleted:
            earlier.append(example)
        elif not example.taken_back:
            pairs += [(other.id, example.id) for other in earlier if other.label != example.label]
            earlier[:] = [other for other in earlier if other.label == example.label]
    return pairs

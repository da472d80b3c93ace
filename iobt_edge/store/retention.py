"""Which examples a full journal gives up."""

import heapq
import random
from collections import defaultdict
from collections.abc import Hashable, Sequence
from typing import NamedTuple

JOURNAL_SIZE = 4  # times a task's memory
RECENT_SHARE = 8  # of the journal: the latest examples are never given up
EXPOSED_SHARE = 4  # nor, up to this part of it, the oldest that are in no snapshot
HOUR = 3600


class Held(NamedTuple):
    id: int
    time: float
    label: str | float
    contradicted: bool
    taken_back: bool


def surplus(examples: Sequence[Held], room: int, sheltered: float) -> list[int]:
    """The ids to give up, of examples that are oldest first, so that `room` are left.

    Those that were taken back go first. Then room is made in the largest class, in its busiest
    hour. So a rare class stays whole, single labels outlast long runs, and a flood thins itself.
    No snapshot holds the ids above `sheltered`. The first of those are spared, since in a flood
    they are what people taught before it.
    """
    excess = max(len(examples) - room, 0)
    gone = [example.id for example in examples if example.taken_back][:excess]
    examples = [example for example in examples if not example.taken_back]
    dice = random.Random(examples[-1].id if examples else 0)

    exposed = sum(example.id <= sheltered for example in examples)
    examples = examples[: max(len(examples) - room // RECENT_SHARE, 0)]
    del examples[exposed : exposed + room // EXPOSED_SHARE]

    hours: dict[Hashable, dict[float, list[int]]] = defaultdict(lambda: defaultdict(list))
    for id, time, label, contradicted, _ in examples:
        hours[isinstance(label, str) and label, contradicted][time // HOUR].append(id)
    # Heaps of (minus size, a toss for ties, contents).
    classes = []
    for own in hours.values():
        busiest = sorted((-len(ids), dice.random(), ids) for ids in own.values())
        classes.append((sum(size for size, _, _ in busiest), dice.random(), busiest))
    heapq.heapify(classes)

    while len(gone) < excess:
        size, toss, busiest = classes[0]
        ids = busiest[0][-1]
        gone.append(ids.pop(dice.randrange(len(ids))))
        heapq.heapreplace(busiest, (-len(ids), dice.random(), ids))
        heapq.heapreplace(classes, (size + 1, toss, busiest))
    return gone

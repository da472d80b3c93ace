"""Takes columns back from features that have gone, without losing what they taught.

A channel that has long been silent expires. Its column is freed only if no task remembers any of
its readings, and otherwise stays dormant until the channel returns. When a newcomer finds no room,
dormant columns and passing sensors are evicted, starting with those that taught least. Neither
touches the journal: only an operator's `forget` does that.

Features from time are also taken back, to give other channels their share, but never from a member.
"""

from collections.abc import Sequence

import numpy as np

from iobt_edge.events import Event, SensorExpiry
from iobt_edge.features.block import FrameBlock
from iobt_edge.features.temporal import screening
from iobt_edge.kernels import Indices, Mask, Reals
from iobt_edge.memory.reservoir import Memory
from iobt_edge.numeric import pad_columns
from iobt_edge.site import Site
from iobt_edge.task import Task

EVICTED_AT_ONCE = 256  # sensors, or a sixteenth of all if that is fewer
# A feature that varies over more of some memory than this is not evicted while there are newcomers,
# which may be a flood of names that will soon be evictable themselves.
MAX_EVICTED_COVERAGE = 0.5
ROTATION_INTERVAL = 128  # frames between chances to rotate the shortlist of a wide site
ROTATION_GROWTH = 1 / 4  # of the examples so far, or of a full memory: those between reviews


class ColumnReclaimer:
    def __init__(self, site: Site, tasks: Sequence[Task]) -> None:
        self._site, self._registry, self._tasks = site, site.registry, tasks
        self._shortlist = site.temporal.shortlist
        self._exhausted_at = -1  # the frame before which nothing was left to evict
        self._rotated_at = 0  # examples offered to the memories

    def free(self, columns: Indices, time: float) -> list[Event]:
        return self._release(columns, np.zeros(len(columns), np.bool_), time)

    def expire(self, block: FrameBlock) -> list[Event]:
        """Call it after a block of frames, if expiry `is_due`."""
        if not len(columns := self._site.expiry.expired(self._site.trust.columns_in_use())):
            return []
        return self._release(columns, self._coverage(columns)[0] > 0, float(block.times[-1]))

    def passing(self) -> Indices:
        """The sensors that are dormant, or were heard only briefly, and that no member uses."""
        needed, owners = self._site.trust.proven(), self._registry.owners
        used = owners[self._in_use()]
        needed[used[used >= 0]] = True
        sensors = self._site.expiry.passing()
        return np.asarray(sensors[~needed[sensors]])

    def evict(self) -> bool:
        """Make some room. Says whether there was any to make."""
        if self._exhausted_at == self._site.history.next_seq or self._registry.is_over_limit():
            return False
        registry, owners, sensors = self._registry, self._registry.owners, self.passing()
        columns = np.flatnonzero(np.isin(owners, sensors) | registry.dormant)
        shares, varies = self._coverage(columns)
        taught = np.zeros(len(registry.sensors))  # a constant teaches nothing
        np.maximum.at(taught, owners[columns], shares * varies)

        # A sensor that is still in use may have dormant columns, which go after the passing ones.
        sensors = np.concatenate([sensors, np.setdiff1d(owners[columns], sensors)])
        sensors = sensors[np.argsort(taught[sensors], kind="stable")]
        sensors = sensors[: min(len(registry.entries) // 16 + 1, EVICTED_AT_ONCE)]
        if self._site.expiry.any_newcomers():
            sensors = sensors[taught[sensors] <= MAX_EVICTED_COVERAGE]
        if not len(sensors):
            self._exhausted_at = self._site.history.next_seq
            return False
        evicted = columns[np.isin(owners[columns], sensors)]
        self._site.notices += self.free(evicted, self._site.builder.last_time)
        return True

    def share_features_from_time(self) -> None:
        """Call it before the open frame is read or closed."""
        if self._shortlist.filled_at != self._registry.revision:
            self._take_back(self._shortlist.surplus(self._in_use()))
            self._shortlist.fill()

    def rotate_if_due(self) -> int:
        """Call it before each block of frames. Returns the most frames that the block may have."""
        self.share_features_from_time()
        if not self._shortlist.is_full:
            return self._site.history.size
        if not (since := self._site.history.next_seq % ROTATION_INTERVAL):
            self._review_shortlist()
        return ROTATION_INTERVAL - since

    def _review_shortlist(self) -> None:
        memories = [task.memories()[0] for task in self._tasks]
        if self._review_is_due(memories):
            width = len(self._registry.features)
            found = [
                screening.evidence(m.values, m.targets, m.slots(), m.classification)
                for m in memories
            ]
            evidence = np.max([pad_columns(each, width, 0)[:, :width] for each in found], axis=0)
            self._take_back(self._shortlist.rotate(evidence, self._in_use()))
            self.share_features_from_time()

    def _review_is_due(self, memories: Sequence[Memory]) -> bool:
        """If so, it counts as done. A revision would also count what the last rotation erased."""
        examples = sum(int(memory.frames_offered().sum()) for memory in memories)
        held = min(self._rotated_at, sum(len(memory.targets) for memory in memories))
        if due := abs(examples - self._rotated_at) > ROTATION_GROWTH * held:
            self._rotated_at = examples
        return due

    def _in_use(self) -> Indices:
        return np.concatenate([task.columns_in_use() for task in self._tasks])

    def _take_back(self, columns: Indices) -> None:
        if len(columns):
            self._site.notices += self.free(columns, self._site.builder.last_time)

    def _coverage(self, columns: Indices) -> tuple[Reals, Mask]:
        found = [memory.coverage(columns) for task in self._tasks for memory in task.memories()]
        return np.max([shares for shares, _ in found], 0), np.any(
            [varies for _, varies in found], 0
        )

    def _release(self, columns: Indices, keep: Mask, time: float) -> list[Event]:
        registry, names = self._registry, self._registry.sensors.copy()
        before = np.unique(registry.owners[columns][~registry.dormant[columns]])
        freed = registry.release(columns, keep)
        gone = np.setdiff1d(before, registry.owners[~registry.dormant])
        events: list[Event] = [SensorExpiry(time, names[sensor]) for sensor in gone]
        mask_ops = self._site.trust.take_mask_ops()
        for task in self._tasks:
            events += task.release(mask_ops, freed)
        return events

"""When a task is due for review. Only frames and lessons count, so blocks and clocks cannot."""

import math

import numpy as np

from iobt_edge.kernels import Indices, Readings
from iobt_edge.kernels.splits import MAX_CLASSES

SLOWEST = 1024  # lessons, or frames with lessons among them, between reviews
PAUSE = 64  # frames without a lesson, after which the teaching so far is reviewed
SETTLING = 16  # frames between reviews for sensors that come and go but break no member
CHECK = 128  # lessons between looks for contradiction, which are cheap


class Schedule:
    """Members learn each lesson at once, so reviews can wait until there is much that is new.

    That is when a class has grown fourfold, or the lessons since the sensors last changed
    have doubled. All reviews together then cost a small multiple of the last.
    """

    def __init__(self, classification: bool) -> None:
        self._classification = classification
        self._calm = self._unchecked = 0  # lessons since the supply changed; since the last look
        self.restart(np.empty(0, np.int64))

    def restart(self, class_sizes: Indices) -> None:
        pace = min(max(self._calm, SETTLING), SLOWEST)
        self._news = np.full(MAX_CLASSES, SLOWEST)  # in a lesson, by class
        self._news[: len(class_sizes)] //= (3 * class_sizes).clip(1, pace)
        self._frames = self._pressure = 0
        self._deadline = self._pause_ends = math.inf

    def news(self, targets: Readings) -> Indices:
        """How far each lesson brings the review forward."""
        return self._news[(targets * self._classification).astype(np.int64)]

    def advance(self, frames: int, lessons: int, news: int) -> bool:
        """Says whether it is time to stop, for a review or for a look."""
        self._frames += frames
        if lessons:
            self._calm += lessons
            self._unchecked += lessons
            self._pressure += news
            self._pause_ends = min(self._frames + PAUSE, SLOWEST)
        return self._unchecked >= CHECK or self.due

    def supply_changed(self) -> None:
        self._calm = 0
        self._deadline = min(self._deadline, SETTLING)

    def hurry(self) -> None:
        self._deadline = 0

    def take_look(self) -> bool:
        """Whether a look for contradiction is due. If so, it counts as done."""
        due = self._unchecked >= CHECK
        if due:
            self._unchecked = 0
        return due

    @property
    def due(self) -> bool:
        frames = self._frames
        return self._pressure >= SLOWEST or frames >= self._deadline or frames >= self._pause_ends

"""When a task is due for review. Only frames and lessons count, so blocks and clocks cannot."""

import numpy as np

from iobt_edge.kernels import Indices, Readings, widened

PACE = 128  # lessons between reviews once every class is well known; or frames, if lessons are rare
GROWTH = 4  # until then, a review whenever a class has grown by one part in this many
SETTLING = 16  # frames between reviews for sensors that come and go but break no member


class Schedule:
    def __init__(self, class_sizes: Indices, classification: bool) -> None:
        """Starts at a review, when memory had these `class_sizes`."""
        self._news = PACE // np.clip(class_sizes // GROWTH, 1, PACE)  # in a lesson, by class
        self._classification = classification
        self._frames = self._pressure = 0
        self._deadline = np.inf

    def news(self, targets: Readings) -> Indices:
        """How far each lesson brings the review forward."""
        classes = (targets * self._classification).astype(np.int64)
        return widened(self._news, classes.max(initial=0) + 1, PACE)[classes]

    def advance(self, frames: int, news: int) -> None:
        self._frames += frames
        self._pressure += news
        if news:
            self._deadline = min(self._deadline, PACE)

    def supply_changed(self, urgent: bool) -> None:
        self._deadline = min(self._deadline, 0 if urgent else SETTLING)

    @property
    def due(self) -> bool:
        return self._pressure >= PACE or self._frames >= self._deadline
